//! Cutting text without splitting a character, and looking for words in it.

/// The longest start of `text` within `bytes`.
pub(crate) fn head(text: &str, bytes: usize) -> &str {
    let end = (0..=bytes.min(text.len())).rev().find(|end| text.is_char_boundary(*end));
    &text[..end.unwrap_or(0)]
}

/// The longest end of `text` within `bytes`.
pub(crate) fn tail(text: &str, bytes: usize) -> &str {
    let start = (text.len().saturating_sub(bytes)..text.len()).find(|start| text.is_char_boundary(*start));
    &text[start.unwrap_or(text.len())..]
}

/// Up to `bytes` of `text` from its two ends, around a note on the byte range left out.
pub(crate) fn abridge(text: &str, bytes: usize, note: impl FnOnce(std::ops::Range<usize>) -> String) -> String {
    if text.len() <= bytes {
        return text.to_owned();
    }
    let (head, tail) = (head(text, bytes / 2), tail(text, bytes / 2));
    [head, "\n[", &note(head.len()..text.len() - tail.len()), "]\n", tail].concat()
}

/// Up to `bytes` of `text` from its two ends, saying how much is left out.
pub(crate) fn shorten(text: &str, bytes: usize) -> String {
    abridge(text, bytes, |gap| format!("{} bytes left out", gap.len()))
}

/// About how many tokens a text takes: four ASCII characters make one, and so do three other bytes.
pub(crate) fn tokens(text: &str) -> usize {
    let other = if text.is_ascii() { 0 } else { text.bytes().filter(|byte| !byte.is_ascii()).count() };
    (text.len() - other).div_ceil(4) + other.div_ceil(3)
}

/// The text, shortened from the middle to about this many tokens.
pub(crate) fn fit(text: &str, limit: usize) -> String {
    const NOTE_TOKENS: usize = 8;
    let width = if text.is_ascii() { 4 } else { 3 };
    if tokens(text) <= limit { text.to_owned() } else { shorten(text, limit.saturating_sub(NOTE_TOKENS) * width) }
}

/// A text's sentences and lines, trimmed.
pub(crate) fn sentences(text: &str) -> impl Iterator<Item = &str> {
    text.split('\n').flat_map(|line| line.split(". ")).map(str::trim).filter(|sentence| !sentence.is_empty())
}

/// Whether a text has one of these lower-case phrases, which `, ` separates, as whole words.
pub(crate) fn has_phrase(text: &str, phrases: &str) -> bool {
    let text = text.to_lowercase().replace('’', "'");
    let words: Vec<_> = text.split_whitespace().map(|word| word.trim_matches(|c: char| !c.is_alphanumeric())).collect();
    let spaced = format!(" {} ", words.join(" "));
    phrases.split(", ").any(|phrase| spaced.contains(&format!(" {phrase} ")))
}
