//! Signs requests with Signature Version 4.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use aws_config::default_provider::credentials::DefaultCredentialsChain;
use aws_config::{Region, provider_config::ProviderConfig};
use aws_credential_types::{Credentials, provider::ProvideCredentials};
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use aws_smithy_runtime_api::client::http::{HttpConnector, HttpConnectorFuture, SharedHttpConnector, http_client_fn};
use aws_smithy_runtime_api::client::{orchestrator::HttpRequest, result::ConnectorError};
use aws_smithy_types::body::SdkBody;
use buffaly_core::{Error, ErrorKind, Result, Secret, async_trait};
use serde_json::Value;

use crate::cloud::courier::Courier;
use crate::cloud::renewed::{Renewed, failure};
use crate::server::Identity;
use crate::transport::{Bytes, Request, Transport};

pub(super) const NO_REGION: &str = "it needs a region. Set AWS_REGION, or give the AWS profile one";
const PATIENCE: Duration = Duration::from_secs(30);

pub(super) struct Aws {
    region: Option<String>,
    source: Source,
}

enum Source {
    Given(Credentials),
    Process(Renewed<Credentials>),
}

impl Aws {
    pub(super) fn of_process(region: Option<String>) -> Self {
        Self { region, source: Source::Process(Renewed::default()) }
    }

    /// Keys in the JSON that STS gives and `aws configure export-credentials` prints.
    pub(super) fn of_keys(json: &Secret, region: Option<String>) -> Result<Self, &'static str> {
        let keys: Value = serde_json::from_str(json.expose()).unwrap_or_default();
        let field = |name: &str| keys[name].as_str().map(str::trim).filter(|value| !value.is_empty());
        let (id, secret) = field("AccessKeyId")
            .zip(field("SecretAccessKey"))
            .ok_or("a key that begins with { must be a JSON object with AccessKeyId and SecretAccessKey.")?;
        let keys = Credentials::new(id, secret, field("SessionToken").map(Into::into), None, "given");
        Ok(Self { region, source: Source::Given(keys) })
    }

    /// An address of AWS names its region, which holds even if it replaced another.
    fn region(&self, request: &Request<Bytes>) -> Result<String> {
        let host = request.uri().host().filter(|host| host.contains(".amazonaws.") || host.ends_with(".api.aws"));
        let named = host.and_then(|host| host.split('.').skip_while(|it| !it.starts_with("bedrock-runtime")).nth(1));
        named.or(self.region.as_deref()).map(Into::into).ok_or_else(|| Error::new(ErrorKind::Invalid, NO_REGION))
    }
}

#[async_trait]
impl Identity for Aws {
    async fn authorize(&self, request: &mut Request<Bytes>, transport: &Arc<dyn Transport>) -> Result<Vec<Secret>> {
        let region = self.region(request)?;
        let keys = match &self.source {
            Source::Given(keys) => keys.clone(),
            Source::Process(renewed) => renewed.get(find(&region, Courier::new(transport))).await?,
        };
        let secrets = Vec::from_iter(keys.session_token().map(Secret::from));
        add_signature(request, keys, &region).map_err(|error| failure(ErrorKind::Invalid, &*error))?;
        Ok(secrets)
    }

    async fn forget(&self) {
        if let Source::Process(renewed) = &self.source {
            renewed.forget().await;
        }
    }
}

/// The chain is made anew each time, so that it reads its files again.
async fn find(region: &str, courier: Courier) -> Result<(Credentials, Option<SystemTime>)> {
    let carrier = courier.clone();
    let client = http_client_fn(move |settings, _| {
        // The chain gives up early on a metadata service, which most machines lack.
        let patience = settings.connect_timeout().zip(settings.read_timeout()).map(|(connect, read)| connect + read);
        SharedHttpConnector::new(Connector(carrier.clone(), patience.unwrap_or(PATIENCE)))
    });
    let config = ProviderConfig::without_region().with_http_client(client);
    let chain = DefaultCredentialsChain::builder().configure(config).region(Region::new(region.to_owned()));
    let found = chain.build().await.provide_credentials().await;
    found.map(|keys| (keys.clone(), keys.expiry())).map_err(|error| failure(courier.kind_of_failure(), &error))
}

fn add_signature(
    request: &mut Request<Bytes>,
    keys: Credentials,
    region: &str,
) -> Result<(), Box<dyn std::error::Error>> {
    // The signer would panic on what no header can hold.
    for text in [keys.access_key_id(), keys.session_token().unwrap_or_default()] {
        http::HeaderValue::try_from(text).map_err(|_| "the access key or its token has a control character")?;
    }
    let identity = keys.into();
    let params = SigningParams::builder().identity(&identity).region(region).name("bedrock").time(SystemTime::now());
    let params = params.settings(SigningSettings::default()).build()?.into();
    let headers = request.headers().iter().filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
    let (address, body) = (request.uri().to_string(), SignableBody::Bytes(request.body()));
    let (signature, _) =
        sign(SignableRequest::new(request.method().as_str(), address, headers, body)?, &params)?.into_parts();
    signature.apply_to_request_http1x(request);
    Ok(())
}

#[derive(Debug)]
struct Connector(Courier, Duration);

impl HttpConnector for Connector {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let (courier, patience) = (self.0.clone(), self.1);
        HttpConnectorFuture::new(async move {
            let request = request.try_into_http1x().map_err(|error| ConnectorError::user(error.into()))?;
            let request = request.map(|body| Bytes::copy_from_slice(body.bytes().unwrap_or_default()));
            let response = courier.send(request, patience).await.map_err(|error| ConnectorError::io(error.into()))?;
            response.map(SdkBody::from).try_into().map_err(|error| ConnectorError::other(Box::new(error), None))
        })
    }
}
