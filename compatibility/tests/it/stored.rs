//! The samples of each format that need no server.

use buffaly_core::{
    Result,
    search::{SearchIndex, Volumes},
    store::MemoryStore,
};
use buffaly_semdb::{Query, SemDb, Sessions, SqliteIndex};
use buffaly_sqlite::SqliteStore;
use buffaly_sqlserver::SqlServerStore;

use crate::sample::{FORMATS, Sample, kinds_of_format};

#[test]
fn the_samples_have_every_kind_of_entry() {
    for format in 1..=FORMATS {
        assert_eq!(Sample::of_format(format).kinds(), kinds_of_format(format));
    }
}

#[tokio::test]
async fn the_database_opens_whole_and_continues() -> Result<()> {
    for sample in (1..=FORMATS).map(Sample::of_format) {
        let folder = tempfile::tempdir().unwrap();
        sample.continues(SqliteStore::open(sample.copy("agents.db", folder.path())).await?).await?;
    }
    Ok(())
}

#[tokio::test]
async fn the_exports_restore_whole_and_continue() -> Result<()> {
    for sample in (1..=FORMATS).map(Sample::of_format) {
        let store = MemoryStore::new();
        sample.restore(store.clone()).await?;
        sample.continues(store).await?;
    }
    Ok(())
}

#[tokio::test]
async fn the_search_index_opens_and_finds() -> Result<()> {
    let (sample, folder) = (Sample::of_format(1), tempfile::tempdir().unwrap());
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
    assert!(SqlServerStore::ddl("buffaly").unwrap().contains(&Sample::of_format(1).text("sqlserver.sql")));
}
