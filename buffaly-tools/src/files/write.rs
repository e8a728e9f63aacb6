//! `write_file`.

use std::io::{self, Read};

use buffaly_core::tool::ToolError;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    atomic::Writer,
    diff, difference, edit,
    faithful::{self, Version},
    paths::{self, Purpose},
    read,
    text::{self, Encoding},
};
use crate::confine::{Place, Scope};

/// How much of the old file is looked at, which is as much as a reply can hold.
const COMPARED: u64 = 16 << 20;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(transform = crate::schema::compact)]
pub(crate) struct Arguments {
    path: String,
    content: String,
}

pub(crate) fn write(scope: &Scope, Arguments { path, content }: Arguments) -> Result<String, ToolError> {
    let place = locate(scope, &path)?;
    refuse_remarks(&content)?;
    scope.ask_if_obeyed(&path, &place)?;
    scope.ask_if_secret(&path, &place)?;
    let writer = Writer::lock(scope, &place);
    let mut old = Vec::new();
    let existed = scope.open_file(&place).and_then(|file| file.take(COMPARED).read_to_end(&mut old)).is_ok();
    if Version::of(scope, &place).is_ok_and(|version| !version.is_known(scope, &place)) {
        return Err(faithful::stale(&place).into());
    }
    let (raw, old) = (&old, Encoding::of(&old).decode(&old).unwrap_or_default());
    let advice = || difference::advice(scope, &place, &old, &content);
    if let Some(stand_in) = faithful::added_stand_in(scope, &old, &content) {
        if difference::is_unchanged(scope, &old, &content) {
            return Ok(format!("`{place}` already has this text, so it is left as it is."));
        }
        let advice = if existed { advice() } else { "Leave it out, or copy the file with a command.".to_owned() };
        return Err(faithful::refusal(&stand_in, &advice).into());
    }
    let bytes = encode_like(scope, &place, raw, &content)?;
    writer.replace(&bytes).map_err(|error| paths::failure(scope, &place, Purpose::Write, &error))?;
    Version::of(scope, &place).into_iter().for_each(|version| version.note(scope, &place));

    let mut report = format!("{} `{place}` ({} bytes).", if existed { "Replaced" } else { "Created" }, bytes.len());
    let had_crlf = memchr::memmem::find(&old, b"\r\n").is_some();
    if had_crlf && content.contains('\n') && !content.contains("\r\n") {
        report.push_str(" Its line endings were CRLF and are now LF.");
    }
    Ok(report)
}

/// The diff that the call would make, unless what it replaces cannot be read whole.
pub(crate) fn preview(scope: &Scope, Arguments { path, content }: Arguments) -> Option<String> {
    let place = locate(scope, &path).ok()?;
    diff::withheld(scope, &path, &place).or_else(|| {
        let old = match edit::read_whole(scope, &place) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            read => Some(read.ok()?),
        };
        Some(diff::unified(scope, &place, old.as_deref(), Some(content.as_bytes())))
    })
}

/// Where a file is to be written.
pub(super) fn locate(scope: &Scope, path: &str) -> Result<Place, ToolError> {
    let place = paths::locate(scope, path, Purpose::Write)?;
    if path.ends_with(std::path::is_separator) {
        return Err(format!("`{path}` names a folder. Add the file's name: its folders are made as needed.").into());
    }
    Ok(place)
}

pub(super) fn refuse_remarks(content: &str) -> Result<(), ToolError> {
    // Such a line means that the model is writing back less than, or other than, what the file held.
    if let Some(remark) = content.lines().find(|line| read::is_remark(line)) {
        return Err(format!(
            "nothing was written: the line `{remark}` is a remark of read_file, not text of the file. \
             Leave it out, or use edit_file to change only a part."
        )
        .into());
    }
    Ok(())
}

/// The model never saw the old file's mark and encoding, so it cannot have meant to change them.
pub(super) fn encode_like(scope: &Scope, place: &Place, old: &[u8], content: &str) -> Result<Vec<u8>, ToolError> {
    let encoding = Encoding::of(old);
    let old = encoding.decode(old).unwrap_or_default();
    if text::require_text(&old).is_ok() && str::from_utf8(&old).is_err_and(|fault| fault.error_len().is_some()) {
        return Err(format!(
            "nothing was written: `{place}` is not UTF-8, and writing it whole would damage its other characters. {}",
            difference::advice(scope, place, &old, content)
        )
        .into());
    }
    let content = match encoding {
        Encoding::Unmarked => content,
        _ => content.strip_prefix('\u{FEFF}').unwrap_or(content),
    };
    Ok(encoding.encode(content.as_bytes()))
}
