//! Finding out which kind of revision a server speaks: one that begins with `initialize`, or one without it.

use std::time::Duration;

use buffaly_core::ErrorKind;
use rmcp::{
    RoleClient,
    model::ProtocolVersion,
    service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RunningService},
};
use tokio::time::timeout;

use super::{
    McpServer,
    failure::Failure,
    handler::Handler,
    server::Endpoint,
    transport::{http, pipes::Pipes, process::Process, wire},
};

/// An older server may never answer a request that precedes `initialize`.
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) type Service = RunningService<RoleClient, Handler>;

/// Leaves the process with the caller, who needs its last words if this fails or runs out of time.
///
/// A probe can cost a program a second start, so it gets one first only where the newer revision matters: its questions
/// outlast a restart. A server that lacks `initialize` may refuse it with any code, so any refusal leads to a probe.
pub(super) async fn shake_hands(
    server: &McpServer,
    us: &Handler,
    process: &mut Option<Process>,
) -> Result<Service, Failure> {
    let discover = || ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::V_2026_07_28] };
    let patience = server.startup_timeout / 2;
    if server.may_ask || matches!(server.endpoint, Endpoint::Url(_)) {
        let probed = timeout(PROBE_TIMEOUT.min(patience), attempt(server, us, discover(), process)).await;
        match probed.ok().transpose()?.map(|outcome| outcome.map_err(Failure::from)) {
            Some(Ok(service)) => return Ok(service),
            Some(Err(failure)) if failure.kind == ErrorKind::RateLimited => return Err(failure),
            _ => {}
        }
    }
    match attempt(server, us, ClientLifecycleMode::Initialize, process).await? {
        Err(ClientInitializeError::JsonRpcError(refusal)) if refusal.code != wire::UNREADABLE => {
            match timeout(patience, attempt(server, us, discover(), process)).await {
                Ok(Ok(Ok(service))) => Ok(service),
                Ok(Ok(Err(error))) => {
                    let failure = Failure::from(error);
                    Err(if failure.kind == ErrorKind::Unauthorized { failure } else { refusal.into() })
                }
                _ => Err(refusal.into()),
            }
        }
        outcome => Ok(outcome?),
    }
}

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
