//! `write_file`.

use std::io::Read;

use buffaly_core::tool::ToolError;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    atomic::Writer,
    paths::{self, Purpose},
    read,
    text::{Encoding, SAMPLE},
};
use crate::confine::Scope;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(transform = crate::schema::compact)]
pub(crate) struct Arguments {
    path: String,
    content: String,
}

pub(crate) fn write(scope: &Scope, Arguments { path, content }: Arguments) -> Result<String, ToolError> {
    let place = paths::locate(scope, &path, Purpose::Write)?;
    if path.ends_with(std::path::is_separator) {
        return Err(format!("`{path}` names a folder. Add the file's name: its folders are made as needed.").into());
    }
    // Such a line means that the model is writing back less than, or other than, what the file held.
    if let Some(remark) = content.lines().find(|line| read::is_remark(line)) {
        return Err(format!(
            "nothing was written: the line `{remark}` is a remark of read_file, not text of the file. \
             Leave it out, or use edit_file to change only a part."
        )
        .into());
    }
    let writer = Writer::lock(scope, &place);
    let mut old = Vec::new();
    let existed = scope.open_file(&place).and_then(|file| file.take(SAMPLE as u64).read_to_end(&mut old)).is_ok();
    // The model never saw the old file's mark and encoding, so it cannot have meant to change them.
    let encoding = Encoding::of(&old);
    let bytes = match encoding {
        Encoding::Unmarked => content.as_bytes(),
        _ => content.strip_prefix('\u{FEFF}').unwrap_or(&content).as_bytes(),
    };
    let bytes = encoding.encode(bytes);
    writer.replace(&bytes).map_err(|error| paths::failure(scope, &place, Purpose::Write, &error))?;

    let mut report = format!("{} `{place}` ({} bytes).", if existed { "Replaced" } else { "Created" }, bytes.len());
    let had_crlf = encoding.decode(&old).is_ok_and(|old| old.windows(2).any(|pair| pair == b"\r\n"));
    if had_crlf && content.contains('\n') && !content.contains("\r\n") {
        report.push_str(" Its line endings were CRLF and are now LF.");
    }
    Ok(report)
}
