//! The built-in HTTP client: TLS, proxies and the connection pool.

use std::sync::atomic::{AtomicBool, Ordering};
use std::{sync::Arc, time::Duration};

use buffaly_core::{Error, ErrorKind, Result, Secret, async_trait};
use futures::stream;
use reqwest::{Proxy, RequestBuilder, redirect};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::Verifier;
use tokio::{sync::OnceCell, time::Instant};
use url::Url;

use super::{Body, Bytes, Request, Response, Transport};
use crate::net::{cryptography, is_loopback, root_cause};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// A connection that was already dead fails within a round trip.
const STALE_WITHIN: Duration = Duration::from_secs(1);

/// HTTP/1.1 over rustls, with the system's certificates and the usual proxy variables.
///
/// Clones share their connections. An unusable setting is reported by the first request.
///
/// ```no_run
/// # fn build() -> std::io::Result<()> {
/// use buffaly_providers::transport::Http;
///
/// let office = Http::new().proxy("http://proxy.internal:3128").root_certificates(std::fs::read("office-ca.pem")?);
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Default, derive_more::Debug)]
#[debug("Http {{ proxy: {:?}, .. }}", self.proxy)]
pub struct Http {
    proxy: Option<Secret>,
    /// Whether the proxy variables are ignored.
    is_direct: bool,
    roots: Vec<Vec<u8>>,
    /// One for each [`Reach`].
    clients: Arc<[[OnceCell<Client>; 2]; 2]>,
}

/// What a client must know of an address.
#[derive(Clone, Copy)]
struct Reach {
    is_secure: bool,
    is_loopback: bool,
}

impl Http {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// A client that uses no proxy.
    #[cfg(any(feature = "azure", feature = "bedrock"))]
    pub(crate) fn direct() -> Self {
        Self { is_direct: true, ..Self::default() }
    }

    /// Sends every request through this `http` or `https` proxy, whatever the variables say.
    /// The address may hold a user name and a password.
    #[must_use]
    pub fn proxy(self, url: impl Into<Secret>) -> Self {
        Self { proxy: Some(url.into()), clients: Arc::default(), ..self }
    }

    /// Trusts the certificates in this PEM text, beside the system's.
    #[must_use]
    pub fn root_certificates(mut self, pem: impl Into<Vec<u8>>) -> Self {
        self.roots.push(pem.into());
        Self { clients: Arc::default(), ..self }
    }

    /// It may read the system's certificates, so it blocks.
    fn client(&self, reach: Reach) -> Result<Client> {
        let mut builder = reqwest::Client::builder()
            .tls_backend_preconfigured(self.tls(reach)?)
            .connect_timeout(CONNECT_TIMEOUT)
            // A redirect would take the conversation, and perhaps the key, to an address nobody chose.
            .redirect(redirect::Policy::none());
        if let Some(proxy) = &self.proxy {
            let url = Url::parse(proxy.expose().trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
            let unusable = || invalid("the proxy's address is not usable. Write it as http://host:port.");
            builder = builder.proxy(url.and_then(|url| Proxy::all(url).ok()).ok_or_else(unusable)?);
        } else if reach.is_loopback || self.is_direct {
            builder = builder.no_proxy();
        }
        let http = builder.build().map_err(|error| invalid(root_cause(&error)))?;
        Ok(Client { http, answered: AtomicBool::new(false) })
    }

    fn tls(&self, reach: Reach) -> Result<ClientConfig> {
        let failed = |error| {
            invalid(format!("{error}. Install the system's CA certificates, or name a bundle in SSL_CERT_FILE."))
        };
        let builder = ClientConfig::builder_with_provider(cryptography());
        let builder = builder.with_safe_default_protocol_versions().map_err(failed)?;
        let roots = self.extra_roots()?;
        // Plain HTTP needs roots only to reach an HTTPS proxy, so it must work without any.
        let may_need_roots = reach.is_secure || !(reach.is_loopback || self.is_direct) || self.proxy.is_some();
        let builder = match may_need_roots.then(|| verifier(roots)) {
            Some(Ok(verifier)) => builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier)),
            Some(Err(error)) if reach.is_secure => return Err(failed(error)),
            _ => builder.with_root_certificates(RootCertStore::empty()),
        };
        Ok(builder.with_no_client_auth())
    }

    fn extra_roots(&self) -> Result<Vec<CertificateDer<'static>>> {
        let mut roots = Vec::new();
        for pem in &self.roots {
            let read: Vec<_> = CertificateDer::pem_slice_iter(pem).collect::<Result<_, _>>().unwrap_or_default();
            if read.is_empty() || RootCertStore::empty().add_parsable_certificates(read.clone()).1 > 0 {
                return Err(invalid("an extra root is not a certificate in PEM form. Check the file."));
            }
            roots.extend(read);
        }
        Ok(roots)
    }
}

#[async_trait]
impl Transport for Http {
    async fn send(&self, request: Request<Bytes>) -> Result<Response<Body>> {
        let (head, body) = request.into_parts();
        let url = Url::parse(&head.uri.to_string()).map_err(|error| invalid(format!("a bad address: {error}")))?;
        let reach = Reach { is_secure: url.scheme() == "https", is_loopback: is_loopback(&url) };
        let build = || async {
            let settings = self.clone();
            let built = tokio::task::spawn_blocking(move || settings.client(reach)).await;
            built.unwrap_or_else(|stopped| Err(Error::new(ErrorKind::Unavailable, stopped.to_string())))
        };
        let cell = &self.clients[usize::from(reach.is_secure)][usize::from(reach.is_loopback)];
        let client = cell.get_or_try_init(build).await?;
        let request = client.http.request(head.method, url).headers(head.headers);
        let request = if body.is_empty() { request } else { request.body(body) };
        let mut received = client.send(request).await.map_err(failure)?;
        let (status, headers) = (received.status(), std::mem::take(received.headers_mut()));
        let pieces = stream::try_unfold(received, |mut received| async {
            Ok(received.chunk().await.map_err(failure)?.map(|piece| (piece, received)))
        });
        let mut response = Response::new(Box::pin(pieces) as Body);
        (*response.status_mut(), *response.headers_mut()) = (status, headers);
        Ok(response)
    }
}

struct Client {
    http: reqwest::Client,
    /// Whether there has been a response, and so may be a connection in the pool.
    answered: AtomicBool,
}

impl Client {
    /// llama.cpp closes its connection after a stream without notice, so the next request can be
    /// written to one that is already dead. That is no attempt, and the request is sent once more.
    async fn send(&self, request: RequestBuilder) -> reqwest::Result<reqwest::Response> {
        let spare = if self.answered.load(Ordering::Relaxed) { request.try_clone() } else { None };
        let start = Instant::now();
        let response = match (request.send().await, spare) {
            (Err(error), Some(spare)) if !error.is_connect() && start.elapsed() < STALE_WITHIN => spare.send().await?,
            (outcome, _) => outcome?,
        };
        self.answered.store(true, Ordering::Relaxed);
        Ok(response)
    }
}

fn verifier(roots: Vec<CertificateDer<'static>>) -> Result<Verifier, rustls::Error> {
    match roots.is_empty() {
        true => Verifier::new(cryptography()),
        #[cfg(not(target_os = "android"))]
        false => Verifier::new_with_extra_roots(roots, cryptography()),
        #[cfg(target_os = "android")]
        false => Err(rustls::Error::General("Android takes no extra roots".into())),
    }
}

fn failure(error: reqwest::Error) -> Error {
    let error = error.without_url();
    let cause = root_cause(&error);
    if cause.contains("certificate") {
        invalid(format!("{cause}. Check the address, or add the certificate's issuer as a root.")).with_source(error)
    } else {
        Error::new(ErrorKind::Unavailable, cause).with_source(error)
    }
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Invalid, message)
}
