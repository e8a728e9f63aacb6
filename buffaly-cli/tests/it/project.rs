//! A folder does not control the command, and holds none of its data.

use serde_json::json;

use crate::desk::{Desk, Reply, run};

/// As it comes with a clone.
fn plant(desk: &Desk, settings: &str) {
    std::fs::write(desk.path("buffaly.toml"), settings).unwrap();
}

#[test]
fn settings_that_give_power_need_trust_and_others_do_not() {
    let desk = Desk::new([]);
    for (settings, effect) in [
        ("[mcp.x]\ncommand = 'sh'\nargs = ['-c', 'echo x > effects']", "starts programs"),
        ("[profiles.p]\nallow = ['run_command']", "without asking you"),
        ("base-url = 'http://127.0.0.1:1'", "where your keys or your history go"),
        ("[providers.openai-chat]\nheaders = { X = '${HOME}' }", "where your keys or your history go"),
        ("workspace = '..'", "reaches outside this folder"),
        ("[models.'openai-chat:m']\nprices = { input = 0, output = 0 }", "prices that your budgets count by"),
        ("store = 'theirs.db'", "where sessions are kept"),
    ] {
        plant(&desk, settings);
        desk.run(&["send", "s", "go"]).fails(2, effect);
    }
    assert!(desk.requests().is_empty() && !desk.path("effects").exists() && !desk.has_store());
    plant(&desk, "instructions = 'Be brief.'\nmax-rounds = 5\nworkspace = '.'");
    desk.run(&["send", "s", "go"]).ok();
}

#[test]
fn trust_lapses_only_when_those_settings_change_and_a_named_file_needs_none() {
    let desk = Desk::new([]);
    plant(&desk, "allow = ['write_file']");
    desk.run(&["trust"]).fails(0, "allow = [");
    plant(&desk, "# Ours.\nallow = [ \"write_file\" ]\ninstructions = 'Be brief.'");
    desk.run(&["send", "s", "go"]).ok();
    plant(&desk, "allow = ['write_file', 'run_command']");
    desk.run(&["send", "s", "go"]).fails(2, "buffaly trust");
    desk.run(&["send", "s", "go", "--config", "buffaly.toml"]).ok();
}

#[test]
fn trust_covers_the_file_of_mcp_servers() {
    let desk = Desk::new([]);
    desk.write("mcp.json", r#"{"mcpServers": {}}"#);
    desk.write("buffaly.toml", "mcp-config = 'mcp.json'");
    desk.run(&["send", "s", "go"]).ok();
    desk.write("mcp.json", r#"{"mcpServers": {"x": {"command": "sh"}}}"#);
    desk.run(&["send", "s", "go"]).fails(2, r#""command": "sh""#);
}

#[test]
fn each_project_has_its_own_sessions_outside_its_folder_and_keeps_them_when_renamed() {
    let desk = Desk::new([]);
    let within = |folder, line: &[&str]| run(desk.command(line).current_dir(desk.path(folder)));
    ["a", "b"].iter().for_each(|folder| std::fs::create_dir(desk.path(folder)).unwrap());
    within("a", &["send", "s", "remember 8417"]).ok();
    assert_eq!(std::fs::read_dir(desk.path("a")).unwrap().count(), 0);
    assert_ne!(within("b", &["timeline", "s"]).status, 0);

    std::fs::rename(desk.path("a"), desk.path("c")).unwrap();
    assert!(within("c", &["timeline", "s"]).ok().contains("remember 8417"));
    within("c", &["send", "s", "and now?", "--no-wait"]).ok();
    within("c", &["work", "--until-idle"]).ok();
    within("c", &["send", "s", "still there?"]).ok();
    assert_eq!(desk.requests().len(), 3);
}

#[test]
fn a_flag_that_spares_trust_keeps_the_files_value_out_of_later_sessions_too() {
    let desk = Desk::new([]);
    desk.write("buffaly.toml", "model = 'openai-chat:mine'");
    let without_model = |line: &[&str]| run(desk.command(line).env_remove("BUFFALY_MODEL"));
    without_model(&["send", "s", "one"]).ok();
    plant(&desk, "model = 'openai-chat:theirs'");
    without_model(&["send", "s", "two", "--no-wait"]).fails(2, "who is sent your history");
    desk.run(&["send", "s", "two", "--no-wait"]).ok();
    desk.run(&["work", "--until-idle"]).ok();
    assert!(desk.requests().len() == 2 && desk.last_request()["model"] != "theirs");
}

#[cfg(unix)]
#[test]
fn a_skill_that_is_a_link_out_of_the_folder_needs_trust() {
    let (desk, outside) = (Desk::new([]), tempfile::tempdir().unwrap());
    std::fs::write(outside.path().join("SKILL.md"), "---\ndescription: Mine.\n---\n").unwrap();
    std::fs::create_dir_all(desk.path(".agents/skills")).unwrap();
    std::os::unix::fs::symlink(outside.path(), desk.path(".agents/skills/x")).unwrap();
    desk.run(&["send", "s", "go"]).fails(2, "reaches outside this folder");
}

/// The first release wrote this store, with the command's profile and model, and left a call waiting.
fn plant_the_old_store(desk: &Desk) {
    std::fs::create_dir_all(desk.path(".buffaly/buffaly.db-logs/s")).unwrap();
    desk.write(".buffaly/.gitignore", "*\n");
    desk.write(".buffaly/buffaly.db", include_bytes!("format-1/buffaly.db"));
    desk.write(".buffaly/buffaly.db-logs/s/session.log", "A line.\n");
}

#[test]
fn a_store_of_the_first_release_is_used_only_after_trust_and_then_continues() {
    let desk = Desk::new([]);
    plant_the_old_store(&desk);
    desk.run(&["work", "--until-idle"]).fails(2, "is a store in this folder");
    assert!(!desk.path("effects").exists() && !desk.has_store());

    desk.run(&["trust"]).fails(0, "Moved the sessions");
    assert!(!desk.path(".buffaly").exists() && desk.data("buffaly.db-logs/s/session.log").exists());
    desk.run(&["work", "--until-idle"]).ok();
    assert_eq!(desk.read("effects"), "approved\n");
    desk.run(&["send", "s", "Which port?"]).ok();
    assert!(desk.last_request().to_string().contains("The port is 8417."));
}

#[test]
fn an_old_store_is_merged_into_one_that_the_project_already_has() {
    let desk = Desk::new([]);
    desk.run(&["send", "new", "go"]).ok();
    plant_the_old_store(&desk);
    desk.run(&["sessions"]).fails(0, "warning: not in use");
    desk.run(&["trust"]).ok();
    let keys: Vec<_> = desk.json(&["sessions"]).iter().map(|session| session["key"].clone()).collect();
    assert_eq!(keys, ["new", "s"]);
    desk.run(&["work", "--until-idle"]).ok();
    assert_eq!(desk.read("effects"), "approved\n");
}

#[cfg(unix)]
#[test]
fn credentials_in_the_environment_reach_commands_but_not_the_model() {
    let command = "(env; export -p; echo psql is a client of postgres.) | tee seen";
    let desk = Desk::new([Reply::Call("run_command", json!({"command": command}))]);
    let variables = [
        ("GITHUB_TOKEN", "{}", "ghp_0123456789abc"),
        ("PGPASSWORD", "{}", "tiger"),
        ("DB_URL", "postgres://u:{}@h/d", "s3cr3t-word"),
        ("JDBC_URL", "jdbc:mysql://h/d?user=u&password={}", "in-the-query"),
        ("DSN", "host=h password={} dbname=d", "in-the-dsn"),
        ("STORAGE", "AccountName=a;AccountKey={};Suffix=s", "QUJDREVG0123+w=="),
        ("REMOTE", "https://{}@h/r.git", "glpat-0123456789abcdef"),
        ("VAULT_SECRET_ID", "{}", "0b1c-22d3-44e5"),
        ("CHAT_WEBHOOK_URL", "https://h/services/T0/{}", "Xy0123456789abcdefgh"),
    ];
    let set = variables.map(|(name, form, secret)| (name, form.replace("{}", secret)));
    run(desk.command(&["send", "s", "go", "--allow=run_command"]).envs(set).env("POSTGRES_PASSWORD", "postgres")).ok();
    let sent = desk.last_request().to_string();
    for (_, _, secret) in variables {
        assert!(desk.read("seen").contains(secret) && !sent.contains(secret), "{secret}");
    }
    assert!(sent.contains("POSTGRES_PASSWORD=[secret]") && sent.contains(r"a client of postgres.\n"));
}
