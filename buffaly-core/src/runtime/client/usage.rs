//! Reading the ledger.

use std::{ops::Range, sync::Arc};

use futures::future::BoxFuture;

use crate::base::{Error, Result, Tenant, Timestamp};
use crate::runtime::Runtime;
use crate::storage::{Counts, Store, SumUsage, Total};

impl Runtime {
    /// What a tenant's requests have cost, those of purged sessions included. The tenant is a [`Tenant`] or its name.
    ///
    /// ```
    /// # use buffaly_core::{Period, Result, Runtime, Timestamp};
    /// # async fn bill(runtime: &Runtime) -> Result<()> {
    /// let month = Period::Month.around(Timestamp::now());
    /// for total in runtime.usage("acme").during(month).by_user().await? {
    ///     println!("{}: {} tokens", total.labels.user, total.counts.tokens());
    /// }
    /// # Ok(())
    /// # }
    /// ```
    pub fn usage(&self, tenant: impl AsRef<str>) -> UsageReport {
        let request = self.admit_tenant(tenant).map(|tenant| SumUsage::new(Some(tenant)));
        UsageReport { store: Arc::clone(&self.shared.store), request }
    }

    /// The [usage](Self::usage) of each tenant that this runtime may act for.
    pub fn all_usage(&self) -> UsageReport {
        let request = Ok(SumUsage::new(self.shared.settings.tenant.clone()));
        UsageReport { store: Arc::clone(&self.shared.store), request }
    }

    pub(crate) fn admit_tenant(&self, tenant: impl AsRef<str>) -> Result<Tenant> {
        Tenant::new(tenant).and_then(|tenant| self.shared.admit_tenant(&tenant).map(|()| tenant))
    }
}

/// A question to the ledger. Awaiting it gives a [`Total`] for each tenant and group that has any usage, in their order.
#[derive(derive_more::Debug)]
#[debug("UsageReport({:?})", self.request)]
#[must_use = "nothing is read until it is awaited"]
pub struct UsageReport {
    store: Arc<dyn Store>,
    request: Result<SumUsage>,
}

impl UsageReport {
    /// Counts only the requests that ended at or after this time.
    pub fn since(self, time: Timestamp) -> Self {
        self.with(|request| request.from = time)
    }

    /// Counts only those that ended before this time.
    pub fn until(self, time: Timestamp) -> Self {
        self.with(|request| request.until = time)
    }

    /// Both of those.
    pub fn during(self, times: Range<Timestamp>) -> Self {
        self.since(times.start).until(times.end)
    }

    /// Gives a total for each session that a host made, together with its children and companions.
    pub fn by_team(self) -> Self {
        self.with(|request| request.by_team = true)
    }

    /// Gives a total for each session by itself.
    pub fn by_session(self) -> Self {
        self.with(|request| request.by_session = true)
    }

    /// Gives a total for each [user](crate::MessageContext::user) whose messages began turns.
    pub fn by_user(self) -> Self {
        self.with(|request| request.by_user = true)
    }

    /// Gives a total for each model and embedder.
    pub fn by_model(self) -> Self {
        self.with(|request| request.by_model = true)
    }

    /// The sum of all its totals.
    pub async fn sum(self) -> Result<Counts> {
        let mut sum = Counts::default();
        self.await?.into_iter().for_each(|total| sum += total.counts);
        Ok(sum)
    }

    fn with(mut self, change: impl FnOnce(&mut SumUsage)) -> Self {
        _ = self.request.as_mut().map(change);
        self
    }
}

impl IntoFuture for UsageReport {
    type Output = Result<Vec<Total>>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let request = self.request?;
            let SumUsage { tenant, from, until, .. } = &request;
            if until < from {
                let whose = tenant.as_ref().map_or("all tenants".into(), |tenant| format!("the tenant \"{tenant}\""));
                let fault = format!("the range ends at {until}, before it begins at {from}");
                return Err(Error::invalid(format!("cannot report the usage of {whose}: {fault}")));
            }
            let mut totals = self.store.usage(request).await?;
            totals.sort_unstable_by(|a, b| (&a.tenant, &a.labels).cmp(&(&b.tenant, &b.labels)));
            Ok(totals)
        })
    }
}
