//! The names that models see. Policies and timelines hold them, so the scheme never changes.

use sha2::{Digest, Sha256};

const LONGEST: usize = 64;
const DIGEST_DIGITS: usize = 8;
/// What a long server name keeps when the tool's name needs the room.
const SERVER_SHARE: usize = 16;

/// Depends on these two names alone, so that no other tool's coming or going renames this one.
pub(in crate::mcp) fn qualify(server: &str, tool: &str) -> String {
    let joined = format!("{server}__{tool}");
    let splits_one_way = joined.find("__") == Some(server.len());
    // Gemini refuses a name that starts with a digit or a hyphen.
    let starts_well = server.starts_with(|first: char| first.is_ascii_alphabetic());
    if splits_one_way && starts_well && joined.len() <= LONGEST && joined.chars().all(is_plain) {
        return joined;
    }

    let digest = Sha256::digest(format!("{}:{joined}", server.len()));
    let (mut server, mut tool) = (plain(server), plain(tool));
    if !starts_well {
        server.insert_str(0, "mcp_");
    }
    let room = LONGEST - "__".len() - "_".len() - DIGEST_DIGITS;
    server.truncate(room.saturating_sub(tool.len()).max(SERVER_SHARE));
    tool.truncate(room - server.len());
    let digits: String = digest.iter().take(DIGEST_DIGITS / 2).map(|byte| format!("{byte:02x}")).collect();
    format!("{server}__{tool}_{digits}")
}

/// How the names of all this server's tools begin.
pub(in crate::mcp) fn prefix(server: &str) -> String {
    let mut prefix = plain(server);
    if !server.starts_with(|first: char| first.is_ascii_alphabetic()) {
        prefix.insert_str(0, "mcp_");
    }
    if prefix.len() > SERVER_SHARE { prefix[..SERVER_SHARE].to_owned() } else { prefix + "__" }
}

fn is_plain(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || matches!(letter, '_' | '-')
}

fn plain(name: &str) -> String {
    name.replace(|letter| !is_plain(letter), "_")
}
