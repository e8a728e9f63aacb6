//! Tests of the SQL Server store. Those that need a server take an ADO.NET string from `BUFFALY_TEST_SQLSERVER`.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "a test fails by panicking")]

/// Gives every test a prefix, by which a run of the whole workspace can choose them.
mod sqlserver {
    mod certificates;
    mod connecting;
    mod data;
    mod failures;
    mod ledger;
    mod migrations;
    mod support;

    buffaly_core::store_conformance!(
        #[ignore = "needs BUFFALY_TEST_SQLSERVER"]
        async {
            let schema = support::Schema::new();
            (schema.store().await, schema)
        }
    );
}
