//! A test cannot give a name several addresses, so these begin after the lookup.

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpSocket},
};

use super::*;

/// A PRELOGIN reply from a server that cannot encrypt.
const NO_ENCRYPTION: [u8; 15] = [4, 1, 0, 15, 0, 0, 0, 0, 1, 0, 6, 0, 1, 0xff, 2];

/// Reaches a server whose name has three other addresses: two that are silent, and between them one that is closed.
/// Says whether the port that it gives is the server's.
async fn reach(encrypt: &str) -> Outcome<bool> {
    let listen = async || TcpListener::bind("127.0.0.1:0").await;
    let (first, third, server, closed) = (listen().await?, listen().await?, listen().await?, TcpSocket::new_v4()?);
    closed.bind(SocketAddr::from(([127, 0, 0, 1], 0)))?;
    let live = server.local_addr()?;
    let addresses = vec![first.local_addr()?, closed.local_addr()?, third.local_addr()?, live];
    tokio::spawn(async move {
        while let Ok((mut socket, _)) = server.accept().await {
            if socket.read(&mut [0; 4096]).await.is_ok() {
                let _ = socket.write_all(&NO_ENCRYPTION).await;
            }
        }
    });
    let settings = Settings::parse(&format!("Server=localhost;Encrypt={encrypt}")).map_err(Fault::Refused)?;
    let connector = Connector::new(settings).map_err(Fault::Refused)?;
    let (_, port) = within(Duration::from_secs(60), connector.reach("localhost", addresses, None)).await?;
    Ok(port == live.port())
}

#[tokio::test]
async fn the_address_that_answers_is_used_whatever_comes_before_it() {
    let outcome = reach("false").await;
    assert!(matches!(outcome, Ok(true)), "{outcome:?}");
}

#[tokio::test]
async fn a_refusal_is_not_hidden_by_addresses_that_are_silent() {
    let outcome = reach("true").await;
    assert!(matches!(outcome, Err(Fault::Unencrypted)), "{outcome:?}");
}
