//! One run of a server: its handshake, its list of tools and its calls, each within a deadline.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use buffaly_core::{
    ErrorKind, Result,
    tool::{ToolCall, ToolError},
};
use rmcp::{
    Peer, RoleClient, ServiceError,
    model::{ClientRequest, ErrorCode, InputRequest, InputRequiredResult, PingRequest, ServerResult},
};
use serde_json::{Value, json};
use tokio::{
    sync::Mutex,
    time::{sleep, timeout},
};

use super::{
    McpServer,
    failure::Failure,
    handler::Handler,
    handshake::{Service, shake_hands},
    listing::{self, Listing},
    question::Round,
    transport::process::Process,
};

/// The first and the longest pause before asking again a server that wants only time.
const PAUSES: (Duration, Duration) = (Duration::from_millis(50), Duration::from_secs(2));
/// How long the protocol's goodbye may take.
const GOODBYE: Duration = Duration::from_secs(2);

/// How far a request has come.
pub(super) enum Step {
    Done(Box<ServerResult>),
    Asks(Round),
}

pub(super) struct Connection {
    /// With the tenant's secrets filled in.
    server: McpServer,
    handler: Handler,
    peer: Peer<RoleClient>,
    service: Mutex<Service>,
    process: Option<Process>,
    /// Whether a call has failed since the server last answered a ping.
    in_doubt: AtomicBool,
}

impl Connection {
    pub(super) async fn open(server: McpServer) -> Result<(Self, Listing)> {
        let (mut process, handler) = (None, Handler { takes_questions: server.may_ask, ..Handler::default() });
        let starting = async {
            let service = shake_hands(&server, &handler, &mut process).await?;
            let listing = listing::read(service.peer(), &handler.freshness).await?;
            Ok((service, listing))
        };
        let outcome = timeout(server.startup_timeout, starting).await.unwrap_or_else(|_| {
            let reason = format!("it was not ready within {:?}", server.startup_timeout);
            Err(Failure::new(ErrorKind::Timeout, reason).advise("If it is just slow, raise its start-up timeout."))
        });
        match outcome {
            Ok((service, listing)) => {
                let (peer, service) = (service.peer().clone(), Mutex::new(service));
                Ok((Self { server, handler, peer, service, process, in_doubt: AtomicBool::new(false) }, listing))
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

    pub(super) fn has_stale_list(&self) -> bool {
        self.handler.freshness.is_stale()
    }

    /// Reads the list again.
    pub(super) async fn list(&self) -> Result<Listing> {
        let listed = timeout(self.server.startup_timeout, listing::read(&self.peer, &self.handler.freshness)).await;
        let listed = listed.unwrap_or_else(|_| Err(Failure::new(ErrorKind::Timeout, "it did not list its tools")));
        listed.map_err(|failure| {
            self.handler.freshness.spoil();
            self.in_doubt.store(true, Ordering::Relaxed);
            failure.at_start(&self.server, "")
        })
    }

    /// Sends a call's request, or goes on with one whose questions are `answered`. Dropping the future, as the deadline
    /// does, sends the protocol's cancellation.
    pub(super) async fn send(
        &self,
        call: &ToolCall,
        request: ClientRequest,
        answered: Option<Round>,
    ) -> Result<Step, ToolError> {
        let server = &self.server;
        let failure = match timeout(server.timeout, self.exchange(call, request, answered.unwrap_or_default())).await {
            Ok(Ok(step)) => return Ok(step),
            Ok(Err(failure)) => failure,
            Err(_) => Failure::new(ErrorKind::Timeout, format!("it timed out after {:?}", server.timeout)),
        };
        self.in_doubt.store(true, Ordering::Relaxed);
        Err(failure.in_call(server))
    }

    async fn exchange(&self, call: &ToolCall, mut request: ClientRequest, mut round: Round) -> Result<Step, Failure> {
        let (flights, mut pause) = (&self.handler.flights, PAUSES.0);
        loop {
            let flight = if round.is_held {
                let resumed = round.answers.pop_first().and_then(|(_, answer)| flights.resume(call.id(), answer));
                resumed.ok_or_else(|| {
                    Failure::new(ErrorKind::Unavailable, "its question had lapsed when it was answered")
                })?
            } else {
                add_input(&mut request, round);
                flights.launch(&self.peer, call.scope().session(), request.clone()).await?
            };
            round = match flights.follow(flight, call.id()).await? {
                Ok(ServerResult::InputRequiredResult(wanted)) => self.round_of(wanted)?,
                Ok(result) => return Ok(Step::Done(Box::new(result))),
                Err(question) => {
                    let questions = [(String::new(), self.scrubbed(&question))].into();
                    Round { questions, is_held: true, ..Round::default() }
                }
            };
            if !round.questions.is_empty() {
                return Ok(Step::Asks(round));
            }
            // It has handed over only a state, to be called again with.
            sleep(pause).await;
            pause = PAUSES.1.min(pause * 2);
        }
    }

    fn round_of(&self, wanted: InputRequiredResult) -> Result<Round, Failure> {
        let mut round = Round { state: wanted.request_state, ..Round::default() };
        for (key, request) in wanted.input_requests.into_iter().flatten() {
            let InputRequest::Elicitation(question) = request else { return Err(Failure::malformed()) };
            if !self.server.may_ask {
                return Err(Failure::new(ErrorKind::Protocol, "it has a question for the user, and may not ask any"));
            }
            round.questions.push_back((key, self.scrubbed(&json!(question.params))));
        }
        if round.questions.is_empty() && round.state.is_none() { Err(Failure::malformed()) } else { Ok(round) }
    }

    fn scrubbed(&self, question: &Value) -> Value {
        serde_json::from_str(&self.server.secrets.granted.scrub(&question.to_string())).unwrap_or_default()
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

/// Puts what the server asked for into the request that is sent again.
fn add_input(request: &mut ClientRequest, round: Round) {
    let input = (Some(round.answers).filter(|answers| !answers.is_empty()), round.state);
    match request {
        ClientRequest::CallToolRequest(call) => (call.params.input_responses, call.params.request_state) = input,
        ClientRequest::ReadResourceRequest(read) => (read.params.input_responses, read.params.request_state) = input,
        _ => {}
    }
}
