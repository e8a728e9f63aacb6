//! The one revision that a turn taught. The source's timeline holds it, so it outlasts a crash and a reset.

use std::{collections::BTreeSet, time::Duration};

use buffaly_actions::{Action, Actions, COLLECTION, protoscript::PhraseKind};
use buffaly_core::{
    ErrorKind, Result, Seq, TurnKey,
    companion::Source,
    entry::{Author, Body},
};
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};

use super::{ActionCritic, Verdict, reading::MATCHES};
use crate::assignment::Assignment;

/// The revision of an action that a turn taught. Its JSON form is stored in the critic's reviews.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Learned {
    /// The action's name.
    pub action: String,
    /// The revision, on the source's timeline.
    pub revision: Seq,
    /// [`Created`](Verdict::Created) or [`Refined`](Verdict::Refined).
    pub change: Verdict,
    /// Why it was written.
    pub rationale: String,
    /// What its trial run showed.
    pub validation: String,
    /// What it does not handle.
    pub limits: String,
    /// Where a search for its first phrase then placed it, from 1.
    #[serde(default)]
    pub rank: Option<usize>,
    /// Whether its name then read back as this revision.
    #[serde(default)]
    pub read_back: bool,
    /// Whether the critic took it back, having found a defect in the same turn.
    #[serde(default)]
    pub withdrawn: bool,
}

pub(super) struct Lesson {
    pub(super) action: Action,
    pub(super) change: Verdict,
}

impl Lesson {
    pub(super) async fn of(review: &Assignment, actions: &Actions) -> Result<Option<Self>> {
        Self::of_turn(&review.source, review.turn, review.end, actions).await
    }

    /// Reads the source from the turn's end on, which is a short way unless the turn is replayed.
    pub(super) async fn of_turn(source: &Source, turn: TurnKey, end: Seq, actions: &Actions) -> Result<Option<Self>> {
        let (mut later, mut names) = (source.timeline().stream(end..), BTreeSet::new());
        while let Some(entry) = later.try_next().await? {
            let Body::DefinitionWritten(written) = entry.body else { continue };
            if written.collection != COLLECTION
                || written.by != Author::Companion
                || !names.insert(written.name.clone())
            {
                continue;
            }
            let mut before = None;
            for revision in actions.history(&written.name).await?.into_iter().rev() {
                match revision.action {
                    Some(action)
                        if action.provenance.turn == Some(turn) && action.provenance.by == ActionCritic::NAME =>
                    {
                        let change = if before.is_some() { Verdict::Refined } else { Verdict::Created };
                        return Ok(Some(Self { action, change }));
                    }
                    other => before = other,
                }
            }
        }
        Ok(None)
    }

    /// Searches for it and reads it back. It is stored by now, so a fault here is reported and fails nothing.
    pub(super) async fn confirm(self, actions: &Actions) -> Learned {
        let Self { action, change } = self;
        let prototype = action.prototype().ok();
        let phrase = prototype.as_ref().and_then(|own| own.phrases(PhraseKind::Scoped).first().copied());
        let found = actions.search(phrase.unwrap_or(&action.name), MATCHES).await.unwrap_or_default();
        let rank = found.iter().position(|found| found.name == action.name).map(|at| at + 1);
        let read_back = actions.read(&action.name).await.is_ok_and(|stored| stored.as_ref() == Some(&action));
        let Action { name, revision, provenance, .. } = action;
        let (rationale, validation, limits) = (provenance.rationale, provenance.validation, provenance.limits);
        Learned { action: name, revision, change, rationale, validation, limits, rank, read_back, withdrawn: false }
    }
}

impl Learned {
    /// Undoes it, unless the action has moved on or another needs it.
    pub(super) async fn withdraw(&mut self, actions: &Actions) -> Result<()> {
        let is_undoing = |next: &Action| next.provenance.by == ActionCritic::NAME && next.provenance.turn.is_none();
        let undo = || async {
            let history = actions.history(&self.action).await?;
            match (history.iter().rfind(|step| step.revision > self.revision), history.get(1)) {
                (Some(next), _) => Ok(next.action.as_ref().is_none_or(is_undoing)),
                (None, Some(before)) if before.action.is_some() => {
                    actions.roll_back(&self.action, Some(before.revision), ActionCritic::NAME).await.map(|_| true)
                }
                _ => actions.remove(&self.action).await.map(|_| true),
            }
        };
        // An attempt meets the one before it, if that landed late.
        let may_pass =
            |kind: ErrorKind| kind.is_transient() || matches!(kind, ErrorKind::Conflict | ErrorKind::NotFound);
        self.withdrawn = match persist(undo, may_pass).await {
            // The defect must still be recorded.
            Err(refusal) if matches!(refusal.kind(), ErrorKind::Invalid | ErrorKind::Conflict) => false,
            undone => undone?,
        };
        Ok(())
    }
}

/// Tries an edit that is safe to repeat up to three times, since a store's error leaves its outcome unknown.
pub(super) async fn persist<T, F: Future<Output = Result<T>>>(
    edit: impl Fn() -> F,
    may_pass: impl Fn(ErrorKind) -> bool,
) -> Result<T> {
    for seconds in [1, 5] {
        match edit().await {
            Err(fault) if may_pass(fault.kind()) => tokio::time::sleep(Duration::from_secs(seconds)).await,
            done => return done,
        }
    }
    edit().await
}
