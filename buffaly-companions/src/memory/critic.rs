//! The Online Memory Critic.

use buffaly_core::{
    Profile, Result, async_trait,
    companion::{CompanionSpec, Critic, Handling, Interview, TurnEvidence},
};
use serde_json::json;

use super::{
    COLLECTION, Memory, Ontology, evidence,
    findings::{self, Fact, Findings, Kind},
    graph::{Graph, Node},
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
        // The handler makes the calls that change memory, so the model need not read about them.
        let profile = Profile::new(Self::NAME).tools(review::readers()).discoverable(review::writers(memory));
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
        let asked: Result<Findings, _> = if digest.shortens_the_request() {
            interview.ask_with_tools(format!("{question}\nThe request is shortened: read it with read_messages first."))
        } else {
            interview.ask(question)
        };
        Ok(match asked {
            Ok(findings) => keep(&findings.sound(turn).await, &graph, &mut interview).unwrap_or_else(|next| next),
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
    let line = |node: &&Node| {
        let fields = node.prototype.fields().into_iter().map(|field| format!(", {} = {}", field.name, field.value));
        format!("{}{}", quote(&node.entity.phrases.join(" or "), 200), fields.collect::<String>())
    };
    match list(&named.iter().map(line).collect::<Vec<_>>(), KNOWN_BYTES) {
        known if known.is_empty() => digest,
        known => format!("Before this turn, memory had:\n{known}\n{digest}"),
    }
}

/// Makes the calls that the facts come to. The error is the next of them.
fn keep(facts: &[Fact], graph: &Graph, interview: &mut Interview) -> Result<Handling, Handling> {
    let mut things = Vec::<(&Fact, Vec<&Fact>)>::new();
    // A thing's first lasting fact gives its evidence. What has one still exists.
    let (lasting, gone): (Vec<_>, Vec<_>) = facts.iter().partition(|fact| fact.kind == Kind::Lasting);
    for fact in lasting.into_iter().chain(gone) {
        match things.iter_mut().find(|(first, _)| key(&first.name) == key(&fact.name)) {
            Some((_, all)) => all.extend((fact.kind == Kind::Lasting).then_some(fact)),
            None => things.push((fact, vec![fact])),
        }
    }
    things.truncate(MOST_THINGS);
    for (Fact { name, evidence, kind, .. }, all) in &things {
        interview.call(FIND, json!({"phrase": name}))?;
        if *kind == Kind::Lasting {
            interview.call(REMEMBER, json!({"prototype": findings::entity(graph, name, all), "evidence": evidence}))?;
        } else {
            let name = findings::known(graph, name).map_or(name, |node| &node.entity.name);
            interview.call(FORGET, json!({"name": name, "evidence": evidence}))?;
        }
    }
    let reason = match things.iter().map(|(first, _)| first.name.as_str()).collect::<Vec<_>>().join(", ") {
        names if names.is_empty() => "The turn has no lasting fact.".to_owned(),
        names => format!("The turn tells of {names}."),
    };
    // A review that is recorded has ended, so a result here is a refusal.
    Ok(Handling::fail(&interview.call(RECORD, json!({"reason": reason}))?.text))
}
