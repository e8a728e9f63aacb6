//! The unified diff that a person sees before a file is changed.

use std::time::Duration;

use buffaly_core::secrets::holds_a_private_key;
use similar::TextDiff;

use super::{
    edit,
    text::{self, Encoding},
};
use crate::confine::{Place, Scope};

/// After this the diff is still right, but longer than it need be.
const PATIENCE: Duration = Duration::from_secs(1);

/// What is said in place of any diff, if a file may hold credentials. `path` may be a link that leads to `place`.
///
/// Ask this before the change is worked out: even whether that succeeds would tell something of the file.
pub(super) fn withheld(scope: &Scope, path: &str, place: &Place) -> Option<String> {
    let has_key = |bytes: Vec<u8>| Encoding::of(&bytes).decode(&bytes).is_ok_and(|text| holds_a_private_key(&text));
    let is_secret = scope.ask_if_secret(path, place).is_err()
        || !scope.is_cleared(place) && edit::read_whole(scope, place).is_ok_and(has_key);
    is_secret.then(|| format!("{} may hold credentials, so no diff is shown.\n", name(place)))
}

/// The change of one file, given its bytes before and after. A side on which it does not exist is `None`.
pub(super) fn unified(scope: &Scope, place: &Place, old: Option<&[u8]>, new: Option<&[u8]>) -> String {
    let name = name(place);
    let [from, to] = [("a", old), ("b", new)]
        .map(|(folder, side)| side.map_or_else(|| "/dev/null".to_owned(), |_| format!("{folder}/{name}")));
    let [Some(before), Some(after)] = [old, new].map(|side| shown(scope, side.unwrap_or_default())) else {
        return format!("--- {from}\n+++ {to}\nIt is not text, so no lines are shown.\n");
    };
    // The crate's own splitting also ends a line at a lone CR, which no other tool here does.
    let [before, after] = [&before, &after].map(|side| side.split_inclusive('\n').collect::<Vec<_>>());
    let diff = TextDiff::configure().timeout(PATIENCE).newline_terminated(true).diff_slices(&before, &after);
    let hunks = diff.unified_diff().to_string();
    let remark = if hunks.is_empty() && old.is_some() && new.is_some() { "No visible text changes.\n" } else { "" };
    format!("--- {from}\n+++ {to}\n{hunks}{remark}")
}

/// A diff splits and marks lines, after which the runtime would not know every secret.
fn shown(scope: &Scope, bytes: &[u8]) -> Option<String> {
    let decoded = Encoding::of(bytes).decode(bytes).ok().filter(|decoded| text::require_text(decoded).is_ok())?;
    Some(text::show(&text::scrub(scope, &decoded)).into_owned())
}

/// A line break in a name must not pass for a line of the diff.
fn name(place: &Place) -> String {
    place.to_string().replace('\n', "\\n")
}
