//! The PostgreSQL store, through its public API. `scripts/postgres/run.py` provides the server that most tests need.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "a test fails by panicking")]

/// Gives every test a prefix, by which a run of the whole workspace can choose them.
mod postgres {
    mod broken;
    mod certificates;
    mod contention;
    mod data;
    mod failover;
    mod failures;
    mod hints;
    mod ledger;
    mod migrations;
    mod pooled;
    mod relay;
    mod settings;
    mod support;
    mod tls;

    buffaly_core::store_conformance!(
        #[ignore = "needs BUFFALY_TEST_POSTGRES"]
        support::fresh()
    );
}
