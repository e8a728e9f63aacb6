//! Cache keys and lifetimes.

use buffaly_core::model::{CacheLifetime, Deltas, ModelRequest, Provider, RequestOptions};
use buffaly_providers::Preset;
use serde_json::{Value, json};

use crate::mock::{Mock, Offline};
use crate::support::Protocol::{Chat, Gemini, Messages, Ollama, Responses};
use crate::support::{provider, request, request_with_tool, set};

const KEY: &str = "0123456789abcdef";
const FIELD: &str = "prompt_cache_key";

/// The field or header in which a provider sends the key.
async fn place(provider: &dyn Provider, transport: &Offline, mut request: ModelRequest) -> String {
    request.cache_key = Some(KEY.into());
    provider.respond(request, Deltas::default()).await.unwrap();
    let sent = transport.requests.lock().unwrap().pop().unwrap();
    let body: serde_json::Map<String, Value> = serde_json::from_slice(sent.body()).unwrap();
    let fields = body.iter().filter(|(_, value)| value.to_string().contains(KEY)).map(|(name, _)| name.as_str());
    fields.chain(sent.headers().iter().filter(|(_, value)| *value == KEY).map(|(name, _)| name.as_str())).collect()
}

#[tokio::test]
async fn the_key_goes_where_a_vendor_asks_for_it_and_to_no_other_server() {
    for (protocol, address, model, expected) in [
        (Responses, "https://api.openai.com/v1", "new", FIELD),
        (Responses, "https://eu.api.openai.com/v1", "new", FIELD),
        (Responses, "https://api.x.ai/v1", "m", FIELD),
        (Responses, "https://a.openai.azure.com/openai/v1/", "gpt-5", FIELD),
        (Responses, "https://api.groq.com/openai/v1", "gpt-5", ""),
        (Responses, "https://openai.com.invalid/v1", "gpt-5", ""),
        (Chat, "https://api.openai.com/v1", "new", FIELD),
        (Chat, "https://a.openai.azure.com/openai/v1", "gpt-5", FIELD),
        (Chat, "https://a.openai.azure.com/openai/v1", "kimi", ""),
        (Chat, "https://a.openai.azure.com/openai/deployments/d?api-version=2024-06-01", "gpt-5", ""),
        (Chat, "https://api.mistral.ai/v1", "m", FIELD),
        (Chat, "https://api.x.ai/v1", "m", "x-grok-conv-id"),
        (Chat, "https://generativelanguage.googleapis.com/v1beta/openai", "m", ""),
        (Chat, "https://gateway.invalid/v1", "gpt-5", ""),
        (Messages, "https://api.anthropic.com", "m", ""),
        (Gemini, "https://generativelanguage.googleapis.com", "m", ""),
        (Ollama, "https://ollama.invalid", "m", ""),
    ] {
        let transport = Offline::new(protocol.says("a"));
        let provider = provider!(protocol, address, .transport(transport.clone()));
        let request = set(request(), model, RequestOptions::new());
        assert_eq!(place(&*provider, &transport, request).await, expected, "{protocol:?} {address} {model}");
    }
    for preset in Preset::all() {
        let expected = match preset.name() {
            "fireworks" => "x-session-affinity",
            "mistral" => FIELD,
            "openrouter" => "x-session-id",
            "xai" => "x-grok-conv-id",
            _ => "",
        };
        let transport = Offline::new(Chat.says("a"));
        let provider = preset.provider_at("https://relay.invalid").transport(transport.clone());
        assert_eq!(place(&provider, &transport, request()).await, expected, "{}", preset.name());
    }
}

#[tokio::test]
async fn the_hosts_own_field_or_header_takes_the_place_of_the_key() {
    let transport = Offline::new(Chat.says("a"));
    let of = |preset| Preset::named(preset).unwrap().provider_at("https://relay.invalid").transport(transport.clone());
    let without = set(request(), "m", RequestOptions::new().extra(FIELD, Value::Null));
    assert_eq!(place(&of("mistral"), &transport, without).await, "");
    assert_eq!(place(&of("xai").header("x-grok-conv-id", "mine"), &transport, request()).await, "");
}

#[tokio::test]
async fn every_breakpoint_has_the_lifetime_and_writes_count_as_the_server_says_or_else_as_asked() {
    let split = |hour: u64| json!({"ephemeral_1h_input_tokens": hour, "ephemeral_5m_input_tokens": 90 - hour});
    for (lifetime, told, marks, for_an_hour) in [
        (CacheLifetime::Hour, split(60), 2, Some(60)),
        (CacheLifetime::Hour, split(0), 2, Some(0)),
        (CacheLifetime::Hour, Value::Null, 2, Some(90)),
        (CacheLifetime::FiveMinutes, split(0), 0, None),
    ] {
        let usage = json!({"input_tokens": 10, "cache_creation_input_tokens": 90, "cache_creation": told});
        let mock =
            Mock::always(Messages.streams([json!({"type": "message_start", "message": {"usage": usage}})])).await;
        let mut request = request_with_tool();
        request.cache_lifetime = lifetime;
        let usage = Messages.at(&mock.url).respond(request, Deltas::default()).await.unwrap().usage;
        let count = |part: &str| mock.last().text.matches(part).count();
        assert_eq!((count("cache_control"), count(r#""ttl":"1h""#)), (2, marks));
        assert_eq!((usage.cache_write_tokens, usage.hour_cache_write_tokens), (Some(90), for_an_hour));
    }
}

#[tokio::test]
async fn openrouter_gets_the_lifetime_and_bills_by_it_for_claude_alone() {
    let usage = json!({"prompt_tokens": 100, "prompt_tokens_details": {"cache_write_tokens": 90}});
    let mock = Mock::always(Chat.streams([json!({"choices": [], "usage": usage})])).await;
    for (model, ttl, for_an_hour) in [("anthropic/a", json!("1h"), Some(90)), ("openai/a", Value::Null, None)] {
        let mut request = set(request(), model, RequestOptions::new());
        request.cache_lifetime = CacheLifetime::Hour;
        let reply =
            Preset::named("openrouter").unwrap().provider_at(&mock.url).respond(request, Deltas::default()).await;
        assert_eq!(
            (&mock.last().body["cache_control"]["ttl"], reply.unwrap().usage.hour_cache_write_tokens),
            (&ttl, for_an_hour)
        );
    }
}
