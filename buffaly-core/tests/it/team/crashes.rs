//! A team at work, with a fault at each of its writes to the store in turn.

use std::sync::atomic::{AtomicU64, Ordering};

use buffaly_core::{ErrorKind, Message, SessionState, entry::CallStatus, testing::Fault};

use super::*;

/// Has its model nudge the source about its first turn.
fn watch() -> impl Companion {
    Watch(|event: &SourceEvent| {
        let is_first = event.entry().turn.is_some_and(|turn| turn.0.0 < 10);
        Ok(if is_first {
            Handling::ask(play(json!([[["guide", {"text": "Check it."}]]])))
        } else {
            Handling::decline("Fine.")
        })
    })
}

async fn converse(runtime: &Runtime) -> Result<()> {
    let session = runtime.session(KEY, "agent").await?;
    let nested = delegate("a", json!([[delegate("b", json!([[["pay", {"seconds": 2}]]]))]]));
    let specialist = ask_db(&play(json!([[work(json!({"seconds": 1}))]])), true);
    session.submit(Message::new(play(json!([[nested, specialist]]))).key("go")).await?;
    loop {
        runtime.until_idle().await?;
        let status = session.status().await?;
        match status.approvals.first() {
            Some(call) => session.approve(call.id).await?,
            None if status.state == SessionState::Idle => return Ok(()),
            None => panic!("the team is stuck: {status:?}"),
        }
    }
}

/// Plays that with a fault in the first process, and gives the last one's writes.
fn play_team(fault: Option<(u64, Fault)>) -> u64 {
    println!("with the fault {fault:?}");
    let writes = Arc::new(AtomicU64::new(0));
    let count = Arc::clone(&writes);
    simulate(async move |world| {
        let mut fault = fault;
        loop {
            let store = world.connect();
            fault.take().inspect(|(write, fault)| store.inject(*write, *fault));
            let builder =
                world.builder(store.clone()).profile(lead(world).specialist("db", "Knows.").companion(watch()));
            let runtime = builder.profile(db(world)).lease(3 * SECOND).start().await.unwrap();
            let work = async {
                while let Err(error) = converse(&runtime).await {
                    assert_has(&error.to_string(), "the test made the store fail");
                }
            };
            tokio::select! {
                biased;
                () = store.crashed() => {}
                () = work => break count.store(store.writes(), Ordering::SeqCst),
            }
        }

        let Process { session, runtime, .. } = world.client().await;
        let mut turns = Vec::new();
        for key in keys(&runtime).await {
            turns.push(runtime.find(key).await.unwrap().status().await.unwrap().turns);
        }
        assert_eq!(turns, [2, 1, 1, 1, 1], "the root, its watcher, a, b and db");
        assert_eq!(statuses(&session).await, [CallStatus::Succeeded; 2]);
        assert!(world.runs("pay").len() <= 1 && world.runs("work").len() <= 1);
        assert_eq!(texts(&session, "input").await[1..], ["[Watch] Check it."]);
        assert_eq!(findings(&runtime).await, [Finding::Seen, Finding::Declined]);
        for (kind, count) in [("child.answered", 2), ("approval.raised", 1), ("approval.settled", 1)] {
            assert_eq!(texts(&session, kind).await.len(), count, "{kind}");
        }
        let status = session.status().await.unwrap();
        assert!(status.children.iter().all(|child| child.taken_up) && status.companions[0].up_to_date);
        assert_eq!((status.spent.turns, status.spent.tokens), (6, 1100));
        let ledger = runtime.usage("default").sum().await.unwrap();
        assert_eq!((ledger.turns, ledger.tokens()), (6, 1100));
    });
    writes.load(Ordering::SeqCst)
}

#[test]
fn a_fault_at_any_write_loses_or_repeats_no_delegation_answer_event_or_guidance() {
    let writes = play_team(None);
    assert!(writes > 50, "only {writes} writes");
    for write in 1..=writes {
        for fault in [Fault::CrashBefore, Fault::CrashAfter, Fault::FailAfter(ErrorKind::Unavailable)] {
            play_team(Some((write, fault)));
        }
    }
}
