//! Carries the requests of a vendor's credential crate, which so needs no HTTP client of its own.

use std::sync::atomic::{AtomicBool, Ordering};
use std::{sync::Arc, time::Duration};

use buffaly_core::{Error, ErrorKind, Result};
use futures::TryStreamExt;
use http::{StatusCode, uri::Scheme};
use tokio::time::timeout;

use crate::transport::{Bytes, Http, Request, Response, Transport};

const MAX_BYTES: usize = 1 << 20;

/// The requests of one sign-in.
#[derive(Clone, derive_more::Debug)]
#[debug("Courier {{ .. }}")]
pub(super) struct Courier {
    transport: Arc<dyn Transport>,
    met_outage: Arc<AtomicBool>,
}

impl Courier {
    pub(super) fn new(transport: &Arc<dyn Transport>) -> Self {
        Self { transport: transport.clone(), met_outage: Arc::default() }
    }

    /// The kind of a failure of this sign-in. The crates do not tell an outage from a refusal.
    pub(super) fn kind_of_failure(&self) -> ErrorKind {
        if self.met_outage.load(Ordering::Relaxed) { ErrorKind::Unavailable } else { ErrorKind::Unauthorized }
    }

    pub(super) async fn send(&self, request: Request<Bytes>, patience: Duration) -> Result<Response<Bytes>> {
        let late = |_| Err(Error::new(ErrorKind::Timeout, format!("no answer came in {patience:?}")));
        let outcome = timeout(patience, self.exchange(request)).await.unwrap_or_else(late);
        let is_outage = match &outcome {
            Ok(response) => response.status().is_server_error() || response.status() == StatusCode::TOO_MANY_REQUESTS,
            Err(error) => error.kind().is_transient(),
        };
        self.met_outage.fetch_or(is_outage, Ordering::Relaxed);
        outcome
    }

    async fn exchange(&self, request: Request<Bytes>) -> Result<Response<Bytes>> {
        // Only a machine's own metadata service is asked in plain HTTP, and a proxy would ask that of its own machine.
        let response = match request.uri().scheme() == Some(&Scheme::HTTP) {
            true => Http::direct().send(request).await?,
            false => self.transport.send(request).await?,
        };
        let (head, mut pieces) = response.into_parts();
        let mut body = Vec::new();
        while let Some(piece) = pieces.try_next().await? {
            body.extend_from_slice(&piece);
            if body.len() > MAX_BYTES {
                return Err(Error::new(ErrorKind::Protocol, "the answer is too long to be a credential"));
            }
        }
        Ok(Response::from_parts(head, body.into()))
    }
}
