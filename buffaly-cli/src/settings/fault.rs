//! What is wrong with `buffaly.toml`, in the words of the file. No value is quoted, since it may be a key.

pub(super) fn describe(error: &toml::de::Error, text: &str) -> String {
    let before = error.span().and_then(|span| text.get(..span.start));
    let line = before.map(|before| format!("line {}: ", before.matches('\n').count() + 1)).unwrap_or_default();
    let subject = before.and_then(key_before).map_or_else(|| "the value".to_owned(), |key| format!("`{key}`"));
    if text.parse::<toml::Table>().is_err() {
        return format!("{line}{}", syntax(error.message(), &subject));
    }
    format!("{line}{}", reword(error.message(), &subject).unwrap_or_else(|| error.message().to_owned()))
}

fn syntax(message: &str, subject: &str) -> String {
    if message.starts_with("string values must be quoted") {
        format!("{subject} is not a number, true, false or text in quotes")
    } else if message.contains("unicode") || message.contains("escape") {
        format!("{message}. Put text that has backslashes in 'single quotes'")
    } else {
        message.to_owned()
    }
}

/// The key whose value begins where this text ends.
fn key_before(before: &str) -> Option<&str> {
    let key = before.trim_end().strip_suffix('=')?.trim_end();
    key.rsplit(|c: char| !c.is_alphanumeric() && !"-_".contains(c)).next().filter(|key| !key.is_empty())
}

fn reword(message: &str, subject: &str) -> Option<String> {
    if let Some(key) = message.strip_prefix("missing field ") {
        return Some(format!("{subject} needs the key {key}"));
    }
    // The parser's words for a choice that is not a string.
    if message == "wanted string or table" {
        return Some(format!("{subject} must be text in quotes"));
    }
    if let Some(wanted) = message.strip_prefix("expected a list") {
        return Some(format!("{subject} must be a list{wanted}"));
    }
    let (found, expected) = message.rsplit_once(", expected ")?;
    let choices: Vec<_> = expected.split('`').skip(1).step_by(2).collect();
    if let Some(key) = found.strip_prefix("unknown field ") {
        let distance = |known: &&&str| strsim::damerau_levenshtein(known, key.trim_matches('`'));
        return Some(match choices.iter().min_by_key(distance).filter(|known| distance(known) <= 2) {
            Some(meant) => format!("there is no key {key}; did you mean `{meant}`?"),
            None => format!("there is no key {key}; the keys here are: {}", choices.join(", ")),
        });
    }
    if found.starts_with("unknown variant ") {
        return Some(format!("{subject} must be one of: {}", choices.join(", ")));
    }
    let wanted = match expected {
        "u32" | "u64" | "usize" => "a whole number from 0 up",
        _ if expected.starts_with("a nonzero") => "a whole number from 1 up",
        "f64" => "a number",
        "a boolean" => "true or false",
        "a string" | "path string" => "text in quotes",
        "a sequence" => "a list in [brackets]",
        _ if expected == "a map" || expected.starts_with("struct ") => "a table",
        other => other,
    };
    let is_number = wanted.contains("number") || expected == "a boolean";
    let advice = if is_number && found.starts_with("invalid type: string") {
        ", without quotes"
    } else if is_number && found.starts_with("invalid value: integer") && !found.contains("`-") && !found.contains("`0")
    {
        ", and this one is too large"
    } else {
        ""
    };
    Some(format!("{subject} must be {wanted}{advice}"))
}
