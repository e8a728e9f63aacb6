//! Tokens of Microsoft Entra, from the first identity that the process has.

use std::sync::atomic::{AtomicBool, Ordering};
use std::{sync::Arc, time::Duration};

use azure_core::credentials::{AccessToken, TokenCredential};
use azure_core::http::{self as azure, AsyncRawResponse, ClientOptions, HttpClient, RetryOptions, headers::Headers};
use azure_core::{Error as AzureError, error::ErrorKind as AzureKind};
use azure_identity::{
    ClientAssertionCredentialOptions, ClientSecretCredential, ClientSecretCredentialOptions, DeveloperToolsCredential,
    ManagedIdentityCredential, ManagedIdentityCredentialOptions, UserAssignedId, WorkloadIdentityCredential,
    WorkloadIdentityCredentialOptions,
};
use buffaly_core::{Error, ErrorKind, Result, Secret, async_trait};
use http::header::{AUTHORIZATION, HeaderValue};

use crate::cloud::courier::Courier;
use crate::cloud::renewed::{Renewed, failure};
use crate::server::Identity;
use crate::transport::{Bytes, Request, Transport};
use crate::variable;

/// Outside Azure nothing answers at the metadata service's address.
const METADATA_PATIENCE: Duration = Duration::from_secs(5);
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct Entra {
    token: Renewed<Secret>,
    /// Once a managed identity has worked, its outage must not make the process someone else.
    is_managed: AtomicBool,
}

#[async_trait]
impl Identity for Entra {
    async fn authorize(&self, request: &mut Request<Bytes>, transport: &Arc<dyn Transport>) -> Result<Vec<Secret>> {
        let host = request.uri().host().unwrap_or_default();
        let domain = ["azure.us", "azure.cn"].into_iter().find(|domain| host.ends_with(&format!(".{domain}")));
        let scope = format!("https://cognitiveservices.{}/.default", domain.unwrap_or("azure.com"));
        let fetch = async {
            let courier = Courier::new(transport);
            let fetched = self.fetch(&scope, &courier).await;
            let AccessToken { token, expires_on } =
                fetched.map_err(|error| failure(courier.kind_of_failure(), &error))?;
            Ok((Secret::from(token.secret()), Some(expires_on.into())))
        };
        let token = self.token.get(fetch).await?;
        let mut value = HeaderValue::try_from(format!("Bearer {}", token.expose()))
            .map_err(|_| Error::new(ErrorKind::Protocol, "the token cannot be sent in a header"))?;
        value.set_sensitive(true);
        request.headers_mut().insert(AUTHORIZATION, value);
        Ok(vec![token])
    }

    async fn forget(&self) {
        self.token.forget().await;
    }
}

impl Entra {
    /// Each credential is made anew, so it keeps no token and reads its files again.
    async fn fetch(&self, scope: &str, courier: &Courier) -> azure_core::Result<AccessToken> {
        let scopes = [scope];
        let client_options = ClientOptions {
            transport: Some(azure::Transport::new(Arc::new(courier.clone()))),
            retry: RetryOptions::none(),
            ..ClientOptions::default()
        };
        let developer = async { DeveloperToolsCredential::new(None)?.get_token(&scopes, None).await };
        let choice = variable("AZURE_TOKEN_CREDENTIALS").unwrap_or_default().trim().to_ascii_lowercase();
        match choice.as_str() {
            "dev" => return developer.await,
            "" | "prod" => {}
            _ => return Err(mistake("AZURE_TOKEN_CREDENTIALS must be dev or prod, if it is set".into())),
        }
        if let Some(secret) = variable("AZURE_CLIENT_SECRET") {
            let needed = |name| variable(name).ok_or_else(|| mistake(format!("AZURE_CLIENT_SECRET needs {name} too")));
            let (tenant, client) = (needed("AZURE_TENANT_ID")?, needed("AZURE_CLIENT_ID")?);
            let options = Some(ClientSecretCredentialOptions { client_options });
            return ClientSecretCredential::new(&tenant, client, secret.into(), options)?
                .get_token(&scopes, None)
                .await;
        }
        if variable("AZURE_FEDERATED_TOKEN_FILE").is_some() {
            let credential_options = ClientAssertionCredentialOptions { client_options };
            let options = WorkloadIdentityCredentialOptions { credential_options, ..Default::default() };
            return WorkloadIdentityCredential::new(Some(options))?.get_token(&scopes, None).await;
        }
        let user_assigned_id = variable("AZURE_CLIENT_ID").map(UserAssignedId::ClientId);
        let options = ManagedIdentityCredentialOptions { user_assigned_id, client_options };
        match async { ManagedIdentityCredential::new(Some(options))?.get_token(&scopes, None).await }.await {
            Ok(token) => {
                self.is_managed.store(true, Ordering::Relaxed);
                Ok(token)
            }
            Err(error) if choice == "prod" || self.is_managed.load(Ordering::Relaxed) => Err(error),
            Err(_) => developer.await.map_err(|error| {
                mistake(format!("there is no AZURE_CLIENT_SECRET, workload identity or managed identity, and {error}"))
            }),
        }
    }
}

fn mistake(message: String) -> AzureError {
    AzureError::with_message(AzureKind::Credential, message)
}

#[async_trait]
impl HttpClient for Courier {
    async fn execute_request(&self, request: &azure::Request) -> azure_core::Result<AsyncRawResponse> {
        let azure::Body::Bytes(body) = request.body() else { return Err(mistake("a body is a stream".into())) };
        let head = Request::builder().method(request.method().as_str()).uri(request.url().as_str());
        let head =
            request.headers().iter().fold(head, |head, (name, value)| head.header(name.as_str(), value.as_str()));
        let sent = head.body(body.clone()).map_err(|error| AzureError::new(AzureKind::DataConversion, error))?;
        let patience = if request.url().scheme() == "http" { METADATA_PATIENCE } else { PATIENCE };
        let response = self.send(sent, patience).await.map_err(|error| AzureError::new(AzureKind::Io, error))?;
        Ok(AsyncRawResponse::from_bytes(response.status().as_u16().into(), Headers::new(), response.into_body()))
    }
}
