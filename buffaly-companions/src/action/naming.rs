//! Giving a draft its names, which makes it an action.

use buffaly_actions::{
    Action,
    protoscript::{PhraseKind, parse, script_name, string_literal},
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{draft::Draft, write::FILLERS};
use crate::text::{fill, quote};

const PHRASE_WORDS: usize = 10;
/// What is left hanging at the end of a phrase once a value is taken out.
const PREPOSITIONS: [&str; 5] = ["at", "from", "in", "on", "with"];
/// What models give when asked for a kind of thing. As a name it would hide `string.Join` and the like.
const TYPES: [&str; 6] = ["bool", "int", "integer", "number", "string", "text"];

#[derive(Deserialize, JsonSchema)]
pub(super) struct Names {
    inputs: Vec<String>,
    phrase: String,
}

/// An action that is ready to be written.
pub(super) struct Named {
    pub(super) phrases: Vec<String>,
    pub(super) source: String,
    /// Those that would have done the turn's work.
    pub(super) arguments: Map<String, Value>,
}

pub(super) fn question(request: &str, draft: &Draft) -> String {
    let values: Vec<_> = draft.parameters.iter().map(|one| quote(&one.text(), 100)).collect();
    let values = if values.is_empty() { "none".to_owned() } else { values.join(", ") };
    let (request, steps) = (quote(request, 400), quote(&draft.outline(), 420));
    fill(include_str!("naming.md"), &[("request", &request), ("steps", &steps), ("values", &values)])
}

pub(super) fn new_action(draft: &Draft, Names { inputs, phrase }: Names) -> Option<Named> {
    // Models write this turn's values into a phrase that must fit any.
    let values: Vec<_> = draft.parameters.iter().map(|one| one.text().to_lowercase()).collect();
    let phrase = phrase.to_lowercase();
    let words = phrase.split_whitespace().map(|word| word.trim_matches(|next: char| !next.is_alphanumeric()));
    let words = words.filter(|word| values.iter().all(|value| value != word)).flat_map(|word| word.split('_'));
    let mut words: Vec<_> =
        words.skip_while(|word| *word == "to").filter(|word| !word.is_empty()).take(PHRASE_WORDS).collect();
    while words.pop_if(|word| FILLERS.contains(word) || PREPOSITIONS.contains(word)).is_some() {}
    let name: Vec<_> = words.iter().copied().filter(|word| !FILLERS.contains(word)).collect();
    let phrase = format!("to {}", words.first().map(|_| words.join(" "))?);
    let wanted = draft.parameters.iter().enumerate().map(|(at, one)| one.argument.clone().or(inputs.get(at).cloned()));
    assemble(draft, &script_name(&name.join("_")), vec![phrase], wanted)
}

/// The draft in an action's place, unless that would lose logic which a draft cannot have.
pub(super) fn revision(draft: &Draft, action: &Action, took: &Map<String, Value>) -> Option<Named> {
    let prototype = action.prototype().ok()?;
    let has_logic = ["if (", "if(", "foreach", "throw", " ? "].iter().any(|word| action.source.contains(word));
    let schema = prototype.signature()?.schema();
    let has_defaults = schema["properties"].as_object()?.len() > schema["required"].as_array()?.len();
    if has_logic || has_defaults || prototype.base() != Some("OpsAction") {
        return None;
    }
    let wanted = draft.parameters.iter().map(|one| {
        let old = took.iter().find(|(_, value)| **value == one.value).map(|(name, _)| name.clone());
        old.or(one.argument.clone())
    });
    let phrases = prototype.phrases(PhraseKind::Scoped).into_iter().map(str::to_owned).collect();
    assemble(draft, &action.name, phrases, wanted)
}

fn assemble(
    draft: &Draft,
    name: &str,
    phrases: Vec<String>,
    wanted: impl Iterator<Item = Option<String>>,
) -> Option<Named> {
    let mut names = Vec::<String>::new();
    for (at, wanted) in wanted.enumerate() {
        let wanted = wanted.map(|name| name.trim().replace([' ', '-'], "_"));
        let is_free = |name: &String| {
            name.starts_with(|first: char| first.is_ascii_lowercase())
                && name.chars().all(|next| next.is_ascii_alphanumeric() || next == '_')
                && !name.starts_with("step")
                && !TYPES.contains(&name.as_str())
                && !names.contains(name)
                && draft.parameters.iter().all(|one| one.argument.is_some() || one.text() != *name)
                && parse(&format!("prototype A {{ function Execute(string {name}); }}")).is_ok()
        };
        names.push(wanted.filter(is_free).unwrap_or_else(|| format!("value{}", at + 1)));
    }
    let attribute = |phrase: &String| format!("[SemanticProgram.ScopedInfinitivePhrase({})]\n", string_literal(phrase));
    let attributes: String = phrases.iter().map(attribute).collect();
    let description = string_literal(&format!("Runs the steps {}: {}.", phrases.first()?, draft.outline()));
    let execute = draft.execute(&names)?;
    let source =
        format!("{attributes}prototype {name} : OpsAction\n{{\n    Description = {description};\n{execute}\n}}");
    let arguments = names.into_iter().zip(draft.parameters.iter().map(|one| one.value.clone())).collect();
    Some(Named { phrases, source, arguments })
}
