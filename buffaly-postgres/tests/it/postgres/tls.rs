//! The modes of TLS. `BUFFALY_TEST_POSTGRES_CA` is the authority of a certificate that names only localhost.

use std::{env, fs};

use buffaly_core::{ErrorKind, Result};
use buffaly_postgres::PostgresStore;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpListener,
};

use super::support::*;

/// Whether the server says that the connection is encrypted.
async fn is_encrypted(host: &str, settings: &str) -> Result<bool> {
    let place = Place::new();
    let _store = place.builder(&format!("host={host}&{settings}")).connect().await?;
    let from = "pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE ssl AND application_name = '@'";
    Ok(place.count(from).await == 1)
}

#[tokio::test]
#[ignore = "needs BUFFALY_TEST_POSTGRES and BUFFALY_TEST_POSTGRES_CA"]
async fn each_mode_checks_what_it_does_in_libpq() {
    let (ours, stranger) = (env::var("BUFFALY_TEST_POSTGRES_CA").unwrap(), tempfile::NamedTempFile::new().unwrap());
    fs::write(&stranger, rcgen::generate_simple_self_signed(["localhost".into()]).unwrap().cert.pem()).unwrap();
    let (theirs, refused) = (stranger.path().display(), Err(ErrorKind::Unauthorized));
    for (host, settings, expected) in [
        ("127.0.0.1", "sslmode=disable".into(), Ok(false)),
        ("127.0.0.1", "sslmode=prefer".into(), Ok(true)),
        ("127.0.0.1", "sslmode=require&channel_binding=require".into(), Ok(true)),
        ("127.0.0.1", format!("sslmode=verify-ca&sslrootcert={ours}"), Ok(true)),
        ("localhost", format!("sslmode=verify-full&sslrootcert={ours}"), Ok(true)),
        ("127.0.0.1", format!("sslmode=verify-full&sslrootcert={ours}"), refused),
        ("localhost", format!("sslmode=verify-full&sslrootcert={theirs}"), refused),
        ("127.0.0.1", format!("sslmode=verify-ca&sslrootcert={theirs}"), refused),
        ("localhost", format!("sslmode=require&sslrootcert={theirs}"), refused),
        ("localhost", "sslrootcert=system".into(), refused),
    ] {
        let outcome = is_encrypted(host, &settings).await;
        assert_eq!(outcome.as_ref().copied().map_err(|error| error.kind()), expected, "{host} {settings}: {outcome:?}");
    }
}

#[tokio::test]
async fn a_server_without_tls_gets_no_login_when_it_is_remote_or_tls_is_required() {
    for settings in ["host=127.0.0.1 sslmode=require", "host=db.example.invalid hostaddr=127.0.0.1"] {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("{settings} port={} user=me password=secret", listener.local_addr().unwrap().port());
        let server = async {
            let (mut socket, mut rest) = (listener.accept().await.unwrap().0, Vec::new());
            socket.read_exact(&mut [0; 8]).await.unwrap();
            socket.write_all(b"N").await.unwrap();
            socket.read_to_end(&mut rest).await.unwrap()
        };
        let (connected, bytes_sent) = tokio::join!(PostgresStore::connect(&url), server);
        assert_eq!((connected.unwrap_err().kind(), bytes_sent), (ErrorKind::Unauthorized, 0));
    }
}
