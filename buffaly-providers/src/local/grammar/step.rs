//! JSON that follows a schema, read one character at a time.

use std::ops::RangeInclusive;

use serde_json::Value;

use super::schema::{Form, Schema};

/// Enough for a new line and its indent. A model that is kept from its first choice may otherwise pad for ever.
const MAX_SPACE: u8 = 24;
const MAX_NUMBER_LENGTH: usize = 24;
pub(super) const SPACE: Step = Step::Space(MAX_SPACE);

/// One way in which the text could go on: what must still come, the next thing last.
pub(super) type Path<'a> = Vec<Step<'a>>;

#[derive(Clone)]
pub(super) enum Step<'a> {
    Char(char),
    /// Up to this much white space.
    Space(u8),
    Value(Schema<'a>),
    /// A value that must be an object, whatever else its schema allows.
    Object(Schema<'a>),
    /// The rest of an object that has these keys. An empty key stands for one that the model chose.
    Members(Schema<'a>, Vec<&'a str>),
    /// The rest of an array that has this many items.
    Items(Schema<'a>, usize),
    /// The rest of a string that has this many characters.
    Chars(RangeInclusive<usize>, usize),
    OneOf(&'static str),
    /// What follows a backslash.
    Escape,
    /// The rest of a number that begins so.
    Number(String),
    Integer(String),
}

pub(super) fn literal<'a>(text: &str) -> Vec<Step<'a>> {
    text.chars().map(Step::Char).collect()
}

/// Puts steps, given in the order of the text, in front of what a path still needs.
pub(super) fn before<'a>(rest: &Path<'a>, steps: Vec<Step<'a>>) -> Path<'a> {
    rest.iter().cloned().chain(steps.into_iter().rev()).collect()
}

pub(super) fn can_end(path: &Path) -> bool {
    path.iter().all(|step| match step {
        Step::Space(_) => true,
        Step::Number(text) | Step::Integer(text) => is_number(text),
        _ => false,
    })
}

/// Adds to `next` each way in which `path` can take the character.
pub(super) fn advance<'a>(mut path: Path<'a>, c: char, next: &mut Vec<Path<'a>>) {
    let Some(step) = path.pop() else { return };
    let is_object = matches!(step, Step::Object(_));
    let mut take = |steps| next.push(before(&path, steps));
    match step {
        Step::Char(expected) if c == expected => next.push(path),
        Step::OneOf(expected) if expected.contains(c) => next.push(path),
        Step::Space(left @ 1..) if matches!(c, ' ' | '\n' | '\t') => take(vec![Step::Space(left - 1)]),
        Step::Space(_) => advance(path, c, next),
        Step::Value(schema) | Step::Object(schema) if !is_object || c == '{' => {
            schema.forms().into_iter().for_each(|form| advance(before(&path, opening(form)), c, next));
        }
        Step::Members(schema, keys) if c == '}' && schema.required().all(|name| keys.contains(&name)) => {
            next.push(path)
        }
        Step::Members(schema, keys) if c == if keys.is_empty() { '"' } else { ',' } => {
            members(schema, &keys).into_iter().for_each(|steps| advance(before(&path, steps), c, next));
        }
        Step::Items(schema, count) if c == ']' && count >= *schema.items().start() => next.push(path),
        Step::Items(schema, count) if count < *schema.items().end() => {
            let item = vec![Step::Value(schema.item(count)), SPACE, Step::Items(schema, count + 1)];
            advance(before(&path, [separator(count), item].concat()), c, next);
        }
        Step::Chars(length, count) if c == '"' => next.extend((count >= *length.start()).then_some(path)),
        Step::Chars(length, count) if c >= ' ' && count < *length.end() => {
            take((c == '\\').then_some(Step::Escape).into_iter().chain([Step::Chars(length, count + 1)]).collect());
        }
        Step::Escape if c == 'u' => take(vec![Step::OneOf("0123456789abcdefABCDEF"); 4]),
        Step::Escape if "\"\\/bfnrt".contains(c) => next.push(path),
        Step::Number(text) if goes_on(&text, c) => take(vec![Step::Number(format!("{text}{c}"))]),
        Step::Integer(text) if goes_on(&text, c) && !".eE".contains(c) => {
            take(vec![Step::Integer(format!("{text}{c}"))]);
        }
        Step::Number(text) | Step::Integer(text) if is_number(&text) => advance(path, c, next),
        _ => {}
    }
}

fn opening(form: Form<'_>) -> Vec<Step<'_>> {
    match form {
        Form::Exactly(text) => literal(&text),
        Form::Object(schema) => vec![Step::Char('{'), SPACE, Step::Members(schema, Vec::new())],
        Form::Array(schema) => vec![Step::Char('['), SPACE, Step::Items(schema, 0)],
        Form::String(schema) => vec![Step::Char('"'), Step::Chars(schema.length(), 0)],
        Form::Number => vec![Step::Number(String::new())],
        Form::Integer => vec![Step::Integer(String::new())],
    }
}

/// Each member that could come next. They may come in any order, so that the model can follow its prompt's.
fn members<'a>(schema: Schema<'a>, keys: &[&'a str]) -> Vec<Vec<Step<'a>>> {
    let named = schema.members();
    let free = schema.free_members().filter(|_| named.is_empty());
    let free = free.map(|values| ("", vec![Step::Char('"'), Step::Chars(0..=usize::MAX, 0)], values));
    let unwritten = named.into_iter().filter(|(name, _)| !keys.contains(name));
    let unwritten = unwritten.map(|(name, value)| (name, literal(&Value::from(name).to_string()), value));
    let member = |(name, key, value)| {
        let rest = Step::Members(schema, [keys, &[name]].concat());
        [separator(keys.len()), key, vec![Step::Char(':'), SPACE, Step::Value(value), SPACE, rest]].concat()
    };
    unwritten.chain(free).map(member).collect()
}

fn separator<'a>(earlier: usize) -> Vec<Step<'a>> {
    if earlier == 0 { Vec::new() } else { vec![Step::Char(','), SPACE] }
}

fn is_number(text: &str) -> bool {
    text.parse::<serde_json::Number>().is_ok()
}

/// Whether the start of a number is still one with this character. Any such start needs at most one more digit.
fn goes_on(text: &str, c: char) -> bool {
    let has_room = text.len() < MAX_NUMBER_LENGTH || !is_number(text);
    let is_numeric = c.is_ascii_digit() || "+-.eE".contains(c);
    has_room && is_numeric && (is_number(&format!("{text}{c}")) || is_number(&format!("{text}{c}0")))
}
