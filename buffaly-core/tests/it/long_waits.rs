//! Outages and limits that outlast the ordinary retries.

use std::time::Duration;

use buffaly_core::{
    Builtin, Error, ErrorKind, Message, Outlook, SessionState,
    chat::Update,
    entry::{EpochReason::*, Selection},
    testing::Step,
};
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::support::*;

const HOUR: Duration = MINUTE.saturating_mul(60);

fn down() -> Step {
    Step::fail(Error::new(ErrorKind::Unavailable, "it is down"))
}

fn limited(delay: Duration) -> Step {
    Step::fail(Error::new(ErrorKind::RateLimited, "the plan is used up").with_retry_after(delay))
}

fn asked(world: &World) -> Vec<String> {
    world.requests().into_iter().map(|request| request.model).collect()
}

#[test]
fn a_limit_of_an_hour_holds_no_lease_outlasts_a_crash_and_is_asked_about_once() {
    simulate(async |world| {
        world.script([limited(HOUR), Step::say("Done.").after(MINUTE)]);
        let (first, start) = (world.start(profile()).await, Instant::now());
        let receipt = submit(&first.session, "Work.").await;
        first.runtime.until_idle().await.unwrap();
        let status = first.session.status().await.unwrap();
        let (retry, failed) = (status.retry.unwrap(), entries(&first.session).await.pop().unwrap());
        assert_eq!((status.state, retry.parked, world.row().await.leased), (SessionState::Waiting, true, false));
        assert_eq!(retry.at.unix_millis() - failed.at.unix_millis(), 3_600_000);
        first.crash();

        let Process { runtime, session, .. } = world.start(profile()).await;
        sleep(HOUR + 30 * SECOND - start.elapsed()).await;
        let (status, listed) = (session.status().await.unwrap(), runtime.active_sessions().next().await);
        assert_eq!((status.state, status.retry), (SessionState::Running, None));
        assert_eq!(listed.unwrap().unwrap().state, SessionState::Running);
        assert_eq!(session.wait(&receipt).await.unwrap().text, "Done.");
        assert!(world.requests().len() == 2 && texts(&session, "turn.recovered").await.is_empty());
    });
}

#[test]
fn a_sender_hears_at_once_in_any_process_and_its_message_is_still_answered() {
    simulate(async |world| {
        world.script([limited(HOUR), Step::say("One."), Step::say("Two."), Step::say("3")]);
        let (_worker, start) = (world.start(profile()).await, Instant::now());
        let (Process { session, .. }, first) = (world.client().await, || Message::new("First.").key("first"));

        let error = session.send(first()).await.unwrap_err();
        assert!(error.retry_after().unwrap() > HOUR - MINUTE && !error.kind().is_transient());
        let until = session.status().await.unwrap().retry.unwrap().at.to_string();
        assert_fails::<()>(Err(error), ErrorKind::Parked, &until);
        assert_fails(session.send("Second.").await, ErrorKind::Parked, "The message is stored");
        assert_fails(session.ask::<u32>("Third.").await, ErrorKind::Parked, "the plan is used up");
        assert!(start.elapsed() < 10 * SECOND && world.requests().len() == 1);

        crate::support::until(&session, 3, "turn.completed").await;
        assert_eq!(session.send(first()).await.unwrap().text, "One.");
    });
}

#[test]
fn the_chat_stream_says_until_when_also_to_whoever_comes_later_and_goes_on() {
    simulate(async |world| {
        world.script([limited(HOUR), Step::say("One."), Step::say("Two.")]);
        let Process { session, .. } = world.start(profile()).await;
        let (live, receipt) = (session.updates(None).await.unwrap(), submit(&session, "Work.").await);
        let retry = until_state(&session, SessionState::Waiting).await.retry.unwrap();
        let queued = submit(&session, "More.").await;
        let later = [session.follow(&receipt).await, session.follow(&queued).await, session.updates(None).await];

        for mut updates in later.map(Result::unwrap).into_iter().chain([live]) {
            let mut told = Vec::new();
            loop {
                match updates.next().await.unwrap().unwrap() {
                    Update::Retry(retry) => told.push(retry),
                    Update::End(_) => break,
                    _ => {}
                }
            }
            assert_eq!(told, std::slice::from_ref(&retry));
        }
    });
}

#[test]
fn stop_kill_and_another_model_end_the_wait() {
    simulate(async |world| {
        world.respond(|request| if request.model == "any" { limited(HOUR) } else { Step::say("Done.") });
        let (Process { session, .. }, start) = (world.start(profile()).await, Instant::now());
        for expected in [Err(ErrorKind::Stopped), Err(ErrorKind::Halted), Ok(())] {
            let receipt = submit(&session, "Work.").await;
            until_state(&session, SessionState::Waiting).await;
            match expected {
                Err(ErrorKind::Stopped) => session.stop().await,
                Err(_) => session.kill().await,
                Ok(()) => session.select_model(Some(Selection::new("scripted:next").context_tokens(8000))).await,
            }
            .unwrap();
            assert_eq!(session.wait(&receipt).await.map(drop).map_err(|error| error.kind()), expected);
            assert_eq!(session.status().await.unwrap().retry, None);
            session.resume().await.unwrap();
        }
        assert!(start.elapsed() < MINUTE);
    });
}

#[test]
fn an_outage_of_a_model_that_has_answered_is_outlasted_with_few_requests_also_after_a_restart() {
    simulate(async |world| {
        let first = world.start(profile()).await;
        first.session.send("Hello.").await.unwrap();
        first.runtime.shutdown().await;
        let start = Instant::now();
        world.respond(move |_| if start.elapsed() < HOUR { down() } else { Step::say("Back.") });
        let Process { session, .. } = world.start(profile()).await;

        assert_eq!(session.wait(&submit(&session, "Work.").await).await.unwrap().text, "Back.");
        assert!(start.elapsed() < HOUR + 11 * MINUTE && world.requests().len() < 22, "{}", world.requests().len());
    });
}

#[test]
fn a_new_message_cuts_short_a_wait_that_no_server_asked_for() {
    simulate(async |world| {
        let Process { session, .. } = world.start(profile()).await;
        session.send("Hello.").await.unwrap();
        world.respond(|_| down());
        assert_fails(session.send("One.").await, ErrorKind::Parked, "waits for a model");
        world.respond(|_| Step::say("Back."));
        let start = Instant::now();

        assert_eq!(session.send("Two.").await.unwrap().text, "Back.");
        assert!(start.elapsed() < 5 * SECOND);
    });
}

#[test]
fn only_a_server_that_is_known_to_be_there_is_waited_for_and_only_while_that_is_free() {
    let overloaded = || Step::fail(Error::new(ErrorKind::Unavailable, "overloaded").with_outlook(Outlook::Passing));
    type Failing = fn() -> Step;
    let cases: [(bool, Failing, _); 5] = [
        (false, down, SessionState::Idle),
        (false, overloaded, SessionState::Waiting),
        (false, || Step::fail(Error::new(ErrorKind::RateLimited, "slow down")), SessionState::Waiting),
        (true, down, SessionState::Waiting),
        (true, || down().streaming("Half of it"), SessionState::Idle),
    ];
    for (has_answered_another, failure, state) in cases {
        simulate(async move |world| {
            let Process { runtime, session, .. } = world.start(profile()).await;
            if has_answered_another {
                runtime.session("other", "agent").await.unwrap().send("Hello.").await.unwrap();
            }
            world.respond(move |_| failure());
            let start = Instant::now();
            let kind = if state == SessionState::Idle { ErrorKind::Unavailable } else { ErrorKind::Parked };
            assert_eq!(session.send("Work.").await.unwrap_err().kind(), kind);
            assert_eq!(session.status().await.unwrap().state, state);
            assert!(start.elapsed() < 10 * SECOND);
        });
    }
}

#[test]
fn the_turn_fails_at_the_limit_and_says_when_the_server_is_back() {
    for (outage, retries, requests) in [(HOUR, 4, 3), (Duration::ZERO, 4, 1), (HOUR, 0, 1)] {
        simulate(async move |world| {
            world.respond(|_| limited(25 * MINUTE));
            let Process { session, .. } =
                world.start(with_limits(|limits| (limits.outage, limits.retries) = (outage, retries))).await;
            let receipt = submit(&session, "Work.").await;
            assert_fails(session.wait(&receipt).await, ErrorKind::RateLimited, "takes requests again at 2");
            assert_eq!(world.requests().len(), requests);
        });
    }
}

#[test]
fn of_several_models_the_one_that_is_free_first_is_waited_for_and_none_is_asked_early() {
    simulate(async |world| {
        world.script([limited(HOUR), limited(10 * MINUTE), limited(2 * HOUR), limited(2 * HOUR), Step::say("Done.")]);
        let agent = profile().fallback("scripted:second").fallback("scripted:third");
        let (Process { session, .. }, start) = (world.start(agent).await, Instant::now());

        assert_eq!(session.wait(&submit(&session, "Work.").await).await.unwrap().text, "Done.");
        assert_eq!(asked(world), ["any", "second", "third", "second", "any"]);
        assert_eq!(epoch_reasons(&session).await, [First, Fallback, Fallback, Fallback, FallbackEnded]);
        assert_eq!(start.elapsed().as_secs() / 60, 60);
    });
}

#[test]
fn a_fallback_that_cannot_work_does_not_end_the_wait_for_the_sessions_own_model() {
    simulate(async |world| {
        world.script([limited(HOUR), Step::fail(Error::new(ErrorKind::Unauthorized, "no key")), Step::say("Done.")]);
        let Process { session, .. } = world.start(profile().fallback("scripted:second")).await;
        assert_eq!(session.wait(&submit(&session, "Work.").await).await.unwrap().text, "Done.");
        assert_eq!(asked(world), ["any", "second", "any"]);
    });
}

#[test]
fn what_a_policy_forbids_goes_to_no_other_model() {
    simulate(async |world| {
        let forbidden = || Step::fail(Error::new(ErrorKind::Invalid, "forbidden").with_outlook(Outlook::Forbidden));
        world.script([forbidden(), limited(HOUR), forbidden()]);
        let agent = profile().fallback("scripted:second").fallback("scripted:third");
        let Process { session, .. } = world.start(agent).await;
        for message in ["One.", "Two."] {
            assert_fails(session.send(message).await, ErrorKind::Invalid, "forbidden");
        }
        assert_eq!(asked(world), ["any", "any", "second"]);
    });
}

#[test]
fn a_parked_child_shows_at_its_parent_whose_sender_hears_and_whose_stop_ends_the_wait() {
    simulate(async |world| {
        let delegate = || Step::call("delegate", json!({"name": "aide", "task": "Count."}));
        world.script([delegate(), limited(HOUR), Step::say("7"), Step::say("It is 7."), delegate(), limited(HOUR)]);
        let Process { runtime, session, .. } = world.start(profile().builtins(&[Builtin::Delegation])).await;
        let (message, start) = (|| Message::new("Work.").key("work"), Instant::now());

        assert_fails(session.send(message()).await, ErrorKind::Parked, "the plan is used up");
        let status = session.status().await.unwrap();
        assert_eq!(status.retry.unwrap().child.as_ref(), Some(&status.children[0].key));
        assert!(start.elapsed() < MINUTE);
        assert_eq!(session.wait(&submit(&session, message()).await).await.unwrap().text, "It is 7.");

        session.send("Again.").await.unwrap_err();
        session.stop().await.unwrap();
        runtime.until_idle().await.unwrap();
        assert_eq!(session.status().await.unwrap().children[1].state, Some(SessionState::Stopped));
    });
}

#[test]
fn searches_before_a_failure_are_billed() {
    simulate(async |world| {
        let cut_short = Error::new(ErrorKind::Invalid, "refused").after_spending(40, 5);
        world.script([Step::fail(cut_short)]);
        let Process { session, .. } = world.start(profile()).await;
        assert_fails(session.send("Search.").await, ErrorKind::Invalid, "refused");
        let spent = session.status().await.unwrap().usage;
        assert_eq!((spent.output_tokens, spent.web_searches), (Some(40), Some(5)));
    });
}

#[test]
fn an_output_cap_that_fills_the_whole_limit_is_named_as_the_cause() {
    simulate(async |world| {
        world.script([Step::fail(Error::new(ErrorKind::ContextOverflow, "too large").with_window(30_000))]);
        let options = buffaly_core::model::RequestOptions::new().max_output_tokens(32_000);
        let Process { session, .. } = world.start(profile().options(options)).await;
        assert_fails(session.send("Hello.").await, ErrorKind::Invalid, "Lower that cap");
    });
}
