//! A routine of five calls is learned, and after a restart takes one.
//!
//! `cargo run -p examples --bin learning`, on the model in `BUFFALY_MODEL` or else a scripted one.

mod model;

use std::{error::Error, path::Path};

use buffaly_actions::Discovery;
use buffaly_companions::{ActionCritic, action::Ledger};
use buffaly_core::{
    Profile, Runtime, Session,
    entry::Body,
    model::{AssistantMessage, Block, CallBlock, ModelMessage, ModelReply, ModelRequest, Usage},
    testing::{ScriptedProvider, Step},
    tool::{FnTool, ToolError},
};
use buffaly_sqlite::SqliteStore;
use model::Model;
use serde_json::{Value, json};

const ROUTINE: [(&str, &str); 5] = [
    ("run_tests", "Runs a service's tests."),
    ("build_image", "Builds a service's image."),
    ("migrate_database", "Applies a service's migrations."),
    ("roll_out", "Replaces a service's instances."),
    ("check_health", "Checks that a service answers."),
];

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Service {
    service: String,
}

/// The replies since the last message, and that message.
fn progress(request: &ModelRequest) -> (usize, &str) {
    let mut replies = 0;
    for message in request.messages.iter().rev() {
        match message {
            ModelMessage::User(user) => return (replies, &user.text),
            ModelMessage::Assistant(_) => replies += 1,
            ModelMessage::Result(_) => {}
        }
    }
    (replies, "")
}

/// It knows the routine, and runs an action if the message names one.
fn worker(request: &ModelRequest) -> Step {
    let call = |tool: &str, arguments: Value| Block::Call(CallBlock::new("", tool, arguments));
    let (replies, message) = progress(request);
    let block = match (message.split_once("Use "), ROUTINE.get(replies)) {
        (None, Some((tool, _))) => call(tool, json!({"service": "billing"})),
        (Some((_, name)), _) if replies == 0 => {
            call("run_action", json!({"name": name.trim_end_matches('.'), "arguments": {"service": "search"}}))
        }
        _ => Block::text("It is released, and healthy."),
    };
    // No server counts for a script, so four bytes stand for a token.
    let bytes = |blocks: &[Block]| json!(blocks).to_string().len();
    let history = request.messages.iter().map(|message| match message {
        ModelMessage::User(user) => user.text.len(),
        ModelMessage::Assistant(AssistantMessage { blocks, .. }) => bytes(blocks),
        ModelMessage::Result(result) => result.text.len(),
    });
    let read = request.instructions.len() + json!(*request.tools).to_string().len() + history.sum::<usize>();
    let mut reply = ModelReply::new(vec![block]);
    reply.usage = Usage::new(read as u64 / 4, bytes(&reply.blocks) as u64 / 4);
    Step::reply(reply)
}

/// It is asked whether the job will recur, and then what to call it. Code drafts the action.
fn critic(request: &ModelRequest) -> Step {
    let answer = match request.messages.len() {
        1 => json!({"check": "Every service is released by these steps.", "verdict": "recurring"}),
        _ => json!({"inputs": ["service"], "phrase": "to release a service"}),
    };
    Step::say(answer.to_string())
}

async fn start(file: &Path, model: &Model) -> Result<Runtime, Box<dyn Error>> {
    let step = |(name, description): (&'static str, &str)| {
        FnTool::new(name, description, move |Service { service }| async move {
            Ok::<_, ToolError>(format!("{name} {service}: ok"))
        })
    };
    let profile = Profile::new("ops")
        .model(&model.name)
        .instructions(format!("A release takes these steps, one by one: {}.", ROUTINE.map(|(name, _)| name).join(", ")))
        .builtins(&[])
        .tools(ROUTINE.map(step))
        .tools(Discovery::new().tools())
        .companion(ActionCritic::new());
    Ok(model.runtime(SqliteStore::open(file).await?).profile(profile).start().await?)
}

fn script(request: &ModelRequest) -> Step {
    if request.options.output_schema.is_some() { critic(request) } else { worker(request) }
}

async fn measure(label: &str, session: &dyn Session, message: &str) -> Result<(), Box<dyn Error>> {
    let answer = session.send(message).await?;
    let (mut calls, mut inner) = (0, 0);
    for entry in session.timeline().turn(answer.turn).await? {
        match entry.body {
            Body::Reply(reply) => calls += reply.calls().count(),
            Body::CallNested(_) => inner += 1,
            _ => {}
        }
    }
    let tokens = answer.usage.input_tokens.unwrap_or(0) + answer.usage.output_tokens.unwrap_or(0);
    println!("{label}: calls by the model: {calls}; calls inside actions: {inner}; tokens: {tokens}");
    Ok(())
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let model = Model::choose(ScriptedProvider::from_fn(script))?;
    println!("{model}\nIt plays the worker and the critic. A script's tokens are estimated, at four bytes each.");
    let folder = tempfile::tempdir()?;
    let file = folder.path().join("agents.db");

    let runtime = start(&file, &model).await?;
    let session = runtime.session("releases", "ops").await?;
    measure("Before", &*session, "Release billing, as we do for every service.").await?;
    runtime.until_idle().await?;
    println!("\n{}", Ledger::read(&runtime, &*session).await?);
    runtime.shutdown().await;

    println!("Restarting.");
    let runtime = start(&file, &model).await?;
    let session = runtime.session("releases", "ops").await?;
    let learned = Discovery::new().of_session(&runtime, &*session).await?.list().await?;
    let action = learned.first().ok_or("the critic learned no action")?;
    println!("The message names {}. An agent that is not told the name calls find_actions first.", action.name);
    measure("After", &*session, &format!("Release search. Use {}.", action.name)).await?;
    runtime.until_idle().await?;
    runtime.shutdown().await;
    Ok(())
}
