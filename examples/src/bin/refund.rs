//! A refund that waits first for a person and then for a webhook, with a restart during each wait.
//!
//! `cargo run -p examples --bin refund`, on the model in `BUFFALY_MODEL` or else a scripted one.

mod model;

use std::{error::Error, path::Path};

use buffaly_core::{
    Decision, Message, MessageContext, Profile, Ruling, Runtime,
    model::{ModelMessage, ModelRequest},
    testing::{ScriptedProvider, Step},
    tool::{FnTool, ToolCall, ToolError, ToolOutput},
};
use buffaly_sqlite::SqliteStore;
use model::Model;
use serde_json::json;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Refund {
    order: u32,
    cents: u64,
}

async fn refund(Refund { order, cents }: Refund, call: ToolCall) -> Result<ToolOutput, ToolError> {
    let user = call.scope().context().user.as_deref().ok_or("no user is signed in")?;
    println!("Asking the bank for {cents} cents on order {order} for {user}, with reference {}.", call.id());
    Ok(ToolOutput::park())
}

fn large_refunds_ask(call: &ToolCall) -> Ruling {
    match call.parse::<Refund>() {
        Ok(refund) if refund.cents <= 5_000 => Ruling::Approve,
        _ => Ruling::Ask("refunds above 50.00 need a manager".into()),
    }
}

fn script(request: &ModelRequest) -> Step {
    match request.messages.last() {
        Some(ModelMessage::Result(result)) => Step::say(format!("The bank says: {}", result.text)),
        _ => Step::call("refund", json!({"order": 1042, "cents": 12_900})),
    }
}

/// What the application does each time that it starts.
async fn start(model: &Model, database: &Path) -> buffaly_core::Result<Runtime> {
    let refund = FnTool::new("refund", "Refunds an order.", refund);
    let desk = Profile::new("desk").model(&model.name).builtins(&[]).tool(refund);
    model.runtime(SqliteStore::open(database).await?).profile(desk).policy(large_refunds_ask).start().await
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let database = folder.path().join("agents.db");
    let model = Model::choose(ScriptedProvider::from_fn(script))?;
    println!("{model}");

    let runtime = start(&model, &database).await?;
    let message =
        Message::new("Please refund 129.00 on order 1042.").context(MessageContext::new().user("customer-19"));
    let receipt = runtime.session("Client B", "desk").await?.submit(message).await?;
    runtime.until_idle().await?;
    runtime.shutdown().await;

    let runtime = start(&model, &database).await?;
    let session = runtime.find("Client B").await?;
    let Some(call) = session.status().await?.approvals.pop() else {
        return Err(format!("the model asked for no large refund. It said: {}", session.wait(&receipt).await?).into());
    };
    println!("After a restart, {} {} still waits. Approving it.", call.tool, call.arguments);
    session.decide(call.id, Decision::approve().by("manager")).await?;
    runtime.until_idle().await?;
    runtime.shutdown().await;

    let runtime = start(&model, &database).await?;
    let session = runtime.find("Client B").await?;
    println!("After another restart, the bank's webhook arrives.");
    session.complete(call.id, Ok("refund settled".into())).await?;
    println!("{}", session.wait(&receipt).await?);
    runtime.shutdown().await;
    Ok(())
}
