//! Who may use the console. Whoever can has the agent's tools, so listening on loopback is not enough:
//!
//! - Other users and programs of the machine reach loopback too. They lack the **token**.
//! - Any site can have its visitor's browser send requests here. Those carry the site's **Origin**.
//! - A site can point its own name at 127.0.0.1. Those requests carry that name as their **Host**.

use std::{net::SocketAddr, sync::Arc};

use axum::{
    extract::{Request, State},
    http::{
        HeaderName, HeaderValue, Uri,
        header::{self, AUTHORIZATION, HOST, ORIGIN},
        request::Parts,
    },
    middleware::Next,
    response::{IntoResponse, Response},
};
use subtle::ConstantTimeEq;
use uuid::Uuid;

use crate::ApiError;

/// The page runs only its own files, talks only to its own server, and cannot turn text into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
                      require-trusted-types-for 'script'; trusted-types 'none'";
const HEADERS: [(HeaderName, &str); 4] = [
    (header::CONTENT_SECURITY_POLICY, POLICY),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store, no-transform"),
];

#[derive(Clone)]
pub(super) struct Guard {
    /// What browsers know the console as, such as `http://127.0.0.1:7878`. The first is the one to print.
    origins: Arc<[String]>,
    token: Arc<str>,
}

impl Guard {
    pub(super) fn new(address: SocketAddr, origin: Option<&str>, token: Option<&str>) -> Result<Self, String> {
        let origins = match origin {
            Some(origin) => vec![normal(origin)?],
            None if address.ip().is_loopback() => {
                vec![normal(&format!("http://{address}"))?, normal(&format!("http://localhost:{}", address.port()))?]
            }
            None => {
                return Err(format!(
                    "{address} is not loopback, so give the origin, which is the URL that people open"
                ));
            }
        };
        let token = token.map_or_else(|| Uuid::new_v4().simple().to_string(), str::to_owned);
        if token.len() < 20 || !token.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte)) {
            return Err("the token must have at least 20 characters, all ASCII letters, digits, - or _".to_owned());
        }
        Ok(Self { origins: origins.into(), token: token.into() })
    }

    pub(super) fn link(&self) -> String {
        format!("{}/#token={}", self.origins[0], self.token)
    }

    /// A cookie would not do, since every port of a host gets those.
    pub(super) fn check_token(&self, request: &Parts) -> Result<(), ApiError> {
        let given = request.headers.get(AUTHORIZATION).and_then(|value| value.as_bytes().strip_prefix(b"Bearer "));
        if given.is_some_and(|given| given.ct_eq(self.token.as_bytes()).into()) {
            return Ok(());
        }
        Err(ApiError::unauthorized(
            "the token is missing or wrong; open the link that the console printed when it started",
        ))
    }
}

/// An origin as a browser writes it: in lower case, with no path and no default port.
fn normal(origin: &str) -> Result<String, String> {
    let fault = || format!("the origin is {origin:?}; it must look like https://console.example.com");
    let uri: Uri = origin.to_ascii_lowercase().parse().map_err(|_| fault())?;
    let (Some(scheme @ ("http" | "https")), Some(host), "/") = (uri.scheme_str(), uri.host(), uri.path()) else {
        return Err(fault());
    };
    Ok(match (scheme, uri.port_u16()) {
        (_, None) | ("http", Some(80)) | ("https", Some(443)) => format!("{scheme}://{host}"),
        (_, Some(port)) => format!("{scheme}://{host}:{port}"),
    })
}

/// For every request: refuses those meant for another host or made by another site, and sets the headers above.
pub(super) async fn origin(State(guard): State<Guard>, request: Request, next: Next) -> Response {
    let (host, origin) = (request.headers().get(HOST), request.headers().get(ORIGIN));
    let mut hosts = guard.origins.iter().filter_map(|ours| ours.split_once("://")).map(|(_, host)| host);
    let mut response = if !host.is_some_and(|host| hosts.any(|ours| host == ours)) {
        ApiError::forbidden("the console does not answer to this host name").into_response()
    } else if origin.is_some_and(|origin| !guard.origins.iter().any(|ours| origin == ours)) {
        ApiError::forbidden("the console takes no requests from other sites").into_response()
    } else {
        next.run(request).await
    };
    response.headers_mut().extend(HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

#[cfg(test)]
mod tests {
    use super::Guard;

    /// Here, and not among the other tests of guards, so that nothing need listen on such an address.
    #[test]
    fn an_address_beyond_loopback_needs_an_origin() {
        let guard = |origin: Option<&str>| Guard::new(([0, 0, 0, 0], 7878).into(), origin, None);
        assert!(guard(None).is_err_and(|error| error.contains("give the origin")));
        assert!(guard(Some("https://console.example.com")).is_ok());
    }
}
