//! A model that improvises, and fails in every way that a server can.

use std::{sync::Arc, time::Duration};

use buffaly_core::{
    Error, ErrorKind,
    model::{Finish, ModelReply, ModelRequest},
    testing::{ScriptedProvider, Step},
};
use serde_json::{Value, json};

use super::{agents::SPECIALIST, host::FORGERY, world::World};
use crate::support::{NOTE, SECOND, calling, is_for_summary, overflow};

/// Longer than the ordinary retries wait.
pub(super) const LONG_WAIT: Duration = Duration::from_secs(150);

pub(super) fn provider(world: &Arc<World>) -> ScriptedProvider {
    let world = Arc::clone(world);
    ScriptedProvider::from_fn(move |request| {
        let step = if world.strikes(world.weather.model_errors) { failure(&world) } else { reply(&world, request) };
        step.after(world.dice.up_to(Duration::from_millis(200)))
    })
}

fn failure(world: &World) -> Step {
    let error = |kind| Error::new(kind, "the server has failed");
    let mut cut_off = calling([("charge", json!({"item": 0}))]);
    cut_off.finish = Finish::Length;
    let (name, step) = match world.dice.below(12) {
        0 => ("model down", Step::fail(error(ErrorKind::Unavailable))),
        // After the longer wait, a fallback takes over at once.
        1 => (
            "model rate-limited",
            Step::fail(error(ErrorKind::RateLimited).with_retry_after(world.dice.pick(&[1, 11]) * SECOND)),
        ),
        2 | 10 => ("model used up", Step::fail(error(ErrorKind::RateLimited).with_retry_after(LONG_WAIT))),
        3 | 11 => ("model failed mid-stream", Step::fail(error(ErrorKind::Timeout)).streaming("I was about to")),
        4 => ("request too long", Step::fail(overflow())),
        5 => ("request too long", Step::fail(overflow().with_window(2500))),
        6 => ("reply cut off", Step::reply(cut_off)),
        7 => ("reply empty", Step::say("")),
        8 => ("call only promised", Step::say("Let me check.")),
        _ => ("request refused", Step::fail(error(ErrorKind::Unauthorized))),
    };
    world.count(name);
    step
}

/// Most replies lead to no other, so that every team comes to rest.
fn reply(world: &World, request: &ModelRequest) -> Step {
    let dice = &world.dice;
    if is_for_summary(request) {
        return Step::reply(ModelReply::text(NOTE));
    }
    if dice.below(100) < 55 {
        return Step::say(format!("Answer {}.", world.number("answer")));
    }
    let mut known: Vec<_> = request.tools.iter().map(|tool| tool.name.as_str()).collect();
    if known.contains(&"run_action") {
        known.retain(|tool| !["find_actions", "run_action"].contains(tool));
        known.extend(["delegate", "read_state", "sleep"]);
    }
    let tools = (0..dice.pick(&[1, 1, 2, 3])).map(|_| known[dice.index(known.len())]);
    Step::reply(calling(tools.map(|tool| (tool, arguments(world, tool)))))
}

fn arguments(world: &World, tool: &str) -> Value {
    let task = || format!("Task {}. {FORGERY}", world.number("task"));
    match tool {
        "delegate" => json!({"name": "aide", "task": task()}),
        "ask_specialist" => json!({"specialist": SPECIALIST, "message": task(), "wait": world.dice.one_in(2)}),
        "sleep" => json!({"seconds": world.dice.below(4)}),
        "write_scratch" => json!({"text": format!("Note {}.", world.number("note"))}),
        "read_state" => json!({}),
        _ => json!({"item": world.dice.below(6)}),
    }
}
