//! Finds the one place of each hunk in a text, and applies them. Lines that a hunk keeps are copied from the text.

use std::{cell::Cell, collections::HashMap, ops::Range};

use super::section::{Hunk, Mark};

/// The search may compare this many bytes for each byte of the text, which keeps its cost linear.
const EFFORT: usize = 256;
const LEAST_EFFORT: usize = 16 << 20;
/// What looking at a line counts as, on top of its bytes.
const LINE_EFFORT: usize = 8;

/// Why a hunk has no place.
pub(super) enum Miss {
    NotFound,
    /// It fits at each of these lines, counted from 0.
    Ambiguous(Vec<usize>),
    /// It only adds lines, and does not say where.
    NoContext,
    /// It fits, but not where its `@@` line or its end-of-file mark says.
    Elsewhere(usize),
    Overlaps,
    TooRepetitive,
}

/// The changed text, or the index of a hunk that has no place.
pub(super) fn apply(text: &[u8], hunks: &[Hunk]) -> Result<Vec<u8>, (usize, Miss)> {
    let file = File::new(text, hunks);
    let (mut edits, mut cursor, mut final_break) = (Vec::new(), 0, text.is_empty() || text.ends_with(b"\n"));
    for (index, hunk) in hunks.iter().enumerate().filter(|(_, hunk)| !hunk.lines.is_empty()) {
        let start = file.place(hunk, cursor).map_err(|miss| (index, miss))?;
        let kept_before = hunk.lines.iter().take_while(|(mark, _)| *mark == Mark::Kept).count();
        let changed = &hunk.lines[kept_before..];
        let changed = &changed[..changed.iter().rposition(|(mark, _)| *mark != Mark::Kept).map_or(0, |last| last + 1)];
        cursor = start + kept_before + changed.iter().filter(|(mark, _)| *mark != Mark::Added).count();
        edits.push((start + kept_before..cursor, index, changed));
        final_break = hunk.final_break.unwrap_or(final_break);
    }
    edits.retain(|(_, _, changed)| !changed.is_empty());
    edits.sort_by_key(|(lines, ..)| (lines.start, lines.end));

    let mut output = Output { text: Vec::with_capacity(text.len()), last_ending: 0 };
    let mut next = 0;
    for (lines, index, changed) in edits {
        if lines.start < next {
            return Err((index, Miss::Overlaps));
        }
        (next..lines.start).for_each(|at| output.push(file.content(at), file.ending(at)));
        next = lines.start;
        let mut ending = file.ending(next);
        for (mark, line) in changed {
            if *mark == Mark::Added {
                output.push(line.as_bytes(), ending);
                continue;
            }
            ending = file.ending(next);
            if *mark == Mark::Kept {
                output.push(file.content(next), ending);
            }
            next += 1;
        }
    }
    (next..file.count()).for_each(|at| output.push(file.content(at), file.ending(at)));
    if !final_break {
        output.text.truncate(output.text.len() - output.last_ending);
    }
    Ok(output.text)
}

struct Output {
    text: Vec<u8>,
    last_ending: usize,
}

impl Output {
    fn push(&mut self, content: &[u8], ending: &[u8]) {
        self.text.extend_from_slice(content);
        self.text.extend_from_slice(ending);
        self.last_ending = ending.len();
    }
}

struct File<'a> {
    text: &'a [u8],
    /// Where each line starts, and then where the last one ends.
    bounds: Vec<usize>,
    /// Where the lines of the hunks occur.
    occurrences: HashMap<&'a [u8], Vec<usize>>,
    /// How many lines there are, without blank ones at the end.
    filled: usize,
    effort_left: Cell<usize>,
}

impl<'a> File<'a> {
    fn new(text: &'a [u8], hunks: &'a [Hunk]) -> Self {
        let mut bounds: Vec<_> = [0].into_iter().chain(memchr::memchr_iter(b'\n', text).map(|at| at + 1)).collect();
        bounds.extend((bounds.last() != Some(&text.len())).then_some(text.len()));
        let wanted = hunks.iter().flat_map(Hunk::old_lines);
        let mut occurrences: HashMap<_, _> =
            wanted.map(|line| (line.as_bytes().trim_ascii_end(), Vec::new())).collect();
        let mut filled = 0;
        for (at, ends) in bounds.windows(2).enumerate() {
            let line = text[ends[0]..ends[1]].trim_ascii_end();
            filled = if line.is_empty() { filled } else { at + 1 };
            if let Some(places) = occurrences.get_mut(line) {
                places.push(at);
            }
        }
        let effort_left = Cell::new(text.len().saturating_mul(EFFORT).max(LEAST_EFFORT));
        Self { text, bounds, occurrences, filled, effort_left }
    }

    fn count(&self) -> usize {
        self.bounds.len() - 1
    }

    fn content(&self, at: usize) -> &'a [u8] {
        let line = &self.text[self.bounds[at]..self.bounds[at + 1]];
        line.strip_suffix(b"\r\n").or_else(|| line.strip_suffix(b"\n")).unwrap_or(line)
    }

    /// That of a line, or else of the last line that has one.
    fn ending(&self, at: usize) -> &'static [u8] {
        let ends = self.bounds.iter().take(at + 2).rev().map(|&end| &self.text[..end]);
        let ended = ends.take(2).find(|text| text.ends_with(b"\n"));
        if ended.is_some_and(|text| text.ends_with(b"\r\n")) { b"\r\n" } else { b"\n" }
    }

    /// A line's content, for a search.
    fn look_at(&self, at: usize) -> Result<&'a [u8], Miss> {
        let line = self.content(at);
        self.effort_left.set(self.effort_left.get().checked_sub(line.len() + LINE_EFFORT).ok_or(Miss::TooRepetitive)?);
        Ok(line)
    }

    /// The line where a hunk starts. `cursor` is where the changes of the one before it end.
    fn place(&self, hunk: &Hunk, cursor: usize) -> Result<usize, Miss> {
        let old: Vec<_> = hunk.old_lines().map(str::as_bytes).collect();
        let block = self.block(&hunk.anchors)?;
        let last = hunk.anchors.last().map_or(&[][..], String::as_bytes);
        let is_last = |block: &Range<usize>| self.content(block.start).trim_ascii_start().starts_with(last);
        if old.is_empty() {
            let end = (hunk.is_at_end || self.count() == 0).then_some(self.count());
            // With no lines to confirm the place, the last anchor must not have been passed over.
            let block = block.filter(is_last);
            return end.or(block.map(|block| block.start + 1)).ok_or(Miss::NoContext);
        }
        let mut starts = self.matches(&old)?;
        let first = *starts.first().ok_or(Miss::NotFound)?;
        starts.retain(|start| {
            let end = start + old.len();
            (!hunk.is_at_end || end >= self.filled) && block.as_ref().is_none_or(|block| end > block.start)
        });
        // Each of these is something that the patch says. The first place is never taken merely for being first.
        narrow(&mut starts, |start| Some(start + 1) == hunk.line_number);
        narrow(&mut starts, |start| block.as_ref().is_some_and(|block| start <= block.end));
        let kept_before = hunk.lines.iter().take_while(|(mark, _)| *mark == Mark::Kept).count();
        narrow(&mut starts, |start| start + kept_before >= cursor);
        match starts.as_slice() {
            [] => Err(Miss::Elsewhere(first)),
            &[only] => {
                // With no kept line or line number to confirm the place, the last anchor must lead there.
                let is_confirmed = hunk.anchors.is_empty()
                    || Some(only + 1) == hunk.line_number
                    || hunk.lines.iter().any(|(mark, _)| *mark == Mark::Kept);
                let is_led_to = match block.filter(is_last) {
                    Some(block) => only <= block.end || block.len() == 1,
                    None => (0..=only).any(|at| is_last(&(at..at))),
                };
                if is_confirmed || is_led_to { Ok(only) } else { Err(Miss::Elsewhere(only)) }
            }
            _ => Err(Miss::Ambiguous(starts)),
        }
    }

    /// Where these lines occur in a row, whatever spaces end them. Only the places of the rarest one are tried.
    fn matches(&self, old: &[&[u8]]) -> Result<Vec<usize>, Miss> {
        let places =
            old.iter().enumerate().filter_map(|(at, line)| Some((at, self.occurrences.get(line.trim_ascii_end())?)));
        let Some((offset, places)) = places.min_by_key(|(_, places)| places.len()) else { return Ok(Vec::new()) };
        let candidates = places.iter().filter_map(|at| at.checked_sub(offset));
        let mut starts = Vec::new();
        'candidates: for start in candidates.filter(|start| start + old.len() <= self.count()) {
            for (at, line) in (start..).zip(old) {
                if self.look_at(at)?.trim_ascii_end() != line.trim_ascii_end() {
                    continue 'candidates;
                }
            }
            starts.push(start);
        }
        Ok(starts)
    }

    /// The line that the anchors lead to, and those indented under it. An anchor that names no one line is passed over.
    fn block(&self, anchors: &[String]) -> Result<Option<Range<usize>>, Miss> {
        let mut block = None::<Range<usize>>;
        for anchor in anchors.iter().map(String::as_bytes) {
            let mut found = Vec::new();
            for at in block.as_ref().map_or(0..self.count(), |block| block.start + 1..block.end) {
                let rest = self.look_at(at)?.trim_ascii_start().strip_prefix(anchor);
                // `def load` does not name `def load_all`.
                if rest.is_some_and(|rest| !(is_word(anchor.last()) && is_word(rest.first()))) {
                    found.push(at);
                }
            }
            narrow(&mut found, |at| self.content(at).trim_ascii() == anchor);
            if let [start] = found[..] {
                block = Some(start..self.end_of_block(start)?);
            }
        }
        Ok(block)
    }

    fn end_of_block(&self, start: usize) -> Result<usize, Miss> {
        let indent = |line: &[u8]| line.iter().position(|byte| !byte.is_ascii_whitespace());
        let own = indent(self.content(start));
        for at in start + 1..self.count() {
            let line = self.look_at(at)?;
            // A brace on its own line, or the end of a long list of parameters, does not end a function.
            if indent(line).is_some_and(|other| Some(other) <= own && !b"{)".contains(&line[other])) {
                return Ok(at);
            }
        }
        Ok(self.count())
    }
}

fn is_word(byte: Option<&u8>) -> bool {
    byte.is_some_and(|byte| byte.is_ascii_alphanumeric() || *byte == b'_')
}

/// Keeps the lines that fit, if any does.
fn narrow(lines: &mut Vec<usize>, fits: impl Fn(usize) -> bool) {
    if lines.iter().any(|&at| fits(at)) {
        lines.retain(|&at| fits(at));
    }
}
