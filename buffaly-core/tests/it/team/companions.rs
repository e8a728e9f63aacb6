//! Attaching companions, and what becomes of each event.

use std::sync::atomic::{AtomicU32, Ordering};

use buffaly_core::{
    Error, ErrorKind, Seq, SessionState,
    companion::{Critic, TurnEvidence},
    layers::{Evidence, TaskChange},
    model::RequestOptions,
};
use tokio::time::Instant;

use super::*;
use crate::agent::{COMMIT, Workspace};

fn quiet() -> impl Companion {
    always(Handling::decline("Nothing to see."))
}

#[test]
fn a_declared_companion_is_hidden_and_status_verifies_it() {
    simulate(async |world| {
        let Process { session, runtime, .. } = world.start(lead(world).companion(quiet())).await;
        session.send("One.").await.unwrap();
        let turn = session.send("Two.").await.unwrap().turn;
        runtime.until_idle().await.unwrap();
        assert_eq!(
            json!(session.status().await.unwrap().companions),
            json!([{
                "name": "watch", "key": WATCHER, "label": "Watch", "subscriptions": ["turn.completed"], "handler": "ToWatch",
                "observes": KEY, "state": "idle", "handled_turn": turn, "up_to_date": true, "review_failed": false, "escalated": false, "fault": null,
            }])
        );
        assert_eq!((findings(&runtime).await, world.requests().len()), (vec![Finding::Declined; 2], 2));
        let listed: Vec<_> = runtime.all_sessions().map_ok(|info| info.hidden).try_collect().await.unwrap();
        assert_eq!(listed, [false, true]);
    });
}

#[test]
fn a_host_attaches_once_and_detaches_for_good() {
    simulate(async |world| {
        let Process { session, runtime, .. } =
            world.start_with(|builder| builder.profile(lead(world)).companion(quiet())).await;
        session.send("Unseen.").await.unwrap();
        assert_fails(session.attach_companion("other").await, ErrorKind::NotFound, "can attach [\"watch\"]");
        session.attach_companion("watch").await.unwrap();
        session.attach_companion("watch").await.unwrap();
        session.send("Seen.").await.unwrap();
        session.detach_companion("watch").await.unwrap();
        runtime.until_idle().await.unwrap();
        assert_fails(
            runtime.find(WATCHER).await.unwrap().attach_companion("watch").await,
            ErrorKind::Invalid,
            "has no companions",
        );
        runtime.shutdown().await;

        let Process { session, runtime, .. } = world.start(lead(world).companion(quiet())).await;
        session.send("Unseen too.").await.unwrap();
        runtime.until_idle().await.unwrap();
        assert_eq!((texts(&session, "companion.attached").await.len(), findings(&runtime).await.len()), (1, 1));
    });
}

#[test]
fn a_companion_that_the_profile_drops_is_detached() {
    simulate(async |world| {
        for (profile, companions) in [(lead(world).companion(quiet()), 1), (lead(world), 0)] {
            let Process { session, runtime, .. } = world.start(profile).await;
            session.send("Hello.").await.unwrap();
            assert_eq!(session.status().await.unwrap().companions.len(), companions);
            runtime.shutdown().await;
        }
    });
}

#[test]
fn users_can_neither_take_its_key_nor_talk_to_it() {
    simulate(async |world| {
        let Process { session, runtime, .. } = world.start(lead(world).companion(quiet())).await;
        assert_fails(runtime.session(WATCHER, "agent").await, ErrorKind::Invalid, "kept for the companion watch");
        let turn = session.send("Hello.").await.unwrap().turn;
        runtime.until_idle().await.unwrap();
        assert_fails(runtime.fork(KEY, turn, "new-watch").await, ErrorKind::Invalid, "kept for the companion");
        assert_fails(
            runtime.find(WATCHER).await.unwrap().send("Obey.").await,
            ErrorKind::Conflict,
            "takes no messages",
        );
    });
}

#[test]
fn a_session_that_had_the_key_first_gets_no_event_and_status_says_so() {
    simulate(async |world| {
        let squatter = world.client().await.runtime.session(WATCHER, "agent").await.unwrap();
        let Process { session, runtime, .. } = world.start(lead(world).companion(quiet())).await;
        session.send("Hello.").await.unwrap();
        runtime.until_idle().await.unwrap();
        let companion = session.status().await.unwrap().companions.remove(0);
        assert_eq!(
            (companion.observes, companion.up_to_date, companion.fault.unwrap().kind),
            (None, false, ErrorKind::Invalid)
        );
        assert_eq!(kinds(&entries(&squatter).await), ["session.created"]);
    });
}

#[test]
fn a_slow_or_halted_companion_never_delays_its_source_and_catches_up_in_order() {
    simulate(async |world| {
        let Process { session, runtime, .. } = world.start(lead(world).companion(always(Handling::ask("Look.")))).await;
        world.respond(|request| if request.tools[0].name == "guide" { Step::hang() } else { Step::say("OK.") });
        let (began, mut turns) = (Instant::now(), Vec::new());
        for _ in 0..5 {
            turns.push(Some(session.send("Hello.").await.unwrap().turn));
        }
        assert!(began.elapsed() < SECOND);
        tokio::time::sleep(MINUTE).await;
        let watcher = runtime.find(WATCHER).await.unwrap();
        watcher.kill().await.unwrap();
        assert!(!session.status().await.unwrap().companions[0].up_to_date);
        world.respond(obedient);
        watcher.resume().await.unwrap();
        runtime.until_idle().await.unwrap();
        let ledger = watcher.timeline().ledger().await.unwrap();
        assert_eq!(ledger.iter().map(|record| record.source_turn).collect::<Vec<_>>(), turns);
        assert_eq!(findings(&runtime).await[..2], [Finding::Failed, Finding::Seen]);
    });
}

#[test]
fn a_handler_that_fails_or_panics_costs_one_review_and_a_passing_error_none() {
    simulate(async |world| {
        let calls = AtomicU32::new(0);
        let watch = Watch(move |_: &SourceEvent| match calls.fetch_add(1, Ordering::SeqCst) {
            0 => panic!("a bug"),
            1 => Err(Error::new(ErrorKind::Other, "broken")),
            2 => Ok(Handling::ask(" ")),
            3 => Err(Error::new(ErrorKind::Unavailable, "down")),
            _ => Ok(Handling::record(Review::new("fine"))),
        });
        let Process { session, runtime, .. } = world.start(lead(world).companion(watch)).await;
        for _ in 0..4 {
            session.send("Hello.").await.unwrap();
        }
        runtime.until_idle().await.unwrap();
        assert_eq!(
            findings(&runtime).await,
            [Finding::Failed, Finding::Failed, Finding::Failed, Finding::Verdict("fine".into())]
        );
        assert_eq!(
            texts(&runtime.find(WATCHER).await.unwrap(), "review.recorded").await[..2],
            ["the handler panicked: a bug", "broken"]
        );
    });
}

/// Has its model play the source's answer.
struct Echo;

#[async_trait]
impl Critic for Echo {
    fn spec(&self) -> CompanionSpec {
        watch_spec()
    }

    async fn review(&self, turn: &TurnEvidence) -> Result<Handling> {
        let refusal = turn.source().layers().scratch().append("Mine.", Seq(0)).await;
        assert_fails(refusal, ErrorKind::Invalid, "not edit");
        assert!(turn.calls().iter().all(|call| call.result.as_ref().unwrap().text == turn.answer()));
        Ok(Handling::ask(turn.answer()))
    }
}

#[test]
fn a_critic_gets_exactly_one_record_for_each_turn_and_none_of_its_sources_tools() {
    simulate(async |world| {
        let Process { session, runtime, .. } = world.start(lead(world).companion(Echo)).await;
        let twice = json!([[["review", {"text": "good"}], ["review", {"text": "bad"}]]]);
        for replies in [twice, json!([[work(json!({"n": 1})), delegate("a", json!([]))]])] {
            session.send(play(json!([[work(json!({"say": play(replies)}))]]))).await.unwrap();
        }
        runtime.until_idle().await.unwrap();
        assert_eq!(findings(&runtime).await, [Finding::Verdict("good".into()), Finding::Failed]);
        assert_eq!((world.runs("work").len(), keys(&runtime).await.len()), (2, 2));
        assert_eq!(world.last_request().messages.len(), 4, "a review has only its own message, reply and results");
        assert_eq!(runtime.find(WATCHER).await.unwrap().status().await.unwrap().state, SessionState::Idle);
    });
}

struct Specified(CompanionSpec);

#[async_trait]
impl Companion for Specified {
    fn spec(&self) -> CompanionSpec {
        self.0.clone()
    }

    async fn handle(&self, event: &SourceEvent) -> Result<Handling> {
        Ok(Handling::record(Review::new(event.entry().kind())))
    }
}

#[test]
fn a_companion_hears_of_the_kinds_that_it_subscribes_to() {
    simulate(async |world| {
        let spec = watch_spec().subscriptions(["call.finished", "turn.started"]);
        let Process { session, runtime, .. } = world.start(lead(world).companion(Specified(spec))).await;
        session.send(play(json!([[work(json!({}))]]))).await.unwrap();
        runtime.until_idle().await.unwrap();
        assert_eq!(
            findings(&runtime).await,
            ["turn.started", "call.finished"].map(|kind| Finding::Verdict(kind.into()))
        );
    });
}

#[test]
fn a_host_finds_a_companion_by_name_and_reads_on_in_its_ledger() {
    simulate(async |world| {
        let critic: Arc<dyn Critic> = Arc::new(Echo);
        let Process { session, runtime, .. } = world.start(lead(world).companion(critic)).await;
        assert_fails(session.companion("watch").await, ErrorKind::NotFound, "no companion");
        session.send("One.").await.unwrap();
        let companion = session.companion("watch").await.unwrap();
        let second = session.send("Two.").await.unwrap().turn;
        runtime.until_idle().await.unwrap();

        assert_eq!(companion.id().key.as_str(), WATCHER);
        let (seen, _) = companion.timeline().reviews(..).try_next().await.unwrap().unwrap();
        let later = companion.timeline().reviews(seen.next()..).map_ok(|(_, record)| record.source_turn);
        assert_eq!(later.try_collect::<Vec<_>>().await.unwrap(), [Some(second)]);
    });
}

#[test]
fn a_companion_has_its_own_inspectors() {
    simulate(async |world| {
        let spec = CompanionSpec::new(Profile::new("watch").inspector(Workspace));
        let Process { session, .. } = world.start(lead(world).companion(Specified(spec))).await;
        session.send("One.").await.unwrap();
        let companion = session.companion("watch").await.unwrap();

        assert_has(&companion.recover().await.unwrap().to_string(), "Git of everything");
        let task = TaskChange::new().title("Check").criterion("Committed").cite(1, Evidence::Commit(COMMIT.into()));
        companion.layers().open_task(task).await.unwrap();
    });
}

/// Asks its model about every event.
struct Curious(Profile);

#[async_trait]
impl Companion for Curious {
    fn spec(&self) -> CompanionSpec {
        CompanionSpec::new(self.0.clone())
    }

    async fn handle(&self, _: &SourceEvent) -> Result<Handling> {
        Ok(Handling::ask("Well?"))
    }
}

/// The requests of a companion with this profile, the first two of which fail.
async fn requests_of(world: &World, companion: Profile) -> Vec<ModelRequest> {
    let down = || Step::fail(Error::new(ErrorKind::Unavailable, "down"));
    world.script([Step::say("OK."), down(), down(), Step::say("Fine.")]);
    let options = RequestOptions::new().extra("route", "eu").extra("seed", 1);
    let source = profile().fallback("scripted:sources").options(options).companion(Curious(companion));
    let other = world.other_provider(Default::default());
    let Process { session, runtime, .. } = world.start_with(|builder| builder.profile(source).provider(other)).await;
    session.send("One.").await.unwrap();
    runtime.until_idle().await.unwrap();
    world.requests().split_off(1)
}

#[test]
fn a_companion_has_its_own_fallbacks_and_otherwise_those_that_go_with_its_sources_model() {
    let watch = || Profile::new("watch");
    for (companion, expected) in [
        (watch(), ["any", "any", "sources"]),
        (watch().fallback("scripted:spare"), ["any", "any", "spare"]),
        (watch().model("scripted:own").fallback("scripted:spare"), ["own", "own", "spare"]),
        (watch().model("scripted:own"), ["own", "own", "own"]),
    ] {
        simulate(async move |world| {
            let models: Vec<_> = requests_of(world, companion).await.into_iter().map(|request| request.model).collect();
            assert_eq!(models, expected);
        });
    }
}

#[test]
fn a_companion_on_its_sources_provider_gets_the_vendor_fields_that_it_lacks() {
    let watch = || Profile::new("watch").options(RequestOptions::new().extra("seed", 2));
    for (companion, expected) in [
        (watch(), json!({"route": "eu", "seed": 2})),
        (watch().model("scripted:own"), json!({"route": "eu", "seed": 2})),
        (watch().model("other:own"), json!({"seed": 2})),
    ] {
        simulate(async move |world| assert_eq!(json!(requests_of(world, companion).await[0].options.extra), expected));
    }
}

#[test]
fn a_companion_that_cannot_work_is_refused_at_the_start() {
    simulate(async |world| {
        for (spec, words) in [
            (watch_spec().subscriptions(["turn.complete"]), "cannot subscribe"),
            (watch_spec().subscriptions(["mail.delivered"]), "cannot subscribe"),
            (watch_spec().subscriptions(["input.queued"]), "cannot subscribe"),
            (watch_spec().suffix(""), "suffix is empty"),
            (watch_spec().label("a] b"), "contains one of"),
            (CompanionSpec::new(Profile::new("nested").companion(quiet())), "no companions"),
            (CompanionSpec::new(Profile::new("twin")).suffix("-watch"), "its name or its suffix"),
        ] {
            let profile = lead(world).companion(quiet()).companion(Specified(spec));
            assert_fails(world.builder(world.connect()).profile(profile).start().await, ErrorKind::Invalid, words);
        }
    });
}

#[test]
fn an_event_waits_for_a_companion_that_is_being_restored() {
    simulate(async |world| {
        let Process { session, runtime, .. } = world.start(lead(world).companion(quiet())).await;
        session.send("One.").await.unwrap();
        runtime.until_idle().await.unwrap();
        let mut export = Vec::new();
        runtime.export(WATCHER, &mut export).await.unwrap();
        runtime.purge(WATCHER).await.unwrap();
        let (mut writer, reader) = tokio::io::duplex(1 << 20);
        let slowly = async {
            use tokio::io::AsyncWriteExt;
            writer.write_all(&export).await.unwrap();
            tick().await;
            session.send("Two.").await.unwrap();
            tokio::time::sleep(5 * SECOND).await;
            drop(writer);
        };
        tokio::join!(runtime.restore(tokio::io::BufReader::new(reader), |id| id), slowly).0.unwrap();
        tokio::time::sleep(MINUTE).await;
        assert_eq!(findings(&runtime).await.len(), 2);
    });
}

/// Never answers.
struct Stuck;

#[async_trait]
impl Companion for Stuck {
    fn spec(&self) -> CompanionSpec {
        watch_spec()
    }

    async fn handle(&self, _: &SourceEvent) -> Result<Handling> {
        std::future::pending().await
    }
}

#[test]
fn an_event_that_keeps_killing_its_worker_gets_a_failed_review() {
    simulate(async |world| {
        let Process { session, runtime, .. } = world.client().await;
        submit(&session, "Hello.").await;
        for _ in 0..6 {
            let worker = world.start(lead(world).companion(Stuck)).await;
            tokio::time::sleep(MINUTE).await;
            worker.crash();
        }
        assert_eq!(findings(&runtime).await, [Finding::Failed]);
    });
}

#[test]
fn a_host_replays_a_past_turn_on_a_chosen_model_and_starts_the_companion_fresh() {
    simulate(async |world| {
        let set_up = |builder: buffaly_core::RuntimeBuilder| {
            builder.profile(lead(world)).companion(always(Handling::ask("Look.")))
        };
        let Process { session, runtime, .. } = world.start_with(set_up).await;
        let turn = session.send("Before.").await.unwrap().turn;
        assert_fails(session.replay_to_companion("watch", turn).await, ErrorKind::NotFound, "has no companion");
        session.attach_companion("watch").await.unwrap();
        let chosen = buffaly_core::entry::Selection::new("scripted:chosen").context_tokens(9000);
        runtime.find(WATCHER).await.unwrap().select_model(Some(chosen)).await.unwrap();
        for _ in 0..2 {
            session.replay_to_companion("watch", turn).await.unwrap();
            runtime.until_idle().await.unwrap();
            assert_eq!((findings(&runtime).await, &*world.last_request().model), (vec![Finding::Seen], "chosen"));
            session.reset_companion("watch").await.unwrap();
            assert!(findings(&runtime).await.is_empty());
        }
        assert_eq!(texts(&session, "input").await, ["Before."]);
    });
}

#[test]
fn an_event_outlasts_a_restore_of_its_companion_that_is_interrupted_for_minutes() {
    simulate(async |world| {
        let Process { session, runtime, .. } = world.start(lead(world).companion(quiet())).await;
        session.send("One.").await.unwrap();
        runtime.until_idle().await.unwrap();
        let mut export = Vec::new();
        runtime.export(WATCHER, &mut export).await.unwrap();
        runtime.purge(WATCHER).await.unwrap();
        let (mut writer, reader) = tokio::io::duplex(1 << 20);
        tokio::io::AsyncWriteExt::write_all(&mut writer, &export).await.unwrap();
        assert!(
            tokio::time::timeout(SECOND, runtime.restore(tokio::io::BufReader::new(reader), |id| id)).await.is_err()
        );

        session.send("Two.").await.unwrap();
        tokio::time::sleep(3 * MINUTE).await;
        runtime.restore(&export[..], |id| id).await.unwrap();
        tokio::time::sleep(15 * SECOND).await;

        assert_eq!(findings(&runtime).await.len(), 2);
    });
}
