//! What the conformance suite cannot see of the ledger: that there is one, its files and its upgrade.

use std::fs;

use buffaly_core::{
    ErrorKind, Tenant, Timestamp,
    store::{Charge, Counts, Labels, MemoryStore, Store, SumUsage},
};
use buffaly_sqlite::SqliteStore;

use crate::support::*;

fn charge(tenant: &str, label: &str) -> Charge {
    let labels = Labels::from_array([label; 4].map(String::from));
    Charge::new(Tenant::new(tenant).unwrap(), Timestamp::now(), labels, Counts::from_array([1; 10]))
}

async fn requests(store: &impl Store) -> u64 {
    store.usage(SumUsage::new(None)).await.unwrap().iter().map(|total| total.counts.requests).sum()
}

#[tokio::test]
async fn the_store_in_memory_has_a_ledger() {
    let store = MemoryStore::new();
    store.add_charges(vec![charge("a", "x")]).await.unwrap();
    assert_eq!(requests(&store).await, 1);
}

#[tokio::test]
async fn purged_charges_are_in_no_file_after_a_wipe() {
    let place = Place::new();
    let store = place.open().await;
    let charges = (0..500).flat_map(|number| [charge("secret", &format!("secret {number}")), charge("kept", "x")]);
    store.add_charges(charges.collect()).await.unwrap();
    let is_in_a_file = || place.snapshot().values().any(|bytes| String::from_utf8_lossy(bytes).contains("secret"));
    assert!(is_in_a_file());
    store.purge_charges(&Tenant::new("secret").unwrap()).await.unwrap();
    store.wipe().await.unwrap();
    assert!(!is_in_a_file());
    assert_eq!(requests(&store).await, 500);
}

/// A database as version 1 of the schema left it, changed by a script.
async fn of_version_1(script: &str) -> Place {
    let place = Place::new();
    leased(&place.open().await, "s").await;
    let undo = "DROP TABLE charges; DROP TABLE charge_sums; PRAGMA user_version = 1;";
    place.sql().execute_batch(&format!("{undo} {script}")).unwrap();
    place
}

#[tokio::test]
async fn stores_that_open_version_1_together_give_it_one_ledger() {
    let place = of_version_1("").await;
    let (store, other) = tokio::join!(place.open(), place.open());
    let mut commit = appending(&store.claim(claim()).await.unwrap()[0], 0, "1");
    commit.charges.push(charge("a", "x"));
    store.commit(commit).await.unwrap();
    assert_eq!(requests(&other).await, 1);
}

#[tokio::test]
async fn a_damaged_database_of_version_1_is_refused_and_not_upgraded() {
    let place = of_version_1("DROP TABLE inbox").await;
    let before = fs::read(&place.path).unwrap();
    assert_eq!(SqliteStore::open(&place.path).await.unwrap_err().kind(), ErrorKind::Corrupt);
    assert!(fs::read(&place.path).unwrap() == before);
}
