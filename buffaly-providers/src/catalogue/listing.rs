//! What a server tells about its models. Each spells the same facts in its own way.

use buffaly_core::model::{ModelInfo, Prices};
use buffaly_core::{ErrorKind, Result, Secret};
use serde_json::Value;
use tokio::time::timeout;

use super::PATIENCE;
use crate::body::items_of;
use crate::server::{Document, Exchange, Server};

const WINDOWS: &[&str] = &[
    "/max_input_tokens",                  // Anthropic
    "/inputTokenLimit",                   // Gemini
    "/max_model_len",                     // vLLM
    "/default_generation_settings/n_ctx", // llama.cpp
    "/meta/n_ctx",
    "/top_provider/context_length", // OpenRouter
    "/context_length",
    "/context_window",     // Groq
    "/max_context_length", // Mistral
];
const OUTPUTS: &[&str] =
    &["/max_tokens", "/outputTokenLimit", "/top_provider/max_completion_tokens", "/max_completion_tokens"];

/// Looks for a model in the list at `{prefix}models`. Servers also accept names that they do not list.
pub(crate) async fn search(server: &Server, prefix: &str, model: &str, credential: Option<&Secret>) -> ModelInfo {
    // OpenAI lists only names.
    if server.is_in("api.openai.com") {
        return ModelInfo::default();
    }
    let get = async |route: &str, query: &[(&str, &str)]| {
        let exchange = Exchange { route: &format!("{prefix}{route}"), query, credential, ..Exchange::default() };
        server.send(exchange, Document::<Value>::new()).await.ok()
    };
    let ask = async {
        let list = get("models", &[]).await?;
        let cards = items_of(&list["data"]);
        let named = |name: &str| cards.iter().find(|card| card["id"] == name);
        // llama.cpp has its capabilities, and in older releases also its window, only among its properties.
        if cards.iter().any(|card| card["owned_by"] == "llamacpp")
            && let Some(properties) = get("../props", &[("model", model), ("autoload", "false")]).await
        {
            // With one model loaded, it takes any name for that.
            let card = if let [only] = cards { Some(only) } else { named(model) };
            let mut info = read(&properties);
            info.json_calls = card.and_then(|card| card["meta"]["n_params"].as_u64()).map(ModelInfo::suits_json_calls);
            return Some(info);
        }
        // OpenRouter takes a routing hint after a colon.
        named(model).or_else(|| named(model.rsplit_once(':')?.0)).map(read)
    };
    timeout(PATIENCE, ask).await.ok().flatten().unwrap_or_default()
}

/// Asks at a model's own route. Only from the vendor's domain does a 404 prove that there is no such model.
pub(crate) async fn fetch(server: &Server, domain: &str, exchange: Exchange<'_>) -> Result<ModelInfo> {
    match timeout(PATIENCE, server.send(exchange, Document::<Value>::new())).await {
        Ok(Ok(card)) => Ok(read(&card)),
        Ok(Err(error)) if error.kind() == ErrorKind::NotFound && server.is_in(domain) => Err(error),
        _ => Ok(ModelInfo::default()),
    }
}

fn read(card: &Value) -> ModelInfo {
    let count = |paths: &[&str]| {
        paths.iter().find_map(|path| u32::try_from(card.pointer(path)?.as_u64()?).ok().filter(|tokens| *tokens > 0))
    };
    let flag = |paths: &[&str]| paths.iter().find_map(|path| card.pointer(path)?.as_bool());
    let lists = |path, word: &str| Some(card.pointer(path)?.as_array()?.iter().any(|listed| listed == word));
    let mut info = ModelInfo::default();
    (info.context_tokens, info.max_output_tokens) = (count(WINDOWS), count(OUTPUTS));
    info.tools = flag(&["/capabilities/function_calling", "/chat_template_caps/supports_tools"])
        .or(lists("/supported_parameters", "tools"));
    info.images = flag(&["/capabilities/image_input/supported", "/capabilities/vision", "/modalities/vision"])
        .or(lists("/architecture/input_modalities", "image"));
    // OpenRouter turns a PDF into text for a model that cannot read it.
    info.pdfs = flag(&["/capabilities/pdf_input/supported"])
        .or(lists("/architecture/input_modalities", "file").filter(|reads| *reads));
    info.reasoning =
        flag(&["/capabilities/thinking/supported", "/thinking"]).or(lists("/supported_parameters", "reasoning"));
    info.prices = prices(&card["pricing"]);
    info
}

/// OpenRouter gives dollars for one token, as text, and -1 where the price varies.
fn prices(pricing: &Value) -> Option<Prices> {
    let price = |name: &str| {
        let per_token: f64 = pricing[name].as_str()?.parse().ok()?;
        Some((per_token * 1e12).round() / 1e6).filter(|price| price.is_finite() && *price >= 0.0)
    };
    let mut prices = Prices::new(price("prompt")?, price("completion")?);
    prices.cached_input = price("input_cache_read");
    prices.cache_write = price("input_cache_write");
    Some(prices)
}
