//! The JSON files in which other applications keep their servers.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde_json::Value;

/// Where the servers are: in most applications, in VS Code's `mcp.json`, and in its `settings.json`.
const PLACES: &[&str] = &["/mcpServers", "/servers", "/mcp/servers"];

/// Windows PowerShell writes UTF-16, which its byte order mark gives away.
pub(super) fn read(path: &Path) -> Result<String, String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| DecodeReaderBytesBuilder::new().utf8_passthru(true).build(file).read_to_end(&mut bytes))
        .map_err(|error| format!("{error}; check the path"))?;
    String::from_utf8(bytes).map_err(|_| "it is not UTF-8; save it as UTF-8".into())
}

/// The project that a file belongs to, if its place tells.
pub(super) fn workspace_of(path: &Path) -> Option<PathBuf> {
    let path = std::path::absolute(path).ok()?;
    let folder = path.parent()?;
    let in_editor_folder = folder.ends_with(".vscode") || folder.ends_with(".cursor");
    let workspace = if in_editor_folder { folder.parent()? } else { path.ends_with(".mcp.json").then_some(folder)? };
    // `~/.cursor/mcp.json` is for every project.
    Some(workspace.to_owned()).filter(|workspace| Some(workspace) != std::env::home_dir().as_ref())
}

/// The servers by name. A name may come twice.
pub(super) fn entries(text: &str) -> Result<Vec<(String, Value)>, String> {
    let json = strict(text.trim_start_matches('\u{feff}'));
    let file: Value = serde_json::from_slice(&json).map_err(|error| {
        let is_escape = error.to_string().contains("escape");
        format!("it is not JSON: {error}; {}", if is_escape { "write each \\ in a path as \\\\" } else { "correct it" })
    })?;
    let mut found = PLACES.iter().filter_map(|place| Some((&place[1..], file.pointer(place)?))).peekable();
    found.peek().ok_or(r#"it has no "mcpServers" or "servers"; write {"mcpServers": {"NAME": {"command": ...}}}"#)?;
    let mut entries = Vec::new();
    for (place, servers) in found {
        entries.extend(servers.as_object().ok_or(format!("{place:?} must be an object of servers by name"))?.clone());
    }
    Ok(entries)
}

/// Blanks out comments and trailing commas, so that errors keep their lines and columns.
fn strict(text: &str) -> Vec<u8> {
    let mut json = text.as_bytes().to_vec();
    let (mut at, mut comma) = (0, None);
    while let Some(rest @ [first, ..]) = text.as_bytes().get(at..) {
        let comment = match rest {
            [b'/', b'/', ..] => Some(memchr::memchr2(b'\n', b'\r', rest).unwrap_or(rest.len())),
            [b'/', b'*', inside @ ..] => memchr::memmem::find(inside, b"*/").map(|end| end + 4),
            _ => None,
        };
        if let Some(length) = comment {
            json[at..at + length].iter_mut().filter(|byte| **byte != b'\n').for_each(|byte| *byte = b' ');
            at += length;
            continue;
        }
        if let (b'}' | b']', Some(comma)) = (first, comma) {
            json[comma] = b' ';
        }
        if !first.is_ascii_whitespace() {
            comma = (*first == b',').then_some(at);
        }
        at += if *first == b'"' { string_length(rest) } else { 1 };
    }
    json
}

/// The length of the string that starts these bytes, with its quotes.
fn string_length(bytes: &[u8]) -> usize {
    let mut at = 1;
    while let Some(&byte) = bytes.get(at).filter(|&&byte| byte != b'"') {
        at += if byte == b'\\' { 2 } else { 1 };
    }
    at + 1
}
