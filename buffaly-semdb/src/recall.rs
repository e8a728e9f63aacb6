//! Recall without a search: the few passages that bear on a message, from what has left the model's context.

use std::time::Duration;

use buffaly_core::{
    Result, async_trait,
    context::{ContextItem, ContextRequest, ContextSource},
    search::{Filter, Kind, Nearest, Passage, PassageId, Terms, Volume},
    store::List,
};
use futures::future::try_join_all;
use tokio::time::timeout;

use crate::{SemDb, relevance::Topic, semdb::Parts, text};

/// Plans, tasks and notes come back by themselves, and their old revisions would mislead.
const KINDS: [Kind; 3] = [Kind::Message, Kind::Reply, Kind::Result];
const CANDIDATES: usize = 100;
/// The most terms of a message whose rarity is looked up.
const MOST_TERMS: usize = 24;
/// A term that this many passages have counts as common, however long the history.
const COMMON: usize = 256;
/// How many passages are chosen for their relevance, and how many more for being the newest.
const BEST: usize = 3;
const NEWEST: usize = 2;
/// A message waits no longer than this for the embedder.
const EMBEDDER_PATIENCE: Duration = Duration::from_secs(2);
/// How far a passage's cosine must be from that of unrelated text towards 1.
const NEAR: f32 = 0.45;

/// Adds passages of a session's own history to a message that bears on them.
///
/// Other sessions are reached only by the tools, since a copy of their text would outlive a redaction there.
#[async_trait]
impl ContextSource for SemDb {
    async fn gather(&self, request: &ContextRequest) -> Result<Vec<ContextItem>> {
        if request.summarised.0 == 0 {
            return Ok(Vec::new());
        }
        let parts = &self.parts;
        let own = parts.source.list(List::one(request.scope.session().clone())).await?;
        let (volumes, _) = parts.read_all(&own, parts.volumes_of(&own).await?, None).await?;
        match volumes.first() {
            Some(volume) => parts.recall(volume, request).await,
            None => Ok(Vec::new()),
        }
    }
}

struct Relevant {
    id: PassageId,
    passage: Passage,
    excerpt: String,
    score: f32,
}

impl Parts {
    async fn recall(&self, volume: &Volume, request: &ContextRequest) -> Result<Vec<ContextItem>> {
        let mut filter = Filter::new(vec![volume.id]);
        filter.kinds = KINDS.to_vec();
        let mut terms = text::of_query(&request.message);
        // A long message has its question at one end or the other.
        if terms.len() > MOST_TERMS {
            terms.drain(MOST_TERMS / 2..terms.len() - MOST_TERMS / 2);
        }
        let having = |terms, limit| self.index.by_terms(Terms::new(terms, limit), &filter);
        let (by_terms, each, by_meaning) = tokio::try_join!(
            having(terms.clone(), CANDIDATES),
            try_join_all(terms.iter().map(|term| having(vec![term.clone()], COMMON))),
            self.near_in_meaning(&request.message, &filter),
        )?;
        let counts = terms.into_iter().zip(each.iter().map(Vec::len));
        let topic = Topic::new(&request.message, counts, (volume.passages as usize).min(COMMON * 16));

        let mut ids: Vec<_> =
            by_terms.iter().map(|found| found.id).chain(by_meaning.iter().map(|(id, _)| *id)).collect();
        ids.sort_unstable();
        ids.dedup();
        let is_out_of_view = |passage: &Passage| passage.seq <= request.summarised;
        let judge = |(id, passage): (PassageId, Passage)| {
            let (excerpt, by_words) = topic.best_part(&passage.text);
            let excerpt = excerpt.to_owned();
            let nearness = by_meaning.iter().find(|(near, _)| *near == id).map_or(0.0, |(_, nearness)| *nearness);
            let score = by_words.unwrap_or(0.0) + nearness;
            is_out_of_view(&passage).then_some(Relevant { id, excerpt, passage, score })
        };
        let (mut relevant, others): (Vec<_>, Vec<_>) =
            self.index.read(&ids).await?.into_iter().filter_map(judge).partition(|found| found.score > 0.0);
        // A correction seldom repeats all the words of a question, but does share words with what it corrects.
        let best = relevant.iter().max_by(|a, b| a.score.total_cmp(&b.score));
        let may_correct = |other: &Relevant| {
            best.is_some_and(|best| other.id > best.id && topic.is_shared_by(&best.excerpt, &other.excerpt))
        };
        let corrections: Vec<_> = others.into_iter().filter(may_correct).collect();
        relevant.extend(corrections);
        let chosen = choose(relevant);

        let mut items = Vec::new();
        for Relevant { id, passage, excerpt, .. } in chosen {
            // An earlier question is of use only for its answer.
            if passage.kind == Kind::Message && excerpt.ends_with(['?', '？']) {
                let next = self.index.read(&[PassageId { number: id.number + 1, ..id }]).await?.pop();
                let is_answer =
                    |next: &Passage| matches!(next.kind, Kind::Message | Kind::Reply) && is_out_of_view(next);
                let Some((_, answer)) = next.filter(|(_, next)| is_answer(next)) else { continue };
                items.push(evidence(&answer, topic.best_part(&answer.text).0));
            }
            items.push(evidence(&passage, &excerpt));
        }
        Ok(items)
    }

    /// The passages that stand out by meaning, each with its nearness. None if the embedder is slow or fails.
    async fn near_in_meaning(&self, message: &str, filter: &Filter) -> Result<Vec<(PassageId, f32)>> {
        let Some(embedder) = self.embedder.as_deref() else { return Ok(Vec::new()) };
        let Ok(Ok(vector)) = timeout(EMBEDDER_PATIENCE, self.embed_query(embedder, text::head(message, 1000))).await
        else {
            return Ok(Vec::new());
        };
        let found = self.index.by_vector(Nearest::new(embedder.id(), vector, CANDIDATES), filter).await?;
        // Models differ in the cosine of unrelated texts, so the last candidate stands for it.
        let floor = found.last().map_or(0.0, |last| last.score.max(0.0));
        let scaled = found.iter().map(|found| (found.id, (found.score - floor) / (1.0 - floor).max(f32::EPSILON)));
        Ok(scaled.filter(|(_, nearness)| *nearness >= NEAR).collect())
    }
}

/// The best passages and the newest, which may have overtaken them. Those come in turns, since the budget may cut the list.
fn choose(mut relevant: Vec<Relevant>) -> Vec<Relevant> {
    let age = |found: &Relevant| (found.passage.at, found.id);
    relevant.sort_by(|a, b| b.score.total_cmp(&a.score).then(age(b).cmp(&age(a))));
    let mut chosen: Vec<Relevant> = Vec::new();
    for place in 0..BEST + NEWEST {
        let newest = (0..relevant.len()).max_by_key(|at| age(&relevant[*at]));
        let Some(newest) = newest else { break };
        let next = relevant.remove(if place % 2 == 1 { newest } else { 0 });
        // Of several copies, the newest has the highest rank.
        relevant.retain(|other| other.excerpt != next.excerpt);
        chosen.push(next);
    }
    chosen
}

fn evidence(passage: &Passage, excerpt: &str) -> ContextItem {
    let from = match (passage.kind, passage.label.as_str()) {
        (Kind::Result, "") => "a tool's result".to_owned(),
        (Kind::Result, tool) => format!("a result of {tool}"),
        (Kind::Reply, "") => "you said".to_owned(),
        (_, "") => "you were told".to_owned(),
        (_, speaker) => speaker.to_owned(),
    };
    let item = ContextItem::evidence(from, excerpt).at(passage.at).copied_from(passage.seq);
    if passage.kind == Kind::Result { item.may_be_stale() } else { item }
}
