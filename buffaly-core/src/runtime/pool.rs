//! Which workers may run a session.
//!
//! A store knows one pool name for each session. It is the profile's name, so that only workers
//! with that profile claim it, followed by `@` and the host's pool if it has one. A session with a binding
//! has `@`, a digest of that and `:` in front.

use super::roster::listed_as;
use crate::base::{Result, id, json};
use crate::record::Binding;
use crate::record::entry::SessionCreated;

const MARK: char = '@';

pub(super) fn check(pool: &str) -> Result<()> {
    id::check_name("pool", pool, 100)
}

pub(super) fn stored(profile: &str, pool: Option<&str>, binding: &Binding) -> String {
    let name = pool.map_or_else(|| profile.to_owned(), |pool| format!("{profile}{MARK}{pool}"));
    if binding.is_empty() { name } else { format!("{MARK}{:016x}:{name}", json::digest(&[&json::to_text(binding)])) }
}

/// The name for a session as it now is, in the host's pool that this other name has.
pub(super) fn fitting(session: &SessionCreated, other: &str) -> String {
    stored(&listed_as(&session.profile, &session.lineage), parts(other).1, &session.binding)
}

/// The profile's name, and the host's pool.
pub(super) fn parts(stored: &str) -> (&str, Option<&str>) {
    let name = stored.strip_prefix(MARK).and_then(|bound| bound.split_once(':')).map_or(stored, |(_, name)| name);
    name.split_once(MARK).map_or((name, None), |(profile, pool)| (profile, Some(pool)))
}
