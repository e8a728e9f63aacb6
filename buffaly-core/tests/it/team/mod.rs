//! Children, companions, timers and budgets.
//!
//! The model of these tests does what the latest message [tells](play) it to.

mod authority;
mod budgets;
mod children;
mod companions;
mod copy;
mod crashes;
mod customizing;
mod erasure;
mod export;
mod guidance;
mod interviews;
mod orders;
mod specialists;
mod telemetry;
mod tenants;
mod timers;
mod usage;

use std::sync::Arc;

use buffaly_core::{
    Builtin, Profile, Result, Runtime, Session, async_trait,
    companion::{Companion, CompanionSpec, Finding, Handling, Review, SourceEvent},
    model::{Block, CallBlock, ModelMessage, ModelReply, ModelRequest, Usage},
    testing::Step,
    tool::{Effect, FnTool, ToolError, ToolOutput},
};
use futures::TryStreamExt;
use serde_json::{Value, json};

use crate::support::*;

/// A message that has the model make these calls, as `[tool, arguments]`, one list to a reply.
/// Its answer is then their last results.
fn play(replies: Value) -> String {
    format!("PLAY {replies}")
}

/// Each reply takes a second and costs 100 tokens.
fn obedient(request: &ModelRequest) -> Step {
    let is_user = |message: &ModelMessage| matches!(message, ModelMessage::User(_));
    let turn = &request.messages[request.messages.iter().rposition(is_user).unwrap()..];
    let ModelMessage::User(user) = &turn[0] else { unreachable!() };
    let script = user.text.split_once("PLAY ").map(|(_, rest)| serde_json::Deserializer::from_str(rest));
    let script: Value = script.map_or(Value::Null, |script| script.into_iter().next().unwrap().unwrap());
    let result = |message: &ModelMessage| {
        if let ModelMessage::Result(result) = message { Some(result.text.clone()) } else { None }
    };
    let mut results: Vec<_> = turn.iter().rev().map_while(result).collect();
    results.reverse();
    let mut reply =
        match script[turn.iter().filter(|message| matches!(message, ModelMessage::Assistant(_))).count()].as_array() {
            Some(calls) => {
                let call = |call: &Value| Block::Call(CallBlock::new("", call[0].as_str().unwrap(), call[1].clone()));
                ModelReply::new(calls.iter().map(call).collect())
            }
            None if results.is_empty() => ModelReply::text("OK."),
            None => ModelReply::text(results.join(" | ")),
        };
    reply.usage = Usage::new(90, 10);
    Step::reply(reply).after(SECOND)
}

fn delegate(name: &str, replies: Value) -> Value {
    json!(["delegate", {"name": name, "task": play(replies)}])
}

fn work(arguments: Value) -> Value {
    json!(["work", arguments])
}

fn ask_db(message: &str, wait: bool) -> Value {
    json!(["ask_specialist", {"specialist": "db", "message": message, "wait": wait}])
}

/// The root's profile, with the tools `work` and `pay`, which needs approval.
fn lead(world: &World) -> Profile {
    world.respond(obedient);
    let groups = [Builtin::Results, Builtin::Delegation, Builtin::Sleep];
    profile().builtins(&groups).tool(world.tool("work")).tool(world.tool("pay").needs_approval())
}

fn db(world: &World) -> Profile {
    Profile::new("db").model("scripted:db").without_times().builtins(&[Builtin::Delegation]).tool(world.tool("work"))
}

async fn with_db(world: &World, lead: Profile, db: Profile) -> Process {
    world.start_with(|builder| builder.profile(lead.specialist("db", "Knows the schema.")).profile(db)).await
}

async fn keys(runtime: &Runtime) -> Vec<String> {
    runtime.all_sessions().map_ok(|info| info.session.key.to_string()).try_collect().await.unwrap()
}

async fn child(runtime: &Runtime, parent: &Arc<dyn Session>, index: usize) -> Arc<dyn Session> {
    runtime.find(parent.status().await.unwrap().children[index].key.as_str()).await.unwrap()
}

async fn until_running(world: &World, calls: usize) {
    while world.running() != calls {
        tick().await;
    }
}

const WATCHER: &str = "Client B-watch";

/// A companion named `watch` whose handler is a function, and whose model can `guide` and `review`.
struct Watch<F>(F);

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Advice {
    text: String,
    #[serde(default)]
    wait: bool,
}

fn watch_spec() -> CompanionSpec {
    let guide = async |Advice { text, wait }| {
        Ok::<_, ToolError>(if wait { ToolOutput::guide_and_wait(text, MINUTE) } else { ToolOutput::guide(text) })
    };
    let review = async |Advice { text, .. }| Ok::<_, ToolError>(ToolOutput::review(Review::new(text)));
    let tools = [FnTool::new("guide", "Guides.", guide), FnTool::new("review", "Reviews.", review)];
    let profile = Profile::new("watch").builtins(&[]).tools(tools.map(|tool| tool.effect(Effect::ReadOnly)));
    CompanionSpec::new(profile).label("Watch").handler("ToWatch")
}

#[async_trait]
impl<F: Fn(&SourceEvent) -> Result<Handling> + Send + Sync + 'static> Companion for Watch<F> {
    fn spec(&self) -> CompanionSpec {
        watch_spec()
    }

    async fn handle(&self, event: &SourceEvent) -> Result<Handling> {
        self.0(event)
    }
}

/// One that does the same with every event.
fn always(handling: Handling) -> impl Companion {
    Watch(move |_: &SourceEvent| Ok(handling.clone()))
}

async fn findings(runtime: &Runtime) -> Vec<Finding> {
    let ledger = runtime.find(WATCHER).await.unwrap().timeline().ledger().await.unwrap();
    ledger.into_iter().map(|record| record.review.finding).collect()
}
