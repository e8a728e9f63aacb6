//! Keys that are looked up for each use and never stored.

use async_trait::async_trait;

use crate::base::{Result, Secret, Tenant};

/// Looks up a tenant's keys. It is asked before every model request, so keys can rotate.
#[async_trait]
#[auto_impl::auto_impl(Arc)]
pub trait Credentials: Send + Sync + 'static {
    /// The tenant's key for a service.
    ///
    /// With `None`, a request to a provider that has a key of its own fails with
    /// [`Unauthorized`](crate::ErrorKind::Unauthorized), unless the tenant [may use that](Self::may_use_host_key).
    async fn resolve(&self, request: &CredentialRequest) -> Result<Option<Secret>>;

    /// Whether a tenant that has no key may use the provider's own, at the host's cost.
    fn may_use_host_key(&self, _request: &CredentialRequest) -> bool {
        false
    }
}

/// The request of [`Credentials::resolve`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CredentialRequest {
    /// Whose key is wanted.
    pub tenant: Tenant,
    /// A provider's name, or any name that a tool asks for.
    pub service: String,
}

impl CredentialRequest {
    /// Asks for a tenant's key for a service.
    pub fn new(tenant: Tenant, service: impl Into<String>) -> Self {
        Self { tenant, service: service.into() }
    }
}
