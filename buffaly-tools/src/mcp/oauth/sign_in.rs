//! A person's sign-in, from the address that they open to the one that their browser comes back to.

use std::sync::Arc;

use buffaly_core::{Error, ErrorKind, Result, Tenant};
use reqwest::Url;
use rmcp::transport::auth::{
    AuthError, AuthorizationRequest, AuthorizationSession, InMemoryCredentialStore, OAuthClientConfig,
};

use super::{Account, account::Record, web};
use crate::mcp::{Mcp, McpServer, transport::http};

const CLIENT_NAME: &str = "Buffaly";

/// A sign-in that waits for its person. It lives in this process alone.
#[derive(derive_more::Debug)]
#[debug("SignIn {{ server: {:?}, .. }}", self.server.name())]
pub struct SignIn {
    server: Arc<McpServer>,
    account: Arc<Account>,
    session: AuthorizationSession,
    granted: InMemoryCredentialStore,
    /// The secret that registering gave us.
    client_secret: Option<String>,
}

impl Mcp {
    /// Begins a tenant's sign-in. Send the person to its [address](SignIn::address), and their browser comes back to
    /// `redirect`.
    ///
    /// It asks for the scopes that the tenant has, and for any that the server has since refused a call for.
    pub async fn sign_in(&self, tenant: &Tenant, redirect: &str) -> Result<SignIn> {
        let (server, account) = (Arc::clone(&self.link.server), self.account(tenant)?);
        let record = account.load().await?;
        let begun = begin(&account, &record, redirect).await;
        let (session, granted, client_secret) = begun.map_err(|error| refused(&server, &account, &error))?;
        if !Url::parse(&session.auth_url).is_ok_and(|address| web::is_secure(&address)) {
            return Err(server.error(ErrorKind::Protocol, "has a page for signing in that is not HTTPS"));
        }
        Ok(SignIn { server, account, session, granted, client_secret })
    }

    /// Removes a tenant's tokens from the store. They are not revoked.
    pub async fn sign_out(&self, tenant: &Tenant) -> Result<()> {
        self.account(tenant)?.forget().await
    }

    fn account(&self, tenant: &Tenant) -> Result<Arc<Account>> {
        let server = &self.link.server;
        server.check()?;
        let fault = "has no sign-in: that needs an address, a store for tokens and no Authorization header";
        Account::of(server, tenant).ok_or_else(|| server.error(ErrorKind::Invalid, fault))
    }
}

async fn begin(
    account: &Account,
    record: &Record,
    redirect: &str,
) -> Result<(AuthorizationSession, InMemoryCredentialStore, Option<String>), AuthError> {
    let ((mut manager, granted, metadata), client) = (account.manager(record).await?, &account.client);
    let mut scopes =
        if client.scopes.is_empty() { manager.select_initial_scopes(&[]).await } else { client.scopes.clone() };
    let kept: Vec<_> =
        record.scopes.iter().filter(|scope| client.scopes.is_empty() && !scopes.contains(scope)).cloned().collect();
    scopes.extend(kept);

    let is_local = Url::parse(redirect).is_ok_and(|url| http::is_loopback(&url) || !url.scheme().starts_with("http"));
    let kind = if is_local { "native" } else { "web" };
    let mut request = AuthorizationRequest::new(redirect).with_initial_scope_selection().with_application_type(kind);
    let takes_document = metadata.additional_fields.get("client_id_metadata_document_supported") == Some(&true.into());
    let mut registered_secret = None;
    if client.id.is_some() {
        (request.client_id, request.client_secret) =
            (client.id.clone(), client.secret.as_ref().map(|key| key.expose().into()));
    } else if client.document.is_some() && takes_document {
        request.client_metadata_url.clone_from(&client.document);
    } else {
        // rmcp would register by itself, but keep the secret that a refresh needs. This is how it learns our kind.
        manager.configure_client(OAuthClientConfig::new("", redirect).with_application_type(kind))?;
        let wanted: Vec<_> = scopes.iter().map(String::as_str).collect();
        let registered = manager.register_client(CLIENT_NAME, redirect, &wanted).await?;
        registered_secret.clone_from(&registered.client_secret);
        (request.client_id, request.client_secret) = (Some(registered.client_id), registered.client_secret);
    }
    let session = AuthorizationSession::new(manager, request.with_scopes(scopes)).await.map_err(|(_, error)| error)?;
    Ok((session, granted, registered_secret))
}

impl SignIn {
    /// The page on which the person signs in.
    pub fn address(&self) -> &str {
        &self.session.auth_url
    }

    /// Whether a browser that comes to this address is back from this sign-in, and no other.
    pub fn is_answered_by(&self, address: &str) -> bool {
        parameter(address, "state").is_some_and(|state| parameter(self.address(), "state") == Some(state))
    }

    /// Takes the whole address that the browser came back to, and saves the tenant's tokens.
    pub async fn finish(self, address: &str) -> Result<()> {
        let Self { server, account, session, granted, client_secret } = &self;
        if !self.is_answered_by(address) {
            return Err(server.error(ErrorKind::Invalid, "was not signed in to: that address is not from this sign-in"));
        }
        if let Some(code) = parameter(address, "error") {
            let reason = server.secrets.excerpt(&parameter(address, "error_description").unwrap_or(code));
            return Err(server.error(ErrorKind::Unauthorized, format!("was not signed in to: {reason}")));
        }
        let failed = |error| refused(server, account, &error);
        session.handle_callback_url(address).await.map_err(failed)?;
        let save = async |mut record: Record| {
            record.client_secret.clone_from(client_secret);
            record.take(granted).await.map_err(failed).map(|()| record)
        };
        account.change(save).await.map(drop)
    }
}

fn parameter(address: &str, name: &str) -> Option<String> {
    Url::parse(address).ok()?.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}

fn refused(server: &McpServer, account: &Account, error: &AuthError) -> Error {
    let fault = server.secrets.excerpt(&account.fault("cannot be signed in to", error).to_string());
    let advice = match error {
        AuthError::RegistrationFailed(_) => " Register a client with it, and give that client's id.",
        _ => "",
    };
    server.error(ErrorKind::Unauthorized, format!("{fault}.{advice}"))
}
