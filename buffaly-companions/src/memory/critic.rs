//! The Online Memory Critic.

use buffaly_core::{
    Profile, Result, async_trait,
    companion::{CompanionSpec, Critic, Handling, Interview, TurnEvidence},
};
use serde_json::json;

use super::{
    COLLECTION, Memory, Ontology, evidence,
    facts::{self, Findings},
    graph::Graph,
    review::{self, RECORD, key},
    tools::{FIND, FORGET, REMEMBER},
};
use crate::{
    level2::digest::Digest,
    setup::{Setup, settings},
    text::{list, quote},
};

const LABEL: &str = "Memory critic";
const ROUNDS: u32 = 32;
/// The most things that one review changes. Each takes two rounds.
const MOST_THINGS: usize = 12;
const KNOWN_BYTES: usize = 2000;

/// Reads each completed turn, and keeps its lasting facts as entities of the source.
///
/// It comes from [`Memory::critic`].
/// Its model lists the turn's facts, and code writes them as entities, each with words of the turn as evidence.
/// It sends no guidance.
#[derive(Clone, Debug)]
pub struct MemoryCritic {
    pub(super) setup: Setup,
}

settings!(MemoryCritic);

impl MemoryCritic {
    /// Its agent name, by which a host [attaches](buffaly_core::Session::attach_companion) it.
    pub const NAME: &str = "online-memory-critic";

    pub(super) fn new(memory: &Memory) -> Self {
        let profile = Profile::new(Self::NAME).tools(review::tools(memory));
        Self { setup: Setup::new(profile, include_str!("instructions.md"), ROUNDS) }
    }
}

#[async_trait]
impl Critic for MemoryCritic {
    fn spec(&self) -> CompanionSpec {
        let spec = CompanionSpec::new(self.setup.profile()).label(LABEL);
        spec.handler("ToDispatchOnlineMemoryCriticEvent").writes(COLLECTION)
    }

    async fn review(&self, turn: &TurnEvidence) -> Result<Handling> {
        if !turn.entries().iter().any(evidence::is_citable) {
            return Ok(Handling::decline("the turn has nothing that could be evidence"));
        }
        let (source, mut interview) = (turn.source(), turn.interview());
        // A second reading would find the same facts, and could give them other names.
        if !interview.has_begun()
            && evidence::changes_since(source, turn.key()).await?.iter().any(|change| change.rests_on(turn.key()))
        {
            return Ok(Handling::decline("an earlier review has learned from the turn"));
        }
        let graph = Ontology::within(turn.scope(), &source.id().key, source.definitions(COLLECTION)).graph().await?;
        let digest = Digest::of(source, turn.key(), turn.outcome(), turn.scope(), LABEL).await?;
        // The worker's own words are no evidence.
        let question = with_known_entities(digest.without_answer(), &graph);
        let asked = if digest.shortens_the_request() {
            interview.ask_with_tools(format!("{question}\nThe request is shortened: read it with read_messages first."))
        } else {
            interview.ask(question)
        };
        Ok(match asked {
            Ok(findings) => {
                keep(&with_evidence(findings, turn).await, &graph, &mut interview).unwrap_or_else(|next| next)
            }
            Err(asking) => asking,
        })
    }
}

/// Adds the entities that the turn names, so that a correction replaces the property that it corrects.
fn with_known_entities(digest: String, graph: &Graph) -> String {
    let text = key(&digest);
    let is_named =
        |phrase: &String| phrase.split_whitespace().map(key).any(|word| word.len() > 2 && text.contains(&word));
    let mut named: Vec<_> = graph.nodes.values().filter(|node| node.entity.phrases.iter().any(is_named)).collect();
    named.sort_by_key(|node| !node.entity.phrases.iter().any(|phrase| text.contains(&key(phrase))));
    let line = |node: &&super::graph::Node| {
        let fields = node.prototype.fields().into_iter().map(|field| format!(", {} = {}", field.name, field.value));
        format!("{}{}", quote(&node.entity.phrases.join(" or "), 200), fields.collect::<String>())
    };
    match list(&named.iter().map(line).collect::<Vec<_>>(), KNOWN_BYTES) {
        known if known.is_empty() => digest,
        known => format!("{digest}\nMemory has:\n{known}"),
    }
}

/// Leaves out what the turn does not bear out.
async fn with_evidence(Findings { check, facts, gone }: Findings, turn: &TurnEvidence) -> Findings {
    let is_quoted = async |words: &mut String| {
        *words = words.trim_matches(|next: char| next.is_whitespace() || "\".".contains(next)).to_owned();
        evidence::find(turn.source(), turn.key(), words).await.is_ok()
    };
    let mut kept = Findings { check, facts: Vec::new(), gone: Vec::new() };
    for mut fact in facts {
        if !key(&fact.name).is_empty() && is_quoted(&mut fact.evidence).await {
            kept.facts.push(fact);
        }
    }
    for mut thing in gone {
        // What has a new fact still exists.
        if kept.facts.iter().all(|fact| key(&fact.name) != key(&thing.name)) && is_quoted(&mut thing.evidence).await {
            kept.gone.push(thing);
        }
    }
    kept
}

/// Makes the calls that the findings come to. The error is the next of them.
fn keep(
    Findings { check, facts, gone }: &Findings,
    graph: &Graph,
    interview: &mut Interview,
) -> Result<Handling, Handling> {
    let mut things = Vec::<Vec<_>>::new();
    for fact in facts {
        match things
            .iter_mut()
            .find(|thing| thing.iter().any(|other: &&facts::Fact| key(&other.name) == key(&fact.name)))
        {
            Some(thing) => thing.push(fact),
            None => things.push(vec![fact]),
        }
    }
    for (first, all) in things.iter().filter_map(|thing| Some((thing.first()?, thing))).take(MOST_THINGS) {
        interview.call(FIND, json!({"phrase": first.name}))?;
        interview
            .call(REMEMBER, json!({"prototype": facts::entity(graph, &first.name, all), "evidence": first.evidence}))?;
    }
    for thing in gone.iter().take(MOST_THINGS.saturating_sub(things.len())) {
        let name = facts::known(graph, &thing.name).map_or(&thing.name, |node| &node.entity.name);
        interview.call(FIND, json!({"phrase": thing.name}))?;
        interview.call(FORGET, json!({"name": name, "evidence": thing.evidence}))?;
    }
    // A review that is recorded has ended, so a result here is a refusal.
    Ok(Handling::fail(&interview.call(RECORD, json!({"reason": check}))?.text))
}
