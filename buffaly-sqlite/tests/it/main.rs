//! The SQLite store through its public API, and the conformance suite on it and on broken stores.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "a test fails by panicking")]

mod audit;
mod broken;
mod child;
mod cost;
mod damage;
mod data;
mod failures;
mod full_disk;
#[cfg(unix)]
mod identity;
mod kills;
mod ledger;
mod opening;
mod processes;
mod shop;
mod support;
mod takeover;
mod truncation;

mod memory {
    buffaly_core::store_conformance!(async { buffaly_core::store::MemoryStore::new() });
}

mod sqlite {
    buffaly_core::store_conformance!(async {
        let place = crate::support::Place::new();
        (place.open().await, place)
    });
}
