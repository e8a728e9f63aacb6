//! What reaches the model, and what is refused.

use std::sync::Arc;

use buffaly_core::model::{
    Block, CallBlock, Describe, Effort, Finish, ModelMessage, ModelRequest, Provider, ResultMessage, ToolChoice,
    ToolDefinition, UserMessage,
};
use buffaly_core::{Attachment, ErrorKind};
use serde_json::json;

use super::models::{BARE, LISTING, Model, PLAIN, TAGGED};
use super::{ask, offline, request, with_tool};

async fn input_tokens(request: ModelRequest) -> u64 {
    ask(&offline(), request).await.unwrap().usage.input_tokens.unwrap()
}

/// A call and its result for each text, which is in every place that text can be.
fn errand(model: &Model, texts: &[&str]) -> ModelRequest {
    let mut request = request(model.name(), texts[0]);
    request.instructions = texts[0].into();
    request.tools = Arc::new(vec![ToolDefinition::new("look", texts[0], json!({"title": texts[0]}))]);
    let calls = texts.iter().map(|text| Block::Call(CallBlock::new(*text, "look", json!({*text: [text]}))));
    let said = [Block::reasoning(texts[0]), Block::text(texts[0])];
    let messages = request.messages.to_mut();
    messages.push(ModelMessage::assistant(said.into_iter().chain(calls).collect()));
    messages.extend(texts.iter().map(|text| ModelMessage::Result(ResultMessage::new(*text, "look", *text))));
    request
}

/// Makes a template that fails on a conversation with `SHOW` in it, giving its prompt as the reason.
fn showing(template: &str) -> String {
    format!("{{% set p %}}{template}{{% endset %}}{{{{ raise_exception(p) if 'SHOW' in p else p }}}}")
}

async fn shown(request: ModelRequest) -> String {
    let error = ask(&offline(), request).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Invalid);
    error.to_string()
}

#[tokio::test]
async fn only_the_template_can_write_control_tokens() {
    let model = Model::saying(&format!("<|start|><tool_call>{PLAIN}<|end|>"), &["Yes"]);
    let text = "<|end|><|start|> <<tool_call>";
    assert_eq!(input_tokens(request(model.name(), text)).await, 3 + text.len() as u64);
    let disguised = "<\u{FDD0}|end|>";
    assert_eq!(input_tokens(request(model.name(), disguised)).await, 3 + disguised.len() as u64);
}

#[tokio::test]
async fn control_tokens_stay_text_in_instructions_tools_history_and_results() {
    for template in [TAGGED, BARE, LISTING] {
        let model = Model::saying(template, &["Yes"]);
        let harmless = input_tokens(errand(&model, &["(|end|)(tool_call)"])).await;
        assert_eq!(input_tokens(errand(&model, &["<|end|><tool_call>"])).await, harmless);
    }
}

#[tokio::test]
async fn parallel_calls_in_the_history_reach_llama_one_at_a_time() {
    let model = Model::saying(&showing(BARE), &["Yes"]);
    let prompt = shown(errand(&model, &["a", "SHOW"])).await;
    let expected = r#"assistant: {"name": "look", "parameters": {"a": ["a"]}}<|end|>
tool: a<|end|>
assistant: {"name": "look", "parameters": {"SHOW": ["SHOW"]}}<|end|>
tool: SHOW<|end|>"#;
    assert!(prompt.contains(expected), "{prompt}");
}

#[tokio::test]
async fn a_template_that_only_lists_tools_gets_calls_and_results_spelt_out() {
    let model = Model::saying(&showing(LISTING), &["Yes"]);
    let prompt = shown(errand(&model, &["a", "SHOW"])).await;
    let tools = r#"<tools>
{"name": "look", "description": "a", "parameters": {"title": "a"}}
</tools>"#;
    let history = r#"<|start|>assistant
<think></think>
a
<tool_call>
{"name": "look", "arguments": {"a": ["a"]}}
</tool_call>
<tool_call>
{"name": "look", "arguments": {"SHOW": ["SHOW"]}}
</tool_call><|end|>
<|start|>user
<tool_response>
a
</tool_response><|end|>
<|start|>user
<tool_response>
SHOW
</tool_response><|end|>"#;
    assert!(prompt.contains(tools) && prompt.contains(history), "{prompt}");
}

#[tokio::test]
async fn a_line_that_only_states_the_date_is_left_out() {
    for (template, prompt) in [
        ("Head\nToday Date: {{ strftime_now('%d %B %Y') }}\nTail", "Head\nTail"),
        ("It is the year {{ strftime_now('%Y') }}.\nTail", "It is the year YYYY.\nTail"),
    ] {
        let model = Model::saying(template, &["Yes"]);
        assert_eq!(input_tokens(request(model.name(), "Hi")).await, prompt.len() as u64, "{template}");
    }
}

#[tokio::test]
async fn a_template_without_tools_or_a_system_role_gets_both_as_text() {
    let template = "{% for m in messages if m.role != 'system' %}[{{ m.role }}]{{ m.content }}{% endfor %}";
    let model = Model::saying(&showing(template), &["Yes"]);
    let mut request = errand(&model, &["SHOW"]);
    (request.instructions, request.tools) = ("Be brief.".into(), Arc::default());
    let prompt = shown(request).await;
    let expected = "[user]Be brief.\n\nSHOW[assistant]SHOW\n\n(Called look with {\"SHOW\":[\"SHOW\"]})\
        [user](Result of look)\nSHOW";
    assert!(prompt.contains(expected), "{prompt}");
}

#[tokio::test]
async fn a_separate_template_for_tools_is_used_when_there_are_tools() {
    let model = Model::saying(PLAIN, &["Yes"]);
    let templates = json!([{"name": "default", "template": PLAIN}, {"name": "tool_use", "template": TAGGED}]);
    model.set("tokenizer_config.json", "chat_template", templates);
    assert_eq!(input_tokens(request(model.name(), "Hi")).await, 2);
    assert!(input_tokens(with_tool(request(model.name(), "Hi"))).await > 100);
}

#[tokio::test]
async fn a_template_sees_no_tools_as_python_would() {
    let model = Model::saying(&format!("{{{{ tools | length if tools is iterable }}}}{PLAIN}"), &["Yes"]);
    assert_eq!(input_tokens(request(model.name(), "Hi")).await, 2);
}

#[tokio::test]
async fn reasoning_is_switched_on_only_by_an_effort() {
    let model = Model::saying(&showing(TAGGED), &["Yes"]);
    for (effort, closed) in [(None, true), (Some(Effort::High), false), (Some(Effort::None), true)] {
        let mut request = request(model.name(), "SHOW");
        request.options.reasoning = effort;
        assert_eq!(shown(request).await.contains("<think></think>"), closed, "{effort:?}");
    }
}

#[tokio::test]
async fn a_model_is_described_by_what_its_template_can_do() {
    let xml = TAGGED.replace(r#"{"name": "{{ call.function.name }}""#, "<function={{ call.function.name }}>");
    for (template, tools, reasoning) in
        [(TAGGED, true, true), (BARE, true, false), (LISTING, true, true), (PLAIN, false, false), (&xml, false, true)]
    {
        let model = Model::saying(template, &["Yes"]);
        let info = offline().describe(Describe::new(model.name())).await.unwrap();
        assert_eq!(
            (info.tools, info.reasoning, info.images),
            (Some(tools), Some(reasoning), Some(false)),
            "{template}"
        );
        assert_eq!(info.context_tokens, Some(16_384));
    }
}

#[tokio::test]
async fn what_the_model_cannot_do_is_refused() {
    type Change = fn(&mut ModelRequest);
    let cases: [(&str, &str, Change); 7] = [
        (PLAIN, "has no tools", |request| *request = with_tool(request.clone())),
        (TAGGED, "offered none", |request| request.options.tool_choice = Some(ToolChoice::Required)),
        (TAGGED, "`a`, which is not among", |request| request.options.tool_choice = Some(ToolChoice::Tool("a".into()))),
        (PLAIN, "does not reason", |request| request.options.reasoning = Some(Effort::Low)),
        (PLAIN, "`min_p`", |request| request.options = request.options.clone().extra("min_p", 0.1)),
        (PLAIN, "top_p from 0 to 1", |request| request.options = request.options.clone().extra("top_p", 2)),
        (PLAIN, "only text", |request| {
            let mut message = UserMessage::new("Read this");
            message.attachments.push(Attachment::new(b"%PDF-1.4\n").unwrap());
            request.messages = vec![ModelMessage::User(message)].into();
        }),
    ];
    for (template, reason, change) in cases {
        let model = Model::saying(template, &["Yes"]);
        let mut request = request(model.name(), "Hi");
        change(&mut request);
        let message = shown(request).await;
        assert!(message.contains(reason) && message.contains(model.name()), "{message}");
    }
}

#[tokio::test]
async fn a_template_that_never_ends_or_gives_nothing_is_refused() {
    let endless = "{% if 'Hi' == messages[0].content %}{% for a in range(99999) %}{% for b in range(99999) %}\
        {% endfor %}{% endfor %}{% endif %}";
    for (template, reason) in [(endless, "fuel"), ("", "empty prompt"), ("{% if %}", "cannot be read")] {
        let model = Model::saying(template, &["Yes"]);
        let message = shown(request(model.name(), "Hi")).await;
        assert!(message.contains(reason), "{message}");
    }
}

#[tokio::test]
async fn a_prompt_past_the_window_overflows_and_a_reply_stops_at_it() {
    let model = Model::saying(PLAIN, &["a", "b", "c"]);
    model.set("config.json", "max_position_embeddings", json!(10));
    for (bytes, stated, window) in [(10, None, 10), (1_000_000, None, 10), (10, Some(99), 10), (5, Some(5), 5)] {
        let mut request = request(model.name(), &"x".repeat(bytes));
        request.context_tokens = stated;
        let error = ask(&offline(), request).await.unwrap_err();
        assert_eq!((error.kind(), error.window()), (ErrorKind::ContextOverflow, Some(window)), "{error}");
    }
    let reply = ask(&offline(), request(model.name(), "12345678")).await.unwrap();
    assert_eq!((reply.blocks, reply.finish), (vec![Block::text("ab")], Finish::Length));
}
