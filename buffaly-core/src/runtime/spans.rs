//! Spans with the OpenTelemetry GenAI attributes, and a log line for each step.
//!
//! No message, argument or result appears unless the host asks for content, and none appears unscrubbed.

use serde_json::{Value, json};
use tracing::{Span, field::Empty, info, info_span, warn};

use super::Shared;
use crate::base::{Result, SessionId, word};
use crate::machine::{CallEnd, State};
use crate::model::{AssistantMessage, Block, Finish, ModelMessage, ModelReply, ModelRequest, Usage};
use crate::plugin::Scope;
use crate::plugin::tool::ToolCall;
use crate::record::entry::{Body, CallStatus, Entry, Outcome};

/// The part of a turn that this worker runs.
pub(super) fn turn(scope: &Scope, state: &State) -> Span {
    let (provider, model) = state.context.epoch.as_ref().and_then(|epoch| epoch.start.model.split_once(':')).unzip();
    info_span!(
        "invoke_agent",
        otel.name = format!("invoke_agent {}", scope.profile()),
        otel.status_code = Empty,
        gen_ai.operation.name = "invoke_agent",
        gen_ai.agent.name = scope.profile(),
        gen_ai.provider.name = provider.map(conventional),
        gen_ai.request.model = model,
        gen_ai.conversation.id = conversation(scope.session()),
        buffaly.tenant = scope.session().tenant.as_str(),
        buffaly.cost.usd = Empty,
        gen_ai.usage.cache_creation.input_tokens = Empty,
        gen_ai.usage.input_tokens = Empty,
        gen_ai.usage.output_tokens = Empty,
        gen_ai.usage.cache_read.input_tokens = Empty,
        "error.type" = Empty,
        buffaly.turn = scope.turn().0.0,
        buffaly.trace_parent = scope.context().trace_parent,
    )
}

pub(super) fn model(shared: &Shared, scope: &Scope, provider: &str, request: &ModelRequest) -> Span {
    let span = info_span!(
        "chat",
        otel.name = format!("chat {}", request.model),
        otel.kind = "client",
        otel.status_code = Empty,
        gen_ai.operation.name = "chat",
        gen_ai.provider.name = conventional(provider),
        gen_ai.conversation.id = conversation(scope.session()),
        buffaly.tenant = scope.session().tenant.as_str(),
        buffaly.cost.usd = Empty,
        gen_ai.usage.cache_creation.input_tokens = Empty,
        gen_ai.request.model = request.model,
        gen_ai.request.temperature = request.options.temperature,
        gen_ai.request.max_tokens = request.options.max_output_tokens.map(i64::from),
        "gen_ai.output.type" = request.options.output_schema.as_ref().map(|_| "json"),
        gen_ai.response.finish_reasons = Empty,
        gen_ai.usage.input_tokens = Empty,
        gen_ai.usage.output_tokens = Empty,
        gen_ai.usage.cache_read.input_tokens = Empty,
        gen_ai.usage.reasoning.output_tokens = Empty,
        gen_ai.system_instructions = Empty,
        gen_ai.input.messages = Empty,
        gen_ai.output.messages = Empty,
        "error.type" = Empty,
    );
    content(shared, &span, "gen_ai.system_instructions", || json!([{"type": "text", "content": request.instructions}]));
    content(shared, &span, "gen_ai.input.messages", || request.messages.iter().map(message).collect());
    span
}

pub(super) fn model_ended(shared: &Shared, span: &Span, result: &Result<ModelReply>) {
    match result {
        Ok(reply) => {
            let finish = match reply.finish {
                Finish::Length => "length",
                Finish::Filtered => "content_filter",
                _ if reply.blocks.iter().any(|block| matches!(block, Block::Call(_))) => "tool_call",
                _ => "stop",
            };
            // The attribute is a list, which a `tracing` field can hold only as JSON.
            span.record("gen_ai.response.finish_reasons", json!([finish]).to_string());
            usage(span, reply.usage);
            let said = || json!([{"role": "assistant", "parts": parts(&reply.blocks), "finish_reason": finish}]);
            content(shared, span, "gen_ai.output.messages", said);
        }
        Err(error) => failed(span, &word(&error.kind())),
    }
}

pub(super) fn tool(shared: &Shared, call: &ToolCall) -> Span {
    let span = info_span!(
        "execute_tool",
        otel.name = format!("execute_tool {}", call.name()),
        otel.status_code = Empty,
        gen_ai.operation.name = "execute_tool",
        gen_ai.conversation.id = conversation(call.scope.session()),
        buffaly.tenant = call.scope.session().tenant.as_str(),
        gen_ai.tool.name = call.name(),
        "gen_ai.tool.type" = "function",
        gen_ai.tool.call.id = %call.id(),
        gen_ai.tool.call.arguments = Empty,
        gen_ai.tool.call.result = Empty,
        "error.type" = Empty,
    );
    content(shared, &span, "gen_ai.tool.call.arguments", || call.arguments().clone());
    span
}

pub(super) fn tool_ended(shared: &Shared, span: &Span, end: &CallEnd) {
    match end {
        CallEnd::Returned(Ok(output)) => content(shared, span, "gen_ai.tool.call.result", || output.as_text().into()),
        CallEnd::Returned(Err(_)) | CallEnd::Asks(..) => failed(span, "tool_error"),
        CallEnd::Panicked(_) => failed(span, "panic"),
        CallEnd::TimedOut(_) => failed(span, "timeout"),
    }
}

/// Tells whatever keeps a session's log that this may hold what has been erased.
pub(super) fn erased(session: &SessionId) {
    info_span!("session", tenant = %session.tenant, key = %session.key)
        .in_scope(|| info!(erased = true, "content was erased"));
}

/// Logs a committed entry, within its turn's span if that is open.
pub(super) fn committed(turn: &Span, entry: &Entry) {
    let (_entered, seq) = (turn.enter(), entry.seq.0);
    match &entry.body {
        Body::TurnCompleted(completed) => {
            usage(turn, completed.usage);
            if let Outcome::Failed(failure) = &completed.outcome {
                failed(turn, &word(&failure.kind));
                warn!(seq, cause = word(&failure.kind), "turn.completed: failed");
            } else {
                info!(seq, "turn.completed: {}", word(&completed.outcome));
            }
        }
        Body::CallFinished(result) if result.status == CallStatus::Succeeded => {
            info!(seq, tool = result.tool, "call.finished: succeeded")
        }
        Body::CallFinished(result) => {
            warn!(seq, tool = result.tool, call = %result.call, "call.finished: {}", word(&result.status))
        }
        Body::ReplyFailed(failed) => {
            warn!(seq, retries = failed.retry_at.is_some(), "reply.failed: {}", word(&failed.failure.kind))
        }
        Body::EpochStarted(epoch) => info!(seq, model = epoch.model, "epoch.started: {}", word(&epoch.reason)),
        Body::TurnRecovered(_) | Body::SessionHalted(_) => warn!(seq, "{}", entry.kind()),
        Body::TurnStarted(_) | Body::SessionStopped(_) | Body::SessionResumed(_) | Body::ApprovalRequested(_) => {
            info!(seq, "{}", entry.kind())
        }
        _ => {}
    }
}

fn usage(span: &Span, usage: Usage) {
    // OpenTelemetry's integers are signed.
    let record =
        |field: &str, count: Option<u64>| _ = span.record(field, count.and_then(|count| i64::try_from(count).ok()));
    record("gen_ai.usage.input_tokens", usage.input_tokens);
    record("gen_ai.usage.output_tokens", usage.output_tokens);
    record("gen_ai.usage.cache_read.input_tokens", usage.cached_tokens);
    record("gen_ai.usage.reasoning.output_tokens", usage.reasoning_tokens);
    record("gen_ai.usage.cache_creation.input_tokens", usage.cache_write_tokens);
    span.record("buffaly.cost.usd", usage.microdollars.map(|micro| micro as f64 / 1e6));
}

/// The tenant and the key. The first `/` always ends the tenant.
fn conversation(SessionId { tenant, key }: &SessionId) -> String {
    format!("{}/{key}", tenant.as_str().replace('%', "%25").replace('/', "%2F"))
}

/// A provider's name as the conventions spell it.
pub(super) fn conventional(provider: &str) -> &str {
    match provider {
        "gemini" => "gcp.gemini",
        "mistral" => "mistral_ai",
        "xai" => "x_ai",
        other => other,
    }
}

fn failed(span: &Span, kind: &str) {
    span.record("error.type", kind);
    span.record("otel.status_code", "ERROR");
}

fn content(shared: &Shared, span: &Span, field: &str, value: impl FnOnce() -> Value) {
    if shared.settings.trace_content && !span.is_disabled() {
        let mut value = value();
        shared.secrets.scrub_json(&mut value);
        span.record(field, value.to_string());
    }
}

fn message(message: &ModelMessage) -> Value {
    match message {
        ModelMessage::User(user) => json!({"role": "user", "parts": [{"type": "text", "content": user.text}]}),
        ModelMessage::Assistant(AssistantMessage { blocks, .. }) => {
            json!({"role": "assistant", "parts": parts(blocks)})
        }
        ModelMessage::Result(result) => {
            json!({"role": "tool", "parts": [{"type": "tool_call_response", "id": result.wire_id, "response": result.text}]})
        }
    }
}

fn parts(blocks: &[Block]) -> Value {
    let parts = blocks.iter().map(|block| match block {
        Block::Text(block) => json!({"type": "text", "content": block.text}),
        Block::Reasoning(block) => json!({"type": "reasoning", "content": block.text}),
        Block::Call(call) => {
            json!({"type": "tool_call", "id": call.wire_id, "name": call.name, "arguments": call.arguments})
        }
    });
    parts.collect()
}
