//! From a name in a setting to its provider.

use std::sync::Arc;

use buffaly_core::{Error, ErrorKind, Result, Secret, model::Provider};

const BUILT_IN: &[Service] = &[
    #[cfg(feature = "anthropic")]
    service("anthropic", Some("ANTHROPIC_BASE_URL"), &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"], |options| {
        Arc::new(crate::Anthropic::from_env().with_options(options))
    }),
    #[cfg(feature = "azure")]
    service("azure", Some("AZURE_OPENAI_ENDPOINT"), &["AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"], |options| {
        Arc::new(crate::Azure::from_env().with_options(options))
    })
    .signing_in(&["AZURE_CLIENT_SECRET", "IDENTITY_HEADER"]),
    #[cfg(feature = "bedrock")]
    service("bedrock", Some("AWS_ENDPOINT_URL_BEDROCK_RUNTIME"), &["AWS_BEARER_TOKEN_BEDROCK"], |options| {
        Arc::new(crate::Bedrock::from_env().with_options(options))
    })
    .signing_in(&[
        "AWS_ACCESS_KEY_ID",
        "AWS_SECRET_ACCESS_KEY",
        "AWS_SESSION_TOKEN",
        "AWS_CONTAINER_AUTHORIZATION_TOKEN",
    ]),
    #[cfg(feature = "vertex")]
    service("vertex", Some("GOOGLE_VERTEX_BASE_URL"), &["GOOGLE_OAUTH_ACCESS_TOKEN"], |options| {
        Arc::new(crate::Vertex::from_env().with_options(options))
    })
    .signing_in(&[]),
    #[cfg(feature = "gemini")]
    service("gemini", Some("GOOGLE_GEMINI_BASE_URL"), &["GOOGLE_API_KEY", "GEMINI_API_KEY"], |options| {
        Arc::new(crate::Gemini::from_env().with_options(options))
    }),
    #[cfg(feature = "local")]
    service("local", None, &["HF_TOKEN"], |_| Arc::new(crate::Local::new())),
    #[cfg(feature = "ollama")]
    service("ollama", Some("OLLAMA_HOST"), &["OLLAMA_API_KEY"], |options| {
        Arc::new(crate::Ollama::from_env().with_options(options))
    }),
    #[cfg(feature = "openai")]
    service("openai", Some("OPENAI_BASE_URL"), &["OPENAI_API_KEY"], |options| {
        Arc::new(crate::OpenAi::from_env().with_options(options))
    }),
    #[cfg(feature = "openai-chat")]
    service("openai-chat", Some("OPENAI_BASE_URL"), &["OPENAI_API_KEY"], |options| {
        Arc::new(crate::OpenAiChat::from_env().with_options(options))
    }),
];

/// The providers that a default build lacks. Each has a Cargo feature of its name.
const CLOUDS: [&str; 3] = ["azure", "bedrock", "vertex"];

/// What a provider's name can stand for: a protocol, a cloud, a preset, or `local`.
#[derive(Clone, Copy, Debug)]
pub struct Service {
    /// The part of a model's name before the colon.
    pub name: &'static str,
    /// The environment variable that may hold another address. Only a protocol or a cloud has one.
    pub address_variable: Option<&'static str>,
    /// The environment variables that may hold its key or token, in the order in which they are tried.
    pub key_variables: &'static [&'static str],
    /// For a cloud, which without a key signs in as the host: the environment variables that may hold secrets of
    /// that identity.
    pub identity_variables: Option<&'static [&'static str]>,
    pub(crate) source: Source,
}

type Make = fn(ProviderOptions) -> Arc<dyn Provider>;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Source {
    BuiltIn(Make),
    #[cfg(feature = "openai-chat")]
    Preset(&'static crate::Preset),
}

const fn service(name: &'static str, address: Option<&'static str>, keys: &'static [&str], make: Make) -> Service {
    Service {
        name,
        address_variable: address,
        key_variables: keys,
        identity_variables: None,
        source: Source::BuiltIn(make),
    }
}

/// Settings that replace a provider's own. The default replaces none.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ProviderOptions {
    /// Another name. A renamed provider may be any server, so it keeps no identity, and no key but [`api_key`](Self::api_key).
    pub name: Option<String>,
    /// Another address, which then gets the key. It may hold a password.
    pub base_url: Option<Secret>,
    /// Another key.
    pub api_key: Option<Secret>,
    /// The names and values of more headers for every request.
    pub headers: Vec<(String, Secret)>,
    /// A client with a proxy or extra root certificates.
    #[cfg(feature = "transport")]
    pub transport: Option<crate::transport::Http>,
}

impl Service {
    #[cfg(any(feature = "azure", feature = "bedrock", feature = "vertex"))]
    const fn signing_in(self, variables: &'static [&str]) -> Self {
        Self { identity_variables: Some(variables), ..self }
    }

    /// The Cargo feature that this build lacks for the cloud of this name.
    pub fn missing_feature(name: &str) -> Option<&'static str> {
        CLOUDS.into_iter().find(|cloud| *cloud == name && Self::named(name).is_none())
    }

    /// The providers whose features are on and, with `openai-chat`, every preset.
    pub fn all() -> impl Iterator<Item = Self> {
        let all = BUILT_IN.iter().copied();
        #[cfg(feature = "openai-chat")]
        let all = all.chain(crate::Preset::all().iter().map(crate::Preset::service));
        all
    }

    /// The service of this name.
    pub fn named(name: &str) -> Option<Self> {
        Self::all().find(|service| service.name == name)
    }

    /// The service of a model that is written as `provider:name`. The error is that of [`for_model`].
    pub fn of_model(model: &str) -> Result<Self> {
        model.split_once(':').and_then(|(name, _)| Self::named(name)).ok_or_else(|| {
            let known = Self::all().map(|service| service.name).collect::<Vec<_>>().join(", ");
            let advice = match model.split_once(':').and_then(|(name, _)| Self::missing_feature(name)) {
                Some(feature) => format!("turn on the feature `{feature}` of buffaly-providers"),
                None => format!("write it as provider:name, with one of: {known}"),
            };
            Error::new(ErrorKind::Invalid, format!("the model {model:?} has no provider; {advice}"))
        })
    }

    /// Its provider, set up from the environment and then by the options. `local` has no server, and ignores them.
    pub fn provider(&self, options: ProviderOptions) -> Arc<dyn Provider> {
        match self.source {
            Source::BuiltIn(make) => make(options),
            #[cfg(feature = "openai-chat")]
            Source::Preset(preset) => Arc::new(preset.provider().with_options(options)),
        }
    }
}

/// The provider of a model that is written as `provider:name`, with the address and the key in its usual variables.
///
/// For another address or key, use [`Service::provider`].
///
/// ```
/// # #[cfg(feature = "anthropic")]
/// assert_eq!(buffaly_providers::for_model("anthropic:claude-haiku-4-5")?.name(), "anthropic");
/// # Ok::<_, buffaly_core::Error>(())
/// ```
///
/// # Errors
///
/// [`Invalid`](ErrorKind::Invalid), listing the providers, if the model names none of them.
pub fn for_model(model: &str) -> Result<Arc<dyn Provider>> {
    Ok(Service::of_model(model)?.provider(ProviderOptions::default()))
}

/// An environment variable as the providers read it: one that is blank counts as not set.
pub fn variable(name: &str) -> Option<String> {
    let value = std::env::var_os(name)?.to_string_lossy().into_owned();
    (!value.trim().is_empty()).then_some(value)
}
