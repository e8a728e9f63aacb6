//! Limits of hours, and prompt caches.

use serde_json::json;

use crate::desk::{Desk, Reply, run};

const LIMITED: Reply = Reply::Refuse(429, "The plan is used up. Try again in 3 hours.");

#[test]
fn a_script_hears_of_a_long_wait_at_once_and_every_command_says_until_when() {
    let desk = Desk::new([LIMITED]);
    let sent = desk.run(&["send", "s", "go"]);
    let status = desk.status("s");
    let until = format!("its model until {}", status["retry"]["at"].as_str().unwrap());
    assert_eq!((&status["state"], &status["retry"]["failure"]["kind"]), (&json!("waiting"), &json!("rate_limited")));
    assert!(sent.err.contains("buffaly stop s"), "{}", sent.err);
    sent.fails(1, &until);
    desk.run(&["send", "s", "and more"]).fails(1, &until);
    desk.run(&["work", "--until-idle"]).fails(0, &until);
    assert!(["status", "timeline"].iter().all(|command| desk.run(&[command, "s"]).ok().contains(&until)));
    assert_eq!(desk.requests().len(), 1);

    desk.run(&["stop", "s"]).ok();
    assert_eq!(desk.run(&["send", "s", "again"]).ok(), "done\n");
}

#[test]
fn a_script_hears_of_a_childs_long_wait_too() {
    let desk = Desk::new([Reply::Call("delegate", json!({"name": "aide", "task": "Count."})), LIMITED]);
    desk.run(&["send", "s", "go"]).fails(1, "session s waits for the model of s/aide");
}

#[test]
fn a_wait_past_the_setting_fails_the_turn() {
    let desk = Desk::new([LIMITED]);
    desk.write("buffaly.toml", "max-outage-seconds = 3600");
    desk.run(&["send", "s", "go"]).fails(1, "takes requests again at");
    assert_eq!(desk.status("s")["state"], "idle");
}

#[test]
fn the_cache_of_an_hour_is_asked_for_priced_and_shown() {
    let usage = json!({"input_tokens": 0, "output_tokens": 0, "cache_read_input_tokens": 3000, "cache_creation_input_tokens": 1000});
    let desk = Desk::new([Reply::Json(
        json!({"type": "message", "content": [{"type": "text", "text": "done"}], "usage": usage}),
    )]);
    desk.write("buffaly.toml", "cache-lifetime = '2h'");
    desk.run(&["send", "s", "go"]).fails(2, "1h");
    let prices = "prices = { input = 10, output = 50, cached-input = 1, cache-write = 12.5 }";
    desk.write(
        "buffaly.toml",
        format!("model = 'anthropic:m'\ncache-lifetime = '1h'\n[models.'anthropic:m']\n{prices}"),
    );
    run(&mut desk.bare(&["send", "s", "go"])).ok();

    assert_eq!(desk.last_request()["system"][0]["cache_control"]["ttl"], "1h");
    let status = desk.status("s");
    assert_eq!((&status["cached_share"], &status["usage"]["microdollars"]), (&json!(0.75), &json!(23_000)));
    assert!(desk.run(&["status", "s"]).ok().contains("75% of the input"));
}
