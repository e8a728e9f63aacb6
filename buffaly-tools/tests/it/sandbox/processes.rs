use serde_json::json;

use crate::{
    command::{HOLDER, Lifeline, run},
    fixture::{Fixture, fails},
};

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn no_other_process_is_seen_or_signalled() {
    let mut other = std::process::Command::new("sleep").arg("61").spawn().unwrap();
    let fixture = Fixture::new().confined();
    fails(run(&fixture, &format!("kill {0} || cat /proc/{0}/environ", other.id())).await, "No such");
    assert_eq!(run(&fixture, "echo /proc/[0-9]*").await.unwrap(), "Exit status 0.\n/proc/1 /proc/2\n");
    assert_eq!(other.try_wait().unwrap(), None);
    other.kill().unwrap();
    other.wait().unwrap();
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn a_detached_process_ends_with_the_command() {
    let fixture = Lifeline::fixture().confined();
    let command = "exec 3> alive; echo >&3; setsid sh -c 'sleep 30; echo survived >&3' >/dev/null 2>&1 &";
    let (outcome, lifeline) = tokio::join!(run(&fixture, command), Lifeline::held(&fixture));
    assert!(outcome.unwrap().starts_with("Exit status 0.\n[stderr]\n[Its background processes were KILLED."));
    lifeline.assert_cut();
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn a_detached_process_ends_with_a_timeout_and_a_dropped_call() {
    let (fixture, command) = (Lifeline::fixture().confined(), format!("exec setsid --wait {HOLDER}"));
    let timed = fixture.call("run_command", json!({"command": command, "timeout_seconds": 2}));
    let (outcome, lifeline) = tokio::join!(timed, Lifeline::held(&fixture));
    fails(outcome, "Timed out");
    lifeline.assert_cut();

    let lifeline = tokio::select! {
        outcome = run(&fixture, &command) => panic!("ended by itself: {outcome:?}"),
        lifeline = Lifeline::held(&fixture) => lifeline,
    };
    lifeline.assert_cut();
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn a_command_is_killed_when_a_guarded_file_is_replaced() {
    let fixture = Lifeline::fixture().with(".env", "old").confined();
    let save = async {
        let lifeline = Lifeline::held(&fixture).await;
        fixture.host("echo new > draft; mv draft .env");
        lifeline
    };
    let (outcome, lifeline) = tokio::join!(run(&fixture, HOLDER), save);
    fails(outcome, "KILLED: someone replaced `.env`");
    lifeline.assert_cut();
}
