//! Reading the files that the user names, and what they pipe in.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use buffaly_core::Message;

use crate::failure::{Failure, Result};

/// Text in the encodings that editors and shells save: UTF-8, and UTF-16 with a byte order mark.
pub(crate) fn decode(bytes: Vec<u8>) -> Result<String, String> {
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err("it is not UTF-8 text; save it as UTF-8".to_owned()),
    }
}

/// Whether a path is `-`, which stands for standard input or output.
pub(crate) fn is_standard(path: &Path) -> bool {
    path == Path::new("-")
}

/// What a message calls a path that is read.
pub(crate) fn name(path: &Path) -> String {
    if is_standard(path) { "standard input".into() } else { path.display().to_string() }
}

/// A file or standard input. The limit also ends an endless stream.
pub(crate) fn read_file(path: &Path, limit: usize) -> Result<Vec<u8>> {
    let name = name(path);
    let unreadable = |cause| Failure::Failed(format!("cannot read {name}: {cause}"));
    let source: Box<dyn Read> =
        if is_standard(path) { Box::new(io::stdin()) } else { Box::new(File::open(path).map_err(unreadable)?) };
    let mut bytes = Vec::new();
    source.take(limit as u64 + 1).read_to_end(&mut bytes).map_err(unreadable)?;
    if bytes.len() > limit {
        return Err(Failure::Usage(format!("{name} is too long; the limit is {limit} bytes")));
    }
    Ok(bytes)
}

/// The text, or for `-` all of standard input.
pub(crate) fn text_or_input(text: String) -> Result<String> {
    if text != "-" {
        return Ok(text);
    }
    let text = decode(read_file(Path::new("-"), Message::MAX_BYTES)?);
    let text = text.map_err(|cause| Failure::Usage(format!("cannot use standard input: {cause}")))?;
    Ok(text.trim_end_matches(['\r', '\n']).to_owned())
}
