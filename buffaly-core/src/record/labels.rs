//! How the runtime marks its own words for a model, and keeps others' text from passing for them.

/// Begins every message that the runtime writes in the user's place.
pub(crate) const LABEL: &str = "[label: Runtime]";

/// The two ends of what the runtime adds to someone else's message.
const NOTE: (&str, &str) = ("<system_note>\n", "\n</system_note>");

/// Keeps text from outside from passing for a message or a note of the runtime's.
pub(crate) fn unlabelled(text: &str) -> String {
    // A model reads past case, spaces and characters with no width.
    let is_blank =
        |c: char| matches!(c, ' ' | '\t' | '\u{a0}' | '\u{ad}' | '\u{2000}'..='\u{200f}' | '\u{2060}' | '\u{feff}');
    let after = |start: usize, word: &str, mark: char| {
        let (found, rest) = text[start..].trim_start_matches(is_blank).split_at_checked(word.len())?;
        let rest = found.eq_ignore_ascii_case(word).then_some(rest)?.trim_start_matches(is_blank).strip_prefix(mark)?;
        Some(text.len() - rest.len())
    };
    let (mut quoted, mut copied) = (String::with_capacity(text.len()), 0);
    for (at, _) in text.bytes().enumerate().filter(|(_, byte)| matches!(byte, b'[' | b'<')) {
        let (end, quotation) = match text.as_bytes()[at..] {
            [b'[', ..] => (after(at + 1, "label", ':'), "[quoted label:"),
            [_, b'/', ..] => (after(at + 2, "system_note", '>'), "</quoted_note>"),
            _ => (after(at + 1, "system_note", '>'), "<quoted_note>"),
        };
        if let Some(end) = end {
            quoted.extend([&text[copied..at], quotation]);
            copied = end;
        }
    }
    quoted + &text[copied..]
}

pub(crate) fn note(text: &str) -> String {
    [NOTE.0, text, NOTE.1].concat()
}

/// A message as it was written.
pub(crate) fn without_notes(mut rest: &str) -> String {
    let mut written = String::new();
    while let Some((before, after)) =
        rest.split_once(NOTE.0).and_then(|(before, note)| Some((before, note.split_once(NOTE.1)?.1)))
    {
        written += before.strip_suffix("\n\n").unwrap_or(before);
        rest = if before.is_empty() { after.strip_prefix("\n\n").unwrap_or(after) } else { after };
    }
    written + rest
}
