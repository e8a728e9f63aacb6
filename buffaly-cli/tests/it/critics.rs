//! Memory and code review, as the command runs and shows them.

use serde_json::{Value, json};

use crate::desk::{Desk, Reply, asked, assert_in_order, say};

const DANA: &str = r#"[SemanticEntity("Dana Reyes")] prototype Dana : Entity { Role = "owns billing"; }"#;

/// The results of the calls in a request, oldest first.
fn results(request: &Value) -> Vec<&str> {
    let results = request["messages"].as_array().unwrap().iter().filter(|message| message["role"] == "tool");
    results.map(|message| message["content"].as_str().unwrap()).collect()
}

#[test]
fn the_critic_learns_and_a_person_lists_promotes_and_forgets() {
    let desk = Desk::scripted(|request| match (request["model"] == "critic", results(request).as_slice()) {
        (true, []) => Reply::Call("find_memory", json!({"phrase": "Dana"})),
        (true, [_]) => Reply::Call("remember", json!({"prototype": DANA, "evidence": "Dana Reyes owns billing"})),
        (true, [_, _]) => Reply::Call("record_review", json!({"reason": "A lasting role."})),
        (false, _) if asked(request).is_some_and(|text| text.contains("Who")) => {
            Reply::Call("find_memory", json!({"phrase": "billing"}))
        }
        (false, [.., found]) => say(found),
        _ => say("Noted."),
    });
    desk.run(&["memory", "list", "s"]).fails(1, "does not exist");
    let with = ["--with", "online-memory-critic,code-review", "--companion-model", "openai-chat:critic"];
    desk.run(&[&["send", "s", "Dana Reyes owns billing."], &with[..]].concat()).ok();
    assert_eq!(desk.run(&["memory", "list", "s"]).ok(), "Dana : Entity  Dana Reyes\n");
    for show in [&["memory", "show", "s"][..], &["memory", "show", "s", "Dana"]] {
        assert_in_order(&desk.run(show).ok(), &["from turn", "\"Dana Reyes owns billing\"", DANA]);
    }
    assert!(desk.run(&["companions", "ledger", "s", "online-memory-critic"]).ok().contains("changed: A lasting"));
    assert!(desk.run(&["companions", "ledger", "s", "code-review"]).ok().contains("declined"));

    let finds = |session| desk.run(&["send", session, "Who owns billing?"]).ok().contains(DANA);
    assert!(finds("s") && !finds("other"));
    desk.run(&["memory", "promote", "s", "Nobody"]).fails(1, "no entity \"Nobody\"");
    desk.run(&["memory", "promote", "s", "Dana"]).ok();
    desk.run(&["memory", "forget", "s", "Dana"]).fails(0, "promoted one remains");
    desk.run(&["memory", "forget", "s", "Dana"]).fails(1, "is promoted");
    assert!(finds("other") && desk.json(&["memory", "list", "s"]).is_empty());
    assert_eq!(desk.json(&["memory", "list", "s", "--promoted"])[0]["promoted_from"], "s");
    desk.run(&["memory", "forget", "s", "Dana", "--promoted"]).ok();
    assert!(!finds("other"));
}

#[cfg(unix)]
#[test]
fn the_reviewer_reads_the_commit_that_a_turn_made_in_git_and_no_other() {
    const COMMIT: &str = "git add -A && git -c user.name=Ada -c user.email=ada@example.com commit -q -m";
    let desk = Desk::scripted(|request| {
        let text = request["messages"].to_string();
        let hash = text.split_once("- commit ").map(|(_, rest)| &rest[..40]);
        let run = |command: String| Reply::Call("run_command", json!({"command": command}));
        match (hash, results(request).len(), asked(request)) {
            (Some(hash), 0, _) => Reply::Call("read_commit", json!({"commit": hash})),
            (Some(hash), 1, _) => {
                let finding = json!({"commit": hash, "place": "sum.py:1", "problem": "It subtracts."});
                Reply::Call("report_findings", json!({"findings": [finding]}))
            }
            (None, _, Some(text)) if text.contains("Write sum") => {
                run(format!("echo 'a - b' > sum.py && {COMMIT} 'Add sum' && echo uncommitted >> sum.py"))
            }
            (None, _, Some(_)) => run("git log".to_owned()),
            _ => say("Done."),
        }
    });
    let shell = |command: &str| {
        let mut shell = std::process::Command::new("sh");
        shell.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).current_dir(desk.path(""));
        let output = shell.args(["-c", command]).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    shell(&format!(
        "git init -q && echo .buffaly > .gitignore && export GIT_COMMITTER_DATE='1700000000 +0000' && {COMMIT} Start"
    ));
    desk.write(
        "buffaly.toml",
        "allow = ['run_command']\nwith = ['code-review']\ncompanion-model = 'openai-chat:critic'",
    );
    let reviews = || desk.requests().into_iter().filter(|request| request["model"] == "critic").collect::<Vec<_>>();
    desk.run(&["send", "s", "Look around."]).ok();
    assert!(reviews().is_empty());

    let ran = desk.run(&["send", "s", "Write sum.py."]);
    let hash = shell("git rev-parse HEAD");
    assert_in_order(&ran.err, &["[Code review]", &hash[..12], "sum.py:1: It subtracts."]);
    let patch = results(&reviews()[1])[0].to_owned();
    assert_in_order(&patch, &[&hash, "Add sum", "+a - b", "Protected files left out: 1"]);
    assert!(!patch.contains("uncommitted") && !patch.contains("companion-model"), "{patch}");
    let ledger = desk.json(&["companions", "ledger", "s", "code-review"]);
    let findings: Vec<_> = ledger.iter().map(|record| record["review"]["finding"].clone()).collect();
    assert_eq!(findings, [json!("declined"), json!({"verdict": "findings"}), json!("declined")]);
    assert_eq!(ledger[1]["review"]["details"]["commits"], json!([hash.trim()]));
}
