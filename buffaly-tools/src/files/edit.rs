//! `edit_file`. It works on bytes, so that whatever lies outside a match is never decoded or changed.

use std::{
    io::{self, Read},
    ops::Range,
};

use buffaly_core::{
    Secrets,
    tool::{ToolError, ToolOutput},
};
use memchr::{memchr, memmem, memrchr};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    atomic::Writer,
    diff, difference,
    faithful::{self, Version},
    paths::{self, Purpose},
    quote,
    text::{self, Encoding},
};
use crate::confine::{Place, Scope};

pub(super) const LARGEST_FILE: usize = 16 << 20;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(transform = crate::schema::compact)]
pub(crate) struct Arguments {
    path: String,
    old_text: String,
    new_text: String,
    replace_all: Option<bool>,
}

/// Why an edit was not made.
enum Refusal {
    File(io::Error),
    /// `old_text` does not name one place. The message ends in the file's own text, so nothing may follow it.
    Match(String),
}

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Self {
        Self::File(error)
    }
}

pub(crate) fn edit(scope: &Scope, arguments: Arguments) -> Result<String, ToolError> {
    let place = paths::locate(scope, &arguments.path, Purpose::Edit)?;
    scope.ask_if_obeyed(&arguments.path, &place)?;
    scope.ask_if_secret(&arguments.path, &place)?;
    if let Some(stand_in) = faithful::added_stand_in(scope, arguments.old_text.as_bytes(), &arguments.new_text) {
        return Err(faithful::refusal(&stand_in, difference::ADVICE).into());
    }
    apply(scope, &place, arguments).map_err(|refusal| match refusal {
        Refusal::File(error) => paths::failure(scope, &place, Purpose::Edit, &error),
        Refusal::Match(reason) => format!("cannot edit `{place}`: {reason}").into(),
    })
}

fn apply(scope: &Scope, place: &Place, arguments: Arguments) -> Result<String, Refusal> {
    let writer = Writer::lock(scope, place);
    // An edit shows the model nothing else of the file, so it leaves an old view as old as it was.
    let is_known = Version::of(scope, place)?.is_known(scope, place);
    let (encoding, text) = load(scope, place)?;
    let arguments = &arguments.fitted_to(&text);

    // Quotations are cut, and the runtime would not know half a secret.
    let shown = text::scrub(scope, &text);
    let matches = find(&text, arguments).map_err(|reason| {
        let hidden = || {
            "old_text was not found once, so nothing changed. Leave out the part that is shown as [secret].".to_owned()
        };
        let Arguments { old_text, new_text, .. } = arguments;
        let has_hidden_part = shown != text && old_text.contains(Secrets::MASK)
            || str::from_utf8(&text).is_err() && old_text.contains("\\x");
        if let Some(edit) =
            has_hidden_part.then(|| difference::narrower_edit(scope, place, &text, old_text, new_text)).flatten()
        {
            return Refusal::Match(format!("old_text has a part that cannot be matched, so nothing changed. {edit}"));
        }
        Refusal::Match(if shown == text { reason } else { find(&shown, arguments).err().unwrap_or_else(hidden) })
    })?;
    if str::from_utf8(&text).is_err() {
        require_safe_in_unknown_encoding(&text, &matches, &arguments.new_text)?;
    }
    let edited = splice(&text, &matches, arguments)?;
    writer.replace(&encoding.encode(&edited))?;
    Version::of(scope, place).into_iter().filter(|_| is_known).for_each(|version| version.note(scope, place));
    Ok(match matches.as_slice() {
        [only] => {
            let changed =
                if shown == text { quote::changed(&edited, only.start, &arguments.new_text) } else { String::new() };
            format!("Edited `{place}` at line {}.{changed}", quote::line_at(&text, only.start))
        }
        _ => format!("Edited `{place}` in {} places.", matches.len()),
    })
}

/// The diff that the call would make, if it can be made in the file as that is now.
pub(crate) fn preview(scope: &Scope, arguments: Arguments) -> Option<String> {
    let place = paths::locate(scope, &arguments.path, Purpose::Edit).ok()?;
    diff::withheld(scope, &arguments.path, &place).or_else(|| {
        let (_, text) = load(scope, &place).ok()?;
        let arguments = arguments.fitted_to(&text);
        let edited = splice(&text, &find(&text, &arguments).ok()?, &arguments).ok()?;
        Some(diff::unified(scope, &place, Some(&text), Some(&edited)))
    })
}

/// A text file, decoded.
fn load(scope: &Scope, place: &Place) -> io::Result<(Encoding, Vec<u8>)> {
    let bytes = read_whole(scope, place)?;
    let encoding = Encoding::of(&bytes);
    let text = encoding.decode(&bytes)?;
    text::require_text(&text)?;
    Ok((encoding, text.into_owned()))
}

impl Arguments {
    /// The runtime quotes what looks like its own labels, so the model may know the file only in that form.
    fn fitted_to(mut self, text: &[u8]) -> Self {
        let unquoted = ToolOutput::unquote(&self.old_text);
        if unquoted != self.old_text && memmem::find(text, self.old_text.as_bytes()).is_none() {
            (self.old_text, self.new_text) = (unquoted, ToolOutput::unquote(&self.new_text));
        }
        self
    }

    /// An edit that spells out a carriage return means its line endings literally.
    fn adapts_line_endings(&self) -> bool {
        !self.old_text.contains('\r')
    }
}

/// The ranges to replace: at least one, in order, and not overlapping.
fn find(text: &[u8], arguments: &Arguments) -> Result<Vec<Range<usize>>, String> {
    let Arguments { old_text, new_text, .. } = arguments;
    if old_text.is_empty() {
        let source = quote::source(text, new_text);
        return Err(format!(
            "old_text is empty. To replace the whole file, use write_file. To change a part: {source}"
        ));
    }
    if old_text == new_text {
        let source = quote::source(text, old_text);
        return Err(format!("old_text and new_text are the same, so nothing changed. {source}"));
    }
    // The search runs on a copy with LF for each CRLF. `shortened` holds those LFs' offsets in the copy.
    let (mut copy, mut shortened) = (Vec::with_capacity(text.len()), Vec::new());
    for line in text.split_inclusive(|&byte| byte == b'\n') {
        match line.strip_suffix(b"\r\n").filter(|_| arguments.adapts_line_endings()) {
            Some(content) => {
                copy.extend_from_slice(content);
                shortened.push(copy.len());
                copy.push(b'\n');
            }
            None => copy.extend_from_slice(line),
        }
    }
    let old = old_text.as_bytes();
    let mut starts: Vec<_> = memmem::find_iter(&copy, old).collect();
    let Some(&first) = starts.first() else { return Err(quote::missing(text, old_text)) };
    if arguments.replace_all != Some(true) {
        if starts.len() == 1 {
            // A second occurrence may overlap the first.
            starts.extend(memmem::find(&copy[first + 1..], old).map(|at| first + 1 + at));
        }
        if starts.len() > 1 {
            return Err(quote::ambiguous(&copy, &starts));
        }
    }
    let original = |offset: usize| offset + shortened.partition_point(|&at| at < offset);
    Ok(starts.into_iter().map(|start| original(start)..original(start + old.len())).collect())
}

/// The text with each match replaced, in the line endings of the line where that match starts.
fn splice(text: &[u8], matches: &[Range<usize>], arguments: &Arguments) -> io::Result<Vec<u8>> {
    let with_crlf = arguments.new_text.replace("\r\n", "\n").replace('\n', "\r\n");
    let last_ending = memrchr(b'\n', text);
    let mut ending = memchr(b'\n', text);
    let (mut edited, mut copied) = (Vec::with_capacity(text.len()), 0);
    for range in matches {
        if ending.is_some_and(|at| at < range.start) && ending != last_ending {
            ending = memchr(b'\n', &text[range.start..]).map(|at| range.start + at).or(last_ending);
        }
        let crlf = arguments.adapts_line_endings() && ending.is_some_and(|at| text[..at].ends_with(b"\r"));
        edited.extend_from_slice(&text[copied..range.start]);
        edited.extend_from_slice(if crlf { &with_crlf } else { &arguments.new_text }.as_bytes());
        copied = range.end;
        require_small(&edited)?;
    }
    edited.extend_from_slice(&text[copied..]);
    require_small(&edited)?;
    Ok(edited)
}

pub(super) fn read_whole(scope: &Scope, place: &Place) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    scope.open_file(place)?.take(LARGEST_FILE as u64 + 1).read_to_end(&mut bytes)?;
    require_small(&bytes).map(|()| bytes)
}

pub(super) fn require_small(content: &[u8]) -> io::Result<()> {
    if content.len() > LARGEST_FILE {
        let limit = LARGEST_FILE >> 20;
        return Err(io::Error::other(format!("it is or would be over {limit} MiB. Change it with a command")));
    }
    Ok(())
}

/// For text that goes into a file that is not UTF-8.
pub(super) fn require_ascii(new_text: &str) -> io::Result<()> {
    if !new_text.is_ascii() {
        return Err(io::Error::other(
            "it is not UTF-8, so the new text would mix two encodings. Use only ASCII, or convert the file first",
        ));
    }
    Ok(())
}

fn require_safe_in_unknown_encoding(text: &[u8], matches: &[Range<usize>], new_text: &str) -> io::Result<()> {
    require_ascii(new_text)?;
    // In Shift JIS, GBK and Big5, the second byte of a character can look like ASCII from `@` up.
    if matches.iter().any(|range| text[range.start] >= b'@' && text[..range.start].last() >= Some(&0x80)) {
        return Err(io::Error::other(
            "it is not UTF-8, and old_text may start inside a character. Start it after a space or a line break",
        ));
    }
    Ok(())
}
