//! Commands that a message tells the user to run.

use std::{path::Path, sync::OnceLock};

use crate::{args::Flags, store::Location, terminal::quoted};

/// The flags without which another command would look for the sessions somewhere else.
static PLACE: OnceLock<String> = OnceLock::new();
static POOL: OnceLock<String> = OnceLock::new();

pub(crate) fn remember(flags: &Flags) {
    let store = flags.store.as_deref().and_then(|store| match Location::parse(store, Path::new("")) {
        Ok(Location::Sqlite(_)) => Some(quoted(store)),
        // A server's address may hold a password.
        _ if std::env::var("BUFFALY_STORE").is_ok_and(|inherited| inherited == store) => None,
        _ => Some("ADDRESS".to_owned()),
    });
    let config = flags.config.as_ref().map(|file| quoted(&file.to_string_lossy()));
    let given = [("config", config), ("store", store), ("tenant", flags.tenant.as_deref().map(quoted))];
    PLACE.get_or_init(|| given.into_iter().filter_map(|(flag, value)| Some(format!(" --{flag} {}", value?))).collect());
    if let Some(pool) = &flags.pool {
        POOL.get_or_init(|| pool.clone());
    }
}

/// A command line to paste, which reaches the same store and tenant as this one. `name` may have flags.
pub(crate) fn command(name: &str, operands: &[&str]) -> String {
    let place = PLACE.get().map_or("", String::as_str);
    let words: String = operands.iter().map(|operand| format!(" {}", quoted(operand))).collect();
    if operands.iter().any(|operand| operand.starts_with('-')) {
        format!("buffaly {name}{place} --{words}")
    } else {
        format!("buffaly {name}{words}{place}")
    }
}

/// Runs what is due in a session's pool.
pub(crate) fn work(pool: Option<&str>) -> String {
    command("work --until-idle", &[]) + &pool_flag(pool)
}

/// Starts a worker that stays, in a session's pool.
pub(crate) fn worker(pool: Option<&str>) -> String {
    command("work", &[]) + &pool_flag(pool)
}

/// Goes on with what this process has run.
pub(crate) fn own_work() -> String {
    work(POOL.get().map(String::as_str))
}

fn pool_flag(pool: Option<&str>) -> String {
    pool.map(|pool| format!(" --pool {}", quoted(pool))).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    #[test]
    fn the_address_of_a_server_is_never_repeated() {
        let line = ["buffaly", "sessions", "--store", "postgres://me:hunter2@db.invalid/x", "--tenant", "a b"];
        super::remember(&crate::args::Args::parse_from(line).flags);
        assert_eq!(super::work(None), "buffaly work --until-idle --store ADDRESS --tenant 'a b'");
    }
}
