//! Reaching a model by name: its provider, the hooks around it, and what is known about it.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use tokio::time::{Instant, timeout};
use tracing::Instrument;

use super::{Bill, Shared, spans};
use crate::{
    CredentialRequest, Error, ErrorKind, NextModel, Profile, Result, Scope, Secret, Tenant,
    compaction::Models,
    model::{Deltas, Describe, ModelInfo, ModelReply, ModelRequest, Provider, Usage},
    profile::split_model,
    replies::{self, JsonCalls},
    sync::{catch_panic, lock},
};

const DESCRIBE_TIMEOUT: Duration = Duration::from_secs(30);
/// How long facts are kept, and how long the lack of a window is.
const FACTS_KEPT: Duration = Duration::from_secs(3600);
const IGNORANCE_KEPT: Duration = Duration::from_secs(300);

impl Shared {
    /// A tenant's key for a provider. With none, the provider uses its own.
    pub(crate) async fn key_for(&self, tenant: &Tenant, provider: &str) -> Result<Option<Secret>> {
        let Some(credentials) = &self.credentials else { return Ok(None) };
        let request = CredentialRequest::new(tenant.clone(), provider);
        let key = credentials.resolve(&request).await?.filter(|key| !key.expose().trim().is_empty());
        if key.is_none() && self.provider(provider)?.has_host_key() && !credentials.may_use_host_key(&request) {
            let message =
                format!("the tenant \"{tenant}\" has no key for the provider {provider}, and may not use the host's");
            return Err(Error::new(ErrorKind::Unauthorized, message));
        }
        Ok(key)
    }

    /// Asks the provider about a model, and lays the host's catalogue over the answer.
    pub(super) async fn describe(&self, tenant: &Tenant, model: &str) -> Result<ModelInfo> {
        let (provider, name) = split_model(model)?;
        let provider = self.provider(provider)?;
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
        bill: &Arc<Bill>,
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
        let ask = |deltas| NextModel { hooks: &self.profile.hooks, scope, provider, deltas, bill }.run(request);
        let counting = Arc::clone(bill);
        let deltas = Deltas::new(move |delta| {
            counting.count(&delta);
            deltas.send(delta);
        });
        let watched = replies::until_it_loops(self.profile.limits.repeated_bytes, deltas, ask);
        let mut result = catch_panic(watched).instrument(span.clone()).await.unwrap_or_else(|panic| {
            Err(Error::new(ErrorKind::Other, format!("the provider {} or a hook panicked: {panic}", provider.name())))
        });
        if let Ok(reply) = &mut result {
            replies::separate_reasoning(reply);
            // A hook has replaced the reply, or it was dropped in a loop.
            if reply.usage == Usage::default() {
                reply.usage = bill.told();
            }
            info.price(&mut reply.usage);
        }
        spans::model_ended(&self.shared, &span, &result);
        result
    }
}

#[async_trait]
impl Models for Reach {
    async fn ask(&self, scope: &Scope, request: ModelRequest) -> (Result<ModelReply>, Usage) {
        let texts = request.messages.iter().map(|message| crate::text::tokens(&message.text()));
        let bill = Bill::new((crate::text::tokens(&request.instructions) + texts.sum::<usize>()) as u64, "");
        let result = self.respond(scope, request, None, Deltas::default(), &bill).await;
        let told = result
            .as_ref()
            .ok()
            .map(|reply| reply.usage)
            .filter(|usage| usage.input_tokens.and(usage.output_tokens).is_some());
        (result, told.unwrap_or_else(|| bill.usage()))
    }

    async fn window(&self, scope: &Scope, model: &str) -> Option<u32> {
        self.shared.find_out(&scope.session().tenant, model).await.context_tokens
    }
}
