//! `grep`.

use std::{io, ops::ControlFlow};

use buffaly_core::tool::ToolError;
use regex::bytes::Regex;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    PAGE, note,
    paths::{self, Purpose},
    text::{self, LONGEST_LINE, Lines},
    walk::Walk,
    widen,
};
use crate::confine::{Place, Scope};

const MOST_MATCHES: usize = 200;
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
    let start = paths::locate(scope, &path.unwrap_or_default(), Purpose::Search)?;
    let glob = glob.filter(|glob| !glob.is_empty());
    let mut search = Search { scope, regex, output: String::new(), files: 0, matches: 0, cut_lines: 0 };
    let mut walk = Walk::new(scope, &start, glob.as_deref())?;
    let (mut skipped, mut failure) = (0, None);
    walk.run(|place, kind| {
        if kind.is_dir() {
            return ControlFlow::Continue(());
        }
        search.file(&place).unwrap_or_else(|error| {
            skipped += 1;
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
}

impl Search<'_> {
    /// Adds a file's matches, and breaks at the first one that does not fit.
    fn file(&mut self, place: &Place) -> io::Result<ControlFlow<()>> {
        let mut lines = Lines::open(self.scope, place)?;
        self.files += 1;
        while let Some(line) = lines.next()? {
            self.cut_lines += usize::from(line.cut > 0);
            let content = line.content();
            let Some(found) = self.regex.find(content) else { continue };
            let hit = format!("{place}:{}:{}\n", line.number, excerpt(content, found.start()));
            if self.matches == MOST_MATCHES || self.output.len() + hit.len() > PAGE {
                let stopped = format!("Stopped at {} matches; there are more", self.matches);
                note(&mut self.output, format!("{stopped}. Narrow pattern, path or glob."));
                return Ok(ControlFlow::Break(()));
            }
            self.matches += 1;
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
