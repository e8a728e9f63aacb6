//! What the conformance suite cannot see of the ledger: its locks, and the upgrade that adds it.

use std::time::Duration;

use buffaly_core::{
    Seq, Tenant, Timestamp,
    store::{Charge, Commit, CommitId, Counts, Labels, Lease, List, Store, SumUsage},
};
use buffaly_sqlserver::SqlServerStore;
use futures::future::join_all;
use tokio::time::timeout;

use super::support::*;

fn charging(lease: &Lease) -> Commit {
    let (at, counts) = (Timestamp::from_unix_millis(5), Counts::from_array([1; 10]));
    let mut commit = Commit::new(lease, Seq(0));
    commit.charges.push(Charge::new(Tenant::default(), at, Labels::default(), counts));
    commit
}

async fn requests(store: &SqlServerStore) -> u64 {
    store.usage(SumUsage::new(None)).await.unwrap().iter().map(|total| total.counts.requests).sum()
}

/// A schema that the script of version 1 alone has made, with one session that is due.
async fn of_version_1(admin: &mut Admin) -> Schema {
    let schema = Schema::new();
    let ddl = SqlServerStore::ddl(&schema.0).unwrap();
    admin.run(&format!("{} COMMIT TRANSACTION;", ddl.split_once("-- Version 2").unwrap().0)).await;
    let session = format!(
        "INSERT INTO {}.sessions (name, tenant, session_key, incarnation, pool, reader_version, head, last_position, due,
             abandoned, last_commit, summary)
         VALUES (0x610073, N'a', N's', N'{}', 0x01, 1, 0, 0, 0, 0, N'', N'{{}}')",
        schema.0,
        CommitId::random()
    );
    admin.run(&session).await;
    schema
}

#[tokio::test]
#[ignore = "needs BUFFALY_TEST_SQLSERVER"]
async fn a_commit_waits_for_no_other_writer_of_its_sums() {
    let (schema, mut rival) = (Schema::new(), Admin::connect().await);
    let (store, other) = (schema.store().await, schema.store().await);
    let (ours, theirs) = (leased(&store, "ours").await, leased(&other, "theirs").await);
    for _ in 0..3 {
        other.commit(charging(&theirs)).await.unwrap();
    }
    assert_eq!(rival.run(&format!("SELECT 1 FROM {}.charge_sums", schema.0)).await, 3);
    rival.run(&format!("BEGIN TRANSACTION; UPDATE {}.charge_sums SET requests = requests + 100", schema.0)).await;
    let made = timeout(Duration::from_secs(20), store.commit(charging(&ours))).await;
    rival.run("COMMIT TRANSACTION").await;
    made.expect("it waited").unwrap();
    assert_eq!(requests(&store).await, 104);
}

#[tokio::test]
#[ignore = "needs BUFFALY_TEST_SQLSERVER"]
async fn stores_that_open_version_1_together_give_it_one_ledger_and_its_session_goes_on() {
    let schema = of_version_1(&mut Admin::connect().await).await;
    let stores = join_all((0..4).map(|_| schema.store())).await;
    stores[0].commit(charging(&stores[0].claim(claim()).await.unwrap()[0])).await.unwrap();
    assert_eq!(requests(&stores[1]).await, 1);
    assert_eq!(stores[2].list(List::new(10)).await.unwrap()[0].session.key.as_str(), "s");
}

#[tokio::test]
#[ignore = "needs BUFFALY_TEST_SQLSERVER"]
async fn the_upgrade_from_version_1_keeps_a_user_working_without_a_new_grant() {
    let mut admin = Admin::connect().await;
    let schema = of_version_1(&mut admin).await;
    let (name, password) = (&schema.0, format!("Aa1-{}", CommitId::random()));
    admin.run(&format!("CREATE LOGIN {name} WITH PASSWORD = '{password}'")).await;
    admin.run(&format!("CREATE USER {name} FOR LOGIN {name}")).await;
    admin.run(&format!("GRANT SELECT, INSERT, UPDATE, DELETE ON SCHEMA::{name} TO {name}")).await;
    let text = format!("{};User ID={name};Password={password};Schema={name}", server());
    let before = SqlServerStore::connect(&text).await.map(drop);

    for _ in 0..2 {
        admin.run(&SqlServerStore::ddl(name).unwrap()).await;
    }
    let after = async {
        let store = SqlServerStore::connect(&text).await?;
        store.commit(charging(&store.claim(claim()).await?[0])).await?;
        store.usage(SumUsage::new(None)).await
    };
    let after = after.await;

    admin.drop_user(name).await;
    assert!(before.is_err(), "the user could create the tables");
    assert_eq!(after.unwrap()[0].counts.requests, 1);
}
