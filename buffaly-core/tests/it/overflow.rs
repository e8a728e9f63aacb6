//! A server that finds a request too long, or refuses its own opaque content.

use buffaly_core::{
    Error, ErrorKind,
    entry::{EpochReason, Trigger},
    model::{Block, Finish, ModelReply, TextBlock, Usage},
    testing::Step,
};
use serde_json::json;

use crate::support::*;

#[test]
fn an_overflow_compacts_retries_and_is_remembered_across_a_restart() {
    simulate(async |world| {
        world.serve(3000, []);
        let claimed = || profile().context_tokens(100_000);
        let first = world.start(claimed()).await;
        chat(&first.session, 0..12, 250).await;
        assert_eq!(snapshots(&first.session).await[0].trigger, Trigger::Overflow);
        first.runtime.shutdown().await;

        let Process { session, runtime, .. } = world.start(claimed()).await;
        assert_eq!(session.status().await.unwrap().context.window, Some(3000));
        chat(&session, 12..30, 250).await;
        assert_eq!(texts(&session, "reply.failed").await.len(), 1);
        assert!(snapshots(&session).await[1..].iter().all(|snapshot| snapshot.trigger == Trigger::Threshold));
        runtime.shutdown().await;

        let corrected = world.start(profile().context_tokens(50_000)).await;
        assert_eq!(corrected.session.status().await.unwrap().context.window, Some(50_000));
    });
}

#[test]
fn a_limit_that_the_server_does_not_name_is_learned_from_its_refusal() {
    simulate(async |world| {
        world.respond(|request| match size(request) {
            ..3000 => Step::say(if is_for_summary(request) { NOTE } else { "OK." }),
            _ => Step::fail(Error::new(ErrorKind::ContextOverflow, "the body has too many bytes")),
        });
        let Process { session, .. } = world.start(profile()).await;
        chat(&session, 0..40, 250).await;
        assert_eq!(texts(&session, "reply.failed").await.len(), 1);
    });
}

#[test]
fn a_guessed_window_refuses_nothing_by_itself_and_is_not_trusted_for_ever() {
    for is_large in [true, false] {
        simulate(async move |world| {
            let Process { session, .. } = world.start(profile().context_tokens(50_000)).await;
            chat(&session, 0..10, 250).await;
            let mut refusal = Some(Step::fail(overflow()));
            world.respond(move |_| refusal.take().unwrap_or_else(|| Step::say(NOTE)));
            session.send("Once more.").await.unwrap();
            assert!(session.status().await.unwrap().context.window < Some(4000));

            world.serve(50_000, []);
            if is_large {
                chat(&session, 10..11, 10_000).await
            } else {
                chat(&session, 10..150, 250).await
            }
            assert_eq!(session.status().await.unwrap().context.window, Some(50_000));
        });
    }
}

#[test]
fn a_guessed_window_is_forgotten_once_a_larger_request_passes() {
    simulate(async |world| {
        world.script([Step::fail(overflow())]);
        let Process { session, .. } = world.start(profile().instructions(filler(1000)).context_tokens(50_000)).await;
        assert_fails(session.send("Hello.").await, ErrorKind::ContextOverflow, "nothing is left to compact");

        world.serve(50_000, []);
        chat(&session, 0..1, 1).await;
        let before = snapshots(&session).await.len();
        chat(&session, 1..10, 500).await;
        assert_eq!(snapshots(&session).await.len(), before);
        assert_eq!(session.status().await.unwrap().context.window, Some(50_000));
    });
}

#[test]
fn a_server_that_always_says_overflow_ends_the_turn() {
    simulate(async |world| {
        let Process { session, .. } = world.start(profile()).await;
        chat(&session, 0..20, 500).await;
        world.respond(|_| Step::fail(overflow()));
        assert_fails(session.send("More.").await, ErrorKind::ContextOverflow, "");
        assert!(texts(&session, "reply.failed").await.len() <= 5);
    });
}

#[test]
fn output_caps_and_rate_limits_do_not_compact() {
    simulate(async |world| {
        let Process { session, .. } = world.start(profile().context_tokens(4000)).await;
        chat(&session, 0..3, 100).await;
        let mut capped = ModelReply::text("As I was say");
        (capped.finish, capped.usage) = (Finish::Length, Usage::new(400, 256));
        world.script([
            Step::fail(Error::new(ErrorKind::RateLimited, "too many tokens per minute")),
            Step::fail(Error::new(ErrorKind::Invalid, "max_tokens is too large")),
            Step::reply(capped),
        ]);

        assert_fails(session.send("One.").await, ErrorKind::Invalid, "max_tokens");
        assert_fails(session.send("Two.").await, ErrorKind::AnswerCutOff, "output limit");
        assert_eq!(epoch_reasons(&session).await, [EpochReason::First]);
    });
}

#[test]
fn a_full_window_shown_only_as_a_length_finish_compacts_and_goes_on() {
    simulate(async |world| {
        let Process { session, .. } = world.start(profile().context_tokens(4000)).await;
        chat(&session, 0..6, 500).await;
        let mut cut = ModelReply::text("As I was say");
        (cut.finish, cut.usage) = (Finish::Length, Usage::new(3900, 100));
        let mut steps = [Step::reply(cut), Step::say("The whole answer.")].into_iter();
        world.respond(move |request| if is_for_summary(request) { Step::say(NOTE) } else { steps.next().unwrap() });

        let answer = session.send("Go on.").await.unwrap();
        let summary = snapshots(&session).await[0].usage.input_tokens.unwrap();
        assert_eq!((&*answer.text, answer.usage.input_tokens), ("The whole answer.", Some(3900 + summary)));
        assert_eq!(snapshots(&session).await[0].trigger, Trigger::Overflow);
    });
}

#[test]
fn refused_reasoning_is_dropped_in_a_new_epoch_once() {
    simulate(async |world| {
        let mut signed = TextBlock::new("Hm.");
        signed.opaque = Some(json!({"encrypted": "xyz"}));
        let thoughtful = ModelReply::new(vec![Block::Reasoning(signed), Block::text("First.")]);
        let refusal = || Step::fail(Error::new(ErrorKind::OpaqueRefused, "it cannot be decrypted"));
        world.script([Step::reply(thoughtful), refusal(), Step::say("Second."), refusal(), refusal()]);
        let Process { session, .. } = world.start(profile()).await;
        session.send("One.").await.unwrap();

        assert_eq!(session.send("Two.").await.unwrap().text, "Second.");
        assert_has(&said(&world.requests()[1]), "(reasoning)");
        assert_eq!(dialogue(&world.last_request()), ["user: One.", "model: First.", "user: Two."]);
        assert_eq!(epoch_reasons(&session).await, [EpochReason::First, EpochReason::OpaqueRefused]);
        assert_fails(session.send("Three.").await, ErrorKind::OpaqueRefused, "decrypted");
    });
}

#[test]
fn an_absurd_token_count_does_not_upset_a_later_overflow() {
    simulate(async |world| {
        let mut absurd = ModelReply::text("One.");
        absurd.usage = Usage::new(u64::MAX, 1);
        world.script([Step::reply(absurd), Step::fail(overflow()), Step::say(NOTE), Step::say("Two.")]);
        let Process { session, .. } = world.start(profile()).await;
        session.send("First.").await.unwrap();
        assert_eq!(session.send("Second.").await.unwrap().text, "Two.");
    });
}
