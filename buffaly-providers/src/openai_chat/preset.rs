//! The common services that speak Chat Completions.

use super::OpenAiChat;
use super::dialect::{
    DEEPSEEK, Dialect, FIREWORKS, GROQ, LM_STUDIO, MISTRAL, OPENROUTER, PLAIN, TEMPLATED, TOGETHER, XAI,
};
use crate::lookup::{Service, Source, variable};

const PRESETS: &[Preset] = &[
    preset("cerebras", "https://api.cerebras.ai/v1", "CEREBRAS_API_KEY", &PLAIN),
    preset("deepseek", "https://api.deepseek.com", "DEEPSEEK_API_KEY", &DEEPSEEK),
    preset("fireworks", "https://api.fireworks.ai/inference/v1", "FIREWORKS_API_KEY", &FIREWORKS),
    preset("groq", "https://api.groq.com/openai/v1", "GROQ_API_KEY", &GROQ),
    preset("llamacpp", "http://127.0.0.1:8080/v1", "LLAMA_API_KEY", &TEMPLATED),
    preset("lmstudio", "http://127.0.0.1:1234/v1", "LM_API_TOKEN", &LM_STUDIO),
    preset("mistral", "https://api.mistral.ai/v1", "MISTRAL_API_KEY", &MISTRAL),
    preset("openrouter", "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY", &OPENROUTER),
    preset("together", "https://api.together.ai/v1", "TOGETHER_API_KEY", &TOGETHER),
    preset("vllm", "http://127.0.0.1:8000/v1", "VLLM_API_KEY", &TEMPLATED),
    preset("xai", "https://api.x.ai/v1", "XAI_API_KEY", &XAI),
];

/// A service that speaks Chat Completions: its name, address, key variable and peculiarities.
///
/// ```
/// use buffaly_providers::Preset;
///
/// // Profiles reach it as `deepseek:` and a model's name.
/// let provider = Preset::named("deepseek").map(Preset::provider);
/// assert!(provider.is_some());
/// ```
#[derive(Debug)]
pub struct Preset {
    name: &'static str,
    base_url: &'static str,
    key_variable: &'static str,
    dialect: &'static Dialect,
}

const fn preset(
    name: &'static str,
    base_url: &'static str,
    key_variable: &'static str,
    dialect: &'static Dialect,
) -> Preset {
    Preset { name, base_url, key_variable, dialect }
}

impl Preset {
    /// Every preset, in order of name.
    pub fn all() -> &'static [Self] {
        PRESETS
    }

    /// The preset of this name.
    pub fn named(name: &str) -> Option<&'static Self> {
        PRESETS.iter().find(|preset| preset.name == name)
    }

    /// Its name, which is also its provider's.
    pub fn name(&self) -> &str {
        self.name
    }

    /// The service's usual address.
    pub fn base_url(&self) -> &str {
        self.base_url
    }

    /// The environment variable that usually holds its key.
    pub fn key_variable(&self) -> &str {
        self.key_variable
    }

    /// A provider for the usual address, with the key in the usual variable if that is set.
    pub fn provider(&self) -> OpenAiChat {
        variable(self.key_variable).into_iter().fold(self.provider_at(self.base_url), OpenAiChat::api_key)
    }

    /// A provider for the same service at another address. It takes no key from the environment.
    pub fn provider_at(&self, base_url: impl AsRef<str>) -> OpenAiChat {
        let mut provider = OpenAiChat::new(base_url).name(self.name);
        (provider.preset, provider.server.key_variable) = (Some(self.dialect), Some(self.key_variable));
        provider
    }

    pub(crate) fn service(&'static self) -> Service {
        let key_variables = std::slice::from_ref(&self.key_variable);
        Service {
            name: self.name,
            address_variable: None,
            key_variables,
            identity_variables: None,
            source: Source::Preset(self),
        }
    }
}
