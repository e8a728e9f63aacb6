//! What requests say about the server's prompt cache.

use buffaly_core::model::{CacheLifetime, ModelRequest, Usage};
use serde_json::{Value, json};

use crate::catalogue;
use crate::server::Server;

/// Whether the server is OpenAI's, and so takes `prompt_cache_key`. Many that imitate it refuse a field that they do not
/// know, and so does Azure on its dated routes and for other makers' models.
pub(crate) fn is_openai(server: &Server, model: &str) -> bool {
    let is_listed = || catalogue::entry("openai", model).info.context_tokens.is_some();
    server.is_in("openai.com") || server.is_in("azure.com") && server.has_path("/openai/v1") && is_listed()
}

/// The value of Anthropic's `cache_control`.
pub(crate) fn control(request: &ModelRequest) -> Value {
    match request.cache_lifetime {
        CacheLifetime::Hour => json!({"type": "ephemeral", "ttl": "1h"}),
        _ => json!({"type": "ephemeral"}),
    }
}

/// Takes the server to have kept its writes for as long as it was asked to, unless it has said otherwise.
pub(crate) fn count_writes(usage: &mut Usage, request: &ModelRequest) {
    if request.cache_lifetime == CacheLifetime::Hour {
        usage.hour_cache_write_tokens = usage.hour_cache_write_tokens.or(usage.cache_write_tokens);
    } else {
        usage.hour_cache_write_tokens.take_if(|tokens| *tokens == 0);
    }
}
