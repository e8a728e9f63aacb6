//! Undoes a patch that failed or was interrupted, or clears away after one that is complete. Both can be repeated.
//!
//! Whatever can write to the workspace can forge a journal, so one that is found there is believed only so far: it
//! reaches no file that is protected, lies outside, needs a person, or holds other text than the journal says.

use std::{
    ffi::OsStr,
    io::{self, ErrorKind, Read},
};

use buffaly_core::tool::ToolError;
use cap_std::fs::Dir;

use super::journal::{DONE, Journal, Step, content, write};
use crate::confine::{self, PATCH_FILES, Place, Scope};

/// More than the steps of the largest patch take.
const LARGEST_JOURNAL: u64 = 4 << 20;

/// Waits for any patch in progress, and deals with one that a crash has left. It fails once if that needs telling.
pub(crate) fn recover(scope: &Scope) -> Result<(), ToolError> {
    match settle(scope) {
        Ok(left) if left.is_empty() => Ok(()),
        Ok(left) => Err(format!("an earlier patch was interrupted. {} Nothing else was done.", except(&left)).into()),
        Err(error) => Err(format!(
            "cannot undo the interrupted patch that `{PATCH_FILES}` lists: {error}. \
             Tell the user to put that right, or to delete that file and check the others."
        )
        .into()),
    }
}

/// Says what [`undo`] left.
pub(super) fn except(left: &[String]) -> String {
    format!("It was undone, except for {}. Check that, and tell the user.", left.join(", "))
}

fn settle(scope: &Scope) -> io::Result<Vec<String>> {
    let Some(journal) = Journal::abandoned(scope)? else { return Ok(Vec::new()) };
    let mut bytes = Vec::new();
    (&journal.file).take(LARGEST_JOURNAL).read_to_end(&mut bytes)?;
    let first_line = bytes.split(|&byte| byte == b'\n').next().unwrap_or_default();
    // Nothing is touched before the list is whole.
    let steps: Vec<Step> = serde_json::from_slice(first_line).unwrap_or_default();
    let reach = |step: &Step| scope.locate(step.path.to_str()?).ok().filter(|place| place.path() == step.path);
    let places: Vec<_> = steps.iter().map(reach).collect();
    let steps = places.iter().zip(&steps).filter_map(|(place, step)| Some((place.as_ref()?, step)));
    let is_made =
        |(place, step): (&Place, &Step)| in_folder(scope, place, content).is_ok_and(|now| now.flatten() == step.after);
    let left = if bytes.ends_with(DONE.as_bytes()) || steps.clone().all(is_made) {
        finish(scope, steps).map(|()| Vec::new())
    } else {
        undo(scope, steps, |place| !scope.needs_a_person(place))
    }?;
    journal.remove().map(|()| left)
}

pub(super) fn finish<'a>(scope: &Scope, steps: impl Iterator<Item = (&'a Place, &'a Step)>) -> io::Result<()> {
    for (place, step) in steps {
        in_folder(scope, place, |folder, _| discard(folder, &step.backup()))?;
    }
    Ok(())
}

/// Puts back what it may. Names the other files that the patch has changed, or may have.
pub(super) fn undo<'a>(
    scope: &Scope,
    steps: impl Iterator<Item = (&'a Place, &'a Step)>,
    may_change: impl Fn(&Place) -> bool,
) -> io::Result<Vec<String>> {
    let mut left = Vec::new();
    for (place, step) in steps {
        let restore = |folder: &Dir, name: &OsStr| {
            let has = |name: String| folder.symlink_metadata(name).is_ok_and(|metadata| metadata.is_file());
            let now = content(folder, name)?;
            let is_made =
                now != step.before && if step.before.is_some() { has(step.backup()) } else { !has(step.draft()) };
            if !is_made {
                discard(folder, &step.backup())?;
            } else if now.is_some() && now != step.after || !may_change(place) {
                let backup = step.before.map(|_| format!(" (its earlier text is beside it, in `{}`)", step.backup()));
                left.push(format!("`{place}`{}", backup.unwrap_or_default()));
            } else if step.before.is_some() {
                write(|| folder.rename(step.backup(), folder, name))?;
            } else {
                write(|| folder.remove_file(name))?;
            }
            discard(folder, &step.draft())?;
            write(|| confine::sync_folder(folder))
        };
        in_folder(scope, place, restore)?;
        for folder in place.folders().take(step.new_folders) {
            // One that holds other files stays. The last step that made it removes it.
            let _ = in_folder(scope, &folder, |parent, name| parent.remove_dir(name));
        }
    }
    Ok(left)
}

/// Works on a file in its folder. Gives nothing if there is no such folder.
fn in_folder<T>(
    scope: &Scope,
    place: &Place,
    work: impl FnOnce(&Dir, &OsStr) -> io::Result<T>,
) -> io::Result<Option<T>> {
    let Some((parent, name)) = place.split() else { return Ok(None) };
    match scope.open_folder(&parent) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        folder => work(&folder?, name).map(Some),
    }
}

fn discard(folder: &Dir, name: &str) -> io::Result<()> {
    if folder.symlink_metadata(name).is_ok() { write(|| folder.remove_file(name)) } else { Ok(()) }
}
