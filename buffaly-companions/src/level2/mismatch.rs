//! Where the words of a request and those of the calls do not meet. A small model reads past such differences.

use std::collections::HashSet;

use super::{
    history::{Call, History},
    wording,
};
use crate::text::quote;

/// Words match by this many of their first letters, which covers most endings in most languages.
const STEM: usize = 5;
/// Words that say nothing about what was asked for.
const FILLERS: &str = "the and for with that this then please you your its his her our all also from into them \
    each every any one some sure make can could would tell know when what which find look see get";

/// A change to one item of a list, where another item has more of the request's words.
pub(super) fn other_item(history: &History) -> Option<String> {
    let (asked, calls) = (words(request(history)?), history.own_calls());
    // The lines of a file are no list to choose from.
    let is_listing =
        |call: &Call| call.is_work() && !call.is_change() && call.has_succeeded() && !call.tool.contains("read");
    let fit = |line: &str| words(line).intersection(&asked).count();
    calls.iter().filter(|call| is_listing(call)).find_map(|listing| {
        let lines: Vec<_> = listing.result.lines().collect();
        // An item is changed if a later call has a name or an id that only its line has.
        let change_of = |line: &str| {
            let is_own = |name: &&str| lines.iter().filter(|other| names(other).any(|one| one == *name)).count() == 1;
            let own: Vec<_> = names(line).filter(is_own).collect();
            let is_later = |call: &&Call| call.id > listing.id && call.is_change();
            calls.iter().filter(is_later).find(|call| names(&call.arguments).any(|name| own.contains(&name)))
        };
        let best = lines.iter().max_by_key(|line| fit(line))?;
        let mut changed = lines.iter().filter_map(|line| Some((line, change_of(line)?)));
        let (line, call) = changed.next().filter(|_| changed.next().is_none())?;
        (fit(line) < fit(best)).then(|| {
            format!(
                "{} changed {}, but {} has more words of the request.",
                call.name(),
                quote(line, 160),
                quote(best, 160)
            )
        })
    })
}

/// One sentence for each part of the request, and each number or code in it, of which the calls show no trace.
pub(super) fn untouched(history: &History) -> Vec<String> {
    let Some(request) = request(history).filter(|_| history.own_calls().iter().any(Call::is_change)) else {
        return Vec::new();
    };
    // A quantity or a date, such as `12th`, is often written in another way.
    let has_unit = |name: &str| name.starts_with(|c: char| c.is_ascii_digit()) && name.ends_with(char::is_alphabetic);
    let done: String =
        history.calls.iter().map(|call| format!("{} {} {} ", call.tool, call.arguments, call.result)).collect();
    let seen = words(&done);
    let is_code = |name: &&str| {
        name.len() > 3 && name.contains(|c: char| c.is_ascii_digit()) && !has_unit(name) && !done.contains(name)
    };
    let codes = names(request)
        .filter(is_code)
        .map(|code| format!("The request names {}, and no call has it.", quote(code, 40)));
    let parts = wording::listed_parts(request).into_iter().filter(|part| {
        let own = words(part);
        own.len() > 1 && own.is_disjoint(&seen)
    });
    let parts = parts.map(|part| format!("No call has a word of this part of the request: {}.", quote(part, 120)));
    codes.chain(parts).take(3).collect()
}

/// The turn's request, unless it is so long that most of it will be pasted matter.
fn request(history: &History) -> Option<&str> {
    let own = history.requests.iter().rfind(|one| one.turn == Some(history.turn) && one.origin.is_order())?;
    (own.text.len() <= 400).then_some(&own.text)
}

/// Whole names, paths and ids.
fn names(text: &str) -> impl Iterator<Item = &str> {
    let parts = text.split(|c: char| !c.is_alphanumeric() && !"./_-".contains(c));
    parts.map(|name| name.trim_matches(['.', '-'])).filter(|name| !name.is_empty())
}

fn words(text: &str) -> HashSet<String> {
    let text = text.to_lowercase();
    let tells = |word: &&str| word.chars().count() > 2 && FILLERS.split_whitespace().all(|filler| filler != *word);
    let stem = |word: &str| word.strip_suffix('s').unwrap_or(word).chars().take(STEM).collect();
    text.split(|c: char| !c.is_alphanumeric()).filter(tells).map(stem).collect()
}
