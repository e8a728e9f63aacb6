//! One exchange with a model server: a single attempt, framed, bounded, and with its failure classified.
//!
//! A protocol supplies a route, a body and a [`Decoder`].

mod address;
mod fault;
mod frames;
mod identity;
mod overflow;
mod refusal;
mod settings;
mod stream;
mod wait;

use std::sync::atomic::{AtomicU64, Ordering};
use std::{fmt, sync::Arc, time::Duration};

use address::Address;
pub(crate) use address::segment;
use buffaly_core::model::{ModelRequest, ToolChoice};
use buffaly_core::{Error, ErrorKind, Result, Secret};
use fault::Scene;
pub(crate) use fault::{Advice, Fault};
use futures::StreamExt;
use http::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, LOCATION, USER_AGENT};
use http::{Method, Uri};
pub(crate) use identity::Identity;
pub(crate) use refusal::Refusal;
pub(crate) use settings::settings;
pub(crate) use stream::{Decoder, Document, Joined, MAX_BLOCKS, MAX_CALLS, Progress};
use tokio::time::timeout;

use crate::transport::{Body, Bytes, Http, Request, Response, Transport};

/// Long enough for a local model to load and then read a long prompt on a CPU.
const DEFAULT_IDLE_TIMEOUT: Duration = Duration::from_secs(600);
const MAX_ERROR_BYTES: usize = 64 << 10;
const ERROR_BODY_WAIT: Duration = Duration::from_secs(5);

/// What sets one protocol's exchanges apart.
pub(crate) struct Protocol {
    /// The provider's default name.
    pub(crate) name: &'static str,
    /// The usual variable for the key, for messages.
    pub(crate) key_variable: &'static str,
    /// The header that carries the key, unless that is a bearer token.
    pub(crate) key_header: Option<&'static str>,
    /// Headers of every request.
    pub(crate) headers: &'static [(&'static str, &'static str)],
    pub(crate) advice: Advice,
}

/// A model server. Clones share its connections.
#[derive(Clone)]
pub(crate) struct Server {
    /// The same in its clones alone, which all encode a request alike.
    pub(crate) id: u64,
    /// The provider's name.
    pub(crate) name: String,
    pub(crate) key: Option<Secret>,
    /// A bearer token for requests that have no key.
    pub(crate) token: Option<Secret>,
    /// Who the host is, for requests that were given no key, not even a blank one.
    pub(crate) identity: Option<Arc<dyn Identity>>,
    /// Unknown once the host has renamed the provider, since it may then be any service.
    pub(crate) key_variable: Option<&'static str>,
    pub(crate) headers: Vec<(String, Secret)>,
    pub(crate) idle_timeout: Duration,
    pub(crate) transport: Arc<dyn Transport>,
    /// The address, or what is wrong with it.
    address: Result<Address, String>,
    protocol: &'static Protocol,
}

/// One request to a server.
#[derive(Default)]
pub(crate) struct Exchange<'a> {
    pub(crate) route: &'a str,
    pub(crate) query: &'a [(&'a str, &'a str)],
    /// JSON to post. Without it the request is a GET.
    pub(crate) body: Option<Bytes>,
    /// The model concerned, for messages.
    pub(crate) model: Option<&'a str>,
    /// A key in place of the server's own.
    pub(crate) credential: Option<&'a Secret>,
    /// The name of a header that takes the session's cache key, and that key.
    pub(crate) cache_key: Option<(&'static str, &'a str)>,
    /// An idle timeout in place of the server's own, if that is longer.
    pub(crate) patience: Option<Duration>,
}

impl<'a> Exchange<'a> {
    /// Posts the encoded form of a model request.
    pub(crate) fn post(route: &'a str, body: Bytes, request: &'a ModelRequest) -> Self {
        let (model, credential) = (Some(&*request.model), request.credential.as_ref());
        Self { route, body: Some(body), model, credential, ..Self::default() }
    }
}

impl Server {
    pub(crate) fn new(protocol: &'static Protocol, address: &str) -> Self {
        static MADE: AtomicU64 = AtomicU64::new(0);
        Self {
            id: MADE.fetch_add(1, Ordering::Relaxed),
            name: protocol.name.into(),
            key: None,
            token: None,
            identity: None,
            key_variable: Some(protocol.key_variable),
            headers: Vec::new(),
            idle_timeout: DEFAULT_IDLE_TIMEOUT,
            transport: Arc::new(Http::new()),
            address: Address::parse(address),
            protocol,
        }
    }

    /// A server whose every request fails with this problem, until it is given an address.
    #[cfg(any(feature = "azure", feature = "bedrock", feature = "vertex"))]
    pub(crate) fn without_address(protocol: &'static Protocol, problem: &str) -> Self {
        Self { address: Err(problem.to_owned()), ..Self::new(protocol, "") }
    }

    /// Whether the server was made for this protocol, and not for a cloud that shares it.
    pub(crate) fn is_of(&self, protocol: &Protocol) -> bool {
        self.protocol.name == protocol.name
    }

    /// Whether the server's host is this domain, or lies in it.
    pub(crate) fn is_in(&self, domain: &str) -> bool {
        let host = self.address.as_ref().ok().and_then(|address| address.url().host_str());
        host.and_then(|host| host.strip_suffix(domain)).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    }

    /// Whether the server's address has a path that ends so.
    pub(crate) fn has_path(&self, end: &str) -> bool {
        self.address.as_ref().is_ok_and(|address| address.url().path().trim_end_matches('/').ends_with(end))
    }

    pub(crate) fn has_host_key(&self) -> bool {
        let has_header = self.headers.iter().any(|(name, _)| buffaly_core::secrets::is_credential_name(name));
        has_header
            || self.identity.is_some()
            || self.key.iter().chain(&self.token).any(|key| !key.expose().trim().is_empty())
    }

    /// Makes one attempt, and decodes the response as it arrives.
    pub(crate) async fn send<D: Decoder>(&self, exchange: Exchange<'_>, decoder: D) -> Result<D::Output> {
        let unusable = |problem: &str| self.invalid(&format!("{problem}. {}", self.protocol.advice.address));
        let address = self.address.as_ref().map_err(|problem| unusable(problem))?.route(exchange.route, exchange.query);
        let key = exchange.credential.or(self.key.as_ref());
        let identity = self.identity.as_deref().filter(|_| key.is_none());
        let key = key.filter(|key| !key.expose().trim().is_empty());

        let method = if exchange.body.is_some() { Method::POST } else { Method::GET };
        let uri = Uri::try_from(address.url().as_str());
        let mut request = Request::new(exchange.body.unwrap_or_default());
        *request.uri_mut() = uri.map_err(|error| unusable(&format!("its address is not usable: {error}")))?;
        (*request.method_mut(), *request.headers_mut()) = (method, self.headers(key)?);
        if let Some((name, Ok(value))) = exchange.cache_key.map(|(name, key)| (name, HeaderValue::try_from(key))) {
            request.headers_mut().entry(name).or_insert(value);
        }

        let idle = exchange.patience.map_or(self.idle_timeout, |patience| patience.min(self.idle_timeout));
        let (mut written, mut proofs) = (0, Vec::new());
        let outcome = async {
            let response = self.deliver(request, identity, idle, &mut proofs).await?;
            stream::read(accepted(response, &address, idle).await?, decoder, idle, &mut written).await
        };
        let outcome = outcome.await;
        // Such a reply is billed, although none of it may have come.
        let written = written.max(matches!(outcome, Err(Fault::Spoilt(_))).into());
        let (key, proofs) = (key.or(self.token.as_ref()), identity.map(|_| &proofs[..]));
        let scene = Scene { server: self, model: exchange.model, address: &address, key, proofs };
        outcome.map_err(|fault| scene.explain(fault).with_output_tokens(written))
    }

    /// An error about this provider's settings or a request's options.
    pub(crate) fn invalid(&self, problem: &str) -> Error {
        Error::new(ErrorKind::Invalid, format!("provider {}: {problem}", self.name))
    }

    /// Refuses a summary in another protocol's own form, so that the runtime sends its text instead.
    pub(crate) fn refuse_compacted(&self, request: &ModelRequest) -> Result<()> {
        let message = || format!("provider {}: it cannot read a summary that another protocol encrypted", self.name);
        request.compacted.as_ref().map_or(Ok(()), |_| Err(Error::new(ErrorKind::OpaqueRefused, message())))
    }

    /// The tool choice to send, if any.
    pub(crate) fn tool_choice<'a>(&self, request: &'a ModelRequest) -> Result<Option<&'a ToolChoice>> {
        let Some(choice) = &request.options.tool_choice else { return Ok(None) };
        let has_tools = !request.tools.is_empty();
        match choice {
            // Without tools these hold anyway, and servers refuse to be told so.
            ToolChoice::Auto | ToolChoice::None => Ok(has_tools.then_some(choice)),
            ToolChoice::Required if has_tools => Ok(Some(choice)),
            ToolChoice::Tool(name) if request.tools.iter().any(|tool| tool.name == *name) => Ok(Some(choice)),
            _ => Err(self
                .invalid(&format!("the tool choice {choice:?} cannot be met with the tools on offer. Change either."))),
        }
    }

    fn headers(&self, key: Option<&Secret>) -> Result<HeaderMap> {
        let mut headers = HeaderMap::from_iter([
            (CONTENT_TYPE, HeaderValue::from_static("application/json")),
            (USER_AGENT, HeaderValue::from_static(concat!("buffaly/", env!("CARGO_PKG_VERSION")))),
        ]);
        for (name, value) in self.protocol.headers {
            headers.insert(*name, HeaderValue::from_static(value));
        }
        let mut set = |name: &str, value: &str| {
            // A name that is not valid may be a whole header line, so it is not shown.
            let name = HeaderName::try_from(name)
                .map_err(|_| self.invalid("the name of a header has a character other than letters, digits and -."))?;
            let mut value = HeaderValue::try_from(value.trim()).map_err(|_| {
                self.invalid(&format!("its {name} header has a line break or a control character. Copy it again."))
            })?;
            value.set_sensitive(true);
            headers.insert(name, value);
            Ok::<_, Error>(())
        };
        for (name, value) in &self.headers {
            set(name, value.expose())?;
        }
        match (key, self.protocol.key_header, &self.token) {
            (Some(key), Some(name), _) => set(name, key.expose())?,
            (Some(token), None, _) | (None, _, Some(token)) => {
                set(AUTHORIZATION.as_str(), &format!("Bearer {}", token.expose().trim()))?;
            }
            (None, _, None) => {}
        }
        Ok(headers)
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server")
            .field("name", &self.name)
            .field("address", &self.address)
            .field("key", &self.key)
            .field("idle_timeout", &self.idle_timeout)
            .finish_non_exhaustive()
    }
}

/// The body of a response whose status is a success.
async fn accepted(response: Response<Body>, address: &Address, idle: Duration) -> Result<Body, Fault> {
    let (head, mut pieces) = response.into_parts();
    if head.status.is_success() {
        return Ok(pieces);
    }
    if head.status.is_redirection() {
        let location = head.headers.get(LOCATION).and_then(|location| location.to_str().ok());
        return Err(Fault::Redirected(location.and_then(|location| address.redirected(location))));
    }
    // The status is worth reporting even if the body is endless or never comes.
    let mut body = Vec::new();
    let _ = timeout(idle.min(ERROR_BODY_WAIT), async {
        while body.len() < MAX_ERROR_BYTES
            && let Some(Ok(bytes)) = pieces.next().await
        {
            body.extend_from_slice(&bytes);
        }
    })
    .await;
    Err(Fault::Refused(Refusal::of_response(head.status.as_u16(), &head.headers, &body)))
}
