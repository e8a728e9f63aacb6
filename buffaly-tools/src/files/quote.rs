//! What an edit shows of a file: after a miss, after several matches, and after a change.
//!
//! Text that a model may copy comes last and bare, with no line numbers, fence or footer to copy with it.

use std::{cmp::Reverse, fmt::Write, ops::Range};

use memchr::{memchr_iter, memmem, memrchr_iter};

use super::text;

/// A file up to this size is shown whole, and a region of a longer one is cut to it.
const LONGEST_QUOTE: usize = 2000;
const LONGEST_CHANGE: usize = 600;
const LINES_AROUND: usize = 3;
const MOST_MATCHES: usize = 10;
/// These three bound the work of finding the closest line of a large file.
const MOST_ANCHORS: usize = 8;
const MOST_COMPARED: usize = 5000;
const LONGEST_COMPARED: usize = 200;

/// Why `old_text` was not found, as far as that can be told, and the text to copy it from.
pub(super) fn missing(text: &[u8], old_text: &str) -> String {
    if let Some(found) = respaced(text, old_text) {
        return format!(
            "old_text was not found, so nothing changed. Its first line is at line {}, but whitespace differs. \
             Call edit_file again with exactly this as old_text:\n{}",
            line_at(text, found.start),
            text::show(&text[found])
        );
    }
    let opening = old_text.lines().map(str::trim).find(|line| !line.is_empty());
    let hint = match opening.and_then(|line| memmem::find(text, line.as_bytes())) {
        _ if old_text.contains(r"\x") && str::from_utf8(text).is_err() => {
            r" Bytes shown as \xNN cannot be matched, so leave them out of old_text.".into()
        }
        _ if old_text.contains('\n') && text.contains(&b'\r') && !text.contains(&b'\n') => {
            r" The file's lines end in a lone CR, so write \r between them.".into()
        }
        Some(at) => {
            format!(" Its first line is at line {}, but whitespace or a later line differs.", line_at(text, at))
        }
        None => String::new(),
    };
    format!("old_text was not found, so nothing changed.{hint} {}", source(text, old_text))
}

/// What to do next, followed by the whole of a short file or the region closest to `old_text`.
pub(super) fn source(text: &[u8], old_text: &str) -> String {
    const AGAIN: &str = "Call edit_file again. As old_text, copy only the line to change, exactly as it is in";
    if text.is_empty() {
        return "The file is empty: use write_file.".into();
    }
    format!("{AGAIN} {}", excerpt(text, old_text))
}

/// The end of a sentence that says where to copy from, and the text.
pub(super) fn excerpt(text: &[u8], old_text: &str) -> String {
    if text.len() <= LONGEST_QUOTE {
        return format!("the file, which reads:\n{}", text::show(text));
    }
    let Some((at, index)) = closest(text, old_text) else {
        return format!("the file, which has {} bytes. Find the place with grep or read_file.", text.len());
    };
    let after = old_text.lines().count().saturating_sub(index + 1);
    let region = around(text, at, index + LINES_AROUND, after + LINES_AROUND, LONGEST_QUOTE);
    let line = line_at(text, region.start);
    format!("the file. Its closest part, from line {line}, reads:\n{}", text::show(&text[region]))
}

/// Where the matches are, and the line that each starts in.
pub(super) fn ambiguous(text: &[u8], starts: &[usize]) -> String {
    let shown = &starts[..starts.len().min(MOST_MATCHES)];
    let mut lines: Vec<_> = shown.iter().map(|&at| line_at(text, at).to_string()).collect();
    lines.extend((starts.len() > shown.len()).then(|| "...".into()));
    let mut message = format!(
        "old_text occurs {} times (lines {}), so nothing changed. \
         Include more of the text around the one you mean, or set replace_all to true.",
        starts.len(),
        lines.join(", ")
    );
    if text.len() <= LONGEST_QUOTE {
        return format!("{message} The file reads:\n{}", text::show(text));
    }
    for (&at, line) in shown.iter().zip(lines) {
        let region = text::show(&text[around(text, at, 1, 1, LONGEST_QUOTE / shown.len())]);
        let _ = write!(message, "\n\nAround line {line}:\n{}", region.trim_end_matches('\n'));
    }
    message
}

/// The lines that hold `new_text` at this offset, so that a replacement of too little or too much shows.
pub(super) fn changed(text: &[u8], at: usize, new_text: &str) -> String {
    if new_text.is_empty() || new_text.len() > LONGEST_CHANGE / 2 {
        return String::new();
    }
    let region = around(text, at, 0, new_text.lines().count().saturating_sub(1), LONGEST_CHANGE);
    format!(" That part now reads:\n{}", text::show(&text[region]))
}

pub(super) fn line_at(text: &[u8], offset: usize) -> usize {
    memchr_iter(b'\n', &text[..offset]).count() + 1
}

/// The one short stretch of UTF-8 that differs from `old_text` only in spaces, tabs and line feeds.
fn respaced(text: &[u8], old_text: &str) -> Option<Range<usize>> {
    let is_kept = |byte: &u8| !b" \t\n".contains(byte);
    let [squeezed, wanted] =
        [text, old_text.as_bytes()].map(|bytes| bytes.iter().copied().filter(is_kept).collect::<Vec<_>>());
    let mut starts = memmem::find_iter(&squeezed, &wanted);
    let start = starts.next().filter(|_| starts.next().is_none())?;
    let original = |offset: usize| (0..text.len()).filter(|&at| is_kept(&text[at])).nth(offset);
    let found = original(start)?..original(start + wanted.len().checked_sub(1)?)? + 1;
    // Where old_text has an indent or a line feed at its ends, new_text has too, so the stretch must include them.
    let indent = text[..found.start].iter().rev().take_while(|byte| b" \t".contains(byte)).count();
    let indent = if old_text.starts_with([' ', '\t']) { indent } else { 0 };
    let ending = usize::from(old_text.ends_with('\n') && text.get(found.end) == Some(&b'\n'));
    let found = found.start - indent..found.end + ending;
    (found.len() <= LONGEST_QUOTE && str::from_utf8(&text[found.clone()]).is_ok()).then_some(found)
}

/// An offset in the line most like one of the lines of `old_text`, and that one's index.
fn closest(text: &[u8], old_text: &str) -> Option<(usize, usize)> {
    let mut anchors: Vec<_> = old_text.lines().map(str::trim).enumerate().filter(|(_, line)| line.len() > 2).collect();
    // A long line is the least likely to occur by chance.
    anchors.sort_by_key(|(_, line)| Reverse(line.len()));
    anchors.truncate(MOST_ANCHORS);
    let exact = anchors.iter().find_map(|&(index, line)| Some((memmem::find(text, line.as_bytes())?, index)));
    exact.or_else(|| anchors.first().and_then(|&(index, line)| Some((most_similar(text, line)?, index))))
}

/// Compares only the lines that share a word with `line`.
fn most_similar(text: &[u8], line: &str) -> Option<usize> {
    let line = &line[..text::character_start(line.as_bytes(), LONGEST_COMPARED)];
    let mut words: Vec<_> = line.split(|c: char| !c.is_alphanumeric()).filter(|word| word.len() > 2).collect();
    words.sort_by_key(|word| Reverse(word.len()));
    words.truncate(MOST_ANCHORS);
    let places = words.iter().flat_map(|word| memmem::find_iter(text, word).take(MOST_COMPARED / words.len()));
    let scored = places.map(|at| {
        let candidate = String::from_utf8_lossy(&text[around(text, at, 0, 0, LONGEST_COMPARED)]);
        (strsim::sorensen_dice(line, &candidate), at)
    });
    scored.reduce(|best, next| if next.0 > best.0 { next } else { best }).map(|(_, at)| at)
}

/// The line at an offset with some before and after, in at most about `bytes`. Only a long line is cut in two.
fn around(text: &[u8], at: usize, before: usize, after: usize, bytes: usize) -> Range<usize> {
    let floor = text::character_start(text, at.saturating_sub(bytes / 2));
    let starts = memrchr_iter(b'\n', &text[floor..at]).map(|end| floor + end + 1).chain((floor == 0).then_some(0));
    let start = starts.take(before + 1).last().unwrap_or(floor);
    let ceiling = text::character_start(text, start + bytes).max(at);
    let ends = memchr_iter(b'\n', &text[at..ceiling]).map(|end| at + end + 1);
    let end = ends.chain((ceiling == text.len()).then_some(ceiling)).take(after + 1).last().unwrap_or(ceiling);
    start..end
}
