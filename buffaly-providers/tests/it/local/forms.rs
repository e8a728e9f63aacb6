//! Replies that must be a call, or fit a schema.

use std::sync::Arc;

use buffaly_core::ErrorKind;
use buffaly_core::model::{Block, CallBlock, Effort, Finish, ModelRequest, ToolChoice, ToolDefinition};
use serde_json::{Value, json};

use super::models::{BARE, Model, PLAIN, TAGGED, fixture};
use super::{ask, capped, offline, request, text, with_tool};

fn with_schema(mut request: ModelRequest, schema: Value) -> ModelRequest {
    request.options.output_schema = Some(schema);
    request
}

fn choosing(mut request: ModelRequest, choice: ToolChoice) -> ModelRequest {
    request.options.tool_choice = Some(choice);
    request
}

/// A request to a model of random weights, which writes noise unless it is held to a form.
fn noise(model: &str, seed: u64) -> ModelRequest {
    let mut request = capped(request(&fixture(model), "Hi"), 400);
    request.options = request.options.temperature(2.0).extra("seed", seed);
    request
}

/// Whether a model that wants to give this answer is let.
async fn is_allowed(schema: &Value, answer: &str) -> bool {
    let model = Model::saying(PLAIN, &[answer]);
    let reply = ask(&offline(), capped(with_schema(request(model.name(), "Hi"), schema.clone()), 2)).await.unwrap();
    reply.finish == Finish::Complete && text(&reply) == answer
}

#[tokio::test]
async fn a_schema_lets_through_the_answers_that_fit_it_and_no_others() {
    let verdict = json!({"type": "object", "required": ["ok"], "additionalProperties": false,
        "properties": {"ok": {"type": "boolean"}, "why": {"type": ["string", "null"]}}});
    let tree = json!({"$ref": "#/$defs/tree", "$defs": {"tree": {"anyOf": [
        {"$ref": "#/$defs/tree"}, {"const": 1}, {"type": "array", "items": {"$ref": "#"}}]}}});
    let cases: [(Value, &[&str], &[&str]); 9] = [
        (
            verdict,
            &[r#"{"ok": true}"#, "{\n  \"why\": null,\n  \"ok\": false\n}", r#"{"ok":true,"why":"é\n\u00e9"}"#],
            &["Yes", "{}", r#"{"ok": 1}"#, r#"{"ok": true,}"#, r#"{"ok": true, "ok": true}"#, r#"{"ok": true} Bye"#],
        ),
        (json!({"type": "number"}), &["0", "-1.5e-3", "10"], &["01", "1.", "-", "+1", "1e"]),
        (json!({"type": "integer"}), &["-12"], &["1.5", "1e3"]),
        (json!({"enum": ["a", "ab", 2]}), &[r#""a""#, r#""ab""#, "2"], &[r#""b""#, "22"]),
        (json!({"type": "string", "minLength": 1, "maxLength": 2}), &[r#""a\"""#], &[r#""""#, r#""abc""#, r#""\x""#]),
        (json!({"type": "array", "minItems": 1, "maxItems": 2}), &["[1]", "[{}, [ ]]"], &["[]", "[1,]", "[1, 2, 3]"]),
        (
            json!({"type": "object", "additionalProperties": {"type": "null"}}),
            &[r#"{"a": null, "b": null}"#],
            &[r#"{"a": 1}"#],
        ),
        (json!({"type": "object", "properties": {}}), &["{}"], &[r#"{"a": 1}"#]),
        (tree, &["[1, [[1], []]]"], &["[2]"]),
    ];
    for (schema, fitting, others) in cases {
        for answer in fitting.iter().chain(others) {
            assert_eq!(is_allowed(&schema, answer).await, fitting.contains(answer), "{answer} for {schema}");
        }
    }
}

#[tokio::test]
async fn even_noise_fits_the_output_schema() {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    enum Verdict {
        Pass,
        Fail,
    }
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    #[serde(deny_unknown_fields)]
    #[expect(dead_code, reason = "it is only parsed")]
    struct Review {
        verdict: Verdict,
        #[schemars(length(max = 2))]
        flags: Vec<bool>,
        score: Option<f64>,
    }
    let local = offline();
    for seed in 0..6 {
        let reply = ask(&local, with_schema(noise("qwen3", seed), schemars::schema_for!(Review).into())).await.unwrap();
        assert!(serde_json::from_str::<Review>(&text(&reply)).is_ok() && reply.finish == Finish::Complete, "{reply:?}");
    }
}

#[tokio::test]
async fn a_forced_call_names_an_offered_tool_and_has_its_arguments() {
    let tool = |name, city| {
        ToolDefinition::new(name, "", json!({"properties": {"city": {"const": city}}, "required": ["city"]}))
    };
    let call = |name, city| vec![Block::Call(CallBlock::new("", name, json!({"city": city})))];
    let local = offline();
    for (model, seed) in [("qwen3", 1), ("qwen3", 2), ("llama3", 1), ("llama3", 2)] {
        let mut request = noise(model, seed);
        request.tools = Arc::new(vec![tool("weather", "Oslo"), tool("time", "Rome")]);
        let any = ask(&local, choosing(request.clone(), ToolChoice::Required)).await.unwrap();
        assert!([call("weather", "Oslo"), call("time", "Rome")].contains(&any.blocks), "{any:?}");
        let named = ask(&local, choosing(request, ToolChoice::Tool("time".into()))).await.unwrap();
        assert_eq!((named.blocks, named.finish), (call("time", "Rome"), Finish::Complete));
    }
}

#[tokio::test]
async fn reasoning_is_free_and_the_form_applies_after_it() {
    let model = Model::saying(TAGGED, &["Hm", "</think>", "No"]);
    let mut request = with_schema(request(model.name(), "Hi"), json!({"const": "Yes"}));
    request.options.reasoning = Some(Effort::Low);
    assert_eq!(ask(&offline(), request).await.unwrap().blocks, [Block::reasoning("Hm"), Block::text("\"Yes\"")]);
}

#[tokio::test]
async fn an_output_schema_still_lets_the_model_call_a_tool() {
    let calls = [
        (TAGGED, "<tool_call>\n{\"name\": \"weather\", \"arguments\": {\"city\": \"Oslo\"}}"),
        (BARE, r#"{"name": "weather", "parameters": {"city": "Oslo"}}"#),
    ];
    for (template, call) in calls {
        let model = Model::saying(template, &[call]);
        let request = with_schema(with_tool(request(model.name(), "Hi")), json!({"type": "boolean"}));
        let expected = Block::Call(CallBlock::new("", "weather", json!({"city": "Oslo"})));
        assert_eq!(ask(&offline(), request).await.unwrap().blocks, [expected]);
    }
}

#[tokio::test]
async fn a_fixed_word_is_written_even_if_no_token_holds_its_characters() {
    let model = Model::saying(PLAIN, &["No"]);
    let reply = ask(&offline(), with_schema(request(model.name(), "Hi"), json!({"const": "🐃é"}))).await.unwrap();
    assert_eq!(text(&reply), "\"🐃é\"");
}

#[tokio::test]
async fn a_schema_that_nothing_fits_is_refused() {
    let model = Model::saying(PLAIN, &["No"]);
    for schema in [json!(false), json!({"enum": []}), json!({"$ref": "#"})] {
        let error = ask(&offline(), with_schema(request(model.name(), "Hi"), schema)).await.unwrap_err();
        assert!(error.kind() == ErrorKind::Invalid && error.to_string().contains("schema"), "{error}");
    }
}

#[tokio::test]
async fn forbidding_calls_keeps_the_prompt_in_the_cache() {
    let (local, request) = (offline(), capped(with_tool(noise("qwen3", 1)), 1));
    ask(&local, request.clone()).await.unwrap();
    let usage = ask(&local, choosing(request, ToolChoice::None)).await.unwrap().usage;
    assert_eq!(usage.cached_tokens.unwrap() + 1, usage.input_tokens.unwrap());
}
