//! What the tests share. [`simulate`] runs a test in a [`World`]: one store, one scripted model and
//! any number of [`Process`]es. Afterwards it checks every session's invariants.

mod context;
mod invariants;
mod probe;
mod watch;
mod world;

use std::{
    sync::mpsc::{self, RecvTimeoutError},
    time::Duration,
};

pub(crate) use buffaly_core::testing::check_timeline;
pub(crate) use context::*;
pub(crate) use watch::*;
pub(crate) use world::{KEY, Process, World, profile, with_limits};

pub(crate) const SECOND: Duration = Duration::from_secs(1);
pub(crate) const MINUTE: Duration = Duration::from_secs(60);

/// Ends a test that waits for something which never comes.
const SIMULATED_LIMIT: Duration = Duration::from_secs(2 * 3600);
/// Ends a test that spins, and so keeps simulated time from passing.
const REAL_LIMIT: Duration = Duration::from_secs(120);

/// Runs a test on paused time, which jumps ahead whenever every task waits.
pub(crate) fn simulate(test: impl AsyncFnOnce(&World) + Send + 'static) {
    run(tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true), test);
}

/// Runs a test on real time and several threads. Paused time would not wait for a thread.
pub(crate) fn on_threads(test: impl AsyncFnOnce(&World) + Send + 'static) {
    run(tokio::runtime::Builder::new_multi_thread().enable_time().worker_threads(3), test);
}

fn run(builder: &mut tokio::runtime::Builder, test: impl AsyncFnOnce(&World) + Send + 'static) {
    let (runtime, (alive, ended)) = (builder.build().unwrap(), mpsc::channel::<()>());
    let name = std::thread::current().name().unwrap_or_default().to_owned();
    let thread = std::thread::Builder::new().name(name).spawn(move || {
        let _alive = alive;
        runtime.block_on(async {
            let world = World::new();
            if tokio::time::timeout(SIMULATED_LIMIT, test(&world)).await.is_err() {
                panic!("the test hangs; the store holds {:#?}", world.outline().await);
            }
            world.check().await;
        });
    });
    assert_ne!(ended.recv_timeout(REAL_LIMIT), Err(RecvTimeoutError::Timeout), "the test spins or blocks");
    thread.unwrap().join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
}
