//! One run of a server: its handshake, its list of tools and its calls, each within a deadline.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use buffaly_core::{ErrorKind, Result, tool::ToolError};
use rmcp::{
    Peer, RoleClient, ServiceError,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ClientRequest, ErrorCode, JsonObject, PingRequest,
        ProtocolVersion,
    },
    service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RunningService},
};
use tokio::{
    sync::Mutex,
    time::{sleep, timeout},
};

use super::{
    McpServer,
    failure::Failure,
    handler::Handler,
    listing::{self, Freshness, Listing},
    server::Endpoint,
    transport::{http, pipes::Pipes, process::Process, wire},
};

/// The first and the longest pause before asking again a server that wants only time.
const PAUSES: (Duration, Duration) = (Duration::from_millis(50), Duration::from_secs(2));
/// How long the protocol's goodbye may take.
const GOODBYE: Duration = Duration::from_secs(2);

type Service = RunningService<RoleClient, Handler>;

pub(super) struct Connection {
    /// With the tenant's secrets filled in.
    pub(super) server: McpServer,
    pub(super) freshness: Arc<Freshness>,
    peer: Peer<RoleClient>,
    service: Mutex<Service>,
    process: Option<Process>,
    /// Whether a call has failed since the server last answered a ping.
    in_doubt: AtomicBool,
}

impl Connection {
    pub(super) async fn open(server: McpServer) -> Result<(Self, Listing)> {
        let (mut process, freshness) = (None, Arc::<Freshness>::default());
        let starting = async {
            let service = shake_hands(&server, &Handler::new(&freshness), &mut process).await?;
            let listing = listing::read(service.peer(), &freshness).await?;
            Ok((service, listing))
        };
        let outcome = timeout(server.startup_timeout, starting).await.unwrap_or_else(|_| {
            let reason = format!("it was not ready within {:?}", server.startup_timeout);
            Err(Failure::new(ErrorKind::Timeout, reason).advise("If it is just slow, raise its start-up timeout."))
        });
        match outcome {
            Ok((service, listing)) => {
                let (peer, service) = (service.peer().clone(), Mutex::new(service));
                Ok((Self { server, freshness, peer, service, process, in_doubt: AtomicBool::new(false) }, listing))
            }
            Err(failure) => {
                let last_words = match process {
                    Some(process) => process.last_words().await,
                    None => String::new(),
                };
                Err(failure.at_start(&server, &last_words))
            }
        }
    }

    /// Reads the list again.
    pub(super) async fn list(&self) -> Result<Listing> {
        let listed = timeout(self.server.startup_timeout, listing::read(&self.peer, &self.freshness)).await;
        let listed = listed.unwrap_or_else(|_| Err(Failure::new(ErrorKind::Timeout, "it did not list its tools")));
        listed.map_err(|failure| {
            self.freshness.spoil();
            self.in_doubt.store(true, Ordering::Relaxed);
            failure.at_start(&self.server, "")
        })
    }

    /// Dropping the future, as the deadline does, sends the protocol's cancellation.
    pub(super) async fn call(&self, tool: &str, arguments: JsonObject) -> Result<CallToolResult, ToolError> {
        let server = &self.server;
        let request = CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments);
        let failure = match timeout(server.timeout, self.call_to_the_end(request)).await {
            Ok(Ok(result)) => return Ok(result),
            Ok(Err(error)) => Failure::from(error),
            Err(_) => Failure::new(ErrorKind::Timeout, format!("it timed out after {:?}", server.timeout)),
        };
        self.in_doubt.store(true, Ordering::Relaxed);
        Err(failure.in_call(server))
    }

    /// A server may ask to be called again with a state that it hands over.
    async fn call_to_the_end(&self, mut request: CallToolRequestParams) -> Result<CallToolResult, ServiceError> {
        let mut pause = PAUSES.0;
        loop {
            match self.peer.call_tool_once(request.clone()).await? {
                CallToolResponse::Complete(result) => return Ok(result),
                CallToolResponse::InputRequired(wanted)
                    if wanted.input_requests.iter().flatten().next().is_none() && wanted.request_state.is_some() =>
                {
                    request.request_state = wanted.request_state;
                }
                _ => return Err(ServiceError::UnexpectedResponse),
            }
            sleep(pause).await;
            pause = PAUSES.1.min(pause * 2);
        }
    }

    pub(super) fn has_ended(&self) -> bool {
        self.peer.is_transport_closed() || self.process.as_ref().is_some_and(Process::has_ended)
    }

    /// A failed call may mean that the server hangs, or has restarted and forgotten us. A ping tells.
    pub(super) async fn is_usable(&self, patience: Duration) -> bool {
        if self.has_ended() {
            return false;
        }
        if !self.in_doubt.load(Ordering::Relaxed) {
            return true;
        }
        let ping = self.peer.send_request(ClientRequest::PingRequest(PingRequest::default()));
        let answered = match timeout(patience, ping).await {
            Ok(Ok(_)) => true,
            Ok(Err(ServiceError::McpError(error))) => {
                self.process.is_some() || error.code == ErrorCode::METHOD_NOT_FOUND
            }
            _ => false,
        };
        self.in_doubt.store(!answered, Ordering::Relaxed);
        answered
    }

    /// Ends the processes at once. Calls over HTTP that are under way may still finish.
    pub(super) async fn kill(&self) {
        if let Some(process) = &self.process {
            process.kill().await;
        }
    }

    /// Closes a program's input or ends an HTTP session, and then sees the processes out.
    pub(super) async fn close(&self) {
        let _ = timeout(GOODBYE, self.service.lock().await.close()).await;
        if let Some(process) = &self.process {
            process.stop().await;
        }
    }
}

/// `initialize` comes first, because older servers may hang or die on a request that precedes it.
///
/// One that speaks only the revision without it may refuse it for its version, its method, or the headers and fields
/// that it lacks. So any refusal leads to a second attempt.
async fn shake_hands(server: &McpServer, us: &Handler, process: &mut Option<Process>) -> Result<Service, Failure> {
    match attempt(server, us, ClientLifecycleMode::Initialize, process).await? {
        Err(ClientInitializeError::JsonRpcError(refusal)) if refusal.code != wire::UNREADABLE => {
            let discover = ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::V_2026_07_28] };
            let is_modern = refusal.code == ErrorCode::UNSUPPORTED_PROTOCOL_VERSION;
            // An older server that refused for a reason of its own may never answer.
            match timeout(server.startup_timeout / 2, attempt(server, us, discover, process)).await {
                Ok(Ok(Ok(service))) => Ok(service),
                Ok(Ok(Err(error))) if is_modern => Err(error.into()),
                _ => Err(refusal.into()),
            }
        }
        outcome => Ok(outcome?),
    }
}

/// Leaves the process with the caller, who needs its last words if this fails or runs out of time.
async fn attempt(
    server: &McpServer,
    us: &Handler,
    lifecycle: ClientLifecycleMode,
    process: &mut Option<Process>,
) -> Result<Result<Service, ClientInitializeError>, Failure> {
    let us = us.clone();
    Ok(match &server.endpoint {
        Endpoint::Command(command) => {
            *process = None;
            let (started, (output, input)) = Process::spawn(server, command)?;
            *process = Some(started);
            us.serve_with_lifecycle(Pipes::new(output, input), lifecycle).await
        }
        Endpoint::Url(url) => us.serve_with_lifecycle(http::transport(server, url).await?, lifecycle).await,
    })
}
