//! After a search that found nothing, looks for the nearest one that would find something.
//!
//! It gives only names of files. Their text may lie outside the path that a policy allowed.

use std::ops::ControlFlow;

use regex::bytes::{Regex, RegexSet};

use super::{
    nearby::quoted,
    text::Lines,
    walk::{Reach, Walk},
};
use crate::confine::{Place, Scope};

const MOST_FILES: usize = 5;
const LARGEST_FILE: u64 = 1 << 20;
const READ_IT: &str = "Call read_file to see the text.";
const SHORTEST_WORD: usize = 4;

/// A sentence on where in the whole workspace the pattern, or a looser one, has matches.
pub(super) fn pattern(scope: &Scope, regex: &Regex) -> Option<String> {
    let patterns = looser(regex.as_str());
    let set = RegexSet::new(&patterns).ok()?;
    let (mut files, mut named) = (vec![Vec::new(); patterns.len()], Vec::new());
    let _ = Walk::all(scope, &Place::default()).reach(Reach::Glance).run(|place, kind| {
        if kind.is_file() {
            if let Some(index) = strictest_match(scope, &place, &set) {
                files[index].push(quoted(&place, kind));
            }
            if regex.is_match(place.to_string().as_bytes()) {
                named.push(quoted(&place, kind));
            }
        }
        if files[0].len() > MOST_FILES { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    match files.iter().position(|files| !files.is_empty()) {
        Some(0) => Some(format!("Without path and glob, it matches in {}. {READ_IT}", some_of(&files[0]))),
        _ if !named.is_empty() => Some(format!("It matches the name of {}: use read_file.", some_of(&named))),
        Some(index) => {
            Some(format!("The pattern `{}` matches in {}. {READ_IT}", patterns[index], some_of(&files[index])))
        }
        None => None,
    }
}

/// A sentence on what the glob matches in the whole workspace.
pub(super) fn glob(scope: &Scope, glob: &str) -> Option<String> {
    let (root, mut found) = (Place::default(), Vec::new());
    let _ = Walk::new(scope, &root, Some(glob)).ok()?.reach(Reach::Glance).run(|place, kind| {
        found.push(quoted(&place, kind));
        if found.len() > MOST_FILES { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    (!found.is_empty()).then(|| format!("Without path, it matches {}.", some_of(&found)))
}

/// The pattern itself, in any case, as literal text, and its longest word.
fn looser(pattern: &str) -> Vec<String> {
    let bare = pattern.trim_start_matches("(?i)");
    // The letter of an escape such as `\b` is no part of the word after it.
    let pieces = bare.split('\\').enumerate().map(|(n, piece)| piece.get(n.min(1)..).unwrap_or(piece));
    let words = pieces.flat_map(|piece| piece.split(|c: char| !c.is_alphanumeric() && c != '_'));
    let word = words.max_by_key(|word| word.len()).filter(|word| word.len() >= SHORTEST_WORD);
    let mut patterns = vec![pattern.to_owned(), format!("(?i){bare}"), regex::escape(bare)];
    patterns.extend(word.map(|word| format!("(?i){word}")));
    patterns
}

fn strictest_match(scope: &Scope, place: &Place, set: &RegexSet) -> Option<usize> {
    let mut lines = Lines::open(scope, place).ok().filter(|lines| lines.file_size() <= LARGEST_FILE)?;
    let mut strictest = None;
    while strictest != Some(0)
        && let Ok(Some(line)) = lines.next()
    {
        if set.is_match(line.content()) {
            strictest = set.matches(line.content()).into_iter().chain(strictest).min();
        }
    }
    strictest
}

fn some_of(names: &[String]) -> String {
    let more = if names.len() > MOST_FILES { " and more" } else { "" };
    names[..names.len().min(MOST_FILES)].join(", ") + more
}
