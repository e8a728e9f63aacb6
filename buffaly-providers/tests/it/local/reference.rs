//! Each architecture against transformers, whose answers `scripts/local-model/reference.py` wrote down.

use std::fs;

use buffaly_core::model::{Block, CallBlock, Effort, ModelMessage, ResultMessage};
use serde_json::{Value, json};

use super::{ask, capped, models::fixture, offline, request, text, with_tool};

async fn agrees_with_transformers(name: &str) {
    let (local, model) = (offline(), fixture(name));
    let expected: Value = serde_json::from_slice(&fs::read(format!("{model}/expected.json")).unwrap()).unwrap();

    let mut errand = with_tool(request(&model, "Is it raining in Oslo?"));
    errand.instructions = "Be brief. ".repeat(20).into();
    let call = CallBlock::new("1", "weather", json!({"city": "Oslo", "days": [1, 2.5, null]}));
    errand.messages.extend([
        ModelMessage::assistant(vec![Block::reasoning("I should look."), Block::Call(call)]),
        ModelMessage::Result(ResultMessage::new("1", "weather", "Sleet, 2 degrees")),
    ]);

    for (case, mut request) in [("greeting", request(&model, "Hello")), ("errand", errand)] {
        // Transformers leaves reasoning on where the template has a switch.
        request.options.reasoning = (name != "llama3").then_some(Effort::High);
        let expected = &expected[case];
        let tokens = expected["output_tokens"].as_u64().unwrap();
        assert!(tokens >= 32, "{case} is too short to show much");
        let reply = ask(&local, capped(request, tokens as u32)).await.unwrap();
        assert_eq!(reply.usage.input_tokens, expected["input_tokens"].as_u64(), "{case}");
        assert_eq!(text(&reply), expected["text"].as_str().unwrap().trim(), "{case}");
    }
}

#[tokio::test]
async fn llama_3_with_its_rope_scaling_agrees_with_transformers() {
    agrees_with_transformers("llama3").await;
}

#[tokio::test]
async fn qwen2_with_biases_and_in_shards_agrees_with_transformers() {
    agrees_with_transformers("qwen2").await;
}

#[tokio::test]
async fn qwen3_with_head_norms_and_tied_embeddings_agrees_with_transformers() {
    agrees_with_transformers("qwen3").await;
}

#[tokio::test]
async fn smollm3_with_a_layer_that_does_not_rotate_agrees_with_transformers() {
    agrees_with_transformers("smollm3").await;
}
