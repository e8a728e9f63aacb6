//! What is wrong with a source, and where.

use std::fmt;
use std::ops::Deref;

use crate::limits::DIAGNOSTICS;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place {
    pub(crate) line: u32,
    pub(crate) column: u32,
}

impl Place {
    pub(crate) const START: Self = Self { line: 1, column: 1 };

    pub(crate) fn error(self, message: impl Into<String>) -> Diagnostic {
        Diagnostic { severity: Severity::Error, line: self.line, column: self.column, message: message.into() }
    }

    pub(crate) fn warning(self, message: impl Into<String>) -> Diagnostic {
        Diagnostic { severity: Severity::Warning, ..self.error(message) }
    }
}

/// Whether a diagnostic stops a prototype from being used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Severity {
    /// It does.
    Error,
    /// It does not, but the author should look.
    Warning,
}

/// One finding. It displays as `line 3, column 9: error: …`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Diagnostic {
    /// How bad it is.
    pub severity: Severity,
    /// Counted from 1, in the text that was parsed.
    pub line: u32,
    /// Counted from 1, in characters.
    pub column: u32,
    /// What is wrong, and what to write instead.
    pub message: String,
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let severity = if self.severity == Severity::Error { "error" } else { "warning" };
        write!(f, "line {}, column {}: {severity}: {}", self.line, self.column, self.message)
    }
}

/// At most twenty findings: errors and then warnings, each in source order. It displays one a line.
#[derive(Clone, Debug, Default, PartialEq, Eq, thiserror::Error)]
#[error("{}", .0.iter().map(Diagnostic::to_string).collect::<Vec<_>>().join("\n"))]
pub struct Diagnostics(Vec<Diagnostic>);

impl Diagnostics {
    pub(crate) fn new(mut all: Vec<Diagnostic>) -> Self {
        all.sort_by_key(|found| (found.severity, found.line, found.column));
        all.dedup();
        all.truncate(DIAGNOSTICS);
        Self(all)
    }

    /// Whether any is an error.
    pub fn has_errors(&self) -> bool {
        self.iter().any(|found| found.severity == Severity::Error)
    }
}

impl Deref for Diagnostics {
    type Target = [Diagnostic];

    fn deref(&self) -> &[Diagnostic] {
        &self.0
    }
}

/// The start of outside text, quoted and with its control characters escaped, for a message.
pub(crate) fn excerpt(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{:?}…", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// ` Did you mean …?` with the known name nearest to a wrong one, or nothing.
pub(crate) fn suggestion<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    fn pairs(name: &str) -> Vec<(u8, u8)> {
        let letters = || name.bytes().filter(|byte| *byte != b'_').take(64).map(|byte| byte.to_ascii_lowercase());
        [b' '].into_iter().chain(letters()).zip(letters().chain([b' '])).collect()
    }
    let wanted = pairs(wrong);
    let likeness = |name| {
        let found = pairs(name);
        200 * found.iter().filter(|pair| wanted.contains(pair)).count() / (found.len() + wanted.len())
    };
    let best = known.into_iter().map(|name| (likeness(name), name)).filter(|(percent, _)| *percent >= 50).max();
    best.map(|(_, name)| format!(" Did you mean `{name}`?")).unwrap_or_default()
}
