//! Names to offer in place of a wrong one. All come from a [`Walk`], which passes over what is protected.

use std::{cmp::Reverse, ops::ControlFlow, path::Path};

use cap_std::fs::FileType;

use super::walk::{Reach, Walk};
use crate::{
    confine::{Place, Scope},
    line::one_line,
};

const MOST_ENTRIES: usize = 20;
const MOST_LOOK_ALIKES: usize = 3;
const LONGEST_NAME: usize = 200;

/// How close a name is to the wanted one, closest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Likeness {
    SameName,
    /// It differs only in case, spaces or punctuation.
    SameLetters,
    /// It differs only in its extension.
    SameStem,
    Misspelt,
}

/// A sentence that lists the folder's own entries.
pub(super) fn contents(scope: &Scope, folder: &Place) -> String {
    let mut names = Vec::new();
    let mut walk = Walk::all(scope, folder).reach(Reach::OneLevel);
    let walked = walk.run(|place, kind| {
        names.push(quoted(&place, kind));
        if names.len() > MOST_ENTRIES { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    let subject = if *folder == Place::default() { "The workspace".into() } else { format!("`{folder}`") };
    match names.len() {
        0 if walked.is_err() => format!("{subject} cannot be listed."),
        0 if walk.ignored() > 0 => format!("{subject} holds only what git ignores."),
        0 => format!("{subject} is empty."),
        1..=MOST_ENTRIES => format!("{subject} holds {}.", names.join(", ")),
        _ => format!("{subject} holds {} and more.", names[..MOST_ENTRIES].join(", ")),
    }
}

/// The few paths whose names are most like the wanted one, from `folder` and from the whole workspace.
pub(super) fn look_alikes(scope: &Scope, wanted: &Path, folder: &Place) -> Option<(Likeness, Vec<String>)> {
    // A model may write a Windows path on any platform.
    let wanted = wanted.to_string_lossy().replace('\\', "/");
    let wanted = Path::new(&wanted);
    let name = wanted.file_name()?.to_string_lossy();
    let mut found = Vec::new();
    // The folder comes by itself too, since git may ignore it or it may lie beyond a glance.
    for (start, reach) in [(folder, Reach::OneLevel), (&Place::default(), Reach::Glance)] {
        let _ = Walk::all(scope, start).reach(reach).run(|place, kind| {
            let other = place.path().file_name().unwrap_or_default().to_string_lossy();
            // A link may lead to what is refused, so only its target is worth offering.
            if let Some(likeness) = likeness(&name, &other).filter(|_| !kind.is_symlink()) {
                let folders = wanted.iter().rev().zip(place.path().iter().rev()).skip(1);
                let shared = folders.take_while(|(wanted, real)| wanted == real).count();
                let shown = quoted(&place, kind) + &odd_characters(&name, &other);
                found.push((likeness, Reverse(shared), place.path().iter().count(), shown));
            }
            ControlFlow::Continue(())
        });
    }
    found.sort();
    found.dedup();
    let best = found.first()?.0;
    let closest = found.into_iter().take_while(|(likeness, ..)| *likeness == best);
    Some((best, closest.take(MOST_LOOK_ALIKES).map(|(.., shown)| shown).collect()))
}

pub(super) fn quoted(place: &Place, kind: FileType) -> String {
    format!("`{}{}`", one_line(&place.to_string(), LONGEST_NAME), if kind.is_dir() { "/" } else { "" })
}

fn likeness(wanted: &str, real: &str) -> Option<Likeness> {
    let letters = |name: &str| name.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
    let stem = |name: &str| letters(&Path::new(name).file_stem().unwrap_or_default().to_string_lossy());
    if wanted == real {
        return Some(Likeness::SameName);
    }
    let (typed, other) = (letters(wanted), letters(real));
    let slips = (typed.chars().count() / 5).min(2);
    if typed.is_empty() {
        None
    } else if typed == other {
        Some(Likeness::SameLetters)
    } else if stem(wanted) == stem(real) {
        Some(Likeness::SameStem)
    } else {
        let is_close = typed.len().abs_diff(other.len()) <= 2 * slips && strsim::osa_distance(&typed, &other) <= slips;
        is_close.then_some(Likeness::Misspelt)
    }
}

/// Points out what a reader cannot see, such as a narrow space or an accent that is a character of its own.
fn odd_characters(wanted: &str, real: &str) -> String {
    let odd = real.chars().find(|&c| !c.is_ascii() && !c.is_alphanumeric() && !wanted.contains(c));
    odd.map(|c| format!(" (with the character U+{:04X})", u32::from(c))).unwrap_or_default()
}
