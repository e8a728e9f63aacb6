//! The facts that the critic's model finds in a turn, and the entities that code makes of them.

use buffaly_core::companion::TurnEvidence;
use buffaly_protoscript::{parse, string_literal};
use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{
    evidence,
    graph::{Graph, Node},
    review::key,
    secrets,
};

const ALIASES: &str = "Aliases";

#[derive(Deserialize, JsonSchema)]
pub(super) struct Findings {
    pub(super) facts: Vec<Fact>,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Fact {
    pub(super) evidence: String,
    pub(super) kind: Kind,
    pub(super) name: String,
    property: String,
    value: String,
}

// A small model that is told to leave passing facts out leaves out lasting ones too, so it lists and sorts all.
#[derive(PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum Kind {
    Lasting,
    Passing,
    Gone,
}

impl Findings {
    /// The facts that change memory: those that last, hold no secret, and are borne out by the turn.
    pub(super) async fn sound(self, turn: &TurnEvidence) -> Vec<Fact> {
        let mut sound = Vec::new();
        for fact in self.facts {
            let has_secret = secrets::check_field(&identifier(&fact.property), &fact.value.as_str().into()).is_err();
            if fact.kind == Kind::Passing || key(&fact.name).is_empty() || has_secret {
                continue;
            }
            // A quotation may run on into a secret, or into words that the turn does not have.
            let sentences = fact.evidence.split(". ").filter(|sentence| key(sentence).contains(&key(&fact.value)));
            let quotations: Vec<_> = [fact.evidence.as_str()].into_iter().chain(sentences).collect();
            for words in quotations.into_iter().filter(|words| fact.kind == Kind::Gone || bears_out(words, &fact.value))
            {
                let words = words.trim_matches(|next: char| next.is_whitespace() || "\".".contains(next));
                if let Ok(found) = evidence::find(turn.source(), turn.key(), words).await {
                    sound.push(Fact { evidence: found.quote, ..fact });
                    break;
                }
            }
        }
        sound
    }
}

/// Whether a quotation has what a model cannot have put in its own words: each word of a value that holds a digit, and
/// at least one of the others.
fn bears_out(quotation: &str, value: &str) -> bool {
    let (quotation, words) =
        (key(quotation), value.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()));
    let (figures, others): (Vec<_>, Vec<_>) = words.partition(|word| word.contains(|c: char| c.is_ascii_digit()));
    let is_quoted = |word: &&str| quotation.contains(&key(word));
    figures.iter().all(is_quoted) && (!figures.is_empty() || others.iter().any(is_quoted))
}

/// The entity that a person's name for something stands for.
pub(super) fn known<'a>(graph: &'a Graph, name: &str) -> Option<&'a Node> {
    let is_named =
        |node: &&Node| node.entity.phrases.iter().chain([&node.entity.name]).any(|own| key(own) == key(name));
    graph.nodes.values().find(is_named)
}

/// The thing's entity with these facts in it. All else that it has stays as it was written.
pub(super) fn entity(graph: &Graph, name: &str, facts: &[&Fact]) -> String {
    let mut source = known(graph, name).map_or_else(
        || {
            format!(
                "[SemanticEntity({})]\nprototype {} : Entity\n{{\n}}",
                string_literal(name.trim()),
                identifier(name)
            )
        },
        |node| node.entity.source.clone(),
    );
    for Fact { property, value, .. } in facts {
        let fields = parse(&source).ok().and_then(|mut all| all.pop()).map(|own| own.fields()).unwrap_or_default();
        let wanted =
            if matches!(&*key(property), "alias" | "nickname") { ALIASES.to_owned() } else { identifier(property) };
        let old = fields.into_iter().find(|field| key(&field.name) == key(&wanted));
        let link = known(graph, value).filter(|_| key(value) != key(name));
        let value = match (old.as_ref().map(|old| &old.value), link) {
            (old, _) if key(&wanted) == key(ALIASES) => {
                let had = old.and_then(Value::as_array).into_iter().flatten().filter(|alias| *alias != value);
                Value::from_iter(had.cloned().chain([value.as_str().into()])).to_string()
            }
            (Some(Value::Number(_)), _) if value.parse::<i64>().is_ok() => value.clone(),
            (_, Some(link)) => link.entity.name.clone(),
            _ => string_literal(value.trim()),
        };
        source = with_field(&source, old.as_ref().map_or(&wanted, |old| &old.name), &value);
    }
    source
}

fn with_field(source: &str, field: &str, value: &str) -> String {
    const TEXT: &str = r#""(?:[^"\\]|\\.)*""#;
    // Texts are matched too, so that a field's name inside one is passed over.
    let form = Regex::new(&format!(r#"{TEXT}|\b({}\s*(?:=(?:{TEXT}|[^";])*)?;)"#, regex::escape(field)));
    let body = source.find('{').unwrap_or(0);
    let old = form.ok().and_then(|form| {
        let found = form.captures_iter(source).filter_map(|found| found.get(1));
        found.map(|old| old.range()).find(|old| old.start > body && !source[..old.start].trim_end().ends_with('='))
    });
    match old {
        Some(old) => format!("{}{field} = {value};{}", &source[..old.start], &source[old.end..]),
        None => format!("{}\n    {field} = {value};\n}}", source.trim_end().trim_end_matches('}').trim_end()),
    }
}

/// `billing database` gives `BillingDatabase`.
fn identifier(words: &str) -> String {
    let capitalised = |word: &str| {
        let mut letters = word.chars();
        letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect::<String>()
    };
    let name: String = words.split(|next: char| !next.is_alphanumeric()).map(capitalised).collect();
    if name.starts_with(char::is_alphabetic) { name } else { format!("The{name}") }
}
