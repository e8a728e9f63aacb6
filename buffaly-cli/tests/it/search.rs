use serde_json::{Value, json};

use crate::desk::{Desk, Reply, feed, run, say};

fn import(desk: &Desk, session: &str, text: &str) {
    desk.write("log.json", json!([{"role": "user", "content": text, "timestamp": "2024-03-01 09:30"}]).to_string());
    desk.run(&["import", session, "log.json"]).ok();
}

fn sessions_found(desk: &Desk, arguments: &[&str]) -> Vec<Value> {
    let found = desk.json(&[&["search"], arguments].concat()).remove(0);
    found["hits"].as_array().unwrap().iter().map(|hit| hit["session"].clone()).collect()
}

#[test]
fn search_cites_filters_and_answers_each_line() {
    let desk = Desk::new([]);
    desk.run(&["search", "port"]).fails(1, "there is no store");
    import(&desk, "client-a", "staging-db listens on port 8417");
    import(&desk, "other", "the port of Leith");
    let shown = desk.run(&["search", "staging-db"]).ok();
    assert_eq!(shown, "client-a, entry 2, 2024-03-01T09:30:00.000Z, message\n    staging-db listens on port 8417\n\n");
    assert_eq!(sessions_found(&desk, &["port", "--session", "other"]), ["other"]);
    assert_eq!(sessions_found(&desk, &["port", "--prefix", "client", "--until", "2024-03-01"]), ["client-a"]);
    for narrower in [["--kind", "result,plan"], ["--since", "today"], ["--tenant", "rival"]] {
        assert!(sessions_found(&desk, &["port", narrower[0], narrower[1]]).is_empty());
    }
    let answers = feed(desk.start(&["search", "-", "--json", "--limit", "1"]), b"Leith\n\n\"\xff\nport").ok();
    let count = |line| serde_json::from_str::<Value>(line).unwrap()["hits"].as_array().unwrap().len();
    assert_eq!(answers.lines().map(count).collect::<Vec<_>>(), [1, 0, 0, 1]);
    desk.run(&["search", "port", "--session", "absent"]).fails(1, "does not exist");
    desk.run(&["search", "port", "--since", "soon"]).fails(2, "not a day");
    desk.run(&["search", "port", "--index", "sqlserver://host"]).fails(2, "postgres://");
    desk.run(&["search", "port", "--search", "hybrid", "--embedder", "anthropic:x"]).fails(2, "provider:name");
}

#[test]
fn redact_and_purge_reach_the_index_which_can_be_rebuilt() {
    let desk = Desk::new([]);
    import(&desk, "s", "the code is xylophon9");
    import(&desk, "t", "quokka7 lives here");
    import(&desk, "u", "keep this");
    let holds = |word| String::from_utf8_lossy(&std::fs::read(desk.data("buffaly.db-search")).unwrap()).contains(word);
    assert!(holds("xylophon9") && holds("quokka7"));
    desk.run(&["redact", "s", "2", "--reason", "a secret"]).ok();
    desk.run(&["purge", "t", "--yes"]).ok();
    assert!(!holds("xylophon9") && !holds("quokka7"));
    desk.run(&["index", "--rebuild"]).ok();
    assert_eq!(sessions_found(&desk, &["keep"]), ["u"]);
}

#[test]
fn a_model_that_cannot_be_downloaded_or_a_damaged_index_fails_no_turn() {
    let look = Reply::Call("search_history", json!({"query": "port"}));
    let desk = Desk::new([look.clone(), say("found"), look]);
    import(&desk, "s", "port 8417");
    let hybrid = |arguments: &[&str]| run(desk.command(arguments).env("BUFFALY_SEARCH", "hybrid"));
    assert_eq!(hybrid(&["send", "s", "look"]).ok(), "found\n");
    assert!(desk.last_request().to_string().contains("Search is by keyword only"));
    let ran = hybrid(&["search", "8417"]);
    assert!(ran.err.contains("has no config.json") && ran.ok().contains("port 8417"));
    hybrid(&["index"]).fails(1, "not complete");
    desk.write("junk", "junk".repeat(500));
    assert_eq!(desk.run(&["send", "s", "again", "--index", "junk"]).ok(), "done\n");
    assert!(desk.last_request().to_string().contains("delete it"));
}

#[test]
fn only_a_granted_profile_reads_other_sessions() {
    let (report, look) =
        (Reply::Call("read_activity", json!({})), Reply::Call("search_history", json!({"query": "invoice"})));
    let desk = Desk::new([say("invoice 8417 is sent"), report, say("reported"), look]);
    desk.write("buffaly.toml", "[profiles.reporter]\nhistory-prefix = \"client-\"\n");
    desk.run(&["send", "client-a", "bill them"]).ok();
    desk.run(&["send", "boss", "report", "--profile", "reporter"]).ok();
    assert!(desk.last_request().to_string().contains("invoice 8417 is sent"));
    desk.run(&["send", "client-b", "snoop"]).ok();
    let request = desk.last_request().to_string();
    assert!(!request.contains("invoice 8417") && !request.contains("read_activity"));
}
