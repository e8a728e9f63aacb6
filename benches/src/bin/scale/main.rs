//! Scenarios of size: each prints its figures, and fails if the work was not all done. See `docs/performance.md`.

mod age;
mod chat;
mod companions;
mod counted;
mod idle;
mod postgres;
mod process;
mod sandbox;
mod tenants;
mod waiting;

use std::{fmt::Display, process::ExitCode, str::FromStr};

use benches::{Outcome, option};

const USAGE: &str = "usage: scale age [--entries 1300000]
       scale idle [--sessions 100000]
       scale waiting [--sessions 5000] [--delay-ms 12000]
       scale companions [--turns 100]
       scale chat [--streams 5000] [--replies 50] [--turns 20000]
       scale tenants [--tenants 10000] [--turns 1000000] [--sessions 100000]
       scale sandbox [--files 100000]
       scale postgres [--sessions 1000]";

/// The number after a flag, which must be above 0.
fn number(flag: &str, default: usize) -> Outcome<usize> {
    Ok(if std::env::args().any(|given| given == flag) {
        required::<std::num::NonZero<usize>>(flag)?.get()
    } else {
        default
    })
}

fn required<T: FromStr<Err: Display>>(flag: &str) -> Outcome<T> {
    let text = option(flag).ok_or_else(|| format!("{flag} needs a value"))?;
    Ok(text.parse().map_err(|fault| format!("{flag} cannot be {text:?}: {fault}"))?)
}

fn megabytes(bytes: u64) -> f64 {
    bytes as f64 / 1e6
}

#[tokio::main]
async fn main() -> ExitCode {
    let outcome = match std::env::args().nth(1).unwrap_or_default().as_str() {
        "age" => age::run().await,
        "idle" => idle::run().await,
        "waiting" => waiting::run(),
        "companions" => companions::run().await,
        "chat" => chat::run().await,
        "tenants" => tenants::run().await,
        "sandbox" => sandbox::run().await,
        "postgres" => postgres::run().await,
        // The processes that those start.
        idle::HOST => idle::host().await,
        waiting::HOST => waiting::host().await,
        chat::HOST => chat::host().await,
        postgres::WORKER => postgres::worker().await,
        _ => Err(USAGE.into()),
    };
    outcome.inspect_err(|error| eprintln!("{error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
