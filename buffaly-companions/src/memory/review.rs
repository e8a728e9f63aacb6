//! The memory critic's tools, and the rules that they enforce on it.

use buffaly_core::{
    companion::Review,
    entry::Body,
    tool::{Effect, FnTool, ToolCall, ToolError, ToolOutput},
};
use buffaly_protoscript::Prototype;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::{
    Memory,
    entity::phrases,
    evidence::{self, Change},
    graph::{Graph, entity_in},
    secrets,
    tools::{self, FIND, FORGET, REMEMBER, ontology, tool},
};
use crate::{
    assignment::Assignment,
    level2::tools::{Page, page, read_call},
    text::{quote, shorten},
};

pub(super) const RECORD: &str = "record_review";
const MOST_WRITES: usize = 12;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Remember {
    /// One whole entity, in ProtoScript.
    prototype: String,
    /// Exact words of the turn.
    evidence: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Forget {
    name: String,
    /// Exact words of the turn.
    evidence: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Record {
    /// One line on why you did or did not change memory.
    reason: String,
}

pub(super) fn readers() -> [FnTool; 2] {
    let messages = FnTool::new("read_messages", "Reads the turn's messages to the worker whole.", messages);
    [messages.effect(Effect::ReadOnly), read_call()]
}

pub(super) fn writers(memory: &Memory) -> [FnTool; 4] {
    [
        tools::find(memory),
        tool(memory, REMEMBER, "Writes an entity, in place of any of the same name.", remember),
        tool(memory, FORGET, "Removes an entity that no longer holds.", forget),
        FnTool::new(RECORD, "Ends the review.", record).effect(Effect::ReadOnly),
    ]
}

async fn messages(Page { offset }: Page, call: ToolCall) -> Result<String, ToolError> {
    let Assignment { source, turn, .. } = Assignment::of(&call).await?;
    let citable = source.timeline().turn(turn).await?.into_iter().filter(evidence::is_citable);
    let texts = citable.filter_map(|entry| if let Body::Input(input) = entry.body { Some(input.text) } else { None });
    page(&texts.collect::<Vec<_>>().join("\n\n"), offset, &call)
}

async fn remember(memory: Memory, asked: Remember, call: ToolCall) -> Result<String, ToolError> {
    let (assignment, ontology) = (Assignment::of(&call).await?, ontology(&call));
    let prototype = entity_in(&asked.prototype)?;
    let evidence = evidence::find(&assignment.source, assignment.turn, &asked.evidence).await?;
    let _writing = memory.lock(assignment.source.id()).await;
    let (graph, name) = (ontology.graph().await?, prototype.name());
    // Otherwise there is nothing to write, as when the call runs again after a crash.
    if graph.nodes.get(name).is_none_or(|old| old.entity.source != prototype.source()) {
        may_change(&assignment, &graph, name).await?;
        check_unique(&graph, &prototype)?;
    }
    Ok(ontology.write(&graph, &prototype, Some(evidence)).await?)
}

async fn forget(memory: Memory, asked: Forget, call: ToolCall) -> Result<String, ToolError> {
    let (assignment, ontology, name) = (Assignment::of(&call).await?, ontology(&call), asked.name.trim());
    evidence::find(&assignment.source, assignment.turn, &asked.evidence).await?;
    let _writing = memory.lock(assignment.source.id()).await;
    let graph = ontology.graph().await?;
    match graph.nodes.get(name) {
        Some(node) if !node.is_shared => may_change(&assignment, &graph, name).await?,
        // Unless this call has run before a crash, it is an error that there is nothing to remove.
        _ => {
            let changes = evidence::changes_since(&assignment.source, assignment.turn).await?;
            if !changes.iter().any(|change| change.name == name) {
                ontology.forget(name).await?;
            }
        }
    }
    Ok(ontology.forget_again(name).await?)
}

async fn may_change(assignment: &Assignment, graph: &Graph, name: &str) -> Result<(), ToolError> {
    let changes = evidence::changes_since(&assignment.source, assignment.turn).await?;
    let own: Vec<&Change> = changes.iter().filter(|change| change.rests_on(assignment.turn)).collect();
    let searches = assignment.seen(FIND);
    let is_known = graph.nodes.get(name).is_none_or(|node| {
        searches.iter().any(|(_, result)| result.text.contains(&node.entity.source))
            || own.iter().any(|change| change.name == name)
    });
    let fault = if !assignment.seen(RECORD).is_empty() {
        "the review has ended".to_owned()
    } else if searches.is_empty() {
        format!("search first: call {FIND}, and read its result before you write")
    } else if changes.iter().any(|change| change.name == name && change.outdates(assignment.end)) {
        format!("{name} has been changed or forgotten since this turn began, and that stands")
    } else if !is_known {
        format!("{name} exists, and no search of yours has shown it; find it, and keep what still holds")
    } else if own.len() + assignment.seen(FORGET).len() >= MOST_WRITES {
        format!("a review makes at most {MOST_WRITES} changes")
    } else {
        return Ok(());
    };
    Err(format!("nothing changed: {fault}").into())
}

/// What is the same in all spellings of a name.
pub(super) fn key(name: &str) -> String {
    let name = name.to_lowercase();
    let words = name.split(|next: char| !next.is_alphanumeric() && !"+#".contains(next));
    words.filter(|word| !["the", "our", "my"].contains(word)).collect()
}

/// Whether a name, phrase or alias that the entity gains already stands for another.
fn check_unique(graph: &Graph, prototype: &Prototype) -> Result<(), ToolError> {
    let keys =
        |name: &String, phrases: &[String]| phrases.iter().chain([name]).map(|text| key(text)).collect::<Vec<_>>();
    let name = prototype.name().to_owned();
    let had = graph.nodes.get(&name).map(|old| keys(&name, &old.entity.phrases)).unwrap_or_default();
    for (other, node) in graph.nodes.iter().filter(|(other, _)| **other != name) {
        let taken = keys(other, &node.entity.phrases);
        let mut gained = phrases(prototype).into_iter().chain([name.clone()]).filter(|one| !had.contains(&key(one)));
        if let Some(phrase) = gained.find(|phrase| taken.contains(&key(phrase))) {
            let advice = "update that entity, or use words that tell the two apart";
            return Err(format!("nothing changed: {} already finds {other}; {advice}", quote(&phrase, 200)).into());
        }
    }
    Ok(())
}

/// The verdict is what happened, whatever the model says of it.
async fn record(Record { reason }: Record, call: ToolCall) -> Result<ToolOutput, ToolError> {
    let assignment = Assignment::of(&call).await?;
    if assignment.has_other_calls() {
        return Err("not recorded: make this call alone, after your others".into());
    }
    let changes = evidence::changes_since(&assignment.source, assignment.turn).await?;
    let own = changes.iter().filter(|change| change.rests_on(assignment.turn));
    let remembered: Vec<_> = own.map(|change| json!({"name": change.name, "evidence": change.evidence})).collect();
    let mut forgotten = Vec::new();
    for (asked, _) in assignment.seen(FORGET) {
        let quote = asked["evidence"].as_str().unwrap_or_default();
        let evidence = evidence::find(&assignment.source, assignment.turn, quote).await.ok();
        forgotten.push(json!({"name": asked["name"], "evidence": evidence}));
    }
    let verdict = if remembered.is_empty() && forgotten.is_empty() { "no_change" } else { "changed" };
    let note =
        secrets::check(&reason).map_or("The reason seemed to hold a secret.".to_owned(), |()| shorten(&reason, 1000));
    let details = json!({"remembered": remembered, "forgotten": forgotten});
    Ok(ToolOutput::review(Review::new(verdict).note(note).details(details)))
}
