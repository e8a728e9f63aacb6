//! Keys that are looked up for each use and never stored.

use std::{fmt, sync::Arc};

use async_trait::async_trait;

use crate::{Result, Tenant};

/// A key or token. It cannot be serialised, and `Debug` does not show it.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(Arc<str>);

impl Secret {
    /// The text, for the one place that must send it.
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl From<String> for Secret {
    fn from(text: String) -> Self {
        Self(text.into())
    }
}

impl From<&str> for Secret {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}

/// Looks up a tenant's keys. It is asked before every model request, so keys can rotate.
#[async_trait]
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

#[async_trait]
impl<C: Credentials + ?Sized> Credentials for Arc<C> {
    async fn resolve(&self, request: &CredentialRequest) -> Result<Option<Secret>> {
        (**self).resolve(request).await
    }

    fn may_use_host_key(&self, request: &CredentialRequest) -> bool {
        (**self).may_use_host_key(request)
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
