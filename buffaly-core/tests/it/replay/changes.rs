//! What a replay finds.

use buffaly_core::{
    Error, ErrorKind, Message, Rules,
    entry::CallStatus,
    model::{ModelReply, Usage},
    replay::{Aspect, Change},
    testing::ScriptedProvider,
};

use super::*;

#[test]
fn the_same_setup_gives_no_change_and_needs_no_provider() {
    simulate(async |world| {
        let difference = with_recorded_replies(&record(world).await, offline(agent(world))).await;
        assert!(difference.is_empty(), "{difference}");
        let answers: Vec<_> = difference.turns.iter().map(|turn| turn.replayed.answer.as_deref()).collect();
        assert_eq!(answers, [Some("Paid."), Some("Bye.")]);
        assert_eq!(difference.turns[0].replayed.calls.len(), 2);
    });
}

#[test]
fn recorded_replies_show_new_instructions_a_denied_call_and_a_tool_that_is_gone() {
    simulate(async |world| {
        let changed = profile().instructions("Be kind.").tool(world.tool("pay")).policy(Rules::new().deny("pay"));

        let difference = with_recorded_replies(&record(world).await, offline(changed)).await;

        assert_eq!(kinds(&difference), ["instructions", "tool_removed", "status", "status"]);
        let statuses: Vec<_> = difference.turns[0].replayed.calls.iter().map(|call| call.status).collect();
        assert_eq!(statuses, [CallStatus::Invalid, CallStatus::Denied]);
        let report = difference.to_string();
        for part in
            ["Pay it.", "- Be brief.", "+ Be kind.", "pay {\"amount\":5} ends", "+ denied", "2 replayed, 1 changed"]
        {
            assert!(report.contains(part), "{part:?} is not in: {report}");
        }
        assert_eq!(serde_json::from_value::<Difference>(json!(difference)).unwrap(), difference);
        assert!(difference.ignoring(Aspect::Setup).ignoring(Aspect::Calls).is_empty());
    });
}

#[test]
fn a_new_approval_shows_and_a_new_failure_cannot_be_ignored() {
    simulate(async |world| {
        let process = record(world).await;
        let careful = offline(agent(world)).policy(Rules::new().ask("pay"));
        assert_eq!(kinds(&with_recorded_replies(&process, careful).await), ["approval"]);

        let mut limits = buffaly_core::Limits::default();
        limits.rounds = 1;
        let cut = with_recorded_replies(&process, offline(agent(world).limits(limits))).await;
        assert_eq!(kinds(&cut), ["call_removed", "outcome"]);
        assert_eq!(kinds(&cut.ignoring(Aspect::Calls).ignoring(Aspect::Answers)), ["outcome"]);
    });
}

#[test]
fn another_model_gets_recorded_results_and_each_turn_starts_from_the_recorded_history() {
    simulate(async |world| {
        let _process = record(world).await;
        let mut counted = ModelReply::text("Bye.");
        counted.usage = Usage::new(70, 3);
        let model = ScriptedProvider::new([
            Step::call("look", json!({"say": "It costs 5."})),
            Step::calls([("pay", json!({"amount": 50})), ("pay", json!({"amount": 1}))]),
            Step::say("It failed."),
            Step::reply(counted),
        ]);

        let difference = on_model(world, agent(world).model("scripted:next"), &model).await;

        assert_eq!(kinds(&difference), ["model", "arguments", "call_added", "answer"]);
        let Change::Arguments { recorded, replayed } = &difference.turns[0].changes[1] else { panic!("{difference}") };
        assert_eq!((&recorded.arguments["amount"], &replayed.arguments["amount"]), (&json!(5), &json!(50)));
        assert_eq!(replayed.status, CallStatus::NotRun);
        assert_eq!(difference.replayed_usage(), Usage::new(70, 3));
        let requests = model.requests();
        assert_eq!(requests[1].messages.last().unwrap().text(), "It costs 5.");
        assert_eq!(requests[3].messages.to_vec(), world.last_request().messages.to_vec());
        assert_eq!((world.runs("look").len(), world.runs("pay").len()), (1, 1));
    });
}

#[test]
fn the_same_calls_in_another_order_are_a_change() {
    simulate(async |world| {
        let _process = record(world).await;
        let calls = Step::calls([("pay", json!({"amount": 5})), ("look", json!({"say": "It costs 5."}))]);
        let model = ScriptedProvider::new([calls, Step::say("Paid."), Step::say("Bye.")]);
        assert_eq!(kinds(&on_model(world, agent(world), &model).await), ["order"]);
    });
}

#[test]
fn the_model_reads_the_time_of_the_recording() {
    simulate(async |world| {
        tokio::time::sleep(90 * MINUTE).await;
        let timed = || agent(world).time_zone("UTC");
        world.start(timed()).await.session.send("What time is it?").await.unwrap();
        let model = ScriptedProvider::new([Step::say("OK.")]);
        assert!(on_model(world, timed(), &model).await.is_empty());
        assert_eq!(model.requests()[0].messages.to_vec(), world.last_request().messages.to_vec());
    });
}

#[test]
fn steering_queues_edits_failures_and_stops_replay_without_a_false_change() {
    simulate(async |world| {
        world.script([
            Step::call("look", json!({"seconds": 10})),
            Step::say("First.").after(10 * SECOND),
            Step::say("Steered."),
            Step::say("Queued."),
            Step::fail(Error::new(ErrorKind::Invalid, "refused")),
            Step::hang(),
            Step::say("Edited."),
        ]);
        let process = world.start(agent(world)).await;
        let session = &process.session;
        session.submit("Look.").await.unwrap();
        let queued = session.submit("Later.").await.unwrap();
        for steering in ["During the call.", "During the answer."] {
            tokio::time::sleep(7 * SECOND).await;
            session.submit(Message::new(steering).steer()).await.unwrap();
        }
        session.wait(&queued).await.unwrap();
        session.send("Fail.").await.unwrap_err();
        let hung = session.submit("Hang.").await.unwrap();
        tokio::time::sleep(SECOND).await;
        session.send(Message::new("Do not hang.").replacing(hung.id)).await.unwrap();

        let difference = with_recorded_replies(&process, offline(agent(world))).await;

        assert!(difference.is_empty(), "{difference}");
        let answers: Vec<_> = difference.turns.iter().map(|turn| turn.replayed.answer.as_deref()).collect();
        assert_eq!((answers, difference.skipped), (vec![Some("Steered."), Some("Queued."), None, Some("Edited.")], 1));
    });
}

#[test]
fn a_tenants_own_settings_apply_and_its_tools_do_not_run() {
    simulate(async |world| {
        let customized = |builder: RuntimeBuilder, rules: &'static str| {
            let webhook = world.tool("webhook").needs_approval();
            builder.profile(profile()).customize(move |root: buffaly_core::SessionId, profile: Profile| {
                let profile = profile.instructions(format!("{rules} {}", root.key)).tool(webhook.clone());
                async move { if rules.is_empty() { Err(Error::new(ErrorKind::Invalid, "no rules")) } else { Ok(profile) } }
            })
        };
        world.script([Step::call("webhook", json!({})), Step::say("Sent.")]);
        let process = world.start_with(|builder| customized(builder, "Be brief.")).await;
        let receipt = process.session.submit("Send it.").await.unwrap();
        process.session.approve(process.session.next_approval().await.unwrap().id).await.unwrap();
        process.session.wait(&receipt).await.unwrap();
        let replay = async |rules| {
            let builder = customized(Runtime::builder(world.store.clone()), rules);
            builder.replay(Replay::session(KEY).unwrap().recorded_replies()).await
        };

        assert!(replay("Be brief.").await.unwrap().is_empty());
        assert_eq!(kinds(&replay("Be kind.").await.unwrap()), ["instructions"]);
        assert!(replay("").await.unwrap_err().to_string().contains("no rules"));
        assert_eq!(world.runs("webhook").len(), 1);
    });
}
