//! Sleep, schedules and budgets.

use serde_json::json;

use crate::desk::{Desk, Reply, assert_in_order, say, wait_for};

#[test]
fn a_sleeping_turn_says_until_when_and_send_waits_for_it() {
    let desk = Desk::new([Reply::Call("sleep", json!({"seconds": 1})), say("Awake.")]);
    let ran = desk.run(&["send", "s", "go"]);
    assert!(ran.err.contains("Sleeping until 2"), "{}", ran.err);
    assert_eq!(ran.ok(), "Awake.\n");

    let desk = Desk::new([
        Reply::Call("sleep", json!({"until": "2999-01-01T00:00:00Z"})),
        say("Awake."),
        say("Good morning."),
    ]);
    desk.write("buffaly.toml", "max-sleep-seconds = 40_000_000_000");
    desk.run(&["send", "s", "go", "--no-wait"]).ok();
    desk.run(&["work", "--until-idle"]).fails(0, "Sleeping until 2999-01-01T00:00:00");
    for command in ["status", "timeline"] {
        assert!(desk.run(&[command, "s"]).ok().contains("sleeps until 2999-01-01T00:00:00"));
    }
    let woken = desk.run(&["send", "s", "wake up"]);
    assert!(woken.err.contains("A message has woken you early"), "{}", woken.err);
    assert_eq!(woken.ok(), "Good morning.\n");
}

#[test]
fn schedules_are_set_listed_and_removed() {
    let desk = Desk::new([]);
    desk.run(&["schedules", "set", "s", "a", "every day", "Report."]).fails(2, "not a cron expression");
    desk.run(&["schedules", "set", "s", "a", "@daily", "Report.", "--zone", "Mars"]).fails(2, "not a time zone");
    assert!(!desk.has_store());

    desk.run(&["schedules", "set", "s", "a", "@daily", "Report."]).ok();
    let set = desk.run(&["schedules", "set", "s", "b", "30 9 * * *", "Check.", "--zone", "Asia/Tokyo"]).ok();
    assert_in_order(&set, &["b  30 9 * * * (Asia/Tokyo), next at ", "T00:30:00"]);
    assert!(desk.run(&["status", "s"]).ok().contains("schedule  a  @daily (UTC)"));
    desk.run(&["schedules", "remove", "s", "a"]).ok();
    desk.run(&["schedules", "remove", "s", "a"]).fails(1, "no schedule");
    assert_eq!(desk.json(&["schedules", "list", "s"]).iter().map(|one| &one["name"]).collect::<Vec<_>>(), ["b"]);
    assert_in_order(
        &desk.run(&["timeline", "s"]).ok(),
        &["schedule.set", "a: @daily (UTC)", "Report.", "schedule.removed"],
    );
}

#[test]
#[ignore = "needs up to a minute of real time"]
fn a_worker_fires_a_schedule() {
    let desk = Desk::new([]);
    desk.run(&["schedules", "set", "s", "tick", "* * * * *", "Report."]).ok();
    std::thread::sleep(std::time::Duration::from_secs(5));
    wait_for("the schedule", || desk.run(&["work", "--until-idle"]).err.contains("[s] [schedule tick] Report."));
    assert_in_order(&desk.run(&["timeline", "s"]).ok(), &["schedule.fired", "tick, due at", "[schedule tick] Report."]);
}

#[test]
fn a_budget_from_the_file_ends_work_until_it_is_replaced_or_lifted() {
    let desk = Desk::new([]);
    desk.write("buffaly.toml", "budget = { turns = 1 }");
    desk.run(&["send", "s", "go"]).ok();
    assert!(desk.run(&["status", "s"]).ok().contains("budget    turns 1 of 1"));
    desk.run(&["send", "s", "go"]).fails(1, "budget of session \"s\" is spent");

    let set = desk.run(&["budget", "s", "--tokens", "100000", "--dollars", "2.5"]).ok();
    assert!(set.contains("tokens 0 of 100000, cost $0.00 of $2.50"), "{set}");
    desk.run(&["send", "s", "go"]).fails(1, "prices of openai-chat:main are unknown");
    desk.write("buffaly.toml", "[models.'openai-chat:main']\nprices = { input = 1, output = 2.5 }");
    desk.run(&["send", "s", "go"]).ok();
    assert_eq!(desk.json(&["budget", "s"])[0]["budget"]["limit"]["microdollars"], 2_500_000);

    for wrong in ["-1", "NaN", "2,5"] {
        desk.run(&["budget", "s", "--dollars", wrong]).fails(2, "such as 2.50");
    }
    desk.run(&["budget", "s", "--lift", "--turns", "1"]).fails(2, "cannot be used with");
    assert!(desk.run(&["budget", "s", "--lift"]).ok().contains("budget    none"));
    desk.run(&["budget", "other"]).fails(1, "does not exist");
}

#[test]
fn usage_is_grouped_bounded_in_time_and_kept_after_a_purge() {
    let desk = Desk::new([]);
    assert_eq!(desk.json(&["usage"])[0]["tokens"], 0);
    desk.write("buffaly.toml", "budget = { turns = 9, per = 'day' }");
    for session in ["a", "b", "b"] {
        desk.run(&["send", session, "go"]).ok();
    }
    assert!(desk.run(&["budget", "b"]).ok().contains("turns 2 of 9 each day"));
    let spent = desk.json(&["budget", "a"])[0]["spent"]["tokens"].take();
    desk.run(&["purge", "a", "--yes"]).ok();

    let rows = desk.json(&["usage", "--by", "session,model", "--since", "yesterday"]);

    assert_eq!((rows.len(), &rows[0]["tokens"], &rows[1]["turns"]), (2, &spent, &2.into()));
    assert!(desk.run(&["usage"]).ok().contains("turns 3; requests 3, 3 without a price"));
    assert_eq!(desk.json(&["usage", "--until", "2020-01-01"])[0]["tokens"], 0);
    assert_eq!(desk.json(&["usage", "--tenant", "other"])[0]["requests"], 0);
    desk.run(&["usage", "--since", "today", "--until", "2020-01-01"]).fails(2, "the tenant \"default\"");
    desk.run(&["budget", "b", "--per", "month"]).fails(2, "needs a limit");
}
