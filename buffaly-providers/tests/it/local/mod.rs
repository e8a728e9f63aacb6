//! Models that run in this process: tiny ones, and a hub on loopback.

mod default;
mod downloads;
mod files;
mod forms;
mod hub;
mod models;
mod prompts;
mod quantized;
mod real;
mod reference;
mod replies;
mod running;

use std::sync::{Arc, Mutex};

use buffaly_core::Result;
use buffaly_core::model::{Block, Delta, Deltas, ModelMessage, ModelReply, ModelRequest, Provider, ToolDefinition};
use buffaly_providers::Local;
use serde_json::json;

fn offline() -> Local {
    Local::new().offline()
}

/// A request at temperature 0.
fn request(model: &str, text: &str) -> ModelRequest {
    let mut request = ModelRequest::new(model, vec![ModelMessage::user(text)]);
    request.options.temperature = Some(0.0);
    request
}

fn with_tool(mut request: ModelRequest) -> ModelRequest {
    let schema = json!({"properties": {"city": {"type": "string"}}, "required": ["city"], "type": "object"});
    request.tools = Arc::new(vec![ToolDefinition::new("weather", "Today's <forecast>", schema)]);
    request
}

fn capped(mut request: ModelRequest, tokens: u32) -> ModelRequest {
    request.options.max_output_tokens = Some(tokens);
    request
}

/// Also checks that the deltas add up to the reply.
async fn ask(local: &Local, request: ModelRequest) -> Result<ModelReply> {
    let (reply, deltas) = stream(local, request).await?;
    let (mut said, mut thought) = (String::new(), String::new());
    for delta in deltas {
        match delta {
            Delta::Text(text) => said += &text,
            Delta::Reasoning(text) => thought += &text,
            other => panic!("unexpected {other:?}"),
        }
    }
    let reasoning = reply.blocks.iter().filter_map(|block| match block {
        Block::Reasoning(block) => Some(block.text.as_str()),
        _ => None,
    });
    assert_eq!((said, thought), (text(&reply), reasoning.collect()));
    Ok(reply)
}

async fn stream(local: &Local, request: ModelRequest) -> Result<(ModelReply, Vec<Delta>)> {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let sink = Arc::clone(&seen);
    let reply = local.respond(request, Deltas::new(move |delta| sink.lock().unwrap().push(delta))).await?;
    Ok((reply, seen.lock().unwrap().clone()))
}

fn text(reply: &ModelReply) -> String {
    let texts = reply.blocks.iter().filter_map(|block| match block {
        Block::Text(block) => Some(block.text.as_str()),
        _ => None,
    });
    texts.collect()
}
