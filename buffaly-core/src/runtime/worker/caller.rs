//! Asking a model by name, through a profile's hooks.

use std::sync::Arc;

use async_trait::async_trait;
use tokio::time::Instant;
use tracing::Instrument;

use super::bill::{Bill, Billed};
use crate::base::{Error, ErrorKind, Result, catch_panic, text};
use crate::model::{Deltas, ModelReply, ModelRequest, Provider, Usage, split_model};
use crate::plugin::compaction::Models;
use crate::plugin::{NextModel, Profile, Scope};
use crate::replies;
use crate::replies::JsonCalls;
use crate::runtime::{Shared, metrics, spans};

/// The models of a runtime, as one profile reaches them.
pub(super) struct ModelCaller {
    pub(crate) shared: Arc<Shared>,
    pub(crate) profile: Arc<Profile>,
}

impl ModelCaller {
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
        let provider = self.shared.providers.get(provider)?;
        name.clone_into(&mut request.model);
        // A server that sizes its window by the request must use the one that the runtime plans with.
        request.context_tokens = request.context_tokens.or(self.shared.providers.listed(&model).context_tokens);
        let info = self.shared.providers.info(&scope.session().tenant, &model).await;
        info.check(&model, &request)?;
        let json_calls = JsonCalls { provider: Arc::clone(provider), profile: Arc::clone(&self.profile), only };
        let provider: &dyn Provider = if info.makes_json_calls() { &json_calls } else { &**provider };
        let span = spans::model(&self.shared, scope, provider.name(), &request);
        let last = &Billed { shared: &self.shared, provider, bill };
        let cap = request.options.max_output_tokens;
        let ask = |deltas| NextModel { hooks: &self.profile.hooks, scope, last, deltas }.run(request);
        let counting = Arc::clone(bill);
        let deltas = Deltas::new(move |delta| {
            counting.count(&delta);
            deltas.send(delta);
        });
        let watched = replies::until_it_loops(self.profile.limits.repeated_bytes, deltas, ask);
        let began = Instant::now();
        let mut result = catch_panic(watched).instrument(span.clone()).await.unwrap_or_else(|panic| {
            Err(Error::new(ErrorKind::Other, format!("the provider {} or a hook panicked: {panic}", provider.name())))
        });
        // No compaction could make room.
        if let Err(error) = &mut result
            && let Some((cap, window)) = cap.zip(error.window()).filter(|(cap, window)| cap >= window)
        {
            let cause =
                format!("{error} The cap of {cap} output tokens alone fills the limit of {window}. Lower that cap.");
            *error = Error::new(ErrorKind::Invalid, cause);
        }
        if let Ok(reply) = &mut result {
            replies::separate_reasoning(reply);
            // A hook has replaced the reply, or it was dropped in a loop.
            if reply.usage == Usage::default() {
                reply.usage = bill.told();
            }
            info.price(&mut reply.usage);
        }
        spans::model_ended(&self.shared, &span, &result);
        metrics::model_ended(provider.name(), name, began.elapsed(), &result);
        result
    }
}

#[async_trait]
impl Models for ModelCaller {
    async fn ask(&self, scope: &Scope, request: ModelRequest) -> (Result<ModelReply>, Usage) {
        let texts = request.messages.iter().map(|message| text::tokens(&message.text()));
        let bill = Bill::new((text::tokens(&request.instructions) + texts.sum::<usize>()) as u64, "");
        let result = self.respond(scope, request, None, Deltas::default(), &bill).await;
        let told = result.as_ref().ok().map(|reply| reply.usage).filter(Usage::is_counted);
        (result, told.unwrap_or_else(|| bill.usage()))
    }

    async fn window(&self, scope: &Scope, model: &str) -> Option<u32> {
        self.shared.providers.info(&scope.session().tenant, model).await.context_tokens
    }
}
