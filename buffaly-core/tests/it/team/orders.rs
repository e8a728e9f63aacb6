//! Once Stop, Kill or a restriction is on disk, nobody starts a call for the session.

use buffaly_core::{Intervention, SessionState, entry::CallStatus, testing::Fault};

use super::*;

fn two_steps() -> Value {
    json!([[work(json!({"seconds": 100}))], [work(json!({"step": 2}))]])
}

#[test]
fn each_order_ends_a_specialists_work_and_leaves_it_usable() {
    for order in ["kill", "stop", "diagnose"] {
        simulate(async move |world| {
            let Process { session, runtime, .. } = with_db(world, lead(world), db(world)).await;
            submit(&session, play(json!([[ask_db(&play(two_steps()), true)]]))).await;
            until_running(world, 1).await;
            match order {
                "kill" => session.kill().await.unwrap(),
                "stop" => session.stop().await.unwrap(),
                _ => drop(session.intervene(Intervention::DiagnoseFirst).await.unwrap()),
            }
            runtime.until_idle().await.unwrap();

            let db = child(&runtime, &session, 0).await;
            let ended = if order == "kill" { CallStatus::Unknown } else { CallStatus::Succeeded };
            assert_eq!((statuses(&db).await, world.runs("work").len()), (vec![ended], 1), "{order}");
            assert_eq!(db.status().await.unwrap().state, SessionState::Idle);

            assert_eq!(db.send("Still there?").await.unwrap().text, "OK.");
            let request = world.requests().into_iter().rfind(|request| request.model == "db").unwrap();
            assert_has(&dialogue(&request)[0], "PLAY");
        });
    }
}

#[test]
fn a_kill_that_nobody_has_passed_down_binds_grandchildren() {
    for write in 1..=6 {
        simulate(async move |world| {
            let first = world.start(lead(world)).await;
            let grandchildren = json!([[
                delegate("b", json!([[work(json!({"seconds": 100}))]])),
                delegate("c", json!([[["sleep", {"seconds": 5}]], [work(json!({}))]]))
            ]]);
            submit(&first.session, play(json!([[delegate("a", grandchildren)]]))).await;
            until_running(world, 1).await;
            first.runtime.shutdown_within(std::time::Duration::ZERO).await;

            let killer = world.client().await;
            killer.store.inject(killer.store.writes() + write, Fault::CrashAfter);
            tokio::select! {
                () = killer.store.crashed() => {}
                killed = killer.session.kill() => killed.unwrap(),
            }
            tokio::time::sleep(MINUTE).await;
            let Process { session, runtime, .. } = world.start(lead(world)).await;
            tokio::time::sleep(MINUTE).await;
            runtime.until_idle().await.unwrap();

            assert_eq!(session.status().await.unwrap().state, SessionState::Halted);
            assert_eq!(world.runs("work").len(), 1, "after write {write}");
        });
    }
}

#[test]
fn kill_passes_over_a_child_whose_session_is_missing() {
    simulate(async |world| {
        let Process { session, store, .. } = world.start(lead(world)).await;
        submit(&session, play(json!([[delegate("a", json!([[work(json!({"seconds": 100}))]]))]]))).await;
        until_running(world, 1).await;
        let mut child = session.id().clone();
        child.key = session.status().await.unwrap().children.remove(0).key;
        buffaly_core::store::Store::purge(&store, &child).await.unwrap();

        session.kill().await.unwrap();
        assert_eq!(session.status().await.unwrap().state, SessionState::Halted);
    });
}

#[test]
fn slow_companions_take_no_place_that_a_person_needs() {
    simulate(async |world| {
        let lead = lead(world).companion(always(Handling::ask("Look.")));
        world.respond(|request| match dialogue(request).concat().contains("Look.") {
            true => Step::say("Seen.").after(10 * MINUTE),
            false => Step::say("OK."),
        });
        let Process { session, runtime, .. } = world.start_with(|builder| builder.profile(lead).concurrency(2)).await;
        for key in ["a", "b", "c"] {
            runtime.session(key, "agent").await.unwrap().send("Hello.").await.unwrap();
        }
        tokio::time::sleep(10 * SECOND).await;
        let start = tokio::time::Instant::now();
        session.send("And me?").await.unwrap();
        assert!(start.elapsed() < SECOND);
    });
}
