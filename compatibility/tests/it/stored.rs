//! The samples of format 1 that need no server.

use std::collections::BTreeSet;

use buffaly_core::{
    Result,
    search::{SearchIndex, Volumes},
    store::MemoryStore,
};
use buffaly_semdb::{Query, SemDb, Sessions, SqliteIndex};
use buffaly_sqlite::SqliteStore;
use buffaly_sqlserver::SqlServerStore;

use crate::sample::{KINDS, Sample};

#[test]
fn the_samples_have_every_kind_of_entry() {
    let sample = Sample::format_1();
    let kinds: BTreeSet<_> = sample.exports.iter().flat_map(|export| &export.records).map(|one| &*one.kind).collect();
    assert_eq!(kinds, KINDS.split_whitespace().collect());
}

#[tokio::test]
async fn the_database_opens_whole_and_continues() -> Result<()> {
    let (sample, folder) = (Sample::format_1(), tempfile::tempdir().unwrap());
    sample.continues(SqliteStore::open(sample.copy("agents.db", folder.path())).await?).await
}

#[tokio::test]
async fn the_exports_restore_whole_and_continue() -> Result<()> {
    let (sample, store) = (Sample::format_1(), MemoryStore::new());
    sample.restore(store.clone()).await?;
    sample.continues(store).await
}

#[tokio::test]
async fn the_search_index_opens_and_finds() -> Result<()> {
    let (sample, folder) = (Sample::format_1(), tempfile::tempdir().unwrap());
    let store = SqliteStore::open(sample.copy("agents.db", folder.path())).await?;
    let index = SqliteIndex::new(sample.copy("search.db", folder.path()));
    let volumes = index.volumes(Volumes::default()).await?;
    assert!(volumes.iter().any(|volume| volume.session.key.as_str() == "Client B" && volume.passages > 0));
    let history = SemDb::builder(store, index).build();
    let found = history.search(&Sessions::all(&Default::default()), &Query::new("carrier")).await?;
    assert!(found.hits[0].text.contains("The carrier is slow."), "{found:?}");
    Ok(())
}

#[test]
fn the_first_migration_of_sql_server_is_unchanged() {
    assert!(SqlServerStore::ddl("buffaly").unwrap().contains(&Sample::format_1().text("sqlserver.sql")));
}
