//! The `buffaly` command: a thin host around the library.

mod activity;
mod args;
mod commands;
mod failure;
mod follow;
mod hint;
mod host;
mod input;
mod markdown;
mod paths;
mod progress;
mod project;
mod prompt;
mod report;
mod settings;
mod signals;
mod store;
mod terminal;

use std::{process::ExitCode, time::Duration};

use failure::Failure;
use report::report;

fn main() -> ExitCode {
    let args = args::Args::read();
    let ran = tokio::runtime::Runtime::new().map_err(Failure::from).and_then(|tokio| {
        #[cfg(unix)]
        tokio.spawn(signals::suspend_between_writes());
        let ran = tokio.block_on(commands::run(args));
        // Dropping the tasks ends the commands that tools still run. A thread that reads the
        // terminal is not worth waiting for.
        tokio.shutdown_timeout(Duration::from_millis(500));
        ran
    });
    terminal::clear_passing();
    ran.map_or_else(report, |()| ExitCode::SUCCESS)
}
