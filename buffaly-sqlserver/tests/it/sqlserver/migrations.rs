//! Creating the tables, and refusing those that this release cannot use.

use buffaly_core::{
    ErrorKind,
    store::{CommitId, List, Store},
};
use buffaly_sqlserver::SqlServerStore;
use futures::future::join_all;

use super::support::*;

#[tokio::test]
#[ignore = "needs BUFFALY_TEST_SQLSERVER"]
async fn ten_stores_that_start_at_once_share_one_set_of_tables() {
    let schema = Schema::new();
    let stores = join_all((0..10).map(|_| schema.store())).await;
    for (number, store) in stores.iter().enumerate() {
        store.enqueue(creating(&number.to_string())).await.unwrap();
    }
    assert_eq!(stores[0].list(List::new(100)).await.unwrap().len(), 10);
}

#[tokio::test]
#[ignore = "needs BUFFALY_TEST_SQLSERVER"]
async fn after_the_ddl_a_user_needs_only_rights_on_rows() {
    let (schema, mut admin) = (Schema::new(), Admin::connect().await);
    let name = &schema.0;
    let password = format!("Aa1-{}", CommitId::random());
    admin.run(&format!("CREATE LOGIN {name} WITH PASSWORD = '{password}'")).await;
    admin.run(&format!("CREATE USER {name} FOR LOGIN {name}")).await;
    let text = format!("{};User ID={name};Password={password};Schema={name}", server());
    let before = SqlServerStore::connect(&text).await.map(drop);

    for _ in 0..2 {
        admin.run(&SqlServerStore::ddl(name).unwrap()).await;
    }
    admin.run(&format!("GRANT SELECT, INSERT, UPDATE, DELETE ON SCHEMA::{name} TO {name}")).await;
    let after = async { SqlServerStore::connect(&text).await?.enqueue(creating("s")).await }.await;

    admin.drop_user(name).await;
    assert!(before.is_err(), "the user could create the tables");
    assert!(!after.unwrap().duplicate);
}

#[tokio::test]
#[ignore = "needs BUFFALY_TEST_SQLSERVER"]
async fn a_newer_schema_is_refused_and_takes_no_more_writes() {
    let schema = Schema::new();
    let store = schema.store().await;
    let lease = leased(&store, "s").await;
    store.enqueue(creating("due")).await.unwrap();
    let before = store.list(List::new(10)).await.unwrap();
    Admin::connect().await.run(&format!("INSERT INTO {}.migrations (version) VALUES (99)", schema.0)).await;
    let error = schema.builder().connect().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Incompatible);
    assert!(error.to_string().contains("version 99"), "{error}");

    for error in [
        store.enqueue(creating("new")).await.unwrap_err(),
        store.claim(claim()).await.unwrap_err(),
        store.commit(appending(&lease, 0, 1)).await.unwrap_err(),
        store.commit(appending(&lease, 0, 100)).await.unwrap_err(),
        store.purge(&lease.session).await.unwrap_err(),
    ] {
        assert_eq!(error.kind(), ErrorKind::Incompatible, "{error}");
    }
    assert_eq!(store.list(List::new(10)).await.unwrap(), before);
}

#[tokio::test]
#[ignore = "needs BUFFALY_TEST_SQLSERVER"]
async fn another_applications_table_is_refused_and_a_failed_migration_leaves_nothing() {
    let (schema, mut admin) = (Schema::new(), Admin::connect().await);
    admin.run(&format!("CREATE SCHEMA {}", schema.0)).await;
    admin.run(&format!("CREATE TABLE {}.inbox (theirs int)", schema.0)).await;
    let error = schema.builder().connect().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Corrupt, "{error}");

    admin.run(&format!("DROP TABLE {}.inbox", schema.0)).await;
    schema.store().await.enqueue(creating("s")).await.unwrap();
}
