//! Model providers for Buffaly, one for each wire protocol.
//!
//! | Type | Name | Feature | Speaks to |
//! |---|---|---|---|
//! | `OpenAi` | `openai` | `openai` | OpenAI's Responses API |
//! | `Anthropic` | `anthropic` | `anthropic` | Anthropic's Messages API |
//! | `Gemini` | `gemini` | `gemini` | Google's Gemini API |
//! | `OpenAiChat` | `openai-chat` | `openai-chat` | Any Chat Completions server |
//! | `Ollama` | `ollama` | `ollama` | Ollama's native API |
//! | `Azure` | `azure` | `azure` | Azure OpenAI |
//! | `Bedrock` | `bedrock` | `bedrock` | Amazon Bedrock's Converse API |
//! | `Vertex` | `vertex` | `vertex` | Gemini and Claude on Vertex AI |
//! | `Local` | `local` | `local` | No server: the model runs in this process |
//!
//! The five protocols are default features, and the three clouds are not. Each turns on `transport`, which adds the module of that name and
//! `catalogue`. `local` turns on `hub`, which adds the downloading of models.
//!
//! [`for_model`] chooses among them by a model's name, and [`Service`] also takes an address and options. A host
//! usually hands a provider to the runtime, which retries it. One also works alone:
//!
//! ```no_run
//! # #[cfg(feature = "openai-chat")]
//! # async fn ask() -> buffaly_core::Result<()> {
//! use buffaly_core::model::{Deltas, ModelMessage, ModelRequest, Provider};
//! use buffaly_providers::OpenAiChat;
//!
//! let provider = OpenAiChat::new("http://127.0.0.1:8080/v1");
//! let request = ModelRequest::new("qwen3", vec![ModelMessage::user("Why is the sky blue?")]);
//! let reply = provider.respond(request, Deltas::new(|delta| println!("{delta:?}"))).await?;
//! println!("{:?}", reply.usage);
//! # Ok(())
//! # }
//! ```

#![cfg_attr(docsrs, feature(doc_cfg))]
#![cfg_attr(
    not(all(
        feature = "anthropic",
        feature = "gemini",
        feature = "ollama",
        feature = "openai",
        feature = "openai-chat"
    )),
    allow(dead_code, unused_imports, unused_macros, reason = "each protocol uses only a part of what they share")
)]

#[cfg(feature = "anthropic")]
mod anthropic;
#[cfg(feature = "transport")]
mod body;
#[cfg(feature = "transport")]
mod catalogue;
#[cfg(any(feature = "azure", feature = "bedrock", feature = "vertex"))]
mod cloud;
#[cfg(feature = "openai")]
pub mod compaction;
#[cfg(feature = "gemini")]
mod gemini;
#[cfg(feature = "hub")]
pub mod hub;
#[cfg(feature = "local")]
pub mod local;
mod lookup;
#[cfg(any(feature = "hub", feature = "transport"))]
mod net;
#[cfg(feature = "ollama")]
mod ollama;
#[cfg(feature = "openai")]
mod openai;
#[cfg(feature = "openai-chat")]
mod openai_chat;
#[cfg(feature = "transport")]
mod schema;
#[cfg(feature = "transport")]
mod server;
#[cfg(feature = "transport")]
pub mod transport;

#[cfg(feature = "anthropic")]
pub use anthropic::Anthropic;
#[cfg(feature = "transport")]
pub use catalogue::catalogue;
#[cfg(feature = "azure")]
pub use cloud::azure::Azure;
#[cfg(feature = "bedrock")]
pub use cloud::bedrock::Bedrock;
#[cfg(feature = "vertex")]
pub use cloud::vertex::Vertex;
#[cfg(feature = "gemini")]
pub use gemini::Gemini;
#[cfg(feature = "local")]
pub use local::Local;
pub use lookup::{ProviderOptions, Service, for_model, variable};
#[cfg(feature = "ollama")]
pub use ollama::{Ollama, OllamaModel};
#[cfg(feature = "openai")]
pub use openai::OpenAi;
#[cfg(feature = "openai-chat")]
pub use openai_chat::{OpenAiChat, Preset};
