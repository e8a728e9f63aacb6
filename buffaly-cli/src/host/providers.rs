//! From the names of models to the providers that reach them.

use std::{collections::BTreeMap, sync::Arc};

use buffaly_core::{Secret, Secrets, model::Provider};
pub(super) use buffaly_providers::variable;
use buffaly_providers::{Local, OpenAi, ProviderOptions, Service, transport::Http};

use crate::{
    failure::{Failure, Result},
    settings::{Server, Settings},
};

pub(super) const LOCAL: &str = "local";
/// Local servers take any word as a key, and scrubbing an ordinary word would damage text.
const SHORTEST_REAL_KEY: usize = 20;

/// Every variable that may hold a provider's key, or a secret of the identity that a cloud signs in with.
pub(super) fn key_variables(settings: &Settings) -> impl Iterator<Item = &str> {
    let usual =
        Service::all().flat_map(|it| it.key_variables.iter().chain(it.identity_variables.unwrap_or_default()).copied());
    usual.chain(settings.servers.values().filter_map(|server| server.key_variable.as_deref()))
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
        let names = Service::all().map(|service| service.name).filter(|name| *name != LOCAL);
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

    /// For models that are only named, and never asked.
    pub(super) fn without_keys(mut self) -> Self {
        for server in self.0.values_mut() {
            server.key_variable = None;
            server.headers.clear();
        }
        self
    }

    /// Fails unless a model can be reached.
    pub(super) fn check<'a>(&self, model: &'a str) -> Result<&'a str> {
        let name = provider_of(model);
        match self.0.get(name).map(unset_key) {
            None if let Some(feature) = Service::missing_feature(name) => Err(not_built(feature)),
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
        let Some(server) = self.0.get(name) else { return Ok(None) };
        Ok(match server.protocol.as_deref() {
            Some("openai") => Some(OpenAi::from_env().with_options(options(name, server)?)),
            #[cfg(feature = "azure")]
            Some("azure") => Some(buffaly_providers::Azure::from_env().with_options(options(name, server)?).into()),
            _ => None,
        })
    }

    /// One that lacks its own key is left out, since it would fall back on the vendor's.
    pub(super) fn build(&self, local: Local) -> Result<Vec<Arc<dyn Provider>>> {
        let mut providers: Vec<Arc<dyn Provider>> = vec![Arc::new(local)];
        for (name, server) in self.0.iter().filter(|(_, server)| unset_key(server).is_none()) {
            let service = service(server).ok_or_else(|| {
                if let Some(feature) = server.protocol.as_deref().and_then(Service::missing_feature) {
                    return not_built(feature);
                }
                let known = Service::all().filter(is_protocol).map(|service| service.name).collect::<Vec<_>>();
                Failure::Usage(format!("[providers.{name}] needs a `protocol`, one of: {}", known.join(", ")))
            })?;
            providers.push(service.provider(options(name, server)?));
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
        let inherited = Service::named(name).and_then(|service| service.address_variable).and_then(variable);
        let headers = server.headers.values().filter_map(|value| expand(value).ok());
        let signs_in = service(&server).is_some_and(|it| it.name == name && it.identity_variables.is_some());
        let key = key(name, &server).or_else(|| signs_in.then(|| format!("the identity for {name}")));
        Ok(Self {
            credentials: key.into_iter().chain(headers).collect(),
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

/// The protocol or the preset that a server speaks.
fn service(server: &Server) -> Option<Service> {
    Service::named(server.protocol.as_deref()?).filter(|service| service.name != LOCAL)
}

fn is_protocol(service: &Service) -> bool {
    service.address_variable.is_some()
}

fn not_built(feature: &str) -> Failure {
    Failure::Usage(format!("this buffaly was built without {feature}; install it again with `--features {feature}`"))
}

pub(super) fn needs_address(name: &str) -> Failure {
    Failure::Usage(format!("[providers.{name}] needs a `base-url`"))
}

/// A `[providers.NAME]` table, with its variables and files read.
pub(super) fn options(name: &str, server: &Server) -> Result<ProviderOptions> {
    if server.base_url.is_none() && service(server).is_some_and(|it| is_protocol(&it) && it.name != name) {
        return Err(needs_address(name));
    }
    let mut options = ProviderOptions::default();
    options.name = Some(name.to_owned());
    options.base_url = server.base_url.clone().map(Secret::from);
    // If the named variable is not set, a blank key keeps the vendor's from being sent instead.
    options.api_key = server.key_variable.as_deref().map(|named| variable(named).unwrap_or_default().into());
    for (name, value) in &server.headers {
        options.headers.push((name.clone(), expand(value)?.into()));
    }
    options.transport = transport(server)?;
    Ok(options)
}

/// A header's value, with each `${NAME}` filled in.
fn expand(value: &str) -> Result<String> {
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
pub(super) fn key(name: &str, server: &Server) -> Option<String> {
    match &server.key_variable {
        Some(named) => variable(named),
        None => service(server).filter(|it| it.name == name)?.key_variables.iter().copied().find_map(variable),
    }
}

fn transport(server: &Server) -> Result<Option<Http>> {
    let mut http = server.proxy.as_deref().map(|proxy| Http::new().proxy(proxy));
    if let Some(path) = &server.root_certificates {
        let pem =
            std::fs::read(path).map_err(|cause| Failure::Usage(format!("cannot read {}: {cause}", path.display())))?;
        http = Some(http.unwrap_or_default().root_certificates(pem));
    }
    Ok(http)
}
