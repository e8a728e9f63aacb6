//! Commands that a message tells the user to run.

use std::{path::Path, sync::OnceLock};

use crate::{args::Flags, store::Location, terminal::quoted};

/// The flags without which another command would look for the sessions somewhere else.
static PLACE: OnceLock<String> = OnceLock::new();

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
}

/// A command line to paste, which reaches the same store and tenant as this one.
pub(crate) fn command(words: &[&str]) -> String {
    let words: Vec<_> = words.iter().copied().map(quoted).collect();
    format!("buffaly {}{}", words.join(" "), PLACE.get().map_or("", String::as_str))
}

pub(crate) fn work() -> String {
    command(&["work", "--until-idle"])
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    #[test]
    fn the_address_of_a_server_is_never_repeated() {
        let line = ["buffaly", "sessions", "--store", "postgres://me:hunter2@db.invalid/x", "--tenant", "a b"];
        super::remember(&crate::args::Args::parse_from(line).flags);
        assert_eq!(super::work(), "buffaly work --until-idle --store ADDRESS --tenant 'a b'");
    }
}
