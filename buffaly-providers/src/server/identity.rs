//! Proof of who the host is, for servers that take that in place of a key.

use std::sync::Arc;

use buffaly_core::{Result, Secret, async_trait};
use http::StatusCode;
use tokio::time::timeout;

use super::{Duration, Fault, Server};
use crate::transport::{Body, Bytes, Request, Response, Transport};

/// The host's identity in a cloud.
#[async_trait]
pub(crate) trait Identity: Send + Sync + 'static {
    /// Adds a token or a signature to a request that is otherwise complete, and gives the secrets that this sends.
    async fn authorize(&self, request: &mut Request<Bytes>, transport: &Arc<dyn Transport>) -> Result<Vec<Secret>>;

    /// Drops what a server has refused, so that the next request signs in again.
    async fn forget(&self);
}

impl Server {
    /// Sends a request, as the identity if there is one. `sent` gets the secrets that the identity adds.
    pub(super) async fn deliver(
        &self,
        request: Request<Bytes>,
        identity: Option<&dyn Identity>,
        idle: Duration,
        sent: &mut Vec<Secret>,
    ) -> Result<Response<Body>, Fault> {
        let Some(identity) = identity else { return self.attempt(request, idle).await };
        let mut is_repeat = false;
        loop {
            let mut proven = request.clone();
            sent.extend(identity.authorize(&mut proven, &self.transport).await.map_err(Fault::SignIn)?);
            let response = self.attempt(proven, idle).await?;
            if is_repeat || !matches!(response.status(), StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
                return Ok(response);
            }
            // A token can end before its time: it may be revoked, or the machine may have slept.
            identity.forget().await;
            is_repeat = true;
        }
    }

    async fn attempt(&self, request: Request<Bytes>, idle: Duration) -> Result<Response<Body>, Fault> {
        let response = timeout(idle, self.transport.send(request)).await;
        response.map_err(|_| Fault::Idle(idle))?.map_err(Fault::Unreachable)
    }
}
