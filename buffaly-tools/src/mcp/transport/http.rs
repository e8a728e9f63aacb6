//! Streamable HTTP: the address, the headers, TLS and proxies.

use std::{collections::HashMap, error::Error, net::IpAddr, sync::Arc, time::Duration};

use buffaly_core::ErrorKind;
use reqwest::{
    Client, ClientBuilder, Url,
    header::{HeaderName, HeaderValue},
    redirect,
};
use rmcp::transport::{
    StreamableHttpClientTransport, common::client_side_sse::ExponentialBackoff,
    streamable_http_client::StreamableHttpClientTransportConfig,
};
use rustls::{ClientConfig, RootCertStore, crypto::CryptoProvider};
use rustls_platform_verifier::BuilderVerifierExt;

use super::exchange::Exchange;
use crate::mcp::{McpServer, failure::Failure};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const MOST_REDIRECTS: usize = 3;
/// All sessions share the connection, so one's slow calls must not hold up the others.
const MOST_REQUESTS: usize = 256;

pub(in crate::mcp) fn parse(url: &str) -> Option<Url> {
    Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
}

/// The part of an address that holds no key.
pub(in crate::mcp) fn origin(url: &str) -> String {
    parse(url).map(|url| url.origin().ascii_serialization()).unwrap_or_default()
}

pub(in crate::mcp) fn looks_like_legacy_sse(url: &str) -> bool {
    parse(url).is_some_and(|url| url.path().trim_end_matches('/').ends_with("/sse"))
}

pub(in crate::mcp) async fn transport(
    server: &McpServer,
    url: &str,
) -> Result<StreamableHttpClientTransport<Exchange>, Failure> {
    let url = parse(url).ok_or_else(|| Failure::new(ErrorKind::Invalid, "its address is invalid"))?;
    let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str())
        .custom_headers(headers(server)?)
        .max_concurrent_requests(MOST_REQUESTS);
    // A broken stream is resumed, which repeats no call. By default that would be tried for ever.
    let mut resuming = ExponentialBackoff::default();
    (resuming.max_times, resuming.base_duration) = (Some(3), Duration::from_millis(250));
    config.retry_config = Arc::new(resuming);

    let built = tokio::task::spawn_blocking(move || client(&url)).await.unwrap_or_else(|error| Err(error.into()));
    let client = built.map_err(|error| {
        Failure::new(ErrorKind::Other, format!("TLS cannot be set up: {error}"))
            .advise("Install the system's root certificates.")
    })?;
    let exchange = Exchange {
        client,
        #[cfg(feature = "mcp-oauth")]
        account: server.oauth.account.clone(),
    };
    Ok(StreamableHttpClientTransport::with_client(exchange, config))
}

fn headers(server: &McpServer) -> Result<HashMap<HeaderName, HeaderValue>, Failure> {
    let invalid = |reason: String| Failure::new(ErrorKind::Invalid, reason).advise("Correct the header.");
    let checked = server.headers.iter().map(|(name, value)| {
        // A name that is invalid may be a whole `Name: key`.
        let name = HeaderName::try_from(name).map_err(|_| invalid("a header's name is invalid".into()))?;
        let mut value = HeaderValue::try_from(value.expose().trim())
            .map_err(|_| invalid(format!("the header {name} has a line break or a control character")))?;
        value.set_sensitive(true);
        Ok((name, value))
    });
    checked.collect()
}

fn client(url: &Url) -> Result<Client, Box<dyn Error + Send + Sync>> {
    let origin = url.origin();
    // Servers redirect `/mcp` to `/mcp/`. Another origin would be given the keys, so it is not followed.
    let redirects = redirect::Policy::custom(move |attempt| {
        let keeps_request = matches!(attempt.status().as_u16(), 307 | 308);
        if keeps_request && attempt.url().origin() == origin && attempt.previous().len() <= MOST_REDIRECTS {
            attempt.follow()
        } else {
            attempt.stop()
        }
    });
    Ok(builder(url)?.redirect(redirects).build()?)
}

/// It may read the system's certificates, so it blocks.
pub(in crate::mcp) fn builder(url: &Url) -> Result<ClientBuilder, rustls::Error> {
    let builder = Client::builder()
        .tls_backend_preconfigured(tls(url)?)
        .user_agent(concat!("buffaly/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
        // A call written to a connection that the server has just closed would have an unknown outcome.
        .pool_idle_timeout(Duration::from_secs(1));
    Ok(if is_loopback(url) { builder.no_proxy() } else { builder })
}

pub(in crate::mcp) fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    host == "localhost" || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

fn tls(url: &Url) -> Result<ClientConfig, rustls::Error> {
    let builder = ClientConfig::builder_with_provider(cryptography()).with_safe_default_protocol_versions()?;
    let without_roots = builder.clone().with_root_certificates(RootCertStore::empty());
    let builder = match url.scheme() {
        "https" => builder.with_platform_verifier()?,
        _ if is_loopback(url) => without_roots,
        // Plain HTTP needs roots only to reach an HTTPS proxy.
        _ => builder.with_platform_verifier().unwrap_or(without_roots),
    };
    Ok(builder.with_no_client_auth())
}

/// The process-wide default is the host's to set, so it is used if present and never installed.
#[allow(deprecated, reason = "ring lacks post-quantum key exchange, which a host gets by installing a default")]
fn cryptography() -> Arc<CryptoProvider> {
    CryptoProvider::get_default().cloned().unwrap_or_else(|| Arc::new(rustls::crypto::ring::default_provider()))
}
