//! What the conformance suite cannot see of the ledger: its locks, and the upgrade that adds it.

use std::time::Duration;

use buffaly_core::{
    ErrorKind, Seq, Tenant, Timestamp,
    store::{Charge, Commit, Counts, Labels, Lease, Store, SumUsage},
};
use buffaly_postgres::PostgresStore;
use tokio::time::timeout;

use super::support::*;

fn charging(lease: &Lease) -> Commit {
    let (at, counts) = (Timestamp::from_unix_millis(5), Counts::from_array([1; 10]));
    let mut commit = Commit::new(lease, Seq(0));
    commit.charges.push(Charge::new(Tenant::default(), at, Labels::default(), counts));
    commit
}

async fn requests(store: &PostgresStore) -> u64 {
    store.usage(SumUsage::new(None)).await.unwrap().iter().map(|total| total.counts.requests).sum()
}

/// The script of version 1 alone.
fn first_ddl(place: &Place) -> String {
    let ddl = PostgresStore::ddl(&place.0).unwrap();
    let second = format!("IF (SELECT version FROM \"{}\".buffaly_version) < 2", place.0);
    format!("{}END $migration$;", ddl.split_once(&second).unwrap().0)
}

#[tokio::test]
#[ignore = "needs BUFFALY_TEST_POSTGRES"]
async fn a_commit_waits_for_no_other_writer_of_its_sums_and_adds_rows_only_beside_one() {
    let (store, place) = fresh().await;
    let lease = leased(&store, "s").await;
    for _ in 0..3 {
        store.commit(charging(&lease)).await.unwrap();
    }
    assert_eq!(place.count("@.charge_sums").await, 3);
    let rival = place.run("BEGIN; UPDATE @.charge_sums SET requests = requests + 100").await;
    for _ in 0..3 {
        timeout(Duration::from_secs(20), store.commit(charging(&lease))).await.expect("it waited").unwrap();
    }
    rival.batch_execute("COMMIT").await.unwrap();
    assert_eq!((place.count("@.charge_sums").await, requests(&store).await), (6, 106));
}

#[tokio::test]
#[ignore = "needs BUFFALY_TEST_POSTGRES"]
async fn a_commit_whose_charges_cannot_be_written_is_not_made() {
    let (store, place) = fresh().await;
    let mut commit = charging(&leased(&store, "s").await);
    commit.summary = Some("changed".into());
    place.run("ALTER TABLE @.charge_sums ADD CHECK (level < 2)").await;
    assert_eq!(store.commit(commit).await.unwrap_err().kind(), ErrorKind::Corrupt);
    assert_eq!((place.count("@.charges").await, place.count("@.sessions WHERE summary = 'changed'").await), (0, 0));
}

#[tokio::test]
#[ignore = "needs BUFFALY_TEST_POSTGRES"]
async fn the_upgrade_from_version_1_keeps_a_role_working_without_a_new_grant() {
    let setups = [
        "{ddl} GRANT USAGE ON SCHEMA @ TO @; GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA @ TO @",
        "CREATE SCHEMA @ AUTHORIZATION @; SET ROLE @; {ddl}",
    ];
    for setup in setups {
        let place = Place::new();
        place.run(&format!("CREATE ROLE @ LOGIN PASSWORD 'p'; {}", setup.replace("{ddl}", &first_ddl(&place)))).await;
        place.run("GRANT SELECT ON @.entries TO PUBLIC").await;
        let builder = place.builder(&format!("user={}&password=p", place.0));
        if setup.contains("GRANT") {
            assert_eq!(builder.clone().connect().await.unwrap_err().kind(), ErrorKind::Unauthorized);
        }
        place.run(&PostgresStore::ddl(&place.0).unwrap().repeat(2)).await;
        let store = builder.connect().await.unwrap();
        store.commit(charging(&leased(&store, "s").await)).await.unwrap();
        assert_eq!(requests(&store).await, 1);
        store.purge_charges(&Tenant::default()).await.unwrap();
        assert_eq!(requests(&store).await, 0);
        assert_eq!(place.count("has_table_privilege('public', '@.charges', 'SELECT') may WHERE may").await, 0);
    }
}

#[tokio::test]
#[ignore = "needs BUFFALY_TEST_POSTGRES"]
async fn after_the_upgrade_a_worker_of_version_1_cannot_write_and_its_session_goes_on() {
    let place = Place::new();
    let old = place.run(&first_ddl(&place)).await;
    let enqueue =
        "SELECT @.enqueue(1, 'default', 's', 'k', '{}', 1, gen_random_uuid(), '', '{}')".replace('@', &place.0);
    old.batch_execute(&enqueue).await.unwrap();
    let store = place.open().await;
    assert_eq!(old.batch_execute(&enqueue).await.unwrap_err().code().unwrap().code(), "BF001");
    store.commit(charging(&store.claim(claim(1)).await.unwrap()[0])).await.unwrap();
    assert_eq!(requests(&store).await, 1);
}
