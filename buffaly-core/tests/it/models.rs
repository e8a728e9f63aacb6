//! Choosing a session's model, what is known about models, and falling back to others.

use buffaly_core::{
    Error, ErrorKind, Message, Profile, Tenant,
    entry::{EpochReason::*, Selection},
    model::{Block, Catalogue, Effort, ModelInfo, ModelReply, Prices, RequestOptions, Usage},
    testing::Step,
};
use serde_json::json;

use crate::support::*;

fn next() -> Option<Selection> {
    Some(Selection::new("scripted:next").context_tokens(8000))
}

fn asked(world: &World) -> Vec<String> {
    world.steps().into_iter().map(|(_, request)| request.model).collect()
}

fn outage() -> Step {
    Step::fail(Error::new(ErrorKind::Unavailable, "it is down"))
}

#[test]
fn a_selection_is_stored_first_outlives_a_restart_and_can_be_taken_back() {
    simulate(async |world| {
        let first = world.start(profile().context_tokens(100_000)).await;
        first.session.send("One.").await.unwrap();
        first.session.select_model(next()).await.unwrap();
        assert_eq!(kinds(&entries(&first.session).await).last(), Some(&"model.selected"));
        first.crash();

        let Process { session, .. } = world.start(profile().context_tokens(100_000)).await;
        session.send("Two.").await.unwrap();
        assert_eq!(dialogue(&world.last_request()), ["user: One.", "model: OK.", "user: Two."]);
        assert_eq!(world.last_request().context_tokens, Some(8000));
        assert_eq!(session.status().await.unwrap().selection, next());

        session.select_model(None).await.unwrap();
        session.send("Three.").await.unwrap();
        assert_eq!(asked(world), ["any", "next", "any"]);
        assert_eq!(epoch_reasons(&session).await, [First, ModelSelected, ModelSelected]);
    });
}

#[test]
fn a_swap_in_mid_turn_takes_the_next_step_with_the_calls_and_without_the_reasoning() {
    // It comes while the old model answers, or while its tool runs.
    for delay in [SECOND, 3 * SECOND] {
        simulate(async move |world| {
            let mut reply = calling([("work", json!({"seconds": 2}))]);
            reply.blocks.insert(0, Block::reasoning("Hm."));
            world.script([Step::reply(reply).after(2 * SECOND), Step::say("Done.")]);
            let Process { session, .. } = world.start(profile().tool(world.tool("work"))).await;
            let receipt = submit(&session, "Work.").await;
            tokio::time::sleep(delay).await;
            session.select_model(next()).await.unwrap();

            assert_eq!(session.wait(&receipt).await.unwrap().text, "Done.");
            assert_eq!(asked(world), ["any", "next"]);
            assert_eq!(dialogue(&world.last_request()), ["user: Work.", "model: work()", "work: done"]);
        });
    }
}

#[test]
fn a_swap_rescues_a_turn_from_a_model_that_fails() {
    let refusal = Step::fail(Error::new(ErrorKind::Unauthorized, "no credit")).after(2 * SECOND);
    let long_wait = Step::fail(Error::new(ErrorKind::RateLimited, "slow down").with_retry_after(MINUTE));
    for failure in [refusal, long_wait] {
        simulate(async move |world| {
            world.script([failure, Step::say("Done.")]);
            let (Process { session, .. }, began) = (world.start(profile()).await, tokio::time::Instant::now());
            let receipt = submit(&session, "Work.").await;
            tokio::time::sleep(SECOND).await;
            session.select_model(next()).await.unwrap();

            assert_eq!(session.wait(&receipt).await.unwrap().text, "Done.");
            assert!(began.elapsed() < 3 * SECOND);
        });
    }
}

#[test]
fn a_swap_to_a_small_window_shrinks_even_the_summary() {
    simulate(async |world| {
        let Process { session, .. } = world.start(profile().context_tokens(100_000)).await;
        chat(&session, 0..8, 1000).await;
        world.script([Step::say(filler(3500))]);
        assert_eq!(session.compact().await.unwrap().unwrap().fallback, None);

        world.serve(2000, []);
        session.select_model(Some(Selection::new("scripted:small").context_tokens(2000))).await.unwrap();
        assert_eq!(session.send("Hello.").await.unwrap().text, "OK.");
        assert_has(&said(&world.last_request()), NOTE);
    });
}

#[test]
fn a_selection_that_cannot_work_is_refused_and_not_stored() {
    simulate(async |world| {
        let other = world.other_provider(ModelInfo::default());
        let agent = profile().tool(world.tool("work")).options(RequestOptions::new().reasoning(Effort::High));
        let Process { session, .. } = world.start_with(|builder| builder.profile(agent).provider(other.clone())).await;
        let select = async |model: &str| session.select_model(Some(Selection::new(model))).await;
        let facts = |facts| Ok(serde_json::from_value(facts).unwrap());

        assert_fails(select("qwen3").await, ErrorKind::Invalid, "provider:name");
        assert_fails(select("absent:qwen3").await, ErrorKind::NotFound, "no provider");
        let windowless = Some(Selection::new("other:x").context_tokens(0));
        assert_fails(session.select_model(windowless).await, ErrorKind::Invalid, "0 tokens");
        for (told, kind, words) in [
            (facts(json!({})), ErrorKind::Invalid, "state the window"),
            (facts(json!({"context_tokens": 0})), ErrorKind::Invalid, "state the window"),
            (facts(json!({"context_tokens": 9000, "tools": false})), ErrorKind::Invalid, "cannot call tools"),
            (facts(json!({"context_tokens": 9000, "reasoning": false})), ErrorKind::Invalid, "no reasoning effort"),
            (Err(Error::new(ErrorKind::NotFound, "pull it first")), ErrorKind::NotFound, "pull it first"),
        ] {
            other.tell(told);
            assert_fails(select("other:x").await, kind, words);
        }
        assert!(texts(&session, "model.selected").await.is_empty());

        other.tell(Ok(ModelInfo::new(9000)));
        select("other:x").await.unwrap();
    });
}

#[test]
fn the_stated_window_beats_the_hosts_catalogue_which_beats_the_provider() {
    for (stated, listed, used) in [(Some(5000), Some(6000), 5000), (None, Some(6000), 6000), (None, None, 7000)] {
        simulate(async move |world| {
            let facts = json!({"other:x": {"context_tokens": listed, "images": true}});
            let catalogue: Catalogue = serde_json::from_value(facts).unwrap();
            let told = serde_json::from_value(json!({"context_tokens": 7000, "images": false, "pdfs": true})).unwrap();
            let agent = stated.into_iter().fold(profile().model("other:x"), Profile::context_tokens);
            let provider = world.other_provider(told);
            let Process { session, runtime, .. } =
                world.start_with(|builder| builder.profile(agent).provider(provider).catalogue(catalogue)).await;
            session.send("Hello.").await.unwrap();

            assert_eq!(session.status().await.unwrap().context.window, Some(used));
            assert_eq!(world.last_request().context_tokens, stated.or(listed), "the provider hears what the host says");
            let info = runtime.describe(&Tenant::default(), "other:x").await.unwrap();
            assert_eq!((info.images, info.pdfs), (Some(true), Some(true)));
        });
    }
}

#[test]
fn a_catalogue_with_an_empty_window_is_refused_at_the_start() {
    simulate(async |world| {
        let builder = world.builder(world.connect()).catalogue(Catalogue::new().with("scripted:x", ModelInfo::new(0)));
        assert_fails(builder.start().await, ErrorKind::Invalid, "scripted:x");
    });
}

#[test]
fn what_a_server_has_told_outlasts_its_outage() {
    simulate(async |world| {
        let other = world.other_provider(ModelInfo::new(7000));
        let Process { session, .. } =
            world.start_with(|builder| builder.profile(profile().model("other:x")).provider(other.clone())).await;
        session.send("One.").await.unwrap();
        other.tell(Err(Error::new(ErrorKind::Unavailable, "it is down")));
        tokio::time::advance(61 * MINUTE).await;

        session.send("Two.").await.unwrap();
        assert_eq!(session.status().await.unwrap().context.window, Some(7000));
    });
}

#[test]
fn a_capability_that_the_model_lacks_is_refused_before_any_request() {
    simulate(async |world| {
        let facts = json!({"scripted:any": {"tools": false, "reasoning": false}});
        let catalogue: Catalogue = serde_json::from_value(facts).unwrap();
        let busy = Profile::new("busy").model("scripted:any");
        let Process { session, runtime, .. } =
            world.start_with(|builder| builder.profile(profile()).profile(busy).catalogue(catalogue)).await;

        let hard = Message::new("Think.").options(RequestOptions::new().reasoning(Effort::High));
        assert_fails(session.send(hard).await, ErrorKind::Invalid, "scripted:any takes no reasoning effort");
        let with_tools = runtime.session("other", "busy").await.unwrap();
        assert_fails(with_tools.send("Work.").await, ErrorKind::Invalid, "cannot call tools");
        assert!(world.requests().is_empty());
        session.send("Just talk.").await.unwrap();
    });
}

#[test]
fn prices_count_cached_input_at_its_own_rates_and_unknown_usage_as_unknown() {
    let (mut prices, mut usage) = (Prices::new(2.0, 8.0), Usage::new(1_000_000, 500_000));
    (prices.cached_input, usage.cached_tokens) = (Some(0.5), Some(500_000));
    assert_eq!((prices.cost(usage), prices.cost(Usage::default())), (Some(5.25), None));
    (prices.cache_write, usage.cache_write_tokens) = (Some(2.5), Some(400_000));
    assert_eq!(prices.cost(usage), Some(5.45));
}

#[test]
fn fallbacks_take_over_in_order_for_the_rest_of_the_turn() {
    simulate(async |world| {
        let limited = Step::fail(Error::new(ErrorKind::RateLimited, "slow down").with_retry_after(MINUTE));
        world.script([
            outage(),
            outage(),
            limited,
            Step::call("work", json!({})),
            Step::say("Done."),
            Step::say("OK."),
        ]);
        let agent = profile().fallback("scripted:second").fallback("scripted:third").tool(world.tool("work"));
        let Process { session, .. } = world.start(agent).await;
        assert_eq!(session.send("One.").await.unwrap().text, "Done.");
        session.send("Two.").await.unwrap();

        assert_eq!(asked(world), ["any", "any", "second", "third", "third", "any"]);
        assert_eq!(epoch_reasons(&session).await, [First, Fallback, Fallback, FallbackEnded]);
    });
}

#[test]
fn the_last_fallback_gets_every_retry_and_a_refusal_gets_no_fallback() {
    simulate(async |world| {
        world.respond(|_| outage());
        let Process { session, .. } = world.start(profile().fallback("scripted:second")).await;
        assert_fails(session.send("One.").await, ErrorKind::Unavailable, "it is down");
        world.script([Step::fail(Error::new(ErrorKind::Unauthorized, "bad key"))]);
        assert_fails(session.send("Two.").await, ErrorKind::Unauthorized, "bad key");
        assert_eq!(asked(world), ["any", "any", "second", "second", "second", "second", "second", "any"]);
    });
}

#[test]
fn a_smaller_fallback_gets_its_own_compaction_right_after_another() {
    simulate(async |world| {
        let catalogue = Catalogue::new().with("scripted:small", ModelInfo::new(3000));
        let agent = profile().context_tokens(20_000).fallback("scripted:small");
        let Process { session, .. } = world.start_with(|builder| builder.profile(agent).catalogue(catalogue)).await;
        chat(&session, 0..15, 1000).await;
        world.respond(|request| match &*request.model {
            "any" => outage(),
            _ => served(3000, request, || ModelReply::text("OK.")),
        });

        assert_eq!(session.send(filler(1000)).await.unwrap().text, "OK.");
        assert_eq!(epoch_reasons(&session).await, [First, Compacted, Fallback, Compacted]);
    });
}

#[test]
fn a_fallback_that_cannot_work_gives_way_to_the_next_and_each_is_tried_once() {
    simulate(async |world| {
        let facts = json!({"scripted:toolless": {"tools": false}, "scripted:tiny": {"context_tokens": 512}});
        let catalogue: Catalogue = serde_json::from_value(facts).unwrap();
        let fallbacks = ["keyless", "toolless", "keyless", "tiny", "last"].map(|name| format!("scripted:{name}"));
        let agent = fallbacks.into_iter().fold(profile().tool(world.tool("work")), Profile::fallback);
        let Process { session, .. } = world.start_with(|builder| builder.profile(agent).catalogue(catalogue)).await;
        world.respond(|request| match &*request.model {
            "any" => outage(),
            "last" => Step::say("Done."),
            _ => Step::fail(Error::new(ErrorKind::Unauthorized, "no key")),
        });

        assert_eq!(session.send(filler(2000)).await.unwrap().text, "Done.");
        assert_eq!(asked(world), ["any", "any", "keyless", "last"]);
    });
}

#[test]
fn a_profiles_vendor_fields_go_only_to_the_provider_of_its_model() {
    simulate(async |world| {
        let (other, options) = (world.other_provider(ModelInfo::new(8000)), RequestOptions::new().extra("seed", 1));
        let agent = profile().options(options).fallback("other:x");
        let Process { session, .. } = world.start_with(|builder| builder.profile(agent).provider(other)).await;
        world.script([outage(), outage(), Step::say("1"), Step::say("2"), Step::say("3")]);
        session.send("One.").await.unwrap();
        for selection in [next(), Some(Selection::new("other:y"))] {
            session.select_model(selection).await.unwrap();
            session.send("Again.").await.unwrap();
        }

        let sent: Vec<_> = world.requests().iter().map(|request| request.options.extra.contains_key("seed")).collect();
        assert_eq!(sent, [true, true, false, true, false]);
    });
}
