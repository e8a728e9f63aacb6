//! Explains a path that did not work, with what the next call needs.

use std::{
    io::{self, ErrorKind},
    path::Path,
};

use buffaly_core::tool::ToolError;

use super::nearby::{self, Likeness};
use crate::confine::{self, Place, Scope};

/// What a tool wants with a path.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Read,
    Write,
    Edit,
    Patch,
    List,
    Search,
}

impl Purpose {
    fn verb(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::Edit => "edit",
            Self::Patch => "patch",
            Self::List => "list",
            Self::Search => "search",
        }
    }
}

/// Like [`Scope::locate`], but a refusal names the file that was probably meant.
pub(super) fn locate(scope: &Scope, path: &str, purpose: Purpose) -> Result<Place, ToolError> {
    let problem = match scope.locate_inside(path)? {
        None => confine::outside(path),
        // A write would make the placeholder's folders and report success.
        Some(place) if is_placeholder(scope, &place) => {
            format!("`{path}` is not a real path. Paths are relative to the workspace.")
        }
        Some(place) => return Ok(place),
    };
    let advice = match purpose {
        Purpose::Write => to_create(scope, path).map(|place| format!("For a file there, use the path `{place}`.")),
        _ => Some(alternatives(scope, Path::new(path), &Place::default(), purpose)),
    };
    Err([problem].into_iter().chain(advice).collect::<Vec<_>>().join(" ").into())
}

/// Like [`Place::failure`], but shows what there is where the place is missing or is a folder.
pub(super) fn failure(scope: &Scope, place: &Place, purpose: Purpose, error: &io::Error) -> ToolError {
    let reason = match error.kind() {
        ErrorKind::NotFound if purpose != Purpose::Write => {
            format!("it does not exist. {}", alternatives(scope, place.path(), &nearest_folder(scope, place), purpose))
        }
        ErrorKind::IsADirectory => format!("it is a folder. Name a file. {}", nearby::contents(scope, place)),
        _ => return place.failure(purpose.verb(), error),
    };
    format!("cannot {} `{place}`: {reason}", purpose.verb()).into()
}

fn alternatives(scope: &Scope, wanted: &Path, folder: &Place, purpose: Purpose) -> String {
    let (likeness, similar) = nearby::look_alikes(scope, wanted, folder).unzip();
    let found = match similar {
        Some(similar) => format!("Did you mean {}?", similar.join(" or ")),
        None => nearby::contents(scope, folder),
    };
    let otherwise = match purpose {
        _ if likeness == Some(Likeness::SameName) => "",
        Purpose::Edit => " To create a file, use write_file.",
        Purpose::Patch => " To create a file, use `*** Add File:`.",
        Purpose::List | Purpose::Search if wanted.to_string_lossy().contains('*') => {
            " Wildcards go in glob, not in path."
        }
        Purpose::List | Purpose::Search => " Leave out path to cover the whole workspace.",
        Purpose::Read | Purpose::Write => "",
    };
    found + otherwise
}

fn is_folder(scope: &Scope, place: &Place) -> bool {
    scope.metadata(place).is_ok_and(|metadata| metadata.is_dir())
}

fn nearest_folder(scope: &Scope, place: &Place) -> Place {
    let mut folder = Place::default();
    for name in place.path() {
        let child = folder.child(name);
        if !is_folder(scope, &child) {
            break;
        }
        folder = child;
    }
    folder
}

/// How many of the first names stand for a folder without naming it, as in `path/to/a` or `~/a`.
fn placeholder_names(names: &[&str]) -> usize {
    match names {
        ["path", "to", "your" | "the", _, ..] => 3,
        ["path", "to", _, ..] => 2,
        [first, _, ..] if *first == "~" || first.starts_with("path_to_") => 1,
        [first, _, ..] if first.starts_with('<') && first.ends_with('>') => 1,
        _ => 0,
    }
}

fn is_placeholder(scope: &Scope, place: &Place) -> bool {
    let path = place.to_string();
    let names: Vec<_> = path.split('/').collect();
    placeholder_names(&names) > 0 && nearest_folder(scope, place) == Place::default()
}

/// What follows a placeholder, or else the longest end of the path whose folder is in the workspace.
fn to_create(scope: &Scope, path: &str) -> Option<Place> {
    let names: Vec<_> = path.split(['/', '\\']).filter(|name| !matches!(*name, "" | "." | "..")).collect();
    let from = |start: usize| scope.locate(&names[start..].join("/")).ok();
    match placeholder_names(&names) {
        0 => (names.len().saturating_sub(8)..names.len()).filter_map(from).find(|place| {
            place.split().is_some_and(|(folder, _)| is_folder(scope, &folder)) && !is_folder(scope, place)
        }),
        skipped => from(skipped),
    }
}
