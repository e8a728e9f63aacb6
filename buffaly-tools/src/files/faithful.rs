//! Refusing a write that would lose what the model has not seen as it really is.

use std::{
    io::{self, Read},
    time::UNIX_EPOCH,
};

use buffaly_core::{
    Secrets,
    tool::{ToolOutput, Versions},
};
use cap_std::fs::Metadata;
use memchr::memmem;
use sha2::{Digest, Sha256};

use crate::confine::{Place, Scope};

/// A larger file is told apart by its start, its size and its time, so that reading a page of it stays cheap.
const DIGESTED: u64 = 1 << 20;

/// A file as it is at one moment.
#[derive(Clone, Copy)]
pub(super) struct Version {
    digest: u64,
    changed_millis: i64,
    is_empty: bool,
}

impl Version {
    pub(super) fn of(scope: &Scope, place: &Place) -> io::Result<Self> {
        let (file, mut start) = (scope.open_file(place)?, Vec::new());
        let metadata = file.metadata()?;
        file.take(DIGESTED).read_to_end(&mut start)?;
        let mut digest = Sha256::new_with_prefix(&start);
        if metadata.len() > DIGESTED {
            digest.update(format!(
                "{} {:?}",
                metadata.len(),
                metadata.modified()?.into_std().duration_since(UNIX_EPOCH)
            ));
        }
        let digest = digest.finalize().iter().take(8).fold(0, |number, byte| number << 8 | u64::from(*byte));
        Ok(Self { digest, changed_millis: changed_millis(&metadata), is_empty: start.is_empty() })
    }

    /// The model has now seen this version, or has written it.
    pub(super) fn note(self, scope: &Scope, place: &Place) {
        if let Some(versions) = versions(scope) {
            versions.note(&scope.absolute(place).to_string_lossy(), self.digest);
        }
    }

    /// The model has now seen the lines from `first` on. They replace an older view only once it has seen them all.
    pub(super) fn note_lines(self, scope: &Scope, place: &Place, first: u64, stopped_after: Option<u64>) {
        let Some(versions) = versions(scope) else { return };
        let progress = format!("lines of {} in {}", self.digest, scope.absolute(place).display());
        let lines_seen = versions.get(&progress).unwrap_or(0);
        match stopped_after {
            _ if self.is_known(scope, place) => self.note(scope, place),
            _ if first > lines_seen + 1 => {}
            Some(last) => versions.note(&progress, last.max(lines_seen)),
            None => self.note(scope, place),
        }
    }

    /// Whether the model cannot have an older one in mind. It may have seen a file through a command, which leaves no note.
    pub(super) fn is_known(self, scope: &Scope, place: &Place) -> bool {
        self.is_empty
            || versions(scope).is_none_or(|versions| match versions.get(&scope.absolute(place).to_string_lossy()) {
                Some(seen) => seen == self.digest,
                None => self.changed_millis <= versions.since().unix_millis(),
            })
    }
}

fn versions(scope: &Scope) -> Option<&Versions> {
    scope.call().map(|call| call.versions())
}

/// On Unix this also moves when an older file is put in the place of another.
fn changed_millis(metadata: &Metadata) -> i64 {
    #[cfg(unix)]
    {
        use cap_std::fs::MetadataExt;
        metadata.ctime().saturating_mul(1000).saturating_add(metadata.ctime_nsec() / 1_000_000)
    }
    #[cfg(not(unix))]
    {
        let age = metadata.modified().ok().and_then(|time| time.into_std().duration_since(UNIX_EPOCH).ok());
        age.map_or(i64::MAX, |age| age.as_millis().try_into().unwrap_or(i64::MAX))
    }
}

fn escape(byte: u8) -> String {
    format!("\\x{byte:02X}")
}

/// Remembers which bytes the model has been shown as escapes.
pub(super) fn note_escapes(scope: &Scope, shown: &[u8], noted: &mut Vec<u8>) {
    for &byte in shown.utf8_chunks().flat_map(|chunk| chunk.invalid()) {
        if let Some(versions) = versions(scope).filter(|_| !noted.contains(&byte)) {
            noted.push(byte);
            versions.note(&escape(byte), 0);
        }
    }
}

/// A stand-in for hidden text that the new text has more often than the text that it replaces.
pub(super) fn added_stand_in(scope: &Scope, old: &[u8], new: &str) -> Option<String> {
    let is_added = |text: &str| new.matches(text).count() > memmem::find_iter(old, text).count();
    // The mask and the escapes are also ordinary code, for a model that was never shown them.
    let may_be_shown = |text: &str| text != Secrets::MASK || versions(scope).is_none_or(Versions::has_shown_a_mask);
    let was_shown = |escape: &String| versions(scope).is_some_and(|versions| versions.get(escape).is_some());
    let mut escapes = (0x80..=0xFF).take_while(|_| new.contains("\\x")).map(escape).filter(was_shown);
    let stand_in = ToolOutput::STAND_INS.iter().find(|text| is_added(text) && may_be_shown(text));
    stand_in.map(|text| text.trim().to_owned()).or_else(|| escapes.find(|escape| is_added(escape)))
}

pub(super) fn refusal(stand_in: &str, advice: &str) -> String {
    format!("nothing was written: `{stand_in}` only stands for text that you were not shown. {advice}")
}

/// Refuses to replace or delete a file whose version is not [known](Version::is_known).
pub(super) fn stale(place: &Place) -> String {
    format!(
        "nothing was written: `{place}` has changed, and you have not read it since. \
         Read all of it with read_file, keep what is new there, and then write it again."
    )
}
