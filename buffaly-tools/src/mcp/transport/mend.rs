//! Makes JSON of what servers' own encoders write for it.

use std::fmt::Write;

/// Half a surrogate pair becomes U+FFFD, and a control character or a lone backslash in a string is escaped. `NaN`,
/// `Infinity` and a number too large to hold become strings, and stray characters between values go.
pub(super) fn mend(mut text: &str) -> String {
    let mut json = String::with_capacity(text.len());
    while let Some(first) = text.chars().next() {
        let is_in_word = |letter: char| letter.is_ascii_alphanumeric() || "+-.".contains(letter);
        if first == '"' {
            text = mend_string(&text[1..], &mut json);
        } else if is_in_word(first) {
            let (word, rest) = text.split_at(text.find(|letter| !is_in_word(letter)).unwrap_or(text.len()));
            let quote = if word.parse::<f64>().is_ok_and(|number| !number.is_finite()) { "\"" } else { "" };
            json.extend([quote, word, quote]);
            text = rest;
        } else {
            json.extend(Some(first).filter(char::is_ascii_graphic).or(Some(' ')));
            text = &text[first.len_utf8()..];
        }
    }
    json
}

/// Takes the text after a string's opening quote, and gives that after its closing one.
fn mend_string<'a>(mut text: &'a str, json: &mut String) -> &'a str {
    json.push('"');
    while let Some(first) = text.chars().next() {
        let mut length = first.len_utf8();
        match (first, code_unit(text)) {
            ('"', _) => {
                json.push('"');
                return &text[1..];
            }
            (_, Some(0xD800..=0xDBFF)) if matches!(code_unit(&text[6..]), Some(0xDC00..=0xDFFF)) => {
                length = 12;
                json.push_str(&text[..length]);
            }
            (_, Some(unit)) => {
                length = 6;
                json.push_str(if (0xD800..=0xDFFF).contains(&unit) { "\u{FFFD}" } else { &text[..length] });
            }
            ('\\', _) if text[1..].starts_with(['"', '\\', '/', 'b', 'f', 'n', 'r', 't']) => {
                length = 2;
                json.push_str(&text[..length]);
            }
            ('\\' | '\0'..='\x1f', _) => _ = write!(json, "\\u{:04x}", u32::from(first)),
            _ => json.push(first),
        }
        text = &text[length..];
    }
    text
}

/// The value of the `\uXXXX` that starts the text.
fn code_unit(text: &str) -> Option<u16> {
    let digits = text.strip_prefix("\\u")?.get(..4).filter(|digits| !digits.starts_with('+'))?;
    u16::from_str_radix(digits, 16).ok()
}
