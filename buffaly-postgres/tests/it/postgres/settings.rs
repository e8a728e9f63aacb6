//! Connection strings and the builder.

use std::{error::Error as _, time::Duration};

use buffaly_core::{ErrorKind, store::Store};
use buffaly_postgres::PostgresStore;
use tokio::net::TcpListener;

use super::support::*;

#[tokio::test]
async fn a_wrong_setting_is_invalid_and_never_quoted() {
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = silent.local_addr().unwrap().port();
    let pairs = [
        "password='hunter2",
        "password=a hunter2",
        "password=a hunter2=b",
        "password=hunter2 sslmode=verify",
        "password=hunter2 sslmode=''",
        "password=hunter2 sslmode=require sslrootcert=system",
        "password=hunter2 sslmode=verify-full sslrootcert=missing.pem",
        "password=hunter2 gssencmode=require",
        "password=hunter2 connect_timeout=hunter2",
        "password=hunter2 port=1,2",
        "password=hunter2 port=hunter2",
        "password=hunter2 hostaddr=hunter2",
        "password=hunter2 listen_port=hunter2",
        "password=hunter2 schema=a\"b",
        "password=hunter2 schema=pg_mine",
        "dbname=db;Password=hunter2",
        "user=me,password=hunter2",
    ];
    let logins = ["me:a/hunter2", "me:hunter2/a", "me:hunter2?a=b", "me:1?hunter2", "me:hunter2%ff", "me:hunter2%00"];
    let pairs = pairs.map(|pairs| format!("host=127.0.0.1 port={port} {pairs}"));
    let urls = logins.map(|login| format!("postgres://{login}@127.0.0.1:{port}/db"));
    let others = [
        format!("mysql://me:hunter2@127.0.0.1:{port}/db?a=b"),
        format!("postgres://me@127.0.0.1:{port}/db&password=hunter2"),
    ];
    for text in pairs.into_iter().chain(urls).chain(others) {
        let builder = PostgresStore::builder(&text);
        let error = builder.clone().connect().await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Invalid, "{text}: {error}");
        assert!(!format!("{builder:?} {error} {error:?} {:?}", error.source()).contains("hunter2"), "{error}");
    }
    let empty = PostgresStore::builder(&format!("host=127.0.0.1 port={port}")).pool_size(0);
    assert_eq!(empty.connect().await.unwrap_err().kind(), ErrorKind::Invalid);
}

#[tokio::test]
async fn a_server_that_never_greets_is_unavailable() {
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = silent.local_addr().unwrap();
    let builder = PostgresStore::builder(&format!("postgres://me:hunter2@{address}/db"));
    let error = builder.connect_timeout(Duration::from_millis(200)).connect().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unavailable);
    assert!(error.to_string().contains(&format!("{address}/db")) && !format!("{error:?}").contains("hunter2"));
}

#[tokio::test]
#[ignore = "needs BUFFALY_TEST_POSTGRES"]
async fn a_connection_to_the_server_itself_is_named_buffaly_by_default() {
    let (_, place) = fresh().await;
    on_write(&place, "ASSERT current_setting('application_name') = 'buffaly'").await;
    let store = PostgresStore::connect(&url_with(&format!("schema={}", place.0))).await.unwrap();
    store.enqueue(mail("s", "k")).await.unwrap();
}

#[tokio::test]
#[ignore = "needs BUFFALY_TEST_POSTGRES"]
async fn both_forms_carry_an_awkward_password_and_a_schema() {
    let (place, (host, port)) = (Place::new(), address());
    let name = &place.0;
    admin()
        .await
        .batch_execute(&format!(r"CREATE ROLE {name} SUPERUSER LOGIN PASSWORD 'hunter2 ''\@/é'"))
        .await
        .unwrap();
    let pairs = format!(r"host = {host} port={port} dbname=postgres user={name} password='hunter2 \'\\@/é'");
    let url = format!("postgresql://{name}:hunter2%20'%5C%40%2F%C3%A9@{host}:{port}/postgres?schema=overridden");

    let first = PostgresStore::connect(&format!("{pairs} schema={name}")).await.unwrap();
    let second = PostgresStore::builder(&url).schema(name).connect().await.unwrap();
    first.enqueue(mail("s", "k")).await.unwrap();
    assert!(second.enqueue(mail("s", "k")).await.unwrap().duplicate);
    assert!(!format!("{first:?} {second:?}").contains("hunter2"));

    let refused = PostgresStore::connect(&format!("{pairs} password=hunter2")).await.unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::Unauthorized);
    assert!(!format!("{refused:?}").contains("hunter2"));
}
