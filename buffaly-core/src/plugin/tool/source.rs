//! Tools that come and go while the runtime runs.

use std::sync::Arc;

use async_trait::async_trait;

use super::Tool;
use crate::base::{Result, Secret, Tenant};
use crate::plugin::{CredentialRequest, Credentials};

/// Gives a profile tools that can change, or differ between tenants, such as those of an MCP server.
///
/// # Contract
///
/// - It is asked whenever [`customize`](crate::RuntimeBuilder::customize) would be, just after it, and beside the
///   profile's other sources. So it keeps what is slow in a cache.
/// - A changed list begins an epoch, which records it. A turn keeps the list that it began with.
/// - A tool whose name is taken, or that the model's provider would refuse, is left out and logged.
/// - An error, a panic or taking 30 seconds makes the session's work wait, as it does for `customize`. To let the turn go
///   on without the tools, give an [`Absence`].
#[async_trait]
#[auto_impl::auto_impl(Arc)]
pub trait ToolSource: Send + Sync + 'static {
    /// The tools that a tenant has now.
    async fn toolset(&self, request: &ToolsetRequest) -> Result<Toolset>;
}

/// The request of [`ToolSource::toolset`].
#[derive(Clone, derive_more::Debug)]
#[debug("ToolsetRequest {{ tenant: {tenant:?}, is_for_work: {is_for_work}, .. }}")]
#[non_exhaustive]
pub struct ToolsetRequest {
    /// Whose tools are wanted.
    pub tenant: Tenant,
    /// Whether a turn is about to use them. If not, someone only reads a status, which is no reason to try again
    /// what has failed.
    pub is_for_work: bool,
    pub(crate) credentials: Option<Arc<dyn Credentials>>,
}

impl ToolsetRequest {
    /// Asks for a tenant's tools, for work.
    pub fn new(tenant: Tenant) -> Self {
        Self { tenant, is_for_work: true, credentials: None }
    }

    /// Sets where [`credential`](Self::credential) looks.
    #[must_use]
    pub fn credentials(self, credentials: impl Credentials) -> Self {
        Self { credentials: Some(Arc::new(credentials)), ..self }
    }

    /// The tenant's key for a service, from the runtime's [`Credentials`].
    pub async fn credential(&self, service: &str) -> Result<Option<Secret>> {
        let Some(credentials) = &self.credentials else { return Ok(None) };
        credentials.resolve(&CredentialRequest::new(self.tenant.clone(), service)).await
    }
}

/// What a [`ToolSource`] has at one moment.
#[derive(Clone, Default, derive_more::Debug)]
#[debug("Toolset {{ listed: {}, unlisted: {}, absence: {absence:?} }}", listed.len(), unlisted.len())]
#[non_exhaustive]
pub struct Toolset {
    /// The tools that requests list.
    pub listed: Vec<Arc<dyn Tool>>,
    /// The [discoverable](crate::Profile::discoverable) ones.
    pub unlisted: Vec<Arc<dyn Tool>>,
    /// Why tools are missing, if they are.
    pub absence: Option<Absence>,
}

/// Tools that are out of reach for now. A call of one that waits for approval goes on waiting, and any other is
/// closed as not run.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Absence {
    /// How their names begin.
    pub prefix: String,
    /// What a model that calls one is told.
    pub reason: String,
}

impl Absence {
    /// The tools whose names begin so are missing for this reason.
    pub fn new(prefix: impl Into<String>, reason: impl Into<String>) -> Self {
        Self { prefix: prefix.into(), reason: reason.into() }
    }
}
