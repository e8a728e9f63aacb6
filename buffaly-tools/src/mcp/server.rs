//! How to reach a server, and how far to trust it.

use std::{ffi::OsString, fmt, path::PathBuf, sync::Arc, time::Duration};

use buffaly_core::{Error, ErrorKind, Result, Secret};

use super::{
    Mcp, McpNotice,
    grant::{Grant, Place},
    secrets::Secrets,
    transport::http,
};

/// Longer deadlines are cut to this, so that adding them up cannot overflow.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 3600);

/// An MCP server that is not yet connected.
///
/// `Debug` shows no argument, variable or header, and no part of an address after its port.
#[derive(Clone)]
#[must_use]
pub struct McpServer {
    pub(super) name: String,
    pub(super) endpoint: Endpoint,
    pub(super) args: Vec<OsString>,
    pub(super) env: Vec<(OsString, OsString)>,
    pub(super) folder: Option<PathBuf>,
    pub(super) headers: Vec<(String, Secret)>,
    pub(super) grants: Vec<Grant>,
    pub(super) timeout: Duration,
    pub(super) startup_timeout: Duration,
    /// How long work waits for its first start.
    pub(super) patience: Duration,
    pub(super) trusted: bool,
    pub(super) may_ask: bool,
    pub(super) only: Option<Vec<String>>,
    pub(super) without: Vec<String>,
    pub(super) secrets: Secrets,
    #[cfg(feature = "mcp-oauth")]
    pub(super) oauth: super::oauth::Settings,
    pub(super) listener: Option<Listener>,
    /// Why its settings cannot be used.
    fault: Option<Error>,
}

type Listener = Arc<dyn Fn(&McpNotice) + Send + Sync>;

#[derive(Clone)]
pub(super) enum Endpoint {
    Command(OsString),
    Url(String),
}

impl McpServer {
    /// A program that speaks MCP on its standard input and output. No shell is involved.
    ///
    /// It runs with the rights of the host's user. Of the host's variables it inherits only what
    /// programs need to run, such as `PATH`, `HOME`, the locale and the proxy.
    pub fn stdio(name: impl Into<String>, command: impl Into<OsString>) -> Self {
        Self::new(name.into(), Endpoint::Command(command.into()))
    }

    /// A server that speaks streamable HTTP at this address.
    pub fn http(name: impl Into<String>, url: impl Into<String>) -> Self {
        let mut server = Self::new(name.into(), Endpoint::Url(url.into()));
        if let Endpoint::Url(url) = &server.endpoint {
            server.secrets.add_address(url);
        }
        server
    }

    /// Stands in for a server whose [settings](super::McpConfig::server) have this fault. Once started, it is reported
    /// like a server that is down.
    pub fn unusable(name: impl Into<String>, fault: Error) -> Self {
        Self { fault: Some(fault), ..Self::stdio(name, "") }
    }

    fn new(name: String, endpoint: Endpoint) -> Self {
        Self {
            name,
            endpoint,
            args: Vec::new(),
            env: Vec::new(),
            folder: None,
            headers: Vec::new(),
            timeout: Duration::from_secs(120),
            startup_timeout: Duration::from_secs(60),
            patience: Duration::from_secs(10),
            grants: Vec::new(),
            #[cfg(feature = "mcp-oauth")]
            oauth: Default::default(),
            listener: None,
            fault: None,
            trusted: false,
            may_ask: false,
            only: None,
            without: Vec::new(),
            secrets: Secrets::default(),
        }
    }

    /// Adds arguments to a stdio server's command.
    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        for arg in args.into_iter().map(Into::into) {
            let previous = self.args.last().map(|previous| previous.to_string_lossy()).unwrap_or_default();
            self.secrets.add_argument(&previous, &arg.to_string_lossy());
            self.args.push(arg);
        }
        self
    }

    /// Gives a stdio server an environment variable.
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        let (name, value) = (name.into(), value.into());
        self.secrets.add(&value.to_string_lossy());
        self.secrets.note(&name.to_string_lossy(), &value.to_string_lossy());
        self.env.push((name, value));
        self
    }

    /// Sets the folder in which a stdio server runs. The default is the host's.
    pub fn current_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.folder = Some(folder.into());
        self
    }

    /// Sends a header, such as `Authorization`, with every request to an HTTP server.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<Secret>) -> Self {
        let (name, value) = (name.into(), value.into());
        self.secrets.add_credential(value.expose());
        self.secrets.note(&name, value.expose());
        self.headers.push((name, value));
        self
    }

    /// Gives a stdio server the tenant's secret of this name as an environment variable.
    ///
    /// The runtime's [`Credentials`](buffaly_core::Credentials) are asked for it before every turn and call. Each tenant
    /// has a process of its own, and a new one when the secret changes. The secret is removed from all that the
    /// server says, and so must have [eight bytes](buffaly_core::Secrets::MIN_BYTES) or more.
    pub fn secret_env(mut self, variable: impl Into<String>, secret: impl Into<String>) -> Self {
        self.grants.push(Grant::new(Place::Variable(variable.into()), "", secret, ""));
        self
    }

    /// The same for an HTTP server, in a header and after a prefix such as `"Bearer "`.
    pub fn secret_header(mut self, header: impl Into<String>, prefix: &str, secret: impl Into<String>) -> Self {
        self.grants.push(Grant::new(Place::Header(header.into()), prefix, secret, ""));
        self
    }

    /// Calls this when the server is found to be down, and when it is back. It must not block.
    pub fn on_notice(mut self, listener: impl Fn(&McpNotice) + Send + Sync + 'static) -> Self {
        self.listener = Some(Arc::new(listener));
        self
    }

    /// Sets how long the server has to answer a call; 2 minutes by default. It takes the place of
    /// the profile's limit.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout.min(LONGEST_TIMEOUT);
        self
    }

    /// Sets how long the server has to start, shake hands and list its tools; 1 minute by default.
    ///
    /// Work waits this long for the first start, where it would otherwise go on without the server after 10 seconds.
    pub fn startup_timeout(mut self, timeout: Duration) -> Self {
        self.startup_timeout = timeout.min(LONGEST_TIMEOUT);
        self.patience = self.startup_timeout + Duration::from_secs(5);
        self
    }

    /// Believes what the server says about its tools.
    ///
    /// A tool that it calls read-only then needs no approval. That tool, and one that it calls
    /// idempotent, may run again after the host crashes.
    pub fn trusted(mut self) -> Self {
        self.trusted = true;
        self
    }

    /// Lets the server ask a person questions during a call, which the protocol calls elicitation.
    ///
    /// A question waits as an approval of its [question tool](Mcp::question_tool), so the server must be the profile's
    /// [source of tools](buffaly_core::Profile::tool_source). Approve it [with the answers as its
    /// arguments](buffaly_core::Decision::with_arguments), or deny it to decline.
    pub fn may_ask(mut self) -> Self {
        self.may_ask = true;
        self
    }

    /// Offers only these tools, by the server's own names. Connecting fails if it lacks one.
    pub fn only_tools(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.only.get_or_insert_default().extend(names.into_iter().map(Into::into));
        self
    }

    /// Leaves out these tools, by the server's own names.
    pub fn without_tools(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.without.extend(names.into_iter().map(Into::into));
        self
    }

    /// The name that prefixes its tools.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its credentials, for a host to remove from what tools return.
    ///
    /// They are an address's password, and the values of variables, headers, flags and query
    /// parameters whose names say key, token, secret, password, auth or the like. A scheme such as
    /// `Bearer` is left off. Paths, ordinary words and values under six bytes are left out.
    pub fn secrets(&self) -> Vec<Secret> {
        self.secrets.credentials()
    }

    /// The host's variables that an [`McpConfig`](super::McpConfig) took those credentials from,
    /// for a host to keep from the commands that it runs.
    pub fn secret_variables(&self) -> Vec<String> {
        self.secrets.variables()
    }

    /// The names of the secrets that it takes from the runtime's credentials.
    pub fn secret_names(&self) -> Vec<String> {
        self.grants.iter().map(|grant| grant.secret.clone()).collect()
    }

    /// Gives a [source of tools](buffaly_core::Profile::tool_source) at once. The server is started or reached when
    /// its tools are first wanted, and turns go on without it while it is down.
    pub fn start(self) -> Mcp {
        Mcp::new(self)
    }

    /// Starts or reaches the server now, and lists its tools. After a failure no process is left.
    pub async fn connect(self) -> Result<Mcp> {
        self.check()?;
        if self.is_by_tenant() {
            let fault = "takes a tenant's credentials, so it cannot connect ahead of a session; use `start`";
            return Err(self.error(ErrorKind::Invalid, fault));
        }
        Mcp::connect(self).await
    }

    pub(super) fn check(&self) -> Result<()> {
        if let Some(fault) = &self.fault {
            return Err(fault.clone());
        }
        let grants_header = self.grants.iter().any(|grant| matches!(grant.place, Place::Header(_)));
        let has_variable =
            self.grants.iter().any(|grant| matches!(grant.place, Place::Variable(_))) || !self.env.is_empty();
        let fault = match &self.endpoint {
            _ if self.name.trim().is_empty() => "needs a name, to prefix its tools",
            _ if self.timeout.is_zero() || self.startup_timeout.is_zero() => "has a timeout of 0; raise it",
            Endpoint::Command(command) if command.is_empty() => "has an empty command; name the program to run",
            Endpoint::Command(_) if !self.headers.is_empty() || grants_header => {
                "is a command, so it takes no headers; pass keys in its environment"
            }
            Endpoint::Url(_) if !self.args.is_empty() || has_variable || self.folder.is_some() => {
                "is reached over HTTP, so it takes no arguments, environment or folder; pass keys in headers"
            }
            Endpoint::Url(url) if http::parse(url).is_none() => {
                "has an invalid address; write it as https://host/path or http://host:port/path"
            }
            _ => return Ok(()),
        };
        Err(self.error(ErrorKind::Invalid, fault))
    }

    /// Whether each tenant needs a connection of its own.
    pub(super) fn is_by_tenant(&self) -> bool {
        !self.grants.is_empty() || self.signs_in()
    }

    #[cfg(not(feature = "mcp-oauth"))]
    pub(super) fn signs_in(&self) -> bool {
        false
    }

    /// Time enough to find that it hangs, end it and start another.
    pub(super) fn longest_wait(&self) -> Duration {
        self.timeout + Duration::from_secs(5) + self.startup_timeout
    }

    /// A time by which a call has surely returned.
    pub(super) fn longest_call(&self) -> Duration {
        self.longest_wait() + self.timeout + Duration::from_secs(5)
    }

    /// Every error is made here, so that it names the server and shows no secret. It has no source,
    /// since that might show one.
    pub(super) fn error(&self, kind: ErrorKind, predicate: impl AsRef<str>) -> Error {
        Error::new(kind, format!("the MCP server {:?} {}", self.name, self.secrets.hide(predicate.as_ref())))
    }
}

impl fmt::Debug for McpServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("McpServer");
        fields.field("name", &self.name);
        match &self.endpoint {
            Endpoint::Command(command) => fields.field("command", &super::transport::process::shown(command)),
            Endpoint::Url(url) => fields.field("origin", &http::origin(url)),
        };
        fields.field("timeout", &self.timeout).field("trusted", &self.trusted).finish_non_exhaustive()
    }
}
