//! Going through one session's timeline, and running each of its turns again on the stage.

use std::sync::Arc;

use futures::TryStreamExt;

use super::compare::{self, Setups};
use super::playback::Playing;
use super::take::Take;
use super::{Difference, Playback, Replies, Stage, TurnDifference};
use crate::base::{Error, ErrorKind, Result, TurnKey};
use crate::machine::State;
use crate::record::entry::{Body, Entry, Failure, Notice, Outcome, codec};
use crate::record::{Timeline, timeline};
use crate::runtime::Shared;
use crate::runtime::worker::{Mode, runner};
use crate::storage::{SessionRow, Store};

pub(super) struct Player<'a> {
    pub(super) shared: &'a Arc<Shared>,
    pub(super) source: &'a Arc<dyn Store>,
    pub(super) stage: &'a Stage,
    pub(super) playback: &'a Playback,
}

impl Player<'_> {
    /// Adds a session's turns to the difference.
    pub(super) async fn play(&self, row: &SessionRow, difference: &mut Difference) -> Result<()> {
        row.check_version()?;
        self.stage.open(row);
        let timeline = timeline::open(self.source, &row.session);
        let (mut state, mut setups, mut held) = (State::default(), Setups::default(), Vec::<Entry>::new());
        let mut entries = timeline.stream(..=row.head);
        while let Some(entry) = entries.try_next().await? {
            let is_last = matches!(entry.body, Body::TurnCompleted(_));
            held.push(entry);
            if matches!(held[0].body, Body::TurnStarted(_)) {
                if !is_last {
                    continue;
                }
                match self.play_turn(row, &state, &held, &*timeline, &mut setups).await? {
                    Some(turn) => difference.turns.push(turn),
                    None => difference.skipped += 1,
                }
            }
            for entry in held.drain(..).map(|entry| self.as_history(entry)) {
                state.apply(&entry);
                self.stage.remember(&entry);
            }
        }
        if held.last().map_or(state.head, |last| last.seq) < row.head {
            return Err(codec::damaged(&row.session, format!("it ends before its entry {}", row.head)));
        }
        difference.skipped += usize::from(!held.is_empty());
        Ok(())
    }

    /// Leaves out whatever would begin other work than the turn in hand, or keep that from running here.
    fn as_history(&self, mut entry: Entry) -> Entry {
        match &mut entry.body {
            Body::SessionCreated(created) => created.binding = self.shared.settings.binding.clone(),
            Body::ApprovalDecided(decided) => decided.decision.always = false,
            Body::InputQueued(_)
            | Body::ScheduleSet(_)
            | Body::ScheduleFired(_)
            | Body::SessionBound(_)
            | Body::SessionStopped(_)
            | Body::SessionHalted(_)
            | Body::SessionArchived(_)
            | Body::SessionPaused(_) => entry.body = Body::Notice(Notice { text: String::new() }),
            _ => {}
        }
        entry
    }

    /// Gives nothing for a turn that a person ended, since no replay could end at the same moment.
    async fn play_turn(
        &self,
        row: &SessionRow,
        state: &State,
        entries: &[Entry],
        timeline: &dyn Timeline,
        setups: &mut Setups,
    ) -> Result<Option<TurnDifference>> {
        let mut recorded = Take::new(state.context.epoch.as_ref().map(|epoch| epoch.start.clone()));
        entries.iter().for_each(|entry| recorded.apply(entry));
        let is_halted = entries.iter().any(|entry| matches!(entry.body, Body::SessionHalted(_)));
        if is_halted
            || recorded.messages.is_empty()
            || matches!(recorded.outcome, Some(Outcome::Stopped | Outcome::Killed))
        {
            return Ok(None);
        }
        for result in recorded.calls.iter_mut().flat_map(|call| &mut call.result) {
            result.text = timeline.output(result).await?;
        }
        self.check_profile(row, state)?;
        let turn = TurnKey(entries[0].seq);
        self.stage.set(state, entries[0].at);
        self.playback.begin(recorded);
        self.run(row).await;
        let mut played = self.playback.end();
        self.check_end(row, &mut played).map_err(|cause| {
            Error::new(cause.kind, format!("cannot replay turn {turn} of session {}: {}", row.session, cause.message))
        })?;
        if self.playback.replies == Replies::Recorded {
            played.replayed.usage = played.recorded.usage;
        }
        Ok(Some(compare::turn(row.session.key.clone(), turn, &played, setups)))
    }

    fn check_profile(&self, row: &SessionRow, state: &State) -> Result<()> {
        let profiles = &self.shared.roster.profiles;
        match state.created.as_ref().map(|created| &created.profile).filter(|name| !profiles.contains_key(*name)) {
            Some(name) => {
                let known: Vec<_> =
                    profiles.iter().filter(|(_, own)| own.role.is_none()).map(|(name, _)| name).collect();
                let message = format!("session {} needs the profile {name:?}; the replay has {known:?}", row.session);
                Err(Error::new(ErrorKind::NotFound, message))
            }
            None => Ok(()),
        }
    }

    /// Runs the session until its turn completes or cannot go on. A runner leaves whenever a call waits for approval.
    async fn run(&self, row: &SessionRow) {
        loop {
            let lease = self.stage.lease(row);
            let head = lease.head;
            let mut runner = runner::spawn(self.shared, lease, Mode::Worker);
            let completed = async {
                while !self.playback.has_completed() {
                    self.playback.completed.notified().await;
                }
            };
            let has_left = tokio::select! {
                _ = &mut runner => true,
                () = completed => false,
            };
            if !has_left {
                runner.abort();
                let _ = runner.await;
            }
            let goes_on = match self.playback.has_completed() {
                true => self.playback.follow_up(),
                false => self.stage.has_mail() && self.stage.lease(row).head > head,
            };
            if !goes_on {
                return;
            }
        }
    }

    /// Fails if the replay says nothing about the setup, because the turn never ended or the model was out of reach.
    fn check_end(&self, row: &SessionRow, played: &mut Playing) -> Result<(), Failure> {
        match (&played.replayed.outcome, &played.hindrance) {
            (Some(Outcome::Failed(failure)), _)
                if self.playback.replies == Replies::Model
                    && (failure.kind.is_transient() || failure.kind == ErrorKind::Unauthorized) =>
            {
                Err(failure.clone())
            }
            (Some(_), _) => Ok(()),
            (None, Some(Body::GuidanceStale(_) | Body::GuidanceEscalated(_))) => {
                let failure = Failure::new(ErrorKind::Withdrawn, "the guidance is now kept from the model");
                played.replayed.outcome = Some(Outcome::Failed(failure));
                Ok(())
            }
            (None, hindrance) => Err(match (self.shared.trouble_with(&row.session), hindrance) {
                (Some(error), _) => Failure::from(&error),
                (None, Some(Body::ProfileFailed(failed))) => failed.failure.clone(),
                (None, _) => Failure::new(ErrorKind::Other, "the turn did not run to its end"),
            }),
        }
    }
}
