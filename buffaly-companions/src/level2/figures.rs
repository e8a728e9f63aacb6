//! What a watcher has done, counted from its timeline and its source's.

use std::{collections::BTreeSet, fmt};

use buffaly_core::{
    Error, ErrorKind, Relation, Result, Runtime, Session, SessionKey, TurnKey,
    companion::{Companion, Finding},
    entry::{Body, Input, Origin},
    model::Usage,
};
use futures::TryStreamExt;
use serde::Serialize;

use super::Level2;
use crate::{Share, text::spending};

/// What one session's watcher has done in its life. It displays as a short table.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Figures {
    /// The turns that its code or its model judged.
    pub reviewed: u64,
    /// The turns that it passed over with no model call.
    pub declined: u64,
    /// The turns whose review failed before any guidance.
    pub failed: u64,
    /// Of the turns reviewed, those that it sent guidance about.
    pub interventions: Share,
    /// Of those, the ones whose guidance began a turn in which a tool ran.
    pub followed_by_tool_work: Share,
    /// The interventions that newer input overtook.
    pub stale: u64,
    /// The interventions that were left for a person.
    pub escalated: u64,
    /// What its model requests cost.
    pub usage: Usage,
}

impl Level2 {
    /// The figures of a session's watcher. This reads the watcher's timeline, and the source's from
    /// the first intervention on. It is [`NotFound`](ErrorKind::NotFound) if the session never had one.
    pub async fn figures(runtime: &Runtime, source: &dyn Session) -> Result<Figures> {
        let mut id = source.id().clone();
        id.key = Self::new().spec().key(&id.key)?;
        let missing = || Error::new(ErrorKind::NotFound, format!("session {} has no Level 2 watcher", source.id()));
        let found = runtime.find(id).await;
        let watcher = found.map_err(|error| if error.kind() == ErrorKind::NotFound { missing() } else { error })?;
        let status = watcher.status().await?;
        if status.lineage.relation != Some(Relation::Companion) || status.profile != Self::NAME {
            return Err(missing());
        }
        let mut figures = Figures { usage: status.usage, ..Figures::default() };
        let guided = figures.count_reviews(&*watcher).await?;
        let followed = figures.follow_guidance(source, &watcher.id().key, &guided).await?;
        figures.interventions = Share { count: guided.len() as u64, of: figures.reviewed };
        figures.followed_by_tool_work = Share { count: followed, of: figures.interventions.count };
        Ok(figures)
    }
}

impl Figures {
    /// Gives the turns that guidance was sent about.
    async fn count_reviews(&mut self, watcher: &dyn Session) -> Result<BTreeSet<TurnKey>> {
        let (mut entries, mut guided) = (watcher.timeline().stream(..), BTreeSet::new());
        while let Some(entry) = entries.try_next().await? {
            let Body::ReviewRecorded(record) = entry.body else { continue };
            match record.review.finding {
                Finding::Declined => self.declined += 1,
                Finding::Failed if !record.guided => self.failed += 1,
                _ => self.reviewed += 1,
            }
            guided.extend(record.source_turn.filter(|_| record.guided));
        }
        Ok(guided)
    }

    /// Gives how many pieces of guidance were followed by a call.
    async fn follow_guidance(
        &mut self,
        source: &dyn Session,
        watcher: &SessionKey,
        guided: &BTreeSet<TurnKey>,
    ) -> Result<u64> {
        let Some(first) = guided.first() else { return Ok(0) };
        // Guidance whose review is still open is not among the interventions yet.
        let is_counted = |input: &Input| match &input.origin {
            Origin::Companion { key, turn: Some(turn), .. } => key == watcher && guided.contains(turn),
            _ => false,
        };
        let (mut entries, mut awaiting_work, mut followed) = (source.timeline().stream(first.0..), 0, 0);
        while let Some(entry) = entries.try_next().await? {
            match &entry.body {
                Body::Input(input) if is_counted(input) => awaiting_work += 1,
                Body::CallStarted(_) => followed += std::mem::take(&mut awaiting_work),
                Body::TurnCompleted(_) => awaiting_work = 0,
                Body::GuidanceStale(input) if is_counted(input) => self.stale += 1,
                Body::GuidanceEscalated(input) if is_counted(input) => self.escalated += 1,
                _ => {}
            }
        }
        Ok(followed)
    }
}

impl fmt::Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { reviewed, declined, failed, interventions, followed_by_tool_work, stale, escalated, usage } = self;
        writeln!(f, "Turns reviewed         {reviewed}; {declined} declined, {failed} failed")?;
        writeln!(f, "With an intervention   {interventions}; {stale} stale, {escalated} left for a person")?;
        writeln!(f, "Followed by tool work  {followed_by_tool_work}")?;
        write!(f, "Tokens                 {}", spending(*usage))
    }
}
