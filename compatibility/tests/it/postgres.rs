//! The sample of format 1 that was dumped from PostgreSQL.

use buffaly_core::{Result, store::CommitId};
use buffaly_postgres::PostgresStore;
use tokio_postgres::NoTls;

use crate::sample::Sample;

#[tokio::test]
#[ignore = "needs BUFFALY_TEST_POSTGRES"]
async fn the_dump_opens_whole_and_continues() -> Result<()> {
    let url = std::env::var("BUFFALY_TEST_POSTGRES").expect("BUFFALY_TEST_POSTGRES must be a postgres:// URL");
    let (admin, connection) = tokio_postgres::connect(&url, NoTls).await.unwrap();
    tokio::spawn(connection);
    let (sample, schema) = (Sample::of_format(1), format!("test_{}", CommitId::random()).replace('-', ""));
    admin.batch_execute(&sample.text("postgres.sql").replace("format_1", &schema)).await.unwrap();
    let continued = sample.continues(PostgresStore::builder(&url).schema(&schema).connect().await?).await;
    admin.batch_execute(&format!("DROP SCHEMA {schema} CASCADE")).await.unwrap();
    continued
}
