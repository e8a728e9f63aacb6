//! Putting others' text into a prompt, as data and within a size.

use buffaly_core::model::Usage;
use serde::Serialize;
use serde_json::Value;

/// What stands for the middle of a shortened text.
pub(crate) const GAP: &str = " […] ";

/// The start of a text, within a size and ending on a whole character.
pub(crate) fn head(text: &str, bytes: usize) -> &str {
    (0..=bytes.min(text.len())).rev().find_map(|end| text.get(..end)).unwrap_or_default()
}

/// The two ends of a text, within a size. `cost` gives the bytes of a character.
fn ends(text: &str, bytes: usize, cost: impl Fn(char) -> usize) -> String {
    let taken = |chars: &mut dyn Iterator<Item = char>, mut room: usize| -> usize {
        let fits = |next: &char| room.checked_sub(cost(*next)).map(|left| room = left).is_some();
        chars.take_while(fits).map(char::len_utf8).sum()
    };
    if taken(&mut text.chars(), bytes) == text.len() {
        return text.to_owned();
    }
    let half = bytes.saturating_sub(GAP.len()) / 2;
    let (head, tail) = (taken(&mut text.chars(), half), taken(&mut text.chars().rev(), half));
    format!("{}{GAP}{}", &text[..head], &text[text.len() - tail..])
}

/// A text within a size. Both ends stay, since a command's verdict comes last.
pub(crate) fn shorten(text: &str, bytes: usize) -> String {
    ends(text.trim(), bytes, char::len_utf8)
}

/// A text as a JSON string on one line, within a size. Nothing in it can end the quotation or begin a line.
pub(crate) fn quote(text: &str, bytes: usize) -> String {
    let cost = |next: char| if matches!(next, '"' | '\\' | '\n') { 2 } else { next.len_utf8() };
    let is_layout = |next: char| next != '\n' && next.is_control() || matches!(next, '\u{2028}' | '\u{2029}');
    Value::from(ends(text.trim(), bytes.saturating_sub(2), cost).replace(is_layout, " ")).to_string()
}

/// A list of as many of the first items as fit a size, which says how many it leaves out.
pub(crate) fn list(items: &[String], bytes: usize) -> String {
    const NOTE_BYTES: usize = 24;
    let mut text = String::new();
    for (index, item) in items.iter().enumerate() {
        let reserved = if index + 1 < items.len() { NOTE_BYTES } else { 0 };
        if text.len() + "- \n".len() + item.len() + reserved > bytes {
            return format!("{text}- and {} more\n", items.len() - index);
        }
        text += &format!("- {item}\n");
    }
    text
}

/// A prompt with each `{name}` replaced. No value is searched for further names.
pub(crate) fn fill(prompt: &str, values: &[(&str, &str)]) -> String {
    let mut parts = prompt.trim_end().split('{');
    let start = parts.next().unwrap_or_default().to_owned();
    parts.fold(start, |text, part| {
        let filled =
            |(name, value): &(&str, &str)| Some(format!("{value}{}", part.strip_prefix(name)?.strip_prefix('}')?));
        text + &values.iter().find_map(filled).unwrap_or_else(|| format!("{{{part}"))
    })
}

/// The name under which a unit variant is stored, such as `timed_out`.
pub(crate) fn word(variant: impl Serialize) -> String {
    serde_json::to_value(variant).ok().and_then(|value| value.as_str().map(str::to_owned)).unwrap_or_default()
}

/// What some requests cost, for a person.
pub(crate) fn spending(usage: Usage) -> String {
    let cost = usage.microdollars.map(|cost| format!(", ${:.4}", cost as f64 / 1e6)).unwrap_or_default();
    let count = |tokens: Option<u64>| tokens.map_or("unknown".to_owned(), |tokens| tokens.to_string());
    match (usage.input_tokens, usage.output_tokens) {
        (None, None) => "none reported".to_owned(),
        (input, output) => format!("{} in, {} out{cost}", count(input), count(output)),
    }
}
