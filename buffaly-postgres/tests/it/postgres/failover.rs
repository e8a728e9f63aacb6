//! Connection strings with several hosts.

use std::{io::ErrorKind::WouldBlock, iter, net::TcpListener, time::Duration};

use buffaly_core::{
    ErrorKind,
    store::{List, Store},
};
use buffaly_postgres::{PostgresStore, PostgresStoreBuilder};
use futures::StreamExt;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::support::*;

/// The system accepts connections for it, and nobody answers them.
struct Silent(TcpListener);

impl Silent {
    fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        Self(listener)
    }

    fn port(&self) -> u16 {
        self.0.local_addr().unwrap().port()
    }

    /// How many have connected since this was last asked.
    fn callers(&self) -> usize {
        iter::repeat_with(|| self.0.accept())
            .take_while(|call| !matches!(call, Err(e) if e.kind() == WouldBlock))
            .count()
    }

    fn before_the_server(&self, place: &Place) -> PostgresStoreBuilder {
        let (host, port) = address();
        place.builder(&format!("host=127.0.0.1,{host}&port={},{port}&target_session_attrs=read-write", self.port()))
    }
}

#[tokio::test]
async fn the_host_after_a_silent_one_is_tried_and_its_refusal_is_the_error() {
    let (first, last) = (Silent::new(), Silent::new());
    let second = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let ports = format!("{},{},{}", first.port(), second.local_addr().unwrap().port(), last.port());
    let builder = PostgresStore::builder(&format!("host=127.0.0.1,127.0.0.1,127.0.0.1 port={ports} sslmode=require"));
    tokio::spawn(async move {
        let mut socket = second.accept().await.unwrap().0;
        socket.read_exact(&mut [0; 8]).await.unwrap();
        socket.write_all(b"N").await.unwrap();
    });
    let error = builder.connect_timeout(Duration::from_secs(1)).connect().await.unwrap_err();
    assert_eq!((error.kind(), first.callers(), last.callers()), (ErrorKind::Unauthorized, 1, 1), "{error}");
}

#[tokio::test]
#[ignore = "needs BUFFALY_TEST_POSTGRES"]
async fn a_silent_first_host_delays_only_the_first_connection() {
    let (silent, place) = (Silent::new(), Place::new());
    let store = silent.before_the_server(&place).connect_timeout(Duration::from_secs(3)).connect().await.unwrap();
    let mut changes = store.changes().unwrap();
    until_listening(&place, &mut changes).await;
    store.enqueue(mail("s", "k")).await.unwrap();
    assert_eq!(changes.next().await, Some(id("s")));
    assert_eq!(silent.callers(), 1);
}

#[tokio::test]
#[ignore = "needs BUFFALY_TEST_POSTGRES"]
async fn a_silent_host_does_not_take_all_of_a_requests_time() {
    let (silent, (_, place)) = (Silent::new(), fresh().await);
    let builder = silent.before_the_server(&place).connect_timeout(LONG).request_timeout(Duration::from_secs(6));
    assert_eq!(builder.connect().await.unwrap().list(List::new(1)).await.unwrap(), []);
}
