//! One tenant's tokens for one server: reading them for each request, and renewing them.

use std::{
    sync::Arc,
    time::{SystemTime, UNIX_EPOCH},
};

use buffaly_core::{Error, ErrorKind, Result, Secret, Secrets, Tenant};
use reqwest::Url;
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, AuthorizationMetadata, CredentialStore, InMemoryCredentialStore,
    OAuthAddressPolicy, OAuthClientConfig,
};
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};
use tokio::sync::Mutex;

use super::{OAuthClient, TokenKey, TokenStore, web::Web};
use crate::mcp::{McpServer, server::Endpoint, transport::http};

/// A token is renewed this many seconds before its end, or at half of a shorter life.
const MARGIN: u64 = 60;

/// What a [`TokenStore`] keeps. Later releases must read it.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Record {
    /// A digest of the server's address, so that no other address gets its tokens under the same name.
    address: String,
    /// How the server last refused a request, which may name scopes that the next sign-in needs.
    pub(super) challenge: Option<String>,
    pub(super) client_id: String,
    pub(super) client_secret: Option<String>,
    issuer: Option<String>,
    pub(super) scopes: Vec<String>,
    access_token: Option<String>,
    refresh_token: Option<String>,
    /// In seconds since 1970.
    renew_at: Option<u64>,
}

impl Record {
    /// Takes in what rmcp has been granted.
    pub(super) async fn take(&mut self, granted: &InMemoryCredentialStore) -> Result<(), AuthError> {
        let granted = granted.load().await?.ok_or(AuthError::AuthorizationRequired)?;
        let token = json!(granted.token_response);
        let text = |field: &str| token[field].as_str().map(String::from);
        (self.access_token, self.refresh_token) = (text("access_token"), text("refresh_token"));
        self.renew_at = token["expires_in"].as_u64().map(|life| now().saturating_add(life - MARGIN.min(life / 2)));
        (self.client_id, self.issuer, self.scopes) = (granted.client_id, granted.issuer, granted.granted_scopes);
        Ok(())
    }
}

pub(in crate::mcp) struct Account {
    key: TokenKey,
    store: Arc<dyn TokenStore>,
    pub(super) client: OAuthClient,
    /// Without the parts that may hold a key.
    address: Url,
    /// Where each token is added, to be hidden.
    granted: Secrets,
    changing: Mutex<()>,
}

impl Account {
    /// A tenant's, if the server is one to sign in to.
    pub(in crate::mcp) fn of(server: &McpServer, tenant: &Tenant) -> Option<Arc<Self>> {
        let Endpoint::Url(url) = &server.endpoint else { return None };
        let (mut address, store) = (http::parse(url)?, server.oauth.store.clone().filter(|_| server.signs_in())?);
        address.set_query(None);
        address.set_fragment(None);
        address.set_password(None).and(address.set_username("")).ok()?;
        let key = TokenKey { tenant: tenant.clone(), server: server.name.clone() };
        let (client, granted) = (server.oauth.client.clone(), server.secrets.granted.clone());
        Some(Arc::new(Self { key, store, client, address, granted, changing: Mutex::new(()) }))
    }

    /// The token to send, if the tenant has signed in.
    pub(in crate::mcp) async fn token(self: &Arc<Self>) -> Result<Option<Secret>> {
        let record = self.load().await?;
        match record.access_token {
            Some(token) if record.refresh_token.is_some() && record.renew_at.is_some_and(|time| time <= now()) => {
                // The token may well serve a while longer. If not, the server says so, and it is renewed then.
                self.renew(token.clone().into()).await.or_else(|_| Ok(Some(self.hidden(token))))
            }
            token => Ok(token.map(|token| self.hidden(token))),
        }
    }

    /// A token in place of this one, unless the tenant must sign in again.
    pub(in crate::mcp) async fn renew(self: &Arc<Self>, spent: Secret) -> Result<Option<Secret>> {
        let account = Arc::clone(self);
        // In a task of its own, since a new refresh token that is not saved is lost.
        let renewing = tokio::spawn(async move {
            let renew = async |mut record: Record| {
                // Another request or process may have been first.
                if record.access_token.as_deref() == Some(spent.expose()) {
                    match account.refresh(&mut record).await {
                        // Any other failure may be an outage, which must not cost the sign-in.
                        Err(error)
                            if matches!(error, AuthError::TokenRefreshRejected(_))
                                || record.refresh_token.is_none() =>
                        {
                            (record.access_token, record.refresh_token) = (None, None);
                        }
                        outcome => outcome.map_err(|error| account.fault("its token could not be renewed", &error))?,
                    }
                }
                Ok(record)
            };
            let record = account.change(renew).await?;
            Ok(record.access_token.map(|token| account.hidden(token)))
        });
        renewing.await.map_err(|error| Error::new(ErrorKind::Other, error.to_string()))?
    }

    async fn refresh(&self, record: &mut Record) -> Result<(), AuthError> {
        let refresh_token = record.refresh_token.clone().ok_or(AuthError::AuthorizationRequired)?;
        let (mut manager, granted, _) = self.manager(record).await?;
        let mut client = OAuthClientConfig::new(&record.client_id, self.address.as_str());
        // That of the settings comes first, since it may have been rotated.
        let configured = self.client.secret.as_ref().filter(|_| self.client.id.as_ref() == Some(&record.client_id));
        client.client_secret = configured.map(|secret| secret.expose().to_owned()).or(record.client_secret.clone());
        manager.configure_client(client)?;
        let known = json!({
            "client_id": record.client_id, "issuer": record.issuer, "granted_scopes": record.scopes,
            "token_response": {"access_token": "", "token_type": "bearer", "refresh_token": refresh_token},
        });
        granted
            .save(serde_json::from_value(known).map_err(|error| AuthError::InternalError(error.to_string()))?)
            .await?;
        manager.refresh_token().await?;
        record.take(&granted).await
    }

    /// Keeps the server's reason for a refusal, for the next sign-in.
    pub(in crate::mcp) async fn note_challenge(&self, challenge: &str) -> Result<()> {
        if !challenge.is_empty() && self.load().await?.challenge.as_deref() != Some(challenge) {
            self.change(async |record| Ok(Record { challenge: Some(challenge.into()), ..record })).await?;
        }
        Ok(())
    }

    pub(super) async fn forget(&self) -> Result<()> {
        let _guard = self.store.lock(&self.key).await?;
        self.store.save(&self.key, None).await
    }

    /// One that has found the authorization server, with where it puts what it is granted and what it found.
    pub(super) async fn manager(
        &self,
        record: &Record,
    ) -> Result<(AuthorizationManager, InMemoryCredentialStore, AuthorizationMetadata), AuthError> {
        let policy = OAuthAddressPolicy::new(&self.address);
        let policy = if self.client.may_be_private { policy.allowing_private_addresses() } else { policy };
        let web = Arc::new(Web::new(&self.address, policy));
        let mut manager = AuthorizationManager::new_with_oauth_http_client(self.address.clone(), web).await?;
        let (found, granted) = (
            manager.resolve_metadata_from_challenge(record.challenge.as_deref()).await?,
            InMemoryCredentialStore::new(),
        );
        manager.set_metadata(found.metadata.clone());
        manager.set_credential_store(granted.clone());
        Ok((manager, granted, found.metadata))
    }

    /// What cannot be read counts as never having signed in.
    pub(super) async fn load(&self) -> Result<Record> {
        let address = format!("{:x}", Sha256::digest(self.address.as_str()));
        let record = self.store.load(&self.key).await?.and_then(|text| serde_json::from_str(text.expose()).ok());
        Ok(record
            .filter(|record: &Record| record.address == address)
            .unwrap_or(Record { address, ..Record::default() }))
    }

    pub(super) async fn change<F>(&self, change: impl FnOnce(Record) -> F) -> Result<Record>
    where
        F: Future<Output = Result<Record>>,
    {
        let _guards = (self.changing.lock().await, self.store.lock(&self.key).await?);
        let record = change(self.load().await?).await?;
        self.store.save(&self.key, Some(json!(record).to_string().into())).await?;
        Ok(record)
    }

    fn hidden(&self, token: String) -> Secret {
        // One that is too short to look for would match ordinary text.
        let _ = self.granted.add(token.as_str());
        token.into()
    }

    pub(super) fn fault(&self, what: &str, error: &AuthError) -> Error {
        let causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
        let causes: Vec<_> = causes.map(ToString::to_string).collect();
        Error::new(ErrorKind::Unavailable, format!("{what}: {}", self.granted.scrub(&causes.join(": "))))
    }
}

fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs()
}
