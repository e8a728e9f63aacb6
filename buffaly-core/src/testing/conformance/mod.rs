//! The store conformance suite, which [`store_conformance!`](crate::store_conformance) stamps on a store.
//!
//! It checks the contract of [`Store`] and nothing more, so it runs unchanged on any store and on
//! that store's own clock. It cannot see whether a write would survive a power cut, or how a store
//! reports a full disk or a lost connection: test those yourself.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "a check fails by panicking")]

mod atomicity;
mod checks;
mod claims;
mod inbox;
mod leases;
mod ledger;
mod listing;
mod purge;
mod reading;
mod subject;
mod tenants;
mod values;

use std::{sync::Arc, time::Duration};

use futures::future::LocalBoxFuture;
use subject::Subject;

use crate::storage::Store;

/// Defines a test for each guarantee of [`Store`](crate::store::Store), in a module named `conformance`.
///
/// The argument is a future that gives an empty store, or a pair of the store and a guard, such as
/// a temporary folder, that is dropped after it. Each test evaluates the argument afresh on a tokio
/// runtime of its own. Tests run in parallel, so their stores must share no sessions.
///
/// ```
/// use buffaly_core::{store::MemoryStore, store_conformance};
///
/// store_conformance!(async { MemoryStore::new() });
/// # fn main() {}
/// ```
///
/// Attributes before the argument go on every test. Call the macro once in a module.
///
/// ```
/// # use buffaly_core::{store::MemoryStore, store_conformance};
/// # async fn store_in_a_new_schema() -> (MemoryStore, ()) { (MemoryStore::new(), ()) }
/// store_conformance!(#[ignore = "needs a database server"] store_in_a_new_schema());
/// # fn main() {}
/// ```
#[macro_export]
macro_rules! store_conformance {
    (@after [$($attributes:tt)*] #[$next:meta] $($rest:tt)+) => {
        $crate::store_conformance!(@after [$($attributes)* #[$next]] $($rest)+);
    };
    (@after $attributes:tt $fixture:expr $(,)?) => {
        #[cfg_attr(not(test), allow(dead_code))]
        fn run_conformance_check(name: &str) {
            $crate::testing::conformance::run(name, async { $fixture.await });
        }

        mod conformance {
            $crate::__store_checks!(tests $attributes);
        }
    };
    (@after $($other:tt)*) => {
        compile_error!("expected a future that gives a store, such as `async { MemoryStore::new() }`");
    };
    ($($arguments:tt)+) => {
        $crate::store_conformance!(@after [] $($arguments)+);
    };
}

/// What the argument of [`store_conformance!`](crate::store_conformance) gives.
#[doc(hidden)]
#[diagnostic::on_unimplemented(message = "`{Self}` is neither a `Store` nor a pair of a `Store` and a guard")]
pub trait Fixture {
    type Guard;
    fn split(self) -> (Arc<dyn Store>, Self::Guard);
}

impl<S: Store> Fixture for S {
    type Guard = ();
    fn split(self) -> (Arc<dyn Store>, ()) {
        (Arc::new(self), ())
    }
}

impl<S: Store, G> Fixture for (S, G) {
    type Guard = G;
    fn split(self) -> (Arc<dyn Store>, G) {
        (Arc::new(self.0), self.1)
    }
}

type Check = fn(Subject) -> LocalBoxFuture<'static, ()>;

const CHECKS: &[(&str, Check)] = crate::__store_checks!(table []);

/// Turns a store that hangs into a failure.
const TIME_LIMIT: Duration = Duration::from_secs(300);

/// Runs the check named `group::check`, and panics if it fails.
#[doc(hidden)]
pub fn run(name: &str, fixture: impl Future<Output: Fixture>) {
    let (_, check) = CHECKS.iter().find(|(known, _)| *known == name).expect("no check has this name");
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        let (store, _guard) = fixture.await.split();
        tokio::time::timeout(TIME_LIMIT, check(Subject(store))).await.expect("the store did not answer");
    });
}
