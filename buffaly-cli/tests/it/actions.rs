//! Learned actions, skills and discoverable tools.

use serde_json::json;

use crate::desk::{Desk, Reply, assert_in_order, say};

const ACTION: &str = r#"[SemanticProgram.ScopedInfinitivePhrase("to file a note")]
prototype ToFileNote : OpsAction
{
    Description = "Files a note.";
    function Execute(string text) : string { ToWriteFile.Execute("note.txt", text.Trim()); return "filed"; }
}"#;

fn run(name: &str, arguments: serde_json::Value) -> Reply {
    Reply::Call("run_action", json!({"name": name, "arguments": arguments}))
}

#[test]
fn an_action_is_added_run_with_approval_counted_and_rolled_back() {
    let desk = Desk::new([run("ToFileNote", json!({"text": " milk "})), say("Filed.")]);
    desk.write("bad.pts", ACTION.replace("ToWriteFile", "ToWriteFiles"));
    desk.run(&["actions", "add", "s", "bad.pts"]).fails(1, "line 5, column 46");
    desk.write("a.pts", format!("\u{feff}{}", ACTION.replace('\n', "\r\n")));
    assert!(desk.run(&["actions", "add", "s", "a.pts", "--rationale", "It recurs."]).ok().contains("is stored"));
    assert!(desk.run(&["actions", "add", "s", "a.pts"]).ok().contains("is unchanged"));

    desk.run(&["send", "s", "go"]).fails(3, "content: milk");
    desk.run(&["approve", "s", desk.status("s")["approvals"][0]["id"].as_str().unwrap()]).ok();
    desk.run(&["work", "--until-idle"]).ok();
    assert_eq!(desk.read("note.txt"), "milk");
    assert_in_order(
        &desk.run(&["actions", "list", "s"]).ok(),
        &["ToFileNote  local", "1 use, 0 failed  Files a note."],
    );

    desk.write("a.pts", ACTION.replace("\"filed\"", "\"kept\""));
    desk.run(&["actions", "add", "s", "a.pts"]).ok();
    let rolled_back = desk.json(&["actions", "rollback", "s", "ToFileNote"]).remove(0);
    assert_eq!(rolled_back["revision"], desk.json(&["actions", "list", "s"])[0]["revision"]);
    assert!(desk.run(&["actions", "show", "s"]).ok().contains(ACTION));
    desk.run(&["actions", "remove", "s", "ToFileNote"]).ok();
    assert_in_order(&desk.run(&["actions", "show", "s", "ToFileNote"]).ok(), &["removed", "Rolled back", "It recurs."]);
    desk.run(&["actions", "show", "s", "ToGuess"]).fails(1, "no action");
    desk.run(&["actions", "list", "nobody"]).fails(1, "nobody");
}

#[test]
fn promotion_shows_the_review_and_takes_only_the_reviewed_revision() {
    let desk = Desk::new([run("ToFileNote", json!({"text": "eggs"})), say("Filed.")]);
    desk.write("a.pts", ACTION);
    desk.run(&["actions", "add", "s", "a.pts"]).ok();
    let review = desk.run(&["actions", "promote", "s", "ToFileNote"]);
    assert_in_order(
        &review.out,
        &["prototype ToFileNote", "scope", "duplicates", "write_file (has effects, needs approval)"],
    );
    let revision = desk.json(&["actions", "list", "s"])[0]["revision"].to_string();
    review.fails(3, &format!("--if-revision {revision}"));
    desk.run(&["actions", "promote", "s", "ToFileNote", "--if-revision", "99"]).fails(1, "Review it again");
    desk.run(&["actions", "promote", "s", "ToFileNote", "--if-revision", &revision]).ok();

    desk.run(&["send", "other", "go", "--allow", "write_file"]).fails(0, "→ write_file {\"content\":\"eggs\"");
    assert_eq!(desk.json(&["actions", "list", "other"])[0]["uses"], 1);
    desk.run(&["actions", "remove", "other", "ToFileNote", "--promoted"]).ok();
    assert!(desk.json(&["actions", "list", "other"]).is_empty());
}

#[test]
fn skills_and_discoverable_tools_are_found_and_stay_out_of_the_prompt() {
    let find = |query: &str| Reply::Call("find_actions", json!({"query": query}));
    let desk =
        Desk::new([find("to brew tea"), find("read a file"), run("read_file", json!({"path": "a.txt"})), say("Done.")]);
    for (folder, text) in [
        ("tea", "---\nname: tea\ndescription: Brews tea.\n---\nBoil water."),
        ("broken", "---\nname: broken\nIt never ends."),
    ] {
        std::fs::create_dir_all(desk.path(".agents/skills").join(folder)).unwrap();
        desk.write(&format!(".agents/skills/{folder}/SKILL.md"), text);
    }
    desk.write("a.txt", "port 8417");
    desk.write("buffaly.toml", "tools = ['read_file']\ndiscoverable = ['read_file']");
    desk.run(&["send", "s", "go"]).fails(0, "warning: cannot use");
    let request = desk.last_request();
    assert!(
        !request["tools"].to_string().contains("\"read_file\"") && !desk.requests()[0].to_string().contains("Brews")
    );
    assert_in_order(&request["messages"].to_string(), &["tea (skill): Brews tea.", "read_file (tool)", "port 8417"]);
    desk.run(&["send", "s", "go", "--skills", "missing"]).fails(2, "missing");
    desk.run(&["send", "s", "go", "--discoverable", "crm"]).fails(2, "`discoverable` names \"crm\"");
}
