//! A workspace's `AGENTS.md`.

use std::io;

use buffaly_core::{context::ContextItem, tool::ToolError};

use super::text::{self, Lines};
use crate::confine::{Place, Scope};

/// The usual name first.
const NAMES: [&str; 4] = ["AGENTS.md", "agents.md", "Agents.md", "AGENTS.MD"];
/// More than any request has room for, so that the runtime can tell that the rules go on.
const MOST_BYTES: usize = 64 << 10;

/// The rules as they stand. Without a file there is no text, which lifts any that the model was given.
pub(crate) fn rules(scope: &Scope) -> ContextItem {
    let found = NAMES.iter().find_map(|name| match scope.locate(name).map(|place| read(scope, &place)) {
        Ok(Ok(text)) => Some(text),
        Ok(Err(error)) if error.kind() == io::ErrorKind::NotFound => None,
        Ok(Err(error)) => Some(unreadable(&error.into())),
        Err(error) => Some(unreadable(&error)),
    });
    ContextItem::instructions(NAMES[0], found.unwrap_or_default())
}

fn read(scope: &Scope, place: &Place) -> io::Result<String> {
    let (mut lines, mut rules) = (Lines::open(scope, place)?, String::new());
    while rules.len() < MOST_BYTES
        && let Some(line) = lines.next()?
    {
        rules.extend([text::show(line.bytes).trim_end(), "\n"]);
    }
    Ok(rules)
}

fn unreadable(cause: &ToolError) -> String {
    format!("[The file cannot be read, so tell the user that its rules are not being followed: {cause}]")
}
