//! The providers of a runtime, its tenants' keys for them, and what is known about each model.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::{Instant, timeout};

use crate::base::{Error, ErrorKind, Result, Secret, Tenant, catch_panic, lock};
use crate::model::{Catalogue, Describe, ModelInfo, Provider, split_model};
use crate::plugin::{CredentialRequest, Credentials, Profile};

const DESCRIBE_TIMEOUT: Duration = Duration::from_secs(30);
/// How long facts are kept, and how long the lack of a window is.
const FACTS_KEPT: Duration = Duration::from_secs(3600);
const IGNORANCE_KEPT: Duration = Duration::from_secs(300);

#[derive(Default)]
pub(super) struct Providers {
    pub(super) by_name: BTreeMap<String, Arc<dyn Provider>>,
    /// Takes the place of them all, in a replay of recorded replies.
    pub(super) stand_in: Option<Arc<dyn Provider>>,
    pub(super) credentials: Option<Arc<dyn Credentials>>,
    pub(super) catalogue: Catalogue,
    /// What is known about each model in use, and until when that is trusted.
    facts: Mutex<HashMap<String, (Arc<ModelInfo>, Instant)>>,
    /// The models that have replied to this runtime, so that their addresses are known to be right.
    pub(super) proven: Mutex<HashSet<String>>,
}

impl Providers {
    pub(super) fn get(&self, name: &str) -> Result<&Arc<dyn Provider>> {
        self.stand_in.as_ref().or(self.by_name.get(name)).ok_or_else(|| {
            let known: Vec<_> = self.by_name.keys().collect();
            Error::new(ErrorKind::NotFound, format!("there is no provider {name:?}; this runtime has {known:?}"))
        })
    }

    /// A tenant's key for a provider. With none, the provider uses its own.
    pub(crate) async fn key_for(&self, tenant: &Tenant, provider: &str) -> Result<Option<Secret>> {
        let Some(credentials) = &self.credentials else { return Ok(None) };
        let request = CredentialRequest::new(tenant.clone(), provider);
        let key = credentials.resolve(&request).await?.filter(|key| !key.expose().trim().is_empty());
        if key.is_none() && self.get(provider)?.has_host_key() && !credentials.may_use_host_key(&request) {
            let message =
                format!("the tenant \"{tenant}\" has no key for the provider {provider}, and may not use the host's");
            return Err(Error::new(ErrorKind::Unauthorized, message));
        }
        Ok(key)
    }

    /// Asks the provider about a model, and lays the host's catalogue over the answer.
    pub(super) async fn describe(&self, tenant: &Tenant, model: &str) -> Result<ModelInfo> {
        let (provider, name) = split_model(model)?;
        let provider = self.get(provider)?;
        let asked = async {
            let credential = self.key_for(tenant, provider.name()).await?;
            provider.describe(Describe { credential, ..Describe::new(name) }).await
        };
        let told = match timeout(DESCRIBE_TIMEOUT, catch_panic(asked)).await {
            Ok(Ok(Ok(told))) => told,
            Ok(Ok(Err(error))) if error.kind() == ErrorKind::NotFound => return Err(error),
            // The request itself meets the same trouble, and reports it.
            _ => ModelInfo::default(),
        };
        let context_tokens = told.context_tokens.filter(|tokens| *tokens > 0);
        Ok(self.listed(model).or(ModelInfo { context_tokens, ..told }))
    }

    /// Fails if the model's provider is missing, or cannot express one of the profile's tools.
    pub(super) fn check_tools(&self, model: &str, profile: &Profile) -> Result<()> {
        let provider = self.get(split_model(model)?.0)?;
        profile.definitions().try_for_each(|tool| provider.check_tool(tool))
    }

    pub(super) fn listed(&self, model: &str) -> ModelInfo {
        self.catalogue.get(model).cloned().unwrap_or_default()
    }

    /// What was lately found out about a model.
    pub(super) fn known(&self, model: &str) -> Option<Arc<ModelInfo>> {
        lock(&self.facts).get(model).filter(|(_, until)| Instant::now() < *until).map(|(info, _)| Arc::clone(info))
    }

    pub(super) async fn info(&self, tenant: &Tenant, model: &str) -> Arc<ModelInfo> {
        if let Some(info) = self.known(model) {
            return info;
        }
        let info = self.describe(tenant, model).await.unwrap_or_else(|_| self.listed(model));
        let until = Instant::now() + if info.context_tokens.is_some() { FACTS_KEPT } else { IGNORANCE_KEPT };
        let models = &mut lock(&self.facts);
        // An outage, or one tenant's bad key, must not wipe out what the server has told before.
        let info = Arc::new(info.or(models.get(model).map(|(old, _)| (**old).clone()).unwrap_or_default()));
        models.insert(model.to_owned(), (Arc::clone(&info), until));
        info
    }
}
