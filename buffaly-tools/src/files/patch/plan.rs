//! Works out what each file is to hold, under the rules of `write_file` and `edit_file`. It changes nothing.

use std::{collections::BTreeMap, fmt, io};

use buffaly_core::{
    Secrets,
    tool::{ToolError, ToolOutput},
};
use memchr::memmem;

use super::{
    hunks::{self, Miss},
    section::{Action, Hunk, Mark, Section},
    unchanged,
};
use crate::{
    confine::{Place, Scope},
    files::{
        edit,
        faithful::{self, Version},
        paths::{self, Purpose},
        quote,
        text::{self, Encoding},
        write,
    },
};

/// The most that the files of one patch may hold together. A file counts each time that the patch names it.
const MOST_BYTES: usize = 64 << 20;
const MOST_LINES_NAMED: usize = 10;

/// A section, with the places that its paths lead to.
pub(super) struct Target {
    section: Section,
    place: Place,
    destination: Option<Place>,
}

/// One file before and after a patch. `None` means that there is no such file.
pub(super) struct Change {
    pub(super) place: Place,
    pub(super) before: Option<Vec<u8>>,
    pub(super) after: Option<Vec<u8>>,
    /// The file whose permissions it gets: itself, or the one that moves here.
    pub(super) like: Option<Place>,
    /// Whether the model has no older view of it.
    pub(super) is_known: bool,
}

impl Target {
    pub(super) fn places(&self) -> impl Iterator<Item = &Place> {
        [&self.place].into_iter().chain(&self.destination)
    }

    /// Each place, after the path by which the patch names it.
    pub(super) fn files(&self) -> impl Iterator<Item = (&String, &Place)> {
        let destination = if let Action::Move(path) = &self.section.action { Some(path) } else { None };
        [&self.section.path].into_iter().chain(destination).zip(self.places())
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.section.action, &self.destination) {
            (_, Some(destination)) => write!(f, "Moved `{}` to `{destination}`.", self.place),
            (Action::Add, _) => write!(f, "Created `{}`.", self.place),
            (Action::Delete, _) => write!(f, "Deleted `{}`.", self.place),
            _ => write!(f, "Edited `{}`.", self.place),
        }
    }
}

pub(super) fn locate(scope: &Scope, sections: Vec<Section>) -> Result<Vec<Target>, ToolError> {
    let target = |section: Section| {
        let Section { path, action, .. } = &section;
        let place = match action {
            Action::Add => write::locate(scope, path)?,
            _ => paths::locate(scope, path, Purpose::Patch)?,
        };
        // The path leads to the link's target, which is not what was meant.
        if matches!(action, Action::Delete | Action::Move(_)) && scope.is_link(path) {
            return Err(format!("`{path}` is a symbolic link. Delete or move it with a command.").into());
        }
        let destination = if let Action::Move(path) = action { Some(write::locate(scope, path)?) } else { None };
        Ok(Target { destination: destination.filter(|destination| *destination != place), section, place })
    };
    sections.into_iter().map(target).collect::<Result<_, ToolError>>().map_err(unchanged)
}

/// One approval clears every file of the call, so it must give every reason.
pub(super) fn ask_if_needed(scope: &Scope, targets: &[Target]) -> Result<(), ToolError> {
    let files = targets.iter().flat_map(Target::files);
    let asks = files.filter_map(|(path, place)| {
        scope.ask_if_obeyed(path, place).and_then(|()| scope.ask_if_secret(path, place)).err()
    });
    let mut reasons: Vec<_> = asks.map(|ask| ask.to_string()).collect();
    reasons.dedup();
    if reasons.is_empty() { Ok(()) } else { Err(ToolError::needs_approval(reasons.join("; "))) }
}

/// The files that differ once each section has been applied to what those before it left.
pub(super) fn changes(scope: &Scope, targets: &[Target]) -> Result<Vec<Change>, ToolError> {
    let mut plan = Plan { scope, files: BTreeMap::new(), bytes: 0 };
    for target in targets {
        scope.check_cancelled()?;
        plan.add(target)?;
    }
    let changes: Vec<_> = plan.files.into_values().filter(|change| change.before != change.after).collect();
    if changes.is_empty() {
        return Err(
            "The patch would leave every file as it is. Start lines to remove with - and new ones with +.".into()
        );
    }
    Ok(changes)
}

struct Plan<'a> {
    scope: &'a Scope,
    files: BTreeMap<Place, Change>,
    bytes: usize,
}

impl Plan<'_> {
    fn add(&mut self, Target { section, place, destination }: &Target) -> Result<(), ToolError> {
        let (scope, mut file) = (self.scope, self.take(place)?);
        match (&section.action, file.after.take()) {
            (Action::Add, Some(_)) => return Err(exists(place)),
            (Action::Add, None) => {
                let content = edited(scope, place, b"", &section.hunks)?;
                // After a deletion, this replaces a file as `write_file` does.
                let old = file.before.as_deref().unwrap_or_default();
                file.after = Some(write::encode_like(scope, place, old, &String::from_utf8_lossy(&content))?);
            }
            (_, None) => return Err(paths::failure(scope, place, Purpose::Patch, &io::ErrorKind::NotFound.into())),
            (Action::Delete, Some(_)) if !file.is_known => return Err(faithful::stale(place).into()),
            // A unified diff spells out the file that it deletes.
            (Action::Delete, Some(old)) => {
                let rest = edited(scope, place, &old, &section.hunks)?;
                // A byte-order mark may be left.
                let has_text = rest.iter().any(u8::is_ascii_graphic) || rest.len() > 3 && !rest.trim_ascii().is_empty();
                if has_text && section.hunks.iter().any(|hunk| !hunk.lines.is_empty()) {
                    return Err(format!(
                        "the patch deletes `{place}`, but lists only some of its lines. Read it again."
                    )
                    .into());
                }
            }
            (_, Some(old)) => file.after = Some(edited(scope, place, &old, &section.hunks)?),
        }
        if let Some(destination) = destination {
            let mut moved = self.take(destination)?;
            if moved.after.is_some() {
                return Err(exists(destination));
            }
            (moved.after, moved.like, moved.is_known) = (file.after.take(), file.like.clone(), file.is_known);
            self.files.insert(destination.clone(), moved);
        }
        self.files.insert(place.clone(), file);
        Ok(())
    }

    /// A file as the sections so far have left it.
    fn take(&mut self, place: &Place) -> Result<Change, ToolError> {
        let scope = self.scope;
        let file = self.files.remove(place).map_or_else(|| read(scope, place), Ok);
        let file = file.map_err(|error| paths::failure(scope, place, Purpose::Patch, &error))?;
        self.bytes += file.after.as_ref().map_or(0, Vec::len);
        if self.bytes > MOST_BYTES {
            return Err(format!("The patch's files hold over {} MiB. Split it.", MOST_BYTES >> 20).into());
        }
        Ok(file)
    }
}

fn read(scope: &Scope, place: &Place) -> io::Result<Change> {
    let (is_known, before) = match Version::of(scope, place) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => (true, None),
        version => (version?.is_known(scope, place), Some(edit::read_whole(scope, place)?)),
    };
    let like = before.as_ref().map(|_| place.clone());
    Ok(Change { place: place.clone(), after: before.clone(), before, like, is_known })
}

fn exists(place: &Place) -> ToolError {
    format!("`{place}` exists already. Change it with `*** Update File:`, or delete it earlier in the patch.").into()
}

/// A file's bytes with these hunks applied.
fn edited(scope: &Scope, place: &Place, bytes: &[u8], hunks: &[Hunk]) -> Result<Vec<u8>, ToolError> {
    if hunks.iter().all(|hunk| hunk.lines.is_empty()) {
        return Ok(bytes.into());
    }
    let failure = |error| paths::failure(scope, place, Purpose::Patch, &error);
    let encoding = Encoding::of(bytes);
    let text = encoding.decode(bytes).map_err(failure)?;
    text::require_text(&text).map_err(failure)?;
    let [removed, added] = [Mark::Removed, Mark::Added]
        .map(|mark| hunks.iter().flat_map(|hunk| hunk.marked(mark)).collect::<Vec<_>>().join("\n"));
    write::refuse_remarks(&added)?;
    if let Some(stand_in) = faithful::added_stand_in(scope, removed.as_bytes(), &added) {
        return Err(faithful::refusal(&stand_in, "Leave that line as it is, or change a part with edit_file.").into());
    }
    if str::from_utf8(&text).is_err() {
        edit::require_ascii(&added).map_err(failure)?;
    }
    let changed = hunks::apply(&text, hunks).or_else(|miss| {
        let hunks = unquoted(hunks).ok_or(miss)?;
        hunks::apply(&text, &hunks)
    });
    let changed = changed.map_err(|(index, miss)| {
        format!("Hunk {} for `{place}` {}", index + 1, explain(scope, &text, &hunks[index], miss))
    })?;
    edit::require_small(&changed).map_err(failure)?;
    Ok(encoding.encode(&changed))
}

/// The runtime quotes what looks like its own labels, so the model may know the file only in that form.
fn unquoted(hunks: &[Hunk]) -> Option<Vec<Hunk>> {
    hunks.iter().flat_map(Hunk::old_lines).find(|line| ToolOutput::unquote(line) != *line)?;
    let mut hunks = hunks.to_vec();
    for (_, line) in hunks.iter_mut().flat_map(|hunk| &mut hunk.lines) {
        *line = ToolOutput::unquote(line);
    }
    Some(hunks)
}

fn explain(scope: &Scope, text: &[u8], hunk: &Hunk, miss: Miss) -> String {
    const AGAIN: &str = "Call apply_patch again with the whole patch";
    const CONTEXT: &str = "more of the unchanged lines around the change, each after a space";
    // Quotations are cut, and the runtime would not know half a secret.
    let shown = text::scrub(scope, text);
    let old = hunk.old_lines().collect::<Vec<_>>().join("\n");
    let source = quote::excerpt(&shown, &old);
    match miss {
        Miss::NotFound => {
            let is_hidden =
                old.contains(Secrets::MASK) && *shown != *text || old.contains("\\x") && str::from_utf8(text).is_err();
            let absent = hunk.old_lines().take(100).find(|line| memmem::find(text, line.trim().as_bytes()).is_none());
            let hint = match absent {
                _ if is_hidden => r"Leave out the lines that show [secret] or \xNN, which cannot be matched.".into(),
                Some(line) => format!("The file has no line `{}`.", line.chars().take(200).collect::<String>()),
                None => "Its lines must be whole, in order with none left out, and indented as in the file.".into(),
            };
            format!("was not found. {hint} {AGAIN}, and copy this hunk's lines from {source}")
        }
        Miss::Ambiguous(starts) => {
            let lines: Vec<_> = starts.iter().take(MOST_LINES_NAMED).map(|at| (at + 1).to_string()).collect();
            let (count, lines) = (starts.len(), lines.join(", "));
            format!("fits {count} places (lines {lines}). {AGAIN}, and give this hunk {CONTEXT}, from {source}")
        }
        Miss::NoContext => format!(
            "does not say where its lines go. {AGAIN}. End this hunk with `*** End of File` to append, \
             or give it {CONTEXT}, from {source}"
        ),
        Miss::Elsewhere(at) => format!(
            "fits at line {}, but its `@@` line or end-of-file mark names another place. {AGAIN}, \
             and correct this hunk from {source}",
            at + 1
        ),
        Miss::Overlaps => format!("changes lines that another hunk changes. {AGAIN}, and make one hunk of the two."),
        Miss::TooRepetitive => "takes too long to place, since the file repeats itself. Split the patch.".into(),
    }
}
