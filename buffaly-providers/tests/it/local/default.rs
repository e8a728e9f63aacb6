//! The default model on its real weights, which the hub or its cache must have.

use std::{sync::Arc, time::Instant};

use buffaly_core::model::{
    Block, CallBlock, Effort, ModelMessage, ModelRequest, ResultMessage, ToolChoice, ToolDefinition,
};
use buffaly_providers::Local;
use serde_json::{Value, json};

use super::{ask, capped, request, text};

const MODEL: &str = "HuggingFaceTB/SmolLM3-3B";

fn errand(message: &str) -> ModelRequest {
    let tool = |name, description, key: &str| {
        let schema = json!({"type": "object", "properties": {key: {"type": "string"}}, "required": [key]});
        ToolDefinition::new(name, description, schema)
    };
    let mut request = capped(request(MODEL, message), 300);
    request.instructions = "You work in the user's folder. Use your tools to find things out.".into();
    request.tools =
        Arc::new(vec![tool("read_file", "Reads a file.", "path"), tool("grep", "Searches files.", "pattern")]);
    request
}

#[tokio::test]
#[ignore = "needs SmolLM3-3B, a download of 6 GB"]
async fn smollm3_calls_a_tool_uses_its_result_and_keeps_to_a_form() {
    let local = Local::new();
    let ask = async |request| {
        let (start, reply) = (Instant::now(), ask(&local, request).await.unwrap());
        println!("{:?} {:?} in {:.1?}", reply.blocks, reply.usage, start.elapsed());
        reply
    };
    let mut reading = errand("Read notes.txt and tell me the door code.");
    let first = ask(reading.clone()).await;
    assert!(first.blocks.contains(&Block::Call(CallBlock::new("", "read_file", json!({"path": "notes.txt"})))));
    let result = ModelMessage::Result(ResultMessage::new("", "read_file", "The door code is 48213."));
    reading.messages.extend([ModelMessage::assistant(first.blocks), result]);
    let second = ask(reading).await;
    assert!(text(&second).contains("48213") && second.usage.cached_tokens >= first.usage.input_tokens);

    let mut forced = errand("Good morning!");
    forced.options.tool_choice = Some(ToolChoice::Required);
    assert!(matches!(&ask(forced).await.blocks[..], [Block::Call(call)] if call.malformed.is_none()));

    let mut question = capped(request(MODEL, "Is 17 a prime number?"), 2000);
    let schema = json!({"type": "object", "properties": {"prime": {"type": "boolean"}}, "required": ["prime"]});
    question.options.output_schema = Some(schema);
    for effort in [Effort::None, Effort::Low] {
        question.options.reasoning = Some(effort);
        let reply = ask(question.clone()).await;
        assert_eq!(serde_json::from_str::<Value>(&text(&reply)).unwrap(), json!({"prime": true}));
        assert_eq!(reply.usage.reasoning_tokens > Some(0), effort == Effort::Low);
    }
}
