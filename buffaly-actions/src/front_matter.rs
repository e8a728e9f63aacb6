//! The front matter of a `SKILL.md`. It should be YAML, but people write it by hand for agents that forgive much.

use yaml_rust2::{Event, parser::Parser, scanner::TScalarStyle};

/// The front matter, which may be empty, and the Markdown after it.
pub(crate) fn split(text: &str) -> Result<(String, String), &'static str> {
    let is_fence = |line: &str| line.trim_end().len() >= 3 && line.trim_end().bytes().all(|byte| byte == b'-');
    let mut start = text.trim_start();
    // A licence or a linter's setting may come first.
    while let Some((_, rest)) = start.strip_prefix("<!--").and_then(|comment| comment.split_once("-->")) {
        start = rest.trim_start();
    }
    let mut lines = start.lines();
    if !lines.next().is_some_and(is_fence) {
        return Ok((String::new(), start.trim().to_owned()));
    } else if !lines.clone().any(is_fence) {
        return Err("its front matter must end with a line of `---`");
    }
    let front = lines.by_ref().take_while(|line| !is_fence(line)).flat_map(|line| [line, "\n"]).collect();
    Ok((front, lines.collect::<Vec<_>>().join("\n").trim().to_owned()))
}

/// A field's text. A fault elsewhere does not matter, and a value that is no YAML text is taken as it is written.
pub(crate) fn field(front: &str, key: &str) -> Option<String> {
    let written = as_written(front, key);
    let read = as_yaml(front, key).or_else(|| as_yaml(&format!("{key}: {}", written.as_ref()?), key));
    let written = written.map(|value| folded(&value));
    // YAML takes the rest of `Fixes issue #12` for a comment. People put a space after the mark of one.
    let is_cut = |read: &String| {
        let rest = written.as_ref().and_then(|written| written.strip_prefix(read)?.strip_prefix(" #"));
        rest.is_some_and(|rest| rest.starts_with(char::is_alphanumeric))
    };
    let text = read.filter(|read| !is_cut(read)).or(written);
    text.filter(|text| !text.is_empty())
}

/// What stands for a missing description: the first paragraph that is no heading, or else the first heading.
pub(crate) fn opening(markdown: &str) -> Option<String> {
    const MOST_CHARS: usize = 1024;
    let is_prose = |line: &&str| !line.starts_with('#') && line.contains(char::is_alphanumeric);
    let lines = || markdown.lines().map(str::trim);
    let paragraph: Vec<_> = lines().skip_while(|line| !is_prose(line)).take_while(is_prose).collect();
    let heading = || lines().next().map(|line| line.trim_start_matches(['#', ' ']).to_owned());
    let text = Some(paragraph.join(" ")).filter(|text| !text.is_empty()).or_else(heading)?;
    Some(text.chars().take(MOST_CHARS).collect())
}

/// The value of a top-level key, if it is text. Reading events expands no alias, so a small file stays small.
fn as_yaml(yaml: &str, key: &str) -> Option<String> {
    let (mut parser, mut depth, mut nodes) = (Parser::new_from_str(yaml), 0, Vec::new());
    loop {
        let (node, step) = match parser.next_token().ok()?.0 {
            Event::StreamEnd => break,
            Event::Scalar(text, TScalarStyle::Plain, ..) if text == "~" || text == "null" => (Some(String::new()), 0),
            Event::Scalar(text, ..) => (Some(text.trim().to_owned()), 0),
            Event::Alias(_) => (None, 0),
            Event::MappingStart(..) | Event::SequenceStart(..) => (None, 1),
            Event::MappingEnd | Event::SequenceEnd => (None, -1),
            _ => continue,
        };
        nodes.extend((depth == 1 && step >= 0).then_some(node));
        depth += step;
    }
    nodes.as_chunks().0.iter().find(|[name, _]| name.as_deref() == Some(key)).and_then(|[_, value]| value.clone())
}

/// All from a key's colon up to the next key that is indented no further.
fn as_written(front: &str, key: &str) -> Option<String> {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let top = front.lines().filter(|line| entry(line).is_some()).map(indent).min()?;
    let at_top = |line| entry(line).filter(|_| indent(line) == top);
    let mut lines = front.lines();
    let (_, first) = lines.by_ref().filter_map(at_top).find(|(name, _)| name.eq_ignore_ascii_case(key))?;
    let rest = lines.take_while(|line| at_top(line).is_none()).filter(|line| !line.starts_with('#'));
    Some([first.trim_start()].into_iter().chain(rest).collect::<Vec<_>>().join("\n"))
}

/// The key and the rest of a line such as `name: value`, whose colon may be full-width or have no space after it.
fn entry(line: &str) -> Option<(&str, &str)> {
    let (name, value) = line.split_once([':', '：'])?;
    let name = name.trim().trim_matches(['"', '\'']);
    let is_word = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
    (is_word && !value.starts_with("//")).then_some((name, value))
}

/// A value on one line, without the mark of a block or the quotes around all of it.
fn folded(value: &str) -> String {
    let mut words = value.split_whitespace().peekable();
    words.next_if(|word| matches!(word.trim_end_matches(['-', '+']), ">" | "|"));
    let text = words.collect::<Vec<_>>().join(" ");
    let bare = ['"', '\''].into_iter().find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote));
    bare.unwrap_or(&text).to_owned()
}
