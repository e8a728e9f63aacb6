//! Signing a tenant in to an HTTP server, and keeping its token fresh. rmcp speaks the protocol.

mod account;
mod sign_in;
mod store;
mod web;

use std::sync::Arc;

pub(super) use account::Account;
use buffaly_core::{Secret, Tenant};
pub use sign_in::SignIn;
pub use store::{TokenFolder, TokenKey, TokenStore};

use super::{McpServer, grant::Place, server::Endpoint};

/// Who we are to an authorization server. By default we register with it, and ask for the scopes that the server names.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct OAuthClient {
    id: Option<String>,
    secret: Option<Secret>,
    document: Option<String>,
    scopes: Vec<String>,
    may_be_private: bool,
}

impl OAuthClient {
    /// The default.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the id of a client that was registered beforehand.
    pub fn id(self, id: impl Into<String>) -> Self {
        Self { id: Some(id.into()), ..self }
    }

    /// Sets that client's secret.
    pub fn secret(self, secret: impl Into<Secret>) -> Self {
        Self { secret: Some(secret.into()), ..self }
    }

    /// Sets the HTTPS address of the host's client metadata document, for authorization servers that take one.
    pub fn document(self, address: impl Into<String>) -> Self {
        Self { document: Some(address.into()), ..self }
    }

    /// Asks for these scopes, in place of those that the server names.
    pub fn scopes(self, scopes: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { scopes: scopes.into_iter().map(Into::into).collect(), ..self }
    }

    /// Lets the authorization server have an address in a private network. That is refused otherwise, since the MCP
    /// server chooses it.
    pub fn in_private_network(self) -> Self {
        Self { may_be_private: true, ..self }
    }
}

#[derive(Clone, Default)]
pub(super) struct Settings {
    client: OAuthClient,
    store: Option<Arc<dyn TokenStore>>,
    /// The tenant's, in a server that is filled in for one.
    pub(super) account: Option<Arc<Account>>,
}

impl McpServer {
    /// Lets each tenant [sign in](super::Mcp::sign_in), and keeps its tokens here. Each then has a connection of its own.
    ///
    /// It does nothing for a program, or a server that is given an `Authorization` header.
    pub fn oauth(mut self, store: impl TokenStore) -> Self {
        self.oauth.store = Some(Arc::new(store));
        self
    }

    /// Sets who we are when a tenant signs in.
    pub fn oauth_client(mut self, client: OAuthClient) -> Self {
        if let Some(secret) = &client.secret {
            self.secrets.add(secret.expose());
            self.secrets.note("secret", secret.expose());
        }
        self.oauth.client = client;
        self
    }

    pub(super) fn signed_in_as(mut self, tenant: Option<&Tenant>) -> Self {
        self.oauth.account = tenant.and_then(|tenant| Account::of(&self, tenant));
        self
    }

    /// Whether tenants can sign in to it.
    pub fn signs_in(&self) -> bool {
        let is_key = |header: &str| header.eq_ignore_ascii_case("authorization");
        let has_key = self.headers.iter().any(|(header, _)| is_key(header))
            || self.grants.iter().any(|grant| matches!(&grant.place, Place::Header(header) if is_key(header)));
        self.oauth.store.is_some() && matches!(self.endpoint, Endpoint::Url(_)) && !has_key
    }
}
