//! A server as a source of tools, with a connection for each tenant that needs one.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use buffaly_core::{
    Error, ErrorKind, Result, Scope, Tenant, async_trait,
    tool::{Absence, ToolError, ToolSource, Toolset, ToolsetRequest},
};
use futures::future::join_all;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use super::{
    McpServer, McpTool,
    channel::Channel,
    connection::Connection,
    grant::Keys,
    lock, question,
    tool::{Offer, name},
};

/// The runtime gives a source of tools 30 seconds.
const TURN_PATIENCE: Duration = Duration::from_secs(20);
/// A tenant's own connection ends when it has been unused this long, and any other tenant's is asked for.
const IDLE_LIFE: Duration = Duration::from_secs(3600);

/// An MCP server in use. Clones and tools share one connection, or one for each tenant if the server
/// [takes secrets](McpServer::secret_env) or is signed in to.
///
/// As a profile's [source of tools](buffaly_core::Profile::tool_source), it gives each turn the server's current list.
/// A turn goes on without a server that has never answered, and a later turn tries it again.
///
/// If the server dies or stops answering, the next call starts it again. A call that was under way
/// is never repeated: it fails, and says that its outcome is unknown. An identical call then needs
/// approval, unless a trusted server calls the tool read-only or idempotent.
///
/// Dropping the last clone and tool kills a stdio server's processes at once.
/// [`close`](Self::close) lets them finish first.
#[derive(Clone, derive_more::Debug)]
#[debug("Mcp {{ server: {:?}, .. }}", self.link.server)]
pub struct Mcp {
    pub(super) link: Arc<Link>,
}

impl Mcp {
    pub(super) fn new(server: McpServer) -> Self {
        let (server, closed) = (Arc::new(server), CancellationToken::new());
        let shared = (!server.is_by_tenant()).then(|| Channel::new(&server, None, &closed));
        Self { link: Arc::new(Link { server, shared, own: Mutex::default(), closed }) }
    }

    pub(super) async fn connect(server: McpServer) -> Result<Self> {
        let mcp = Self::new(server);
        if let Some(channel) = &mcp.link.shared {
            channel.ready(&Keys::default()).await?;
        }
        Ok(mcp)
    }

    /// The name that prefixes its tools.
    pub fn name(&self) -> &str {
        self.link.server.name()
    }

    /// Whether a tool of this name could be this server's.
    pub fn may_have(&self, tool: &str) -> bool {
        tool.starts_with(&name::prefix(self.name()))
    }

    /// The tools that the server last listed. There are none before it has, or if each tenant has its own.
    pub fn tools(&self) -> Vec<McpTool> {
        let offer = self.link.shared.as_ref().and_then(|channel| channel.offer().ok());
        offer.iter().flat_map(|offer| offer.tools(&self.link)).filter(McpTool::is_listed).collect()
    }

    /// The name of the tool whose approvals are this server's [questions](McpServer::may_ask).
    pub fn question_tool(&self) -> String {
        name::qualify(self.name(), question::TOOL)
    }

    /// A tenant's tools, with those for resources, instructions and questions, or why there are none. It starts the
    /// server if need be, and waits for it as [work does](McpServer::startup_timeout).
    pub async fn tools_for(&self, request: &ToolsetRequest) -> Result<Vec<McpTool>> {
        Ok(self.link.offer(request, Duration::MAX).await?.tools(&self.link))
    }

    /// Ends the connections for every clone and tool, within a few seconds. Calls under way fail, as
    /// do later ones.
    pub async fn close(&self) {
        self.link.closed.cancel();
        let own: Vec<_> = lock(&self.link.own).values().map(|(channel, _)| Arc::clone(channel)).collect();
        join_all(own.iter().chain(&self.link.shared).map(|channel| channel.close())).await;
    }
}

#[async_trait]
impl ToolSource for Mcp {
    async fn toolset(&self, request: &ToolsetRequest) -> Result<Toolset> {
        let mut toolset = Toolset::default();
        match self.link.offer(request, TURN_PATIENCE).await {
            Ok(offer) => {
                for tool in offer.tools(&self.link) {
                    let list = if tool.is_listed() { &mut toolset.listed } else { &mut toolset.unlisted };
                    list.push(Arc::new(tool));
                }
            }
            Err(fault) => {
                let reason = format!("its server is out of reach in this turn, so tell the user: {fault}");
                toolset.absence = Some(Absence::new(name::prefix(self.name()), reason));
            }
        }
        Ok(toolset)
    }
}

pub(super) struct Link {
    pub(super) server: Arc<McpServer>,
    /// Every tenant's channel, unless each has its own credentials.
    shared: Option<Arc<Channel>>,
    /// Otherwise each tenant's, with when it was last asked for.
    own: Mutex<HashMap<Tenant, (Arc<Channel>, Instant)>>,
    closed: CancellationToken,
}

impl Link {
    pub(super) fn channel(&self, tenant: &Tenant) -> Arc<Channel> {
        if let Some(shared) = &self.shared {
            return Arc::clone(shared);
        }
        let (mut own, now) = (lock(&self.own), Instant::now());
        let new = || (Channel::new(&self.server, Some(tenant.clone()), &self.closed), now);
        let (channel, used) = own.entry(tenant.clone()).or_insert_with(new);
        *used = now;
        let channel = Arc::clone(channel);
        own.retain(|_, (channel, used)| now - *used < IDLE_LIFE || Arc::strong_count(channel) > 1);
        channel
    }

    async fn offer(&self, request: &ToolsetRequest, patience: Duration) -> Result<Arc<Offer>> {
        let channel = self.channel(&request.tenant);
        if request.is_for_work || channel.is_untried() {
            match Keys::look_up(&self.server, |name| request.credential(name)).await {
                Ok(keys) => channel.refresh(keys),
                Err(error) => channel.lack_keys(&error),
            }
        }
        channel.settle(patience).await;
        channel.offer()
    }

    /// Does something on the connection of the session's tenant, with the secrets that it has at this moment.
    pub(super) async fn on_connection<T, F>(
        &self,
        scope: &Scope,
        work: impl FnOnce(Arc<Connection>) -> F,
    ) -> Result<T, ToolError>
    where
        F: Future<Output = Result<T, ToolError>>,
    {
        let (server, channel) = (&self.server, self.channel(&scope.session().tenant));
        let ready = async {
            let keys = Keys::look_up(server, |name| scope.credential(name)).await;
            channel.ready(&keys.inspect_err(|error| channel.lack_keys(error))?).await
        };
        let connection = match self.closed.run_until_cancelled(timeout(server.longest_wait(), ready)).await {
            Some(Ok(ready)) => ready,
            Some(Err(_)) => Err(server.error(ErrorKind::Timeout, "could not be restarted in time")),
            None => Err(server.error(ErrorKind::Unavailable, "has been closed")),
        };
        let connection =
            connection.map_err(|error| Error::new(error.kind(), format!("the call was not sent: {error}")))?;
        self.closed.run_until_cancelled(work(connection)).await.unwrap_or_else(|| {
            let error = server.error(ErrorKind::Unavailable, "was closed during the call, so the outcome is unknown.");
            Err(ToolError::uncertain(error.to_string()))
        })
    }
}

/// Ends the starts that are under way in the background.
impl Drop for Link {
    fn drop(&mut self) {
        self.closed.cancel();
    }
}
