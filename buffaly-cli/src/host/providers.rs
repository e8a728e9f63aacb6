//! From the names of models to the providers that reach them.

use std::{collections::BTreeMap, sync::Arc};

use buffaly_core::{Secrets, model::Provider};
use buffaly_providers::{Anthropic, Gemini, Local, Ollama, OpenAi, OpenAiChat, Preset, transport::Http};

use crate::{
    failure::{Failure, Result},
    settings::{Server, Settings},
};

/// Each protocol with the variables that may hold its key.
const PROTOCOLS: [(&str, &[&str]); 5] = [
    ("anthropic", &["ANTHROPIC_API_KEY"]),
    ("gemini", &["GOOGLE_API_KEY", "GEMINI_API_KEY"]),
    ("ollama", &["OLLAMA_API_KEY"]),
    ("openai", &["OPENAI_API_KEY"]),
    ("openai-chat", &["OPENAI_API_KEY"]),
];
/// The variables in which the vendors' own clients take another address.
const ADDRESSES: [(&str, &str); 5] = [
    ("anthropic", "ANTHROPIC_BASE_URL"),
    ("gemini", "GOOGLE_GEMINI_BASE_URL"),
    ("ollama", "OLLAMA_HOST"),
    ("openai", "OPENAI_BASE_URL"),
    ("openai-chat", "OPENAI_BASE_URL"),
];
pub(super) const LOCAL: &str = "local";
/// Local servers take any word as a key, and scrubbing an ordinary word would damage text.
const SHORTEST_REAL_KEY: usize = 20;

pub(super) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

/// Every variable that may hold a provider's key.
pub(super) fn key_variables(settings: &Settings) -> impl Iterator<Item = &str> {
    let vendors = PROTOCOLS
        .iter()
        .flat_map(|(_, variables)| variables.iter().copied())
        .chain(["ANTHROPIC_AUTH_TOKEN", "HF_TOKEN"]);
    let presets = Preset::all().iter().map(Preset::key_variable);
    vendors.chain(presets).chain(settings.servers.values().filter_map(|server| server.key_variable.as_deref()))
}

/// The providers' keys, and the variables that the settings name as secrets.
pub(super) fn secrets(settings: &Settings) -> Result<Secrets> {
    let secrets = Secrets::new();
    for key in key_variables(settings).filter_map(variable).filter(|key| key.trim().len() >= SHORTEST_REAL_KEY) {
        secrets.add(key)?;
    }
    for value in settings.servers.values().flat_map(|server| server.headers.values()) {
        let names = value.split("${").skip(1).filter_map(|rest| Some(rest.split_once('}')?.0));
        // One that is too short to look for would match ordinary text.
        names.filter_map(variable).for_each(|value| _ = secrets.add_for_results(value));
    }
    for (name, value) in settings.secrets.iter().filter_map(|name| Some((name, variable(name)?))) {
        secrets.add(value).map_err(|error| Failure::Usage(format!("`secrets` names {name}, but {error}")))?;
    }
    Ok(secrets)
}

/// Every provider that a model's name can ask for, since a session may have one of its own. Each has
/// one address, so that a stored model's name means the same server to every command.
pub(super) struct Providers(pub(super) BTreeMap<String, Server>);

impl Providers {
    /// `own_model` is that of the session at hand, if it has one.
    pub(super) fn new(settings: &Settings, own_model: Option<&str>) -> Result<Self> {
        let names = PROTOCOLS.iter().map(|(name, _)| *name).chain(Preset::all().iter().map(Preset::name));
        let mut servers: BTreeMap<_, _> = names.map(|name| (name.to_owned(), Server::default())).collect();
        servers.extend(settings.servers.clone());
        for (name, server) in &mut servers {
            server.protocol.get_or_insert_with(|| name.clone());
        }
        for (model, url) in settings.addresses(own_model)? {
            let Some(server) = servers.get_mut(provider_of(model)) else { continue };
            if !url.contains("://") && server.protocol.as_deref() != Some("ollama") {
                return Err(Failure::usage("base-url must begin with http:// or https://"));
            }
            server.base_url = Some(url.to_owned());
        }
        for (name, address) in &settings.bound_addresses {
            servers.get_mut(name).into_iter().for_each(|server| server.base_url.clone_from(address));
        }
        Ok(Self(servers))
    }

    /// Fails unless a model can be reached.
    pub(super) fn check<'a>(&self, model: &'a str) -> Result<&'a str> {
        let name = provider_of(model);
        match self.0.get(name).map(unset_key) {
            None if name != LOCAL => {
                let known = self.0.keys().map(String::as_str).chain([LOCAL]).collect::<Vec<_>>().join(", ");
                Err(Failure::Usage(format!(
                    "there is no provider {name:?}; write the model as provider:name, where the provider is one of: {known}"
                )))
            }
            Some(Some(variable)) => {
                Err(Failure::Usage(format!("[providers.{name}] takes its key from {variable}, which is not set")))
            }
            _ => Ok(model),
        }
    }

    /// A model's provider, if that speaks Responses and so can compact by itself.
    pub(super) fn responses(&self, model: &str) -> Result<Option<OpenAi>> {
        let name = provider_of(model);
        match self.0.get(name).filter(|server| server.protocol.as_deref() == Some("openai")) {
            Some(server) => Ok(Some(configured!(OpenAi, name, server, "openai"))),
            None => Ok(None),
        }
    }

    /// One that lacks its own key is left out, since it would fall back on the vendor's.
    pub(super) fn build(&self, local: Local) -> Result<Vec<Arc<dyn Provider>>> {
        let mut providers: Vec<Arc<dyn Provider>> = vec![Arc::new(local)];
        for (name, server) in self.0.iter().filter(|(_, server)| unset_key(server).is_none()) {
            providers.push(match server.protocol.as_deref().unwrap_or_default() {
                "anthropic" => {
                    let has_key = key(name, server, "anthropic", &["ANTHROPIC_API_KEY"]).is_some();
                    let token = variable("ANTHROPIC_AUTH_TOKEN").filter(|_| name == "anthropic" && !has_key);
                    let bear = |provider: Anthropic, token: String| {
                        provider.header("authorization", format!("Bearer {}", token.trim()))
                    };
                    Arc::new(token.into_iter().fold(configured!(Anthropic, name, server, "anthropic"), bear))
                }
                "gemini" => Arc::new(configured!(Gemini, name, server, "gemini")),
                "ollama" => Arc::new(configured!(Ollama, name, server, "ollama")),
                "openai" => Arc::new(configured!(OpenAi, name, server, "openai")),
                "openai-chat" => Arc::new(configured!(OpenAiChat, name, server, "openai-chat")),
                other => {
                    let unknown = || {
                        let known = PROTOCOLS.map(|(name, _)| name).join(", ");
                        Failure::Usage(format!("[providers.{name}] needs a `protocol`, one of: {known}"))
                    };
                    let preset = Preset::named(other).ok_or_else(unknown)?;
                    let provider = preset.provider_at(server.base_url.as_deref().unwrap_or(preset.base_url()));
                    Arc::new(
                        configured!(@rest provider, name, server, key(name, server, other, &[preset.key_variable()])),
                    )
                }
            });
        }
        Ok(providers)
    }
}

/// Where some settings send a provider's requests, and with what.
pub(super) struct Reached {
    /// With none, its vendor.
    pub(super) address: Option<String>,
    /// Whether a setting has the address, and whether that is a flag or its variable. Otherwise the vendor's variable may.
    pub(super) is_set: bool,
    pub(super) is_given: bool,
    credentials: Vec<String>,
}

impl Reached {
    pub(super) fn of(settings: &Settings, own_model: Option<&str>, name: &str) -> Result<Self> {
        let server = Providers::new(settings, own_model)?.0.remove(name).unwrap_or_default();
        let protocol = server.protocol.as_deref().unwrap_or_default();
        let inherited = ADDRESSES.iter().find(|(known, _)| *known == name).and_then(|(_, usual)| variable(usual));
        let usual: Vec<_> = match PROTOCOLS.iter().find(|(known, _)| *known == protocol) {
            Some(("anthropic", usual)) => usual.iter().copied().chain(["ANTHROPIC_AUTH_TOKEN"]).collect(),
            Some((_, usual)) => usual.to_vec(),
            None => Preset::named(protocol).map(Preset::key_variable).into_iter().collect(),
        };
        let headers = server.headers.values().filter_map(|value| expand(value).ok());
        Ok(Self {
            credentials: key(name, &server, protocol, &usual).into_iter().chain(headers).collect(),
            is_set: server.base_url.is_some(),
            is_given: server.base_url.is_some() && server.base_url == settings.given.base_url,
            address: server.base_url.or(inherited),
        })
    }

    /// An address with these credentials, and then with none, which is as safe.
    pub(super) fn pairings(&self, address: &str) -> impl Iterator<Item = String> {
        [&self.credentials[..], &[]]
            .map(|credentials| format!("{} {credentials:?}", address.trim_end_matches('/')))
            .into_iter()
    }
}

pub(super) fn provider_of(model: &str) -> &str {
    model.split_once(':').map_or(model, |(provider, _)| provider)
}

fn unset_key(server: &Server) -> Option<&str> {
    server.key_variable.as_deref().filter(|named| variable(named).is_none())
}

/// The providers have the same builder methods, but no trait of them.
macro_rules! configured {
    ($type:ident, $name:expr, $server:expr, $protocol:literal) => {{
        let usual = PROTOCOLS.iter().find(|(protocol, _)| *protocol == $protocol).map_or(&[][..], |(_, variables)| variables);
        let provider = match $server.base_url.as_deref() {
            Some(url) => $type::new(url),
            None if $name == $protocol => $type::from_env(),
            None => return Err(Failure::Usage(format!("[providers.{}] needs a `base-url`", $name))),
        };
        configured!(@rest provider, $name, $server, key($name, $server, $protocol, usual))
    }};
    (@rest $provider:expr, $name:expr, $server:expr, $key:expr) => {{
        let provider = $key.into_iter().fold($provider.name($name), |provider, key| provider.api_key(key));
        let provider = $server.headers.iter().try_fold(provider, |provider, (name, value)| expand(value).map(|value| provider.header(name, value)))?;
        transport($server)?.into_iter().fold(provider, |provider, http| provider.transport(http))
    }};
}
use configured;

/// A header's value, with each `${NAME}` filled in.
pub(super) fn expand(value: &str) -> Result<String> {
    let Some((before, (name, after))) =
        value.split_once("${").and_then(|(before, rest)| Some((before, rest.split_once('}')?)))
    else {
        return Ok(value.to_owned());
    };
    let filled =
        variable(name).ok_or_else(|| Failure::Usage(format!("a provider's header needs {name}, which is not set")))?;
    Ok(format!("{before}{filled}{}", expand(after)?))
}

/// A provider of another name never gets the vendor's key unasked.
pub(super) fn key(name: &str, server: &Server, protocol: &str, usual: &[&str]) -> Option<String> {
    match &server.key_variable {
        Some(named) => variable(named),
        None => usual.iter().filter(|_| name == protocol).find_map(|usual| variable(usual)),
    }
}

pub(super) fn transport(server: &Server) -> Result<Option<Http>> {
    let mut http = server.proxy.as_deref().map(|proxy| Http::new().proxy(proxy));
    if let Some(path) = &server.root_certificates {
        let pem =
            std::fs::read(path).map_err(|cause| Failure::Usage(format!("cannot read {}: {cause}", path.display())))?;
        http = Some(http.unwrap_or_default().root_certificates(pem));
    }
    Ok(http)
}
