//! What tracing shows of turns, requests and calls, and what it never shows.

use std::{
    fmt,
    sync::{Arc, Mutex},
};

use buffaly_core::{
    CredentialRequest, Credentials, Error, ErrorKind, Result, RuntimeBuilder, Secret, Secrets, async_trait,
    model::{RequestOptions, Usage},
    testing::Step,
};
use serde_json::{Value, json};
use tracing::{Dispatch, field::Field, span};
use tracing_subscriber::{Layer, Registry, layer::Context, prelude::*};

use crate::support::*;

const API_KEY: &str = "sk-live-0123456789";
const PASSWORD: &str = "open-sesame";

/// Each span and event as an object of its fields, with its `name` and its `parent`'s.
#[derive(Clone, Default)]
struct Recorder(Arc<Mutex<Vec<Value>>>);

struct Fields<'a>(&'a mut Value);

impl tracing::field::Visit for Fields<'_> {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
    fn record_str(&mut self, field: &Field, value: &str) {
        self.0[field.name()] = value.into();
    }
    fn record_i64(&mut self, field: &Field, value: i64) {
        self.0[field.name()] = value.into();
    }
    fn record_f64(&mut self, field: &Field, value: f64) {
        self.0[field.name()] = value.into();
    }
}

impl Layer<Registry> for Recorder {
    fn on_new_span(&self, attributes: &span::Attributes<'_>, id: &span::Id, context: Context<'_, Registry>) {
        let (span, mut all) = (context.span(id).unwrap(), self.0.lock().unwrap());
        let mut fields = json!({"name": span.name(), "parent": span.parent().map(|parent| parent.name())});
        attributes.record(&mut Fields(&mut fields));
        span.extensions_mut().insert(all.len());
        all.push(fields);
    }

    fn on_record(&self, id: &span::Id, values: &span::Record<'_>, context: Context<'_, Registry>) {
        let index = *context.span(id).unwrap().extensions().get::<usize>().unwrap();
        values.record(&mut Fields(&mut self.0.lock().unwrap()[index]));
    }

    fn on_event(&self, event: &tracing::Event<'_>, _: Context<'_, Registry>) {
        let mut fields = json!({"name": "event"});
        event.record(&mut Fields(&mut fields));
        self.0.lock().unwrap().push(fields);
    }
}

struct Vault;

#[async_trait]
impl Credentials for Vault {
    async fn resolve(&self, _: &CredentialRequest) -> Result<Option<Secret>> {
        Ok(Some(API_KEY.into()))
    }
}

/// Traces a turn with a call, and one that fails. All their content has the word `private`.
async fn trace(world: &World, set_up: fn(RuntimeBuilder) -> RuntimeBuilder) -> Vec<Value> {
    // With a single subscriber, `tracing` lets another test's thread switch a call site off for all.
    let (recorder, _second) = (Recorder::default(), Dispatch::new(Registry::default()));
    let _guard = tracing::subscriber::set_default(Registry::default().with(recorder.clone()));
    let mut reply = calling([("work", json!({"say": format!("private result {PASSWORD}")}))]);
    reply.usage = Usage::new(100, 20);
    (reply.usage.cached_tokens, reply.usage.reasoning_tokens) = (Some(60), Some(5));
    let refusal = Error::new(ErrorKind::Invalid, "private words are refused");
    world.script([Step::reply(reply), Step::say(format!("private answer {PASSWORD}")), Step::fail(refusal)]);
    let options = RequestOptions::new().temperature(0.5).max_output_tokens(300);
    let agent = profile().instructions("private orders").tool(world.tool("work")).options(options);
    let secrets = Secrets::new();
    secrets.add(PASSWORD).unwrap();
    let Process { session, runtime, .. } =
        world.start_with(|builder| set_up(builder.profile(agent).credentials(Vault).secrets(secrets.clone()))).await;
    session.send(format!("private question {PASSWORD}")).await.unwrap();
    session.send("private again").await.unwrap_err();
    runtime.shutdown().await;

    let all = recorder.0.lock().unwrap().clone();
    assert_eq!(world.last_request().credential, Some(API_KEY.into()));
    let shown = format!("{all:?} {runtime:?} {session:?} {secrets:?} {:?} {:?}", world.requests(), world.runs("work"));
    assert_lacks(&shown, API_KEY);
    assert_lacks(&shown, PASSWORD);
    all
}

fn named<'a>(all: &'a [Value], name: &str) -> Vec<&'a Value> {
    all.iter().filter(|span| span["name"] == name).collect()
}

#[track_caller]
fn assert_fields(span: &Value, expected: &Value) {
    for (name, value) in expected.as_object().unwrap() {
        assert_eq!(&span[name], value, "{name} of {span:#}");
    }
}

#[test]
fn turn_model_and_tool_spans_carry_the_genai_attributes_and_no_content() {
    simulate(async |world| {
        let all = trace(world, |builder| builder).await;
        let (turns, chats) = (named(&all, "invoke_agent"), named(&all, "chat"));
        assert_eq!((turns.len(), chats.len()), (2, 3));
        let shared = json!({
            "gen_ai.provider.name": "scripted", "gen_ai.request.model": "any", "gen_ai.conversation.id": "default/Client B",
            "gen_ai.usage.input_tokens": 100, "gen_ai.usage.output_tokens": 20, "error.type": null,
        });
        let turn = json!({
            "otel.name": "invoke_agent agent", "gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "agent",
        });
        let chat = json!({
            "parent": "invoke_agent", "otel.name": "chat any", "otel.kind": "client", "gen_ai.operation.name": "chat",
            "gen_ai.request.temperature": 0.5, "gen_ai.request.max_tokens": 300,
            "gen_ai.usage.cache_read.input_tokens": 60, "gen_ai.usage.reasoning.output_tokens": 5,
            "gen_ai.response.finish_reasons": r#"["tool_call"]"#,
        });
        let tool = json!({
            "parent": "invoke_agent", "otel.name": "execute_tool work", "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": "work", "gen_ai.tool.type": "function",
            "gen_ai.tool.call.id": world.runs("work")[0].id().to_string(),
        });
        let failed = json!({"error.type": "invalid", "otel.status_code": "ERROR", "gen_ai.usage.input_tokens": null});
        for (span, expected) in [(turns[0], &shared), (turns[0], &turn), (chats[0], &shared), (chats[0], &chat)] {
            assert_fields(span, expected);
        }
        for (span, expected) in [(named(&all, "execute_tool")[0], &tool), (turns[1], &failed), (chats[2], &failed)] {
            assert_fields(span, expected);
        }
        assert_lacks(&format!("{all:?}"), "private");
    });
}

#[test]
fn content_is_traced_on_request_and_without_secrets() {
    simulate(async |world| {
        let all = trace(world, RuntimeBuilder::trace_content).await;
        let parsed = |span: &Value, name: &str| serde_json::from_str::<Value>(span[name].as_str().unwrap()).unwrap();
        let (chat, tool) = (named(&all, "chat")[1], named(&all, "execute_tool")[0]);

        assert_eq!(parsed(chat, "gen_ai.system_instructions"), json!([{"type": "text", "content": "private orders"}]));
        let input = parsed(chat, "gen_ai.input.messages");
        assert_eq!(
            input[0],
            json!({"role": "user", "parts": [{"type": "text", "content": "private question [secret]"}]})
        );
        assert_eq!((&input[1]["parts"][0]["type"], &input[2]["role"]), (&json!("tool_call"), &json!("tool")));
        assert_eq!(parsed(chat, "gen_ai.output.messages")[0]["parts"][0]["content"], "private answer [secret]");
        assert_eq!(parsed(tool, "gen_ai.tool.call.arguments"), json!({"say": "private result [secret]"}));
        assert_eq!(parsed(tool, "gen_ai.tool.call.result"), "private result [secret]");
    });
}
