//! What one request to a model costs, however it ends and whatever its server reports.

use std::sync::{Arc, Mutex};

use async_trait::async_trait;

use crate::base::{Result, json, lock, text};
use crate::model::{Delta, Deltas, ModelInfo, ModelReply, ModelRequest, Provider, Usage};
use crate::plugin::{Meter, Scope, SendRequest};
use crate::runtime::Shared;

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
    pub(crate) fn new(input: u64, admitted: &str) -> Arc<Self> {
        Arc::new(Self { input, admitted: admitted.to_owned(), tally: Mutex::default() })
    }

    /// Fails if a budget in dollars could not count the request.
    async fn open(&self, shared: &Shared, scope: &Scope, model: &str) -> Result<()> {
        let info = shared.providers.info(&scope.session().tenant, model).await;
        if info.prices.is_none() && model != self.admitted {
            for standing in shared.budgets(scope).await? {
                standing.check_prices(model, &info)?;
            }
        }
        *lock(&self.tally) = Tally { model: Some(info), ..Tally::default() };
        Ok(())
    }

    pub(crate) fn count(&self, delta: &Delta) {
        lock(&self.tally).written += text::tokens(delta.content()) as u64;
    }

    /// Prices a reply. Its counts stay the server's, since those calibrate our own.
    fn close(&self, result: &mut Result<ModelReply>) {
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
            Err(error) => {
                tally.written = tally.written.max(error.output_tokens.into()).max(error.web_searches.into());
                tally.told.web_searches = Some(error.web_searches.into()).filter(|count| *count > 0);
            }
        }
    }

    /// What the server has reported.
    pub(crate) fn told(&self) -> Usage {
        Usage { microdollars: self.usage().microdollars, ..lock(&self.tally).told }
    }

    /// The same, with estimates for the rest. A request that the model never began to answer is free.
    pub(crate) fn usage(&self) -> Usage {
        let Tally { model, written, told } = &*lock(&self.tally);
        let Some(model) = model.as_ref().filter(|_| *written > 0) else { return Usage::default() };
        let (input_tokens, output_tokens) =
            (told.input_tokens.or(Some(self.input)), told.output_tokens.or(Some(*written)));
        let mut usage = Usage { input_tokens, output_tokens, ..*told };
        model.price(&mut usage);
        usage
    }
}

/// Enters a request in the ledger when it ends, also if it is dropped.
struct Charged<'a> {
    bill: &'a Bill,
    model: String,
    meter: Option<Meter>,
}

impl Drop for Charged<'_> {
    fn drop(&mut self) {
        let (usage, told) = (self.bill.usage(), lock(&self.bill.tally).told);
        if let Some(meter) = self.meter.as_ref().filter(|_| usage != Usage::default()) {
            meter.charge(&self.model, usage, !told.is_counted());
        }
    }
}

/// A provider that is asked with the tenant's key, and billed.
pub(super) struct Billed<'a> {
    pub(crate) shared: &'a Shared,
    pub(crate) provider: &'a dyn Provider,
    pub(crate) bill: &'a Bill,
}

#[async_trait]
impl SendRequest for Billed<'_> {
    async fn send(&self, scope: &Scope, mut request: ModelRequest, deltas: Deltas) -> Result<ModelReply> {
        let Self { shared, provider, bill } = self;
        if request.credential.is_none() {
            request.credential = shared.providers.key_for(&scope.session().tenant, provider.name()).await?;
        }
        let model = format!("{}:{}", provider.name(), request.model);
        bill.open(shared, scope, &model).await?;
        let _charged = Charged { bill, model, meter: Meter::current() };
        let mut result = provider.respond(request, deltas).await;
        bill.close(&mut result);
        result
    }
}
