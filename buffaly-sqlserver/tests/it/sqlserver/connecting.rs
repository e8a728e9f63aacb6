//! Connection strings, signing in and their errors, against listeners that each test starts.

use std::time::Duration;

use buffaly_core::{Error, ErrorKind};
use buffaly_sqlserver::SqlServerStore;
use tokio::{io::AsyncWriteExt, net::TcpListener};

use super::support::{listen, packet};

/// A PRELOGIN reply from a server that cannot encrypt.
const NO_ENCRYPTION: [u8; 15] = [4, 1, 0, 15, 0, 0, 0, 0, 1, 0, 6, 0, 1, 0xff, 2];

/// Accepts a connection, answers its PRELOGIN, and gives the packet that follows.
async fn answer(listener: &TcpListener, reply: &[u8]) -> Option<Vec<u8>> {
    let (mut socket, _) = listener.accept().await.unwrap();
    packet(&mut socket).await.unwrap();
    socket.write_all(reply).await.unwrap();
    packet(&mut socket).await
}

async fn login(listener: &TcpListener) -> Vec<u8> {
    assert_eq!(answer(listener, &NO_ENCRYPTION).await, None, "the first try must insist on TLS");
    answer(listener, &NO_ENCRYPTION).await.unwrap()
}

/// Whether a login holds this text. `mask` is how TDS writes each byte of it.
fn holds(login: &[u8], text: &str, mask: fn(u8) -> u8) -> bool {
    let bytes: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).map(mask).collect();
    login.windows(bytes.len()).any(|window| window == bytes)
}

#[tokio::test]
async fn both_forms_give_the_server_the_same_login() {
    let (listener, port) = listen().await;
    for text in [
        format!(
            "Data Source=tcp:127.0.0.1,{port}; Initial Catalog=my db;UID=ann;PWD='p;''@/é' ;Encrypt=no;Schema=s_1;"
        ),
        format!("server=127.0.0.1,{port};database=my db;user id=ann;password=\"p;'@/é\";encrypt=Optional;schema=s_1"),
        format!("sqlserver://ann:p%3B'%40%2F%C3%A9@127.0.0.1:{port}/my%20db?encrypt=false&schema=s_1&max_pool_size=2"),
    ] {
        let (result, login) = tokio::join!(SqlServerStore::connect(&text), login(&listener));
        assert!(holds(&login, "ann", |byte| byte) && holds(&login, "my db", |byte| byte), "{text}");
        assert!(holds(&login, "p;'@/é", |byte| byte.rotate_left(4) ^ 0xa5), "{text}");
        let error = result.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unavailable);
        assert!(error.to_string().contains(&format!("127.0.0.1,{port} (database my db, schema s_1)")), "{error}");
    }
}

#[tokio::test]
async fn a_bad_string_is_invalid_and_its_password_is_not_shown() {
    let (_listener, port) = listen().await;
    let ado = |rest| format!("Server=127.0.0.1,{port};User ID=ann;{rest}");
    for text in [
        "hunter2".into(),
        "User ID=ann;Password=hunter2".into(),
        "Server=127.0.0.1,hunter2".into(),
        ado("Password='hunter2"),
        ado("Password='a'hunter2"),
        ado("Password=a;hunter2=b"),
        ado("Password=a;hunter2"),
        ado("Password=hunter2;Encrypt=maybe"),
        ado("Password=hunter2;Encrypt=strict;TrustServerCertificate=true"),
        ado("Password=hunter2;Max Pool Size=0"),
        ado("Password=hunter2;Schema=a]b"),
        ado("Password=hunter2;TrustServerCertificateCA=missing.pem"),
        ado("Database=agents Password=hunter2"),
        ado("Database=agents,PWD = hunter2"),
        format!("sqlserver://127.0.0.1:{port}/agents;user=ann;password=hunter2"),
        format!("sqlserver://ann@127.0.0.1:{port}/agents&password=hunter2"),
        format!("mysql://ann:hunter2@127.0.0.1:{port}"),
        format!("sqlserver://ann:1/hunter2@127.0.0.1:{port}"),
        format!("sqlserver://ann:hunter2%ff@127.0.0.1:{port}"),
        format!("sqlserver://127.0.0.1:{port};password=hunter2"),
    ] {
        let builder = SqlServerStore::builder(&text);
        let shown = format!("{builder:?}");
        let error = builder.connect().await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Invalid, "{text}: {error}");
        assert!(!format!("{shown} {error:?}").contains("hunter2"), "{shown} {error:?}");
    }
}

#[tokio::test]
async fn a_pool_size_or_timeout_out_of_range_is_invalid() {
    let (_listener, port) = listen().await;
    let builder = || SqlServerStore::builder(&format!("sqlserver://ann:secret@127.0.0.1:{port}"));
    for builder in [
        builder().pool_size(0),
        builder().pool_size(usize::MAX),
        builder().connect_timeout(Duration::ZERO),
        builder().request_timeout(Duration::ZERO),
    ] {
        assert_eq!(builder.connect().await.unwrap_err().kind(), ErrorKind::Invalid);
    }
}

#[tokio::test]
async fn by_default_no_login_goes_to_a_server_that_cannot_encrypt() {
    let (listener, port) = listen().await;
    let text = format!("sqlserver://ann:secret@127.0.0.1:{port}");
    let (result, sent) = tokio::join!(SqlServerStore::connect(&text), answer(&listener, &NO_ENCRYPTION));
    let error = result.unwrap_err();
    assert_eq!((error.kind(), sent), (ErrorKind::Unauthorized, None));
    assert!(error.to_string().contains("Encrypt=false"), "{error}");
}

#[tokio::test]
async fn a_server_that_is_silent_or_speaks_another_protocol_is_unavailable() {
    let (listener, port) = listen().await;
    let builder = SqlServerStore::builder(&format!("sqlserver://ann:secret@127.0.0.1:{port}"));
    for reply in [&b"HTTP/1.1 400 Bad Request\r\n\r\n"[..], &[4, 1, 0, 0, 0, 0, 0, 0], &[4, 1, 0, 8, 0, 0, 0, 0]] {
        let (result, _) = tokio::join!(builder.clone().connect(), answer(&listener, reply));
        assert_eq!(result.unwrap_err().kind(), ErrorKind::Unavailable);
    }
    let error = builder.connect_timeout(Duration::from_millis(50)).connect().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unavailable);
    assert!(error.to_string().contains("did not answer in 50ms"), "{error}");
}

#[tokio::test]
async fn an_access_token_goes_into_the_login_and_a_failure_to_get_one_is_passed_on() {
    let (listener, port) = listen().await;
    let builder = SqlServerStore::builder(&format!("sqlserver://127.0.0.1:{port}?encrypt=false"));
    let with_token = builder.clone().access_token(async || Ok("a-token".into()));
    let (_, login) = tokio::join!(with_token.connect(), login(&listener));
    assert!(holds(&login, "a-token", |byte| byte));

    let expired = builder.access_token(async || Err(Error::new(ErrorKind::Unauthorized, "no token")));
    assert_eq!(expired.connect().await.unwrap_err().kind(), ErrorKind::Unauthorized);
}

#[test]
fn the_ddl_names_the_schema_and_takes_only_plain_names() {
    let ddl = SqlServerStore::ddl("Support_2").unwrap();
    assert!(ddl.contains("CREATE TABLE [Support_2].sessions") && !ddl.contains("buffaly"));
    for name in ["", "1st", "a b", "a]", "a'", "é", &"a".repeat(64)] {
        assert_eq!(SqlServerStore::ddl(name).unwrap_err().kind(), ErrorKind::Invalid, "{name}");
    }
}
