//! The requests of OAuth. The MCP server names their addresses, so it must not be able to aim them at the host's network.

use std::{io, sync::Arc, time::Duration};

use reqwest::{
    Client, Request, Url,
    dns::{Addrs, Name, Resolve, Resolving},
    redirect,
};
use rmcp::transport::auth::{OAuthAddressPolicy, OAuthHttpClient, OAuthHttpClientFuture, OAuthHttpRequest};

use crate::mcp::transport::http;

const TIMEOUT: Duration = Duration::from_secs(20);
const MOST_BYTES: usize = 1 << 20;

#[derive(Clone)]
pub(super) struct Web {
    policy: OAuthAddressPolicy,
    /// The hosts that the host itself has named: the MCP server and the proxies.
    chosen: Vec<String>,
}

impl Web {
    pub(super) fn new(server: &Url, policy: OAuthAddressPolicy) -> Self {
        let is_proxy = |name: &str| ["http_proxy", "https_proxy", "all_proxy"].contains(&&*name.to_ascii_lowercase());
        let proxies =
            std::env::vars_os().filter(|(name, _)| is_proxy(&name.to_string_lossy())).filter_map(|(_, value)| {
                let value = value.into_string().ok()?;
                http::parse(&format!("http://{}", value.rsplit("://").next()?))
            });
        let chosen = proxies.chain([server.clone()]).filter_map(|url| Some(url.host_str()?.to_owned()));
        Self { policy, chosen: chosen.collect() }
    }
}

/// Codes and tokens must not cross a network in the clear.
pub(super) fn is_secure(url: &Url) -> bool {
    url.scheme() == "https" || url.scheme() == "http" && http::is_loopback(url)
}

impl OAuthHttpClient for Web {
    /// It follows no redirect. rmcp follows those of discovery by itself.
    fn execute(&self, request: OAuthHttpRequest) -> OAuthHttpClientFuture<'_> {
        Box::pin(async move {
            let request = Request::try_from(request.request)?;
            let (url, resolver) = (request.url().clone(), Arc::new(self.clone()));
            if !is_secure(&url) || !self.policy.allows_url(&url) {
                let origin = http::origin(url.as_str());
                return Err(format!("{origin} is refused, since it is not HTTPS or is a private address").into());
            }
            let builder = tokio::task::spawn_blocking(move || http::builder(&url)).await??;
            let client: Client =
                builder.dns_resolver(resolver).redirect(redirect::Policy::none()).timeout(TIMEOUT).build()?;
            let mut response = client.execute(request).await.map_err(reqwest::Error::without_url)?;
            let mut body = Vec::new();
            // A probe of the MCP server may open a stream that never ends, and only its head matters.
            let is_stream = response
                .headers()
                .get("content-type")
                .is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"));
            while !is_stream && let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url)? {
                body.extend_from_slice(&chunk);
                if body.len() > MOST_BYTES {
                    return Err("the answer is over 1 MiB".into());
                }
            }
            let mut answer = ::http::Response::new(body);
            (*answer.status_mut(), *answer.headers_mut()) = (response.status(), response.headers().clone());
            Ok(answer)
        })
    }
}

impl Resolve for Web {
    fn resolve(&self, name: Name) -> Resolving {
        let (policy, is_chosen) = (self.policy, self.chosen.iter().any(|host| host == name.as_str()));
        Box::pin(async move {
            let found = tokio::net::lookup_host((name.as_str(), 0)).await?;
            let allowed: Vec<_> =
                found.filter(|address| is_chosen || policy.allows_resolved_ip(address.ip())).collect();
            if allowed.is_empty() {
                return Err(
                    io::Error::other(format!("{} is refused, since it has a private address", name.as_str())).into()
                );
            }
            Ok(Box::new(allowed.into_iter()) as Addrs)
        })
    }
}
