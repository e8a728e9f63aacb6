//! Replaying recorded sessions.

mod changes;
mod effects;
mod input;

use buffaly_core::{
    Profile, Runtime, RuntimeBuilder,
    replay::{Difference, Replay},
    store::MemoryStore,
    testing::Step,
};
use serde_json::json;

use crate::support::*;

fn agent(world: &World) -> Profile {
    profile().instructions("Be brief.").tool(world.tool("look")).tool(world.tool("pay"))
}

/// Two turns: one that looks and pays, and one that only answers.
async fn record(world: &World) -> Process {
    world.script([
        Step::call("look", json!({"say": "It costs 5."})),
        Step::call("pay", json!({"amount": 5})),
        Step::say("Paid."),
        Step::say("Bye."),
    ]);
    let process = world.start(agent(world)).await;
    process.session.send("Pay it.").await.unwrap();
    process.session.send("Thanks.").await.unwrap();
    process
}

async fn export(process: &Process) -> Vec<u8> {
    let mut export = Vec::new();
    process.runtime.export(KEY, &mut export).await.unwrap();
    export
}

/// A builder with no provider, and nothing in its store.
fn offline(profile: Profile) -> RuntimeBuilder {
    Runtime::builder(MemoryStore::new()).profile(profile)
}

async fn with_recorded_replies(process: &Process, builder: RuntimeBuilder) -> Difference {
    builder.replay(Replay::export(&export(process).await[..]).await.unwrap().recorded_replies()).await.unwrap()
}

/// On a model of its own, since the world checks its model's requests against its timelines.
async fn on_model(world: &World, profile: Profile, model: &buffaly_core::testing::ScriptedProvider) -> Difference {
    let builder = Runtime::builder(world.store.clone()).provider(model.clone()).profile(profile);
    builder.replay(Replay::session(KEY).unwrap()).await.unwrap()
}

fn kinds(difference: &Difference) -> Vec<String> {
    difference.changes().map(|change| json!(change)["kind"].as_str().unwrap().to_owned()).collect()
}
