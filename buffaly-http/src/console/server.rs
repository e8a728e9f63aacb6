//! Accepting connections. Unlike axum's own server, this one bounds those that never send a request.

use std::{pin::pin, sync::Arc};

use axum::{Router, serve::Listener};
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    server::graceful::GracefulShutdown,
    service::TowerToHyperService,
};
use tokio::{net::TcpListener, sync::Semaphore};

use crate::Limits;

/// The connections beyond the limit of requests, on which a client can still be told of that limit.
const SPARE_CONNECTIONS: usize = 100;

pub(super) async fn serve(mut listener: TcpListener, app: Router, limits: &Limits, shutdown: impl Future<Output = ()>) {
    let places =
        Arc::new(Semaphore::new(limits.requests.saturating_add(SPARE_CONNECTIONS).min(Semaphore::MAX_PERMITS)));
    let (mut http, open, mut shutdown) = (http1::Builder::new(), GracefulShutdown::new(), pin!(shutdown));
    http.timer(TokioTimer::new()).header_read_timeout(limits.client_timeout);
    loop {
        // This `accept` waits out errors, such as a lack of file descriptors.
        let next = async { (Arc::clone(&places).acquire_owned().await, Listener::accept(&mut listener).await.0) };
        let (place, connection) = tokio::select! {
            next = next => next,
            () = &mut shutdown => break,
        };
        // Otherwise the system holds a small delta back until the last has been acknowledged.
        let _ = connection.set_nodelay(true);
        let served = open.watch(http.serve_connection(TokioIo::new(connection), TowerToHyperService::new(app.clone())));
        tokio::spawn(async move { (served.await, place) });
    }
    drop(listener);
    open.shutdown().await;
}
