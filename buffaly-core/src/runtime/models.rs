//! Reaching a model by name: its provider, the hooks around it, and what is known about it.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use tokio::time::{Instant, timeout};
use tracing::Instrument;

use super::{Shared, spans};
use crate::{
    CredentialRequest, Error, ErrorKind, NextModel, Profile, Result, Scope, Tenant,
    compaction::Models,
    model::{Deltas, Describe, ModelInfo, ModelReply, ModelRequest, Provider},
    profile::split_model,
    replies::{self, JsonCalls},
    sync::{catch_panic, lock},
};

const DESCRIBE_TIMEOUT: Duration = Duration::from_secs(30);
/// How long facts are kept, and how long the lack of a window is.
const FACTS_KEPT: Duration = Duration::from_secs(3600);
const IGNORANCE_KEPT: Duration = Duration::from_secs(300);

impl Shared {
    /// Asks the provider about a model, and lays the host's catalogue over the answer.
    pub(super) async fn describe(&self, tenant: &Tenant, model: &str) -> Result<ModelInfo> {
        let (provider, name) = split_model(model)?;
        let provider = self.provider(provider)?;
        let asked = async {
            let credential = match &self.credentials {
                Some(credentials) => {
                    credentials.resolve(&CredentialRequest::new(tenant.clone(), provider.name())).await?
                }
                None => None,
            };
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
        let provider = self.provider(split_model(model)?.0)?;
        profile.definitions().try_for_each(|tool| provider.check_tool(tool))
    }

    fn listed(&self, model: &str) -> ModelInfo {
        self.catalogue.get(model).cloned().unwrap_or_default()
    }

    /// What was lately found out about a model.
    pub(super) fn known(&self, model: &str) -> Option<Arc<ModelInfo>> {
        lock(&self.local)
            .models
            .get(model)
            .filter(|(_, until)| Instant::now() < *until)
            .map(|(info, _)| Arc::clone(info))
    }

    pub(super) async fn find_out(&self, tenant: &Tenant, model: &str) -> Arc<ModelInfo> {
        if let Some(info) = self.known(model) {
            return info;
        }
        let info = self.describe(tenant, model).await.unwrap_or_else(|_| self.listed(model));
        let until = Instant::now() + if info.context_tokens.is_some() { FACTS_KEPT } else { IGNORANCE_KEPT };
        let models = &mut lock(&self.local).models;
        // An outage, or one tenant's bad key, must not wipe out what the server has told before.
        let info = Arc::new(info.or(models.get(model).map(|(old, _)| (**old).clone()).unwrap_or_default()));
        models.insert(model.to_owned(), (Arc::clone(&info), until));
        info
    }
}

/// The models of a runtime, as one profile reaches them.
pub(super) struct Reach {
    pub(super) shared: Arc<Shared>,
    pub(super) profile: Arc<Profile>,
}

impl Reach {
    /// Makes one request, whose model is `provider:name`. A model that makes JSON calls may be held to `only` one tool.
    pub(super) async fn respond(
        &self,
        scope: &Scope,
        mut request: ModelRequest,
        only: Option<String>,
        deltas: Deltas,
    ) -> Result<ModelReply> {
        let model = std::mem::take(&mut request.model);
        let (provider, name) = split_model(&model)?;
        let provider = self.shared.provider(provider)?;
        name.clone_into(&mut request.model);
        // A server that sizes its window by the request must use the one that the runtime plans with.
        request.context_tokens = request.context_tokens.or(self.shared.listed(&model).context_tokens);
        let info = self.shared.find_out(&scope.session().tenant, &model).await;
        info.check(&model, &request)?;
        let json_calls = JsonCalls { provider: Arc::clone(provider), profile: Arc::clone(&self.profile), only };
        let provider: &dyn Provider = if info.makes_json_calls() { &json_calls } else { &**provider };
        let span = spans::model(&self.shared, scope, provider.name(), &request);
        let ask = |deltas| NextModel { hooks: &self.profile.hooks, scope, provider, deltas }.run(request);
        let watched = replies::until_it_loops(self.profile.limits.repeated_bytes, deltas, ask);
        let mut result = catch_panic(watched).instrument(span.clone()).await.unwrap_or_else(|panic| {
            Err(Error::new(ErrorKind::Other, format!("the provider {} or a hook panicked: {panic}", provider.name())))
        });
        if let Ok(reply) = &mut result {
            replies::separate_reasoning(reply);
            info.price(&mut reply.usage);
        }
        spans::model_ended(&self.shared, &span, &result);
        result
    }
}

#[async_trait]
impl Models for Reach {
    async fn ask(&self, scope: &Scope, request: ModelRequest) -> Result<ModelReply> {
        self.respond(scope, request, None, Deltas::default()).await
    }

    async fn window(&self, scope: &Scope, model: &str) -> Option<u32> {
        self.shared.find_out(&scope.session().tenant, model).await.context_tokens
    }
}
