//! Recordings that are long, old, or of no use.

use buffaly_core::{
    Error, ErrorKind,
    entry::Redaction,
    testing::{Clock, ScriptedProvider},
};

use super::*;

#[test]
fn a_compacted_and_redacted_session_with_a_long_result_replays_unchanged() {
    simulate(async |world| {
        let process = world.start(agent(world)).await;
        let session = &process.session;
        chat(session, 0..40, 50).await;
        session.redact(Redaction::new(position_of(session, "OK.").await, "ops", "private")).await.unwrap();
        session.compact().await.unwrap();
        let look = || Step::call("look", json!({"say": numbers(200_000)}));
        world.script([look(), Step::say("Long.")]);
        session.send("Look.").await.unwrap();

        let difference = with_recorded_replies(&process, offline(agent(world))).await;
        assert!(difference.is_empty() && difference.turns.len() == 41, "{difference}");

        let steps = std::iter::repeat_n(Step::say("OK."), 40).chain([look(), Step::say("Long.")]);
        let model = ScriptedProvider::new(steps);
        assert_eq!(kinds(&on_model(world, agent(world), &model).await), ["answer"], "only the redacted one");
        let (recorded, replayed) = (world.last_request().messages, model.requests().pop().unwrap().messages);
        assert_eq!((recorded.len(), &recorded[0]), (replayed.len(), &replayed[0]));
        assert!(replayed.last().unwrap().text().contains("are left out; to read them"));
    });
}

#[test]
fn a_recording_that_cannot_be_replayed_is_an_error_that_names_the_cause() {
    simulate(async |world| {
        let refusal = async |builder: RuntimeBuilder, key: &str| {
            builder.replay(Replay::session(key).unwrap()).await.unwrap_err().to_string()
        };
        let process = record(world).await;
        process.runtime.session("new", "agent").await.unwrap();
        let down = ScriptedProvider::from_fn(|_| Step::fail(Error::new(ErrorKind::Unavailable, "the server is down")));
        let builder = |profile| {
            Runtime::builder(world.store.clone()).clock(Clock::simulated()).provider(down.clone()).profile(profile)
        };

        assert!(refusal(builder(profile()), "other").await.contains("does not exist"));
        assert!(refusal(builder(profile()), "new").await.contains("has no finished turn"));
        assert!(refusal(builder(profile()), KEY).await.contains("the server is down"));
        let lacking = refusal(builder(Profile::new("sales").model("scripted:any")), KEY).await;
        assert!(lacking.contains("needs the profile \"agent\"; the replay has [\"sales\"]"), "{lacking}");
        let confined = builder(profile()).only_tenant(buffaly_core::Tenant::new("north").unwrap());
        assert!(refusal(confined, KEY).await.contains("confined"));

        let export = String::from_utf8(export(&process).await).unwrap();
        for (damaged, cause) in
            [(&export[..export.len() / 2], "cut short"), (&export.replace("Paid", "Owed"), "changed")]
        {
            let error = Replay::export(damaged.as_bytes()).await.unwrap_err().to_string();
            assert!(error.contains(cause) && !error.contains("restored"), "{error}");
        }
    });
}

#[test]
fn what_a_replay_allocates_grows_no_faster_than_the_recording() {
    let cost = |turns: usize| {
        let tokio = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        let store = MemoryStore::new();
        let builder = || Runtime::builder(store.clone()).profile(profile());
        tokio.block_on(async {
            let model = ScriptedProvider::from_fn(|_| Step::say("OK.")).keeping(0);
            let session = builder().provider(model).start().await.unwrap().session(KEY, "agent").await.unwrap();
            for _ in 0..turns {
                session.send("Hello.").await.unwrap();
            }
        });
        let replay = || {
            let difference =
                tokio.block_on(builder().replay(Replay::session(KEY).unwrap().recorded_replies())).unwrap();
            assert!(difference.is_empty() && difference.turns.len() == turns, "{difference}");
        };
        allocation_counter::measure(replay).bytes_total
    };
    let (short, long) = (cost(200), cost(800));
    assert!(long < short * 5, "{short} and {long}");
}
