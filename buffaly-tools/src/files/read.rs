//! `read_file`.

use std::{borrow::Cow, io};

use buffaly_core::tool::{ToolError, ToolOutput};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    PAGE,
    faithful::{self, Version},
    media, note,
    paths::{self, Purpose},
    text::{self, Lines},
};
use crate::confine::{Place, Scope};

/// The most bytes given for a range whose end the call names.
const LARGEST_RANGE: usize = 4 << 20;
const EMPTY: &str = "The file is empty.";
const ESCAPED: &str = r"Bytes that are not UTF-8 are shown as \xNN.";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(transform = crate::schema::compact)]
pub(crate) struct Arguments {
    path: String,
    start_line: Option<u64>,
    end_line: Option<u64>,
}

pub(crate) fn read(scope: &Scope, arguments: Arguments) -> Result<ToolOutput, ToolError> {
    // Small models fill optional numbers with 0.
    let first = arguments.start_line.unwrap_or(1).max(1);
    let last = arguments.end_line.filter(|&last| last > 0);
    if last.is_some_and(|last| last < first) {
        return Err("end_line is before start_line. Correct the range.".into());
    }
    let place = paths::locate(scope, &arguments.path, Purpose::Read)?;
    let failure = |error| paths::failure(scope, &place, Purpose::Read, &error);
    scope.ask_if_secret(&arguments.path, &place)?;
    // It is taken first, so that a change during the read counts as a later one.
    let version = Version::of(scope, &place).map_err(failure)?;
    if let Some(attachment) = media::attach(scope, &place).map_err(failure)? {
        version.note(scope, &place);
        return Ok(ToolOutput::text(format!("Attached: {attachment}.")).attach(attachment));
    }
    let (text, stopped_after) = read_range(scope, &place, first, last).map_err(failure)?;
    version.note_lines(scope, &place, first, stopped_after);
    Ok(ToolOutput::text(text))
}

/// Whether a line is one of the remarks that [`read`] adds to a file's text.
pub(super) fn is_remark(line: &str) -> bool {
    let Some(remark) = line.strip_prefix('[').and_then(|line| line.strip_suffix(']')) else { return false };
    let wording = remark.replace(|c: char| c.is_ascii_digit(), "");
    let cuts = [
        "Lines - of a file of  bytes. Continue with start_line .",
        "Line  has  more bytes, which are left out.",
        "Above is the text of lines - of the file, which has more.",
    ];
    [EMPTY, ESCAPED].contains(&remark) || cuts.contains(&wording.as_str())
}

/// The text, and the number of its last line if the file has more.
fn read_range(scope: &Scope, place: &Place, first: u64, last: Option<u64>) -> io::Result<(String, Option<u64>)> {
    let budget = if last.is_some() { LARGEST_RANGE } else { PAGE };
    let mut lines = Lines::open(scope, place)?;
    let size = lines.file_size();
    let mut output = String::new();
    let (mut escaped, mut stopped_after, mut noted) = (false, None, Vec::new());
    while last.is_none_or(|last| lines.count() < last)
        && let Some(line) = lines.next()?
    {
        let number = line.number;
        if number < first {
            continue;
        }
        let shown = text::show(line.bytes);
        if number > first && output.len() + shown.len() > budget {
            let range = format!("Lines {first}-{} of a file of {size} bytes", number - 1);
            note(&mut output, format!("{range}. Continue with start_line {number}."));
            stopped_after = Some(number - 1);
            break;
        }
        if matches!(shown, Cow::Owned(_)) {
            escaped = true;
            faithful::note_escapes(scope, line.bytes, &mut noted);
        }
        output.push_str(&shown);
        if line.cut > 0 {
            note(&mut output, format!("Line {number} has {} more bytes, which are left out.", line.cut));
        }
    }
    // A bare line or two means little to a small model, which does not connect a result with its call.
    if let Some(last) = last.filter(|last| lines.count() == *last && *last >= first && stopped_after.is_none())
        && lines.next()?.is_some()
    {
        note(&mut output, format!("Above is the text of lines {first}-{last} of the file, which has more."));
        stopped_after = Some(last);
    }
    match lines.count() {
        0 => note(&mut output, EMPTY),
        count if count < first => {
            return Err(io::Error::other(format!("it ends at line {count}. Use a smaller start_line")));
        }
        _ if escaped => note(&mut output, ESCAPED),
        _ => {}
    }
    Ok((output, stopped_after))
}
