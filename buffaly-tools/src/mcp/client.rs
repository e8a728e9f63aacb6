//! The connection that all sessions share, and its replacement when it fails.

use std::{sync::Arc, time::Duration};

use buffaly_core::{Error, ErrorKind, Result, tool::ToolError};
use rmcp::model::{CallToolResult, JsonObject};
use tokio::{sync::Mutex, time::timeout};
use tokio_util::sync::CancellationToken;

use super::{McpServer, McpTool, connection::Connection, tool};

/// How long a server that is in doubt, and has nothing else to do, has to answer a ping.
const IDLE_PATIENCE: Duration = Duration::from_secs(5);

/// A connected MCP server. Clones and [tools](Self::tools) share one connection.
///
/// If the server dies or stops answering, the next call starts it again. A call that was under way
/// is never repeated: it fails, and says that its outcome is unknown. An identical call then needs
/// approval, unless a trusted server calls the tool read-only or idempotent.
///
/// Dropping the last clone and tool kills a stdio server's processes at once.
/// [`close`](Self::close) lets them finish first.
#[derive(Clone, derive_more::Debug)]
#[debug("Mcp {{ server: {:?}, tools: {:?} }}", self.link.server, self.tools.len())]
pub struct Mcp {
    link: Arc<Link>,
    tools: Arc<[McpTool]>,
}

impl Mcp {
    pub(super) async fn connect(server: McpServer) -> Result<Self> {
        let (connection, listed) = Connection::open(&server).await?;
        let current = Mutex::new(Some(Arc::new(connection)));
        let link = Arc::new(Link { server, current, closed: CancellationToken::new() });
        match tool::offer(&link, listed) {
            Ok(tools) => Ok(Self { link, tools: tools.into() }),
            Err(error) => {
                link.close().await;
                Err(error)
            }
        }
    }

    /// The name that prefixes its tools.
    pub fn name(&self) -> &str {
        self.link.server.name()
    }

    /// The tools that the server listed when it was connected.
    pub fn tools(&self) -> Vec<McpTool> {
        self.tools.to_vec()
    }

    /// Ends the connection for every clone and tool, within a few seconds. Calls under way fail, as
    /// do later ones.
    pub async fn close(&self) {
        self.link.close().await;
    }
}

pub(super) struct Link {
    pub(super) server: McpServer,
    /// Locked while the connection is checked or replaced, so that there is never a second process.
    current: Mutex<Option<Arc<Connection>>>,
    closed: CancellationToken,
}

impl Link {
    pub(super) async fn call(&self, tool: &str, arguments: JsonObject) -> Result<CallToolResult, ToolError> {
        let server = &self.server;
        let connection = match self.closed.run_until_cancelled(timeout(self.longest_wait(), self.ready())).await {
            Some(Ok(ready)) => ready,
            Some(Err(_)) => Err(server.error(ErrorKind::Timeout, "could not be restarted in time")),
            None => Err(server.error(ErrorKind::Unavailable, "has been closed")),
        };
        let connection =
            connection.map_err(|error| Error::new(error.kind(), format!("the call was not sent: {error}")))?;
        let outcome = self.closed.run_until_cancelled(connection.call(server, tool, arguments)).await;
        outcome.unwrap_or_else(|| {
            let error = server.error(ErrorKind::Unavailable, "was closed during the call, so the outcome is unknown.");
            Err(ToolError::uncertain(error.to_string()))
        })
    }

    /// A time by which [`call`](Self::call) has surely returned.
    pub(super) fn longest_call(&self) -> Duration {
        self.longest_wait() + self.server.timeout + Duration::from_secs(5)
    }

    /// Time enough to find that a server hangs, end it and start another.
    fn longest_wait(&self) -> Duration {
        self.server.timeout + Duration::from_secs(5) + self.server.startup_timeout
    }

    async fn ready(&self) -> Result<Arc<Connection>> {
        let mut current = self.current.lock().await;
        if let Some(connection) = &*current {
            // A server that does one thing at a time may be busy with another session's call.
            let is_busy = Arc::strong_count(connection) > 1;
            let patience = if is_busy { self.server.timeout } else { self.server.timeout.min(IDLE_PATIENCE) };
            if connection.is_usable(patience).await {
                return Ok(Arc::clone(connection));
            }
            tracing::warn!(server = self.server.name(), "reconnecting to an MCP server that ended or does not answer");
            connection.kill().await;
        }
        *current = None;
        let (connection, _) = Connection::open(&self.server).await?;
        Ok(Arc::clone(current.insert(Arc::new(connection))))
    }

    async fn close(&self) {
        self.closed.cancel();
        // Held to the end, so that a second `close` also returns only when the processes are gone.
        let mut current = self.current.lock().await;
        if let Some(connection) = current.take() {
            connection.close().await;
        }
    }
}
