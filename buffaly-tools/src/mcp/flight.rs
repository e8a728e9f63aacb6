//! Requests under way, and the questions that a server asks while it keeps one open.
//!
//! Before revision 2026-07-28, a question is a request of the server's own, which only HTTP ties to the call that led to it.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, OnceLock, Weak},
};

use buffaly_core::{CallId, SessionId};
use futures::{FutureExt, future::BoxFuture};
use rmcp::{
    Peer, RoleClient, ServiceError,
    model::{CancelledNotificationParam, ClientRequest, RequestId, ServerResult},
    service::PeerRequestOptions,
};
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};

use super::lock;

/// A question's parameters, and where its answer goes.
type Asked = (Value, oneshot::Sender<Value>);

/// Those of one connection.
#[derive(Default)]
pub(super) struct Flights {
    all: Mutex<Vec<Weak<Address>>>,
    /// Those whose calls wait for a person.
    held: Mutex<HashMap<CallId, (Flight, oneshot::Sender<Value>)>>,
}

struct Address {
    session: SessionId,
    request: OnceLock<RequestId>,
    questions: mpsc::UnboundedSender<Asked>,
}

/// Dropping it before its response sends the protocol's cancellation.
pub(super) struct Flight {
    address: Arc<Address>,
    questions: mpsc::UnboundedReceiver<Asked>,
    response: BoxFuture<'static, Result<ServerResult, ServiceError>>,
    /// Until it is answered.
    peer: Option<Peer<RoleClient>>,
}

impl Flights {
    pub(super) async fn launch(
        &self,
        peer: &Peer<RoleClient>,
        session: &SessionId,
        request: ClientRequest,
    ) -> Result<Flight, ServiceError> {
        let (sender, questions) = mpsc::unbounded_channel();
        let address = Arc::new(Address { session: session.clone(), request: OnceLock::new(), questions: sender });
        {
            let mut all = lock(&self.all);
            all.retain(|address| address.strong_count() > 0);
            all.push(Arc::downgrade(&address));
        }
        let handle = peer.send_request_with_option(request, PeerRequestOptions::no_options()).await?;
        let _ = address.request.set(handle.id.clone());
        Ok(Flight { address, questions, response: handle.await_response().boxed(), peer: Some(peer.clone()) })
    }

    /// The response, or else a question. The flight is then held for this call.
    pub(super) async fn follow(
        &self,
        mut flight: Flight,
        call: CallId,
    ) -> Result<Result<ServerResult, Value>, ServiceError> {
        tokio::select! {
            biased;
            response = &mut flight.response => {
                flight.peer = None;
                response.map(Ok)
            }
            Some((question, answer)) = flight.questions.recv() => {
                lock(&self.held).insert(call, (flight, answer));
                Ok(Err(question))
            }
        }
    }

    /// Answers the question that a call's flight is held for, unless that has lapsed.
    pub(super) fn resume(&self, call: CallId, answer: Value) -> Option<Flight> {
        let (flight, asker) = lock(&self.held).remove(&call)?;
        asker.send(answer).ok().map(|()| flight)
    }

    /// Puts a question to the call that led to it. Nobody gets one that might be another session's.
    pub(super) fn ask(&self, origin: Option<&RequestId>, question: Value) -> Option<oneshot::Receiver<Value>> {
        self.drop_lapsed();
        let may_be_origin =
            |address: &Arc<Address>| origin.zip(address.request.get()).is_none_or(|(one, other)| one == other);
        let possible: Vec<_> = lock(&self.all).iter().filter_map(Weak::upgrade).filter(may_be_origin).collect();
        let is_held = |address: &&Arc<Address>| {
            lock(&self.held).values().any(|(flight, _)| Arc::ptr_eq(&flight.address, address))
        };
        let running: Vec<_> = possible.iter().filter(|address| !is_held(address)).collect();
        let asker = match (&possible[..], &running[..]) {
            ([only], _) => only,
            (all, [only]) if all.iter().all(|other| other.session == only.session) => only,
            _ => return None,
        };
        let (answer, answered) = oneshot::channel();
        asker.questions.send((question, answer)).ok().map(|()| answered)
    }

    pub(super) fn drop_lapsed(&self) {
        lock(&self.held).retain(|_, (_, asker)| !asker.is_closed());
    }
}

impl Drop for Flight {
    fn drop(&mut self) {
        if let (Some(peer), Ok(runtime)) = (self.peer.take(), tokio::runtime::Handle::try_current()) {
            let cancellation = CancelledNotificationParam::new(self.address.request.get().cloned(), None);
            runtime.spawn(async move { peer.notify_cancelled(cancellation).await });
        }
    }
}
