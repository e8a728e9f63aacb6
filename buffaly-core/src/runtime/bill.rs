//! What one request to a model costs, however it ends and whatever its server reports.

use std::sync::{Arc, Mutex};

use crate::{
    Result, Scope, json,
    model::{Delta, ModelInfo, ModelReply, Usage},
    sync::lock,
    text,
};

/// It lies inside the hooks, so it sees the model that is really asked.
pub(crate) struct Bill {
    /// Our estimate of the request.
    input: u64,
    /// The model that the budgets have been checked for.
    admitted: String,
    tally: Mutex<Tally>,
}

#[derive(Default)]
struct Tally {
    /// Present once the request has been sent.
    model: Option<Arc<ModelInfo>>,
    /// Our estimate of the reply so far.
    written: u64,
    told: Usage,
}

impl Bill {
    pub(super) fn new(input: u64, admitted: &str) -> Arc<Self> {
        Arc::new(Self { input, admitted: admitted.to_owned(), tally: Mutex::default() })
    }

    /// Fails if a budget in dollars could not count the request.
    pub(crate) async fn open(&self, scope: &Scope, provider: &str, name: &str) -> Result<()> {
        let (shared, model) = (&scope.link.shared, format!("{provider}:{name}"));
        let info = shared.find_out(&scope.session().tenant, &model).await;
        if info.prices.is_none() && model != self.admitted {
            shared
                .budgets(scope.session(), &scope.lineage)
                .await?
                .iter()
                .try_for_each(|one| one.check_prices(&model, &info))?;
        }
        *lock(&self.tally) = Tally { model: Some(info), ..Tally::default() };
        Ok(())
    }

    pub(super) fn count(&self, delta: &Delta) {
        let (Delta::Text(text) | Delta::Reasoning(text)) = delta;
        lock(&self.tally).written += text::tokens(text) as u64;
    }

    /// Prices a reply. Its counts stay the server's, since those calibrate our own.
    pub(crate) fn close(&self, result: &mut Result<ModelReply>) {
        let mut tally = lock(&self.tally);
        match result {
            Ok(reply) => {
                // No request is free, so a server that says so has not counted.
                if (reply.usage.input_tokens, reply.usage.output_tokens) == (Some(0), Some(0)) {
                    (reply.usage.input_tokens, reply.usage.output_tokens) = (None, None);
                }
                (tally.told, tally.written) = (reply.usage, json::size(&reply.blocks).div_ceil(4) as u64);
                drop(tally);
                reply.usage.microdollars = self.usage().microdollars;
            }
            Err(error) => tally.written = tally.written.max(error.output_tokens.into()),
        }
    }

    /// What the server has reported.
    pub(super) fn told(&self) -> Usage {
        Usage { microdollars: self.usage().microdollars, ..lock(&self.tally).told }
    }

    /// The same, with estimates for the rest. A request that the model never began to answer is free.
    pub(super) fn usage(&self) -> Usage {
        let Tally { model, written, told } = &*lock(&self.tally);
        let Some(model) = model.as_ref().filter(|_| *written > 0) else { return Usage::default() };
        let (input_tokens, output_tokens) =
            (told.input_tokens.or(Some(self.input)), told.output_tokens.or(Some(*written)));
        let mut usage = Usage { input_tokens, output_tokens, ..*told };
        model.price(&mut usage);
        usage
    }
}
