//! Permanent children.

use buffaly_core::{ErrorKind, Limits, Relation, SessionState};

use super::*;

#[test]
fn a_specialist_is_found_again_by_key_and_keeps_its_memory_across_a_restart() {
    simulate(async |world| {
        for question in ["Remember 7.", "What number?"] {
            let Process { session, runtime, .. } = with_db(world, lead(world), db(world)).await;
            assert_eq!(session.send(play(json!([[ask_db(question, true)]]))).await.unwrap().text, "OK.");
            runtime.shutdown().await;
        }
        let request = world.requests().into_iter().rfind(|request| request.model == "db").unwrap();
        assert_eq!(
            dialogue(&request),
            ["user: [label: Parent] Remember 7.", "model: OK.", "user: [label: Parent] What number?"]
        );
        assert!(!request.tools.iter().any(|tool| tool.name == "pay"));

        let Process { session, runtime, .. } = with_db(world, lead(world), db(world)).await;
        session
            .send(play(json!([[["ask_specialist", {"specialist": "db", "key": "Orders", "message": "Hi."}]]])))
            .await
            .unwrap();
        assert_eq!(keys(&runtime).await, [KEY, "Client B/db", "Client B/orders"]);
        assert_eq!(session.status().await.unwrap().children[0].relation, Relation::Specialist);
    });
}

#[test]
fn the_answer_to_send_and_return_comes_later_as_a_labelled_message() {
    simulate(async |world| {
        let Process { session, runtime, .. } = with_db(world, lead(world), db(world)).await;
        let slow = play(json!([[work(json!({"seconds": 100, "say": "42 rows"}))]]));
        assert_has(&session.send(play(json!([[ask_db(&slow, false)]]))).await.unwrap().text, "Sent.");
        assert_eq!(session.status().await.unwrap().children[0].unanswered.len(), 1);
        runtime.until_idle().await.unwrap();
        assert_eq!(dialogue(&world.last_request()).pop().unwrap(), "user: [label: Child db] 42 rows");
        let child = session.status().await.unwrap().children.remove(0);
        assert_eq!((child.deliverable.unwrap().preview.as_str(), child.taken_up), ("42 rows", true));
    });
}

#[test]
fn a_parent_neither_wakes_nor_waits_for_a_stopped_specialist() {
    simulate(async |world| {
        let Process { session, runtime, .. } = with_db(world, lead(world), db(world)).await;
        session.send(play(json!([[ask_db("Hi.", true)]]))).await.unwrap();
        let specialist = child(&runtime, &session, 0).await;
        specialist.stop().await.unwrap();
        assert_has(
            &session.send(play(json!([[ask_db("Again.", true)]]))).await.unwrap().text,
            "the session is stopped",
        );
        assert_eq!(specialist.status().await.unwrap().state, SessionState::Stopped);
    });
}

#[test]
fn a_message_to_itself_or_to_a_session_above_is_refused_as_a_cycle() {
    simulate(async |world| {
        let Process { session, runtime, .. } = with_db(world, lead(world), db(world).specialist("db", "Itself.")).await;
        let upwards = json!(["ask_specialist", {"specialist": "db", "key": KEY, "message": "Hi."}]);
        let question = play(json!([[ask_db("Hi.", true), upwards]]));
        let answer = session.send(play(json!([[ask_db(&question, true)]]))).await.unwrap().text;
        assert_eq!(answer.matches("would make a cycle").count(), 2, "{answer}");
        assert_eq!(keys(&runtime).await.len(), 2);
    });
}

#[test]
fn agents_that_keep_answering_each_other_are_cut_off_by_the_hop_count() {
    simulate(async |world| {
        let mut limits = Limits::default();
        limits.hops = 6;
        let Process { session, runtime, .. } = with_db(world, lead(world).limits(limits), db(world)).await;
        world.respond(|request| match (&*request.model, request.messages.last()) {
            ("any", Some(ModelMessage::User(_))) => Step::call("ask_specialist", ask_db("More?", false)[1].clone()),
            ("any", _) => Step::say("Asked."),
            _ => Step::say("More.").after(MINUTE),
        });
        session.send("Go.").await.unwrap();
        runtime.until_idle().await.unwrap();
        assert_eq!(texts(&session, "child.assigned").await.len(), 3);
        assert_has(&results(&session).await.pop().unwrap().text, "6 messages have passed between agents");
    });
}

#[test]
fn a_session_that_has_the_childs_key_gets_nothing() {
    simulate(async |world| {
        let Process { session, runtime, .. } = with_db(world, lead(world), db(world)).await;
        let stranger = runtime.session("Client B/db", "db").await.unwrap();
        assert_has(
            &session.send(play(json!([[ask_db("Hi.", true)]]))).await.unwrap().text,
            "another session has the key",
        );
        assert!(texts(&stranger, "input").await.is_empty() && session.status().await.unwrap().children.is_empty());
    });
}

#[test]
fn a_specialist_without_a_profile_is_refused_at_the_start() {
    simulate(async |world| {
        let builder = world.builder(world.connect()).profile(lead(world).specialist("db", "Knows."));
        assert_fails(builder.start().await, ErrorKind::Invalid, "no profile of that name");
    });
}

#[test]
fn a_specialist_and_its_children_use_a_tool_that_the_parent_lacks_under_the_parents_policies() {
    simulate(async |world| {
        let lead = lead(world).policy(buffaly_core::Rules::new().deny("drop"));
        let db = db(world).tool(world.tool("migrate")).tool(world.tool("drop"));
        let Process { session, .. } = with_db(world, lead, db).await;
        let calls = json!([[["migrate", {}], ["drop", {}]]]);

        for message in [calls.clone(), json!([[delegate("a", calls.clone())]])] {
            let answer = session.send(play(json!([[ask_db(&play(message), true)]]))).await.unwrap();
            assert_has(&answer.text, "done | Error: not run, and never started: policy denies");
        }
        for message in [calls.clone(), json!([[delegate("a", calls)]])] {
            assert_has(&session.send(play(message)).await.unwrap().text, "no tool named migrate");
        }
        assert_eq!((world.runs("migrate").len(), world.runs("drop").len()), (2, 0));
    });
}

#[test]
fn a_dismissed_specialist_ends_its_work_frees_its_place_and_stays_counted() {
    for by_host in [true, false] {
        simulate(async move |world| {
            let mut limits = Limits::default();
            limits.children = 1;
            let Process { session, runtime, .. } = with_db(world, lead(world).limits(limits), db(world)).await;
            session
                .send(play(json!([[ask_db(&play(json!([[work(json!({"seconds": 900}))]])), false)]])))
                .await
                .unwrap();
            until_running(world, 1).await;
            let old = child(&runtime, &session, 0).await;

            if by_host {
                session.dismiss(&old.id().key).await.unwrap();
            } else {
                let dismissal = json!(["ask_specialist", {"specialist": "db", "message": "", "dismiss": true}]);
                session.send(play(json!([[dismissal]]))).await.unwrap();
            }
            runtime.until_idle().await.unwrap();

            assert_eq!((world.running(), old.status().await.unwrap().state), (0, SessionState::Archived));
            assert_fails(session.dismiss(&old.id().key).await, ErrorKind::NotFound, "no specialist");
            for _ in 0..2 {
                assert_eq!(session.send(play(json!([[ask_db("Hello.", true)]]))).await.unwrap().text, "OK.");
            }
            let status = session.status().await.unwrap();
            assert_eq!(keys(&runtime).await, [KEY, "Client B/db", "Client B/db.2"]);
            assert_eq!((status.children.len(), status.spent.tokens), (1, world.requests().len() as u64 * 100));
        });
    }
}
