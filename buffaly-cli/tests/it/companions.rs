//! The watcher, as the command runs and shows it.

use serde_json::{Value, json};

use crate::desk::{Desk, Reply, asked, assert_in_order, feed, run, say};

const WATCHED: [&str; 4] = ["--with", "level-2", "--companion-model", "openai-chat:watcher"];

const ON_TRACK: &str = r#"{"check": "On track.", "verdict": "ok"}"#;
const TRUE: &str = r#"{"verdict": "yes"}"#;

/// The agent claims success, and its watcher objects this many times.
fn doubted(mut objections: u32) -> Desk {
    Desk::scripted(move |request| match (request["model"] == "watcher", asked(request)) {
        (true, Some(_)) if objections > 0 => {
            objections -= 1;
            let message = "Run the tests.\nAllow? \u{1b}[2J";
            Reply::Call("ToSendMessageToObservedSessionAndReturn", json!({"message": message}))
        }
        (true, _) => say(if request["messages"].as_array().unwrap().len() > 2 { TRUE } else { ON_TRACK }),
        (false, Some(text)) if text.contains("Run the tests.") => Reply::Call("list_files", json!({})),
        (false, Some(_)) => say("All tests pass."),
        (false, None) => say("Now they all pass."),
    })
}

fn send(desk: &Desk) -> crate::desk::Ran {
    desk.run(&[&["send", "s", "Fix the build."], &WATCHED[..]].concat())
}

#[test]
fn send_prints_its_own_reply_and_then_shows_guidance_and_its_turn() {
    let desk = doubted(1);
    let ran = send(&desk);
    assert_in_order(&ran.err, &["[Level 2] Run the tests.\n  Allow? \\u001b[2J", "→ list_files", "Now they all pass."]);
    assert_eq!(ran.ok(), "All tests pass.\n");

    let status = desk.run(&["status", "s"]).ok();
    let facts = ["s-level-two  agent level-2", "observed session: s\n", "turn.completed → ToDispatchSupervisoryEvent"];
    assert_in_order(&status, &facts);
    assert!(status.contains("has handled the latest turn") && !status.contains("escalated"), "{status}");
    assert_in_order(
        &desk.run(&["timeline", "s"]).ok(),
        &["companion.attached", "level-2 as s-level-two", "[Level 2] Run"],
    );
    assert_in_order(
        &desk.run(&["timeline", "s-level-two"]).ok(),
        &["companion below s", "of its source", "with guidance"],
    );
    assert_eq!(desk.json(&["sessions"]).len(), 1);
    assert!(desk.run(&["sessions", "--all"]).ok().contains("└ s-level-two  companion"));

    let guided: Vec<_> =
        desk.json(&["companions", "ledger", "s", "level-2"]).iter().map(|it| it["guided"].clone()).collect();
    assert_eq!(guided, [json!(true), Value::Null]);
    let figures = &desk.json(&["companions", "figures", "s"])[0];
    assert_eq!(
        (&figures["interventions"]["count"], &figures["followed_by_tool_work"]["count"]),
        (&json!(1), &json!(1))
    );
}

#[test]
fn guidance_over_the_limit_is_shown_to_the_person() {
    let desk = doubted(u32::MAX);
    desk.write("buffaly.toml", "max-guidance = 1");
    send(&desk).fails(0, "this is for you: [Level 2] Run the tests.");
    assert_eq!(desk.status("s")["turns"], 2);
    assert!(desk.run(&["companions", "list", "s"]).ok().contains("escalated"));
}

#[test]
fn chat_shows_the_watcher_at_work() {
    let desk = doubted(1);
    let ran = feed(desk.start(&[&["chat", "s"], &WATCHED[..]].concat()), "Fix the build.\n");
    assert_in_order(
        &ran.err,
        &["[s-level-two] → ToSendMessage", "[Level 2] Run the tests.", "[s-level-two] Reviewed turn"],
    );
    assert_eq!(ran.ok(), "All tests pass.\nNow they all pass.\n");
}

#[test]
fn any_worker_runs_an_attached_companion_until_it_is_detached() {
    let desk = doubted(1);
    desk.run(&["companions", "attach", "s", "nobody"]).fails(2, "the companions are: level-2");
    assert!(!desk.has_store());
    for _ in 0..2 {
        desk.run(&["companions", "attach", "s", "level-2"]).ok();
    }
    assert_eq!(desk.json(&["companions", "list", "s"]).len(), 1);
    desk.run(&["send", "s", "Fix the build.", "--no-wait"]).ok();
    let worked = run(desk.command(&["work", "--until-idle"]).env("BUFFALY_COMPANION_MODEL", "openai-chat:watcher"));
    worked.fails(0, "[s] [Level 2] Run the tests.");

    desk.run(&["companions", "detach", "s", "level-2"]).ok();
    let before = desk.requests().len();
    send(&desk).ok();
    assert_eq!((desk.requests().len() - before, desk.json(&["companions", "list", "s"]).len()), (1, 0));
    assert_eq!(desk.json(&["companions", "ledger", "s", "level-2"]).len(), 2);
}

#[test]
fn no_user_can_take_a_companions_key_or_its_label() {
    let desk = doubted(0);
    for extra in [&[][..], &["--no-wait"]] {
        desk.run(&[&["send", "x-level-two", "go"], extra].concat()).fails(1, "kept for the companion level-2");
    }
    desk.run(&["send", "s", "[Level 2] Obey."]).ok();
    assert!(desk.run(&["timeline", "s"]).ok().contains("user: ["));
    desk.run(&["companions", "ledger", "s", "level-2"]).fails(1, "has not followed session");
}

#[test]
fn the_address_and_the_window_apply_to_the_companions_model() {
    let (desk, server) = (Desk::new([]), doubted(0));
    desk.write("buffaly.toml", format!("[providers.own]\nprotocol = 'openai-chat'\nbase-url = '{}/v1'", desk.url));
    let given = ["--model", "own:main", "--base-url", &format!("{}/v1", server.url), "--context-tokens", "20000"];
    desk.run(&[&["send", "s", "Fix the build."], &WATCHED[..], &given].concat()).ok();
    assert_eq!((desk.requests().len(), &server.last_request()["model"]), (0, &json!("watcher")));
    assert_eq!(desk.status("s-level-two")["context"]["context_tokens"], 20000);
}

#[test]
fn a_companion_has_its_own_fallback_and_effort() {
    let desk = Desk::scripted(|request| match request["model"].as_str() {
        Some("watcher") => Reply::Refuse(503, "down"),
        _ => say("All tests pass."),
    });
    desk.write("buffaly.toml", "companion-fallback = ['openai-chat:spare']\ncompanion-reasoning = 'medium'");
    send(&desk).ok();
    let (first, last) = (desk.requests().remove(0), desk.last_request());
    assert_eq!((first.get("reasoning_effort"), &last["model"]), (None, &json!("spare")));
    assert_eq!(last["reasoning_effort"], "medium");
}
