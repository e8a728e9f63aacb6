//! Drafting an action from a turn's calls. What the request named becomes a parameter, and what one call got from
//! another's result is passed on.

use std::collections::BTreeSet;

use buffaly_actions::protoscript::{script_name, string_literal};
use buffaly_core::tool::named_paths;
use serde_json::Value;

use super::calls::Call;
use crate::{
    text::shorten,
    tool_kinds::{is_editor, is_own},
};

/// More steps than these are a day's work, and no routine.
const MAX_STEPS: usize = 12;
/// The size from which one command of several parts is a script.
const SCRIPT_BYTES: usize = 80;
const COMMAND: &str = "command";

pub(super) struct Draft<'a> {
    pub(super) steps: Vec<&'a Call>,
    pub(super) parameters: Vec<Parameter>,
    /// Whether work that was particular to the turn came before the steps.
    pub(super) is_tail: bool,
}

pub(super) struct Parameter {
    /// A string or an integer.
    pub(super) value: Value,
    /// The name of an argument that it is the whole of.
    pub(super) argument: Option<String>,
}

impl Parameter {
    pub(super) fn text(&self) -> String {
        text_of(&self.value).unwrap_or_default()
    }
}

impl<'a> Draft<'a> {
    /// There is none unless the turn has something that an action would save: two calls, or a script.
    pub(super) fn of(request: &str, calls: &'a [Call]) -> Option<Self> {
        let mut steps: Vec<_> =
            calls.iter().filter(|call| call.has_succeeded() && !is_own(&call.result.tool)).collect();
        steps.dedup_by(|next, last| (&next.result.tool, &next.arguments) == (&last.result.tool, &last.arguments));
        // What one action has done is saved already.
        if steps.first()?.outer.is_some_and(|outer| steps.iter().all(|step| step.outer == Some(outer))) {
            return None;
        }
        let of_actions = calls.iter().filter_map(|call| call.arguments["arguments"].as_object());
        let given: Vec<_> = of_actions.flat_map(|arguments| arguments.values().filter_map(text_of)).collect();
        let request = format!("{request} {}", given.join(" "));
        // An edit whose text the request did not give was the model's own work, which no script can do again.
        let named = parameters(&request, &steps);
        let is_particular = |step: &&Call| {
            let mut texts = arguments(step).filter(|(name, _)| *name != "path").filter_map(|(_, value)| value.as_str());
            // A patch holds its paths too, and lines that fit only the files as they were.
            let is_patch = step.result.tool.contains("patch") && !named_paths(&step.arguments).is_empty();
            is_editor(&step.result.tool)
                && (is_patch || !texts.any(|text| named.iter().any(|one| find(text, &one.text()).is_some())))
        };
        let start = steps.iter().rposition(is_particular).map_or(0, |last| last + 1);
        let steps = steps.split_off(start);
        let is_script = |command: &str| command.len() >= SCRIPT_BYTES && command.contains(['|', ';', '&', '\n']);
        let is_enough = steps.len() > 1 || steps.first()?.arguments[COMMAND].as_str().is_some_and(is_script);
        is_enough.then(|| Self { parameters: parameters(&request, &steps), steps, is_tail: start > 0 })
    }

    /// The steps in a few words each.
    pub(super) fn outline(&self) -> String {
        let label = |step: &&Call| match step.arguments[COMMAND].as_str() {
            Some(command) => {
                let is_plain = |word: &&str| {
                    word.chars().all(|next| next.is_alphabetic() || "-_./".contains(next))
                        && self.parameters.iter().all(|one| find(word, &one.text()).is_none())
                };
                let words: Vec<_> = command.split_whitespace().take(2).take_while(is_plain).collect();
                if words.is_empty() { step.result.tool.clone() } else { words.join(" ") }
            }
            None => step.result.tool.clone(),
        };
        shorten(&self.steps.iter().map(label).collect::<Vec<_>>().join(", "), 400)
    }

    /// What the drafts of two turns share if they are one routine. There is none if code cannot write the action.
    pub(super) fn shape(&self) -> Option<String> {
        self.execute(&(0..self.parameters.len()).map(|at| format!("p{at}")).collect::<Vec<_>>())
    }

    /// The action's `Execute`, with these names for the parameters.
    pub(super) fn execute(&self, names: &[String]) -> Option<String> {
        if self.steps.len() > MAX_STEPS {
            return None;
        }
        let declare = |(one, name): (&Parameter, &String)| {
            format!("{} {name}", if one.value.is_i64() { "int" } else { "string" })
        };
        let declared: Vec<_> = self.parameters.iter().zip(names).map(declare).collect();
        let (mut body, mut results) = (String::new(), Vec::new());
        for (at, step) in self.steps.iter().enumerate() {
            let given = arguments(step)
                .map(|(name, value)| Some(format!("{}: {}", label(name), self.expression(at, name, value, names)?)));
            let (tool, given) = (script_name(&step.result.tool), given.collect::<Option<Vec<_>>>()?.join(", "));
            body += &format!("        string step{} = {tool}.Execute({given});\n", at + 1);
            results.push(format!("{} + step{}", string_literal(&format!("{}: ", step.result.tool)), at + 1));
        }
        let (declared, results) = (declared.join(", "), results.join(", "));
        Some(format!(
            "    function Execute({declared}) : string\n    {{\n{body}        return string.Join(\"\\n\", [{results}]);\n    }}"
        ))
    }

    /// There is none for a value that the model picked out of a result.
    fn expression(&self, step: usize, argument: &str, value: &Value, names: &[String]) -> Option<String> {
        let Some(text) = text_of(value) else { return Some(value.to_string()) };
        let as_text = |at: usize| {
            if self.parameters[at].value.is_i64() { format!("{}.ToString()", names[at]) } else { names[at].clone() }
        };
        if let Some(at) = self.parameters.iter().position(|one| one.text() == text) {
            return Some(match (value.is_i64(), self.parameters[at].value.is_i64()) {
                (true, true) => names[at].clone(),
                (true, false) => format!("int.Parse({})", names[at]),
                (false, _) => as_text(at),
            });
        } else if argument != COMMAND
            && let Some(passed) = self.passed_on(step, value, &text)
        {
            return Some(passed);
        } else if words(&text).any(|word| self.is_picked(step, word)) {
            return None;
        } else if value.is_i64() {
            return Some(text);
        }
        let (mut pieces, mut done, mut reopen) = (Vec::new(), 0, String::new());
        let next_use = |from: usize| {
            let uses = self.parameters.iter().enumerate().filter_map(|(at, one)| {
                find(&text[from..], &one.text()).map(|start| (from + start, std::cmp::Reverse(one.text().len()), at))
            });
            uses.min()
        };
        while let Some((start, std::cmp::Reverse(size), at)) = next_use(done) {
            if argument == COMMAND && text.contains("<<") {
                return None;
            }
            // A quoted word cannot stand inside other quotes, so those close before it and open again after it.
            let open = if argument == COMMAND { open_quote(&text[..start]) } else { String::new() };
            pieces.push(string_literal(&format!("{reopen}{}{open}", &text[done..start])));
            pieces.push(if argument == COMMAND { format!("Shell.Quote({})", as_text(at)) } else { as_text(at) });
            (done, reopen) = (start + size, open);
        }
        pieces.push(string_literal(&format!("{reopen}{}", &text[done..])));
        pieces.retain(|piece| piece != "\"\"" || text.is_empty());
        Some(pieces.join(" + "))
    }

    /// A value that is the whole of an earlier result, or a field of one.
    fn passed_on(&self, step: usize, value: &Value, text: &str) -> Option<String> {
        self.steps[..step].iter().enumerate().rev().find_map(|(at, earlier)| {
            let (name, result) = (format!("step{}", at + 1), earlier.result.text.trim());
            if result == text && !text.is_empty() {
                return Some(if value.is_i64() {
                    format!("int.Parse({name}.Trim())")
                } else {
                    format!("{name}.Trim()")
                });
            }
            let fields: Value = serde_json::from_str(result).ok()?;
            let (field, _) = fields.as_object()?.iter().find(|(_, held)| *held == value)?;
            Some(format!("Json.Parse({name})[{}]", string_literal(field)))
        })
    }

    /// Whether a name or a number first appears in a result.
    fn is_picked(&self, step: usize, word: &str) -> bool {
        let is_given = |call: &&Call| find(&call.arguments.to_string(), word).is_some();
        let mut earlier = self.steps[..step].iter().take_while(|call| !is_given(call));
        is_identifier(word)
            && word.len() > 1
            && self.parameters.iter().all(|one| find(word, &one.text()).is_none())
            && earlier.any(|call| find(&call.result.text, word).is_some())
    }
}

/// The values of the request that the steps use, in the order of their first use.
fn parameters(request: &str, steps: &[&Call]) -> Vec<Parameter> {
    let shared = shared_words(request, steps);
    let is_derived = |text: &str| shared.iter().any(|word| *word != text && find(text, word).is_some());
    let mut found = Vec::<Parameter>::new();
    for (name, value) in steps.iter().flat_map(|step| arguments(step)) {
        let Some(text) = text_of(value).filter(|text| !text.is_empty()) else { continue };
        if name != COMMAND && find(request, &text).is_some() && !is_derived(&text) {
            let whole = Parameter { value: value.clone(), argument: Some(name.to_owned()) };
            match found.iter_mut().find(|one| one.text() == text) {
                Some(known) if known.argument.is_none() => *known = whole,
                Some(_) => {}
                None => found.push(whole),
            }
            continue;
        }
        // A plain word is a command's object if it comes last in several, as in `build api` and `ship api`.
        let is_object = |word: &str| {
            let ends_in_it = |step: &&&Call| {
                step.arguments[COMMAND].as_str().is_some_and(|command| words(command).skip(1).last() == Some(word))
            };
            steps.iter().filter(ends_in_it).count() > 1
        };
        let program = text.split_whitespace().next().filter(|_| name == COMMAND);
        for word in words(request).filter(|word| Some(*word) != program && find(&text, word).is_some()) {
            if (is_identifier(word) || is_object(word))
                && !is_derived(word)
                && found.iter().all(|one| one.text() != word)
            {
                found.push(Parameter { value: word.into(), argument: None });
            }
        }
    }
    found
}

/// The identifiers of the request that are inside several arguments, as 417 is in `orders/417` and `parcels/417`.
fn shared_words<'r>(request: &'r str, steps: &[&Call]) -> Vec<&'r str> {
    let values = steps.iter().flat_map(|step| arguments(step)).filter(|(name, _)| *name != COMMAND);
    let texts: BTreeSet<_> = values.filter_map(|(_, value)| value.as_str()).collect();
    let is_shared = |word: &&str| texts.iter().filter(|text| *text != word && find(text, word).is_some()).count() > 1;
    words(request).filter(|word| is_identifier(word)).filter(is_shared).collect()
}

fn arguments(call: &Call) -> impl Iterator<Item = (&str, &Value)> {
    let all = call.arguments.as_object().into_iter().flatten();
    all.filter(|(_, value)| !value.is_null()).map(|(name, value)| (name.as_str(), value))
}

fn text_of(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned).or_else(|| value.as_i64().map(|number| number.to_string()))
}

/// An argument's name as a script writes it.
fn label(name: &str) -> String {
    let label = name.replace(|next: char| !next.is_alphanumeric(), "_");
    if label.starts_with(char::is_numeric) { format!("_{label}") } else { label }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split_whitespace().map(|word| word.trim_matches(|next: char| !next.is_alphanumeric()));
    words.filter(|word| !word.is_empty())
}

fn is_identifier(word: &str) -> bool {
    word.contains(|next: char| next.is_ascii_digit() || "./_@".contains(next))
}

/// Where a value stands in a text, other than inside a longer word or number. A version may follow a `v`.
fn find(text: &str, value: &str) -> Option<usize> {
    let joins = |next: Option<char>| next.is_some_and(char::is_alphanumeric);
    let is_decimal = |mut rest: &mut dyn Iterator<Item = char>| {
        Iterator::next(&mut rest) == Some('.') && rest.next().is_some_and(|next| next.is_ascii_digit())
    };
    text.match_indices(value).map(|(start, _)| start).find(|start| {
        let (before, after) = (&text[..*start], &text[start + value.len()..]);
        let before = before.strip_suffix('v').filter(|_| value.starts_with(char::is_numeric)).unwrap_or(before);
        !joins(before.chars().next_back())
            && !joins(after.chars().next())
            && !is_decimal(&mut before.chars().rev())
            && !is_decimal(&mut after.chars())
    })
}

/// The quote that is open at the end of a command's beginning, if any.
fn open_quote(command: &str) -> String {
    let (mut open, mut rest) = (None, command.chars());
    while let Some(next) = rest.next() {
        match (open, next) {
            (None | Some('"'), '\\') => _ = rest.next(),
            (None, '"' | '\'') => open = Some(next),
            _ if open == Some(next) => open = None,
            _ => {}
        }
    }
    open.map(String::from).unwrap_or_default()
}
