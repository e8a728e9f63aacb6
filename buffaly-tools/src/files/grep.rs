//! `grep`.

use std::{io, ops::ControlFlow};

use buffaly_core::tool::ToolError;
use regex::bytes::Regex;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    PAGE, faithful, note,
    paths::{self, Purpose},
    text::{self, LONGEST_LINE, Lines},
    walk::Walk,
    widen,
};
use crate::confine::{Place, Scope};

const MOST_MATCHES: usize = 200;
const MOST_WITHHELD: usize = 5;
const LONGEST_EXCERPT: usize = 300;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(transform = crate::schema::compact)]
pub(crate) struct Arguments {
    /// A regular expression.
    pattern: String,
    path: Option<String>,
    glob: Option<String>,
}

pub(crate) fn grep(scope: &Scope, Arguments { pattern, path, glob }: Arguments) -> Result<String, ToolError> {
    let regex = Regex::new(&pattern).map_err(|error| invalid(&pattern, &error))?;
    let path = path.unwrap_or_default();
    let start = paths::locate(scope, &path, Purpose::Search)?;
    scope.ask_if_secret(&path, &start)?;
    let glob = glob.filter(|glob| !glob.is_empty());
    let mut search =
        Search { scope, regex, output: String::new(), files: 0, matches: 0, cut_lines: 0, escapes: Vec::new() };
    let mut walk = Walk::new(scope, &start, glob.as_deref())?;
    let (mut skipped, mut withheld, mut failure) = (0, Vec::new(), None);
    walk.run(|place, kind| {
        if kind.is_dir() {
            return ControlFlow::Continue(());
        }
        search.file(&place).unwrap_or_else(|error| {
            if error.kind() == io::ErrorKind::PermissionDenied && scope.ask_if_secret("", &place).is_err() {
                withheld.push(format!("`{place}`"));
            } else {
                skipped += 1;
            }
            failure = (place == start).then_some(error);
            ControlFlow::Continue(())
        })
    })
    .and_then(|()| failure.map_or(Ok(()), Err))
    .map_err(|error| paths::failure(scope, &start, Purpose::Search, &error))?;

    let Search { regex, mut output, files, matches, cut_lines, .. } = search;
    if matches == 0 {
        note(&mut output, "No matches.");
        let place = if start == Place::default() { "the workspace".into() } else { format!("`{start}`") };
        let filter = glob.as_ref().map(|glob| format!(" with the glob `{glob}`")).unwrap_or_default();
        let advice = widen::pattern(scope, &regex).unwrap_or_else(|| {
            if files == 1 { "Read the file, or try another pattern." } else { "Try a shorter or different pattern." }
                .into()
        });
        note(&mut output, format!("Files searched in {place}{filter}: {files}. {advice}"));
    }
    if !withheld.is_empty() {
        let (count, names) = (withheld.len(), withheld[..withheld.len().min(MOST_WITHHELD)].join(", "));
        note(
            &mut output,
            format!("Files of credentials not searched: {count}, such as {names}. Giving one as path asks the user."),
        );
    }
    if skipped > 0 {
        note(&mut output, format!("Links and binary or unreadable files not searched: {skipped}."));
    }
    if cut_lines > 0 {
        note(&mut output, format!("Lines searched only in their first {LONGEST_LINE} bytes: {cut_lines}."));
    }
    walk.report(&mut output);
    Ok(output)
}

fn invalid(pattern: &str, error: &regex::Error) -> String {
    // The lines above the last draw the pattern and point into it.
    let error = error.to_string();
    let reason = error.lines().last().unwrap_or_default().trim_start_matches("error: ").trim_end_matches('.');
    let advice = if pattern.starts_with('*') {
        "Write .* for any text. To find files by name, use list_files with glob.".into()
    } else {
        format!("A backslash makes a character literal: to find this very text, use `{}`.", regex::escape(pattern))
    };
    format!("pattern is not a valid regular expression: {reason}. {advice}")
}

struct Search<'a> {
    scope: &'a Scope,
    regex: Regex,
    output: String,
    files: usize,
    matches: usize,
    cut_lines: usize,
    /// The bytes that have been shown as escapes.
    escapes: Vec<u8>,
}

impl Search<'_> {
    /// Where a line matches. One that is not UTF-8 is also tried as Windows-1252, so that `.` and letters match its bytes.
    fn find(&self, line: &[u8]) -> Option<usize> {
        let legacy = || {
            let decoded =
                str::from_utf8(line).is_err().then(|| encoding_rs::WINDOWS_1252.decode_without_bom_handling(line).0)?;
            Some(decoded.get(..self.regex.find(decoded.as_bytes())?.start()).map_or(0, |before| before.chars().count()))
        };
        self.regex.find(line).map(|found| found.start()).or_else(legacy)
    }

    /// Adds a file's matches, and breaks at the first one that does not fit.
    fn file(&mut self, place: &Place) -> io::Result<ControlFlow<()>> {
        let mut lines = Lines::open(self.scope, place)?;
        self.files += 1;
        while let Some(line) = lines.next()? {
            self.cut_lines += usize::from(line.cut > 0);
            if self.find(line.content()).is_none() {
                continue;
            }
            // The excerpt must not cut a secret in two, and a pattern must not probe one.
            let content = text::scrub(self.scope, line.content());
            let Some(start) = self.find(&content) else { continue };
            let hit = format!("{place}:{}:{}\n", line.number, excerpt(&content, start));
            if self.matches == MOST_MATCHES || self.output.len() + hit.len() > PAGE {
                let stopped = format!("Stopped at {} matches; there are more", self.matches);
                note(&mut self.output, format!("{stopped}. Narrow pattern, path or glob."));
                return Ok(ControlFlow::Break(()));
            }
            self.matches += 1;
            faithful::note_escapes(self.scope, &content, &mut self.escapes);
            self.output.push_str(&hit);
        }
        Ok(ControlFlow::Continue(()))
    }
}

/// The line, or the part of a long one that lies around the match.
fn excerpt(line: &[u8], match_start: usize) -> String {
    let start = match_start.saturating_sub(LONGEST_EXCERPT / 3).min(line.len().saturating_sub(LONGEST_EXCERPT));
    let end = text::character_start(line, start + LONGEST_EXCERPT);
    let start = text::character_start(line, start);
    let (before, after) = (if start > 0 { "…" } else { "" }, if end < line.len() { "…" } else { "" });
    format!("{before}{}{after}", text::show(&line[start..end]))
}
