//! The sample of format 1 that was read from the SQL Server store's tables.

use buffaly_core::{Result, store::CommitId};
use buffaly_sqlserver::SqlServerStore;
use tiberius::{Client, Config};
use tokio::net::TcpStream;
use tokio_util::compat::TokioAsyncReadCompatExt;

use crate::sample::Sample;

const TABLES: [&str; 8] =
    ["charges", "charge_sums", "entries", "inbox", "mail_keys", "session_values", "sessions", "migrations"];

#[tokio::test]
#[ignore = "needs BUFFALY_TEST_SQLSERVER"]
async fn the_rows_open_whole_after_the_migration_and_continue() -> Result<()> {
    let server = std::env::var("BUFFALY_TEST_SQLSERVER").expect("BUFFALY_TEST_SQLSERVER must be an ADO.NET string");
    // The bare driver has no TLS in this build.
    let config = Config::from_ado_string(&format!("{server};Encrypt=DANGER_PLAINTEXT")).unwrap();
    let tcp = TcpStream::connect(config.get_addr()).await.unwrap();
    let mut admin = Client::connect(config, tcp.compat()).await.unwrap();
    let (sample, schema) = (Sample::of_format(1), format!("test_{}", &CommitId::random().to_string()[24..]));
    let mut run = async |sql: String| drop(admin.simple_query(sql).await.unwrap().into_results().await.unwrap());
    run(sample.text("sqlserver.sql").replace("buffaly", &schema)).await;
    run(sample.text("sqlserver-rows.sql").replace("[buffaly].", &format!("[{schema}]."))).await;

    let continued = sample.continues(SqlServerStore::builder(&server).schema(&schema).connect().await?).await;
    let tables = TABLES.map(|table| format!("DROP TABLE {schema}.{table};")).concat();
    run(format!("DROP VIEW {schema}.timeline; {tables} DROP SCHEMA {schema};")).await;
    continued
}
