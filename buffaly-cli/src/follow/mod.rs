//! Watching a session work: showing what it does, asking for approvals, and passing on Ctrl-C.

mod approval;
mod outage;
mod reply;
mod silence;
mod team;
mod typing;

use std::{collections::HashSet, sync::Arc, time::Duration};

pub(crate) use approval::{granted, request};
use buffaly_core::{
    ErrorKind, Event, Events, InputId, Runtime, Seq, Session, SessionState, Timestamp, TurnKey,
    entry::{Body, Entry, Origin, ReplyFailed},
    model::Delta,
};
use futures::future::{BoxFuture, OptionFuture};
pub(crate) use reply::ReplyWriter;
use team::left_unfinished;
use tokio::time::{Instant, sleep_until};

use crate::{
    activity::{self, Activity},
    failure::{Failure, Result},
    hint,
    prompt::Prompt,
    signals::{Signal, Signals},
    terminal::{self, note},
};

/// How long after an entry the status is read, so that a burst of them costs one read.
const SETTLE: Duration = Duration::from_millis(20);
/// How long a full disk may keep a call's result in memory before the command gives that up.
const FULL_DISK_PATIENCE: Duration = Duration::from_secs(60);
/// How long a message is tried again while the store is out of reach.
pub(crate) const OUTAGE_PATIENCE: Duration = Duration::from_secs(4);
/// The first silence after which a wait for the team is explained. Each next one is twice as long.
const PATIENCE: Duration = Duration::from_secs(5);

/// Where the session's replies go while following.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Replies {
    Streamed,
    Hidden,
    /// To standard error, since the result has been printed.
    Noted,
}

/// How long to follow.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Until<'a> {
    /// The turn of this input has ended.
    Answered(&'a InputId),
    /// The session and its team are at rest, or the session is and a person has typed the next message.
    Rest,
    /// Nothing of the team is due or running. It may still sleep.
    TeamIdle,
}

pub(crate) struct Follower {
    runtime: Runtime,
    session: Arc<dyn Session>,
    events: Events,
    seen: Seq,
    activity: Activity,
    team_events: Events,
    members: team::Members,
    /// The call that the question on the screen is about, and the lines that wait for its answer.
    asking: Option<approval::Question>,
    held: Vec<String>,
    reply: ReplyWriter,
    /// The messages that were typed here, until the session takes them.
    typed: HashSet<InputId>,
    silence: silence::Silence,
    full_since: Option<Instant>,
    /// Whether the latest message came from a child or a companion, so that its turn is no other person's.
    is_teams_turn: bool,
    /// Whether the calls that were parked before the following began have been shown.
    has_shown_parked: bool,
    /// The end of the latest wait for a model that has been shown.
    shown_wait: Option<Timestamp>,
    pub(crate) replies: Replies,
    /// Whether any turn has ended without an answer.
    pub(crate) has_failed: bool,
    pub(crate) prompt: Prompt,
    pub(crate) signals: Signals,
}

impl Follower {
    /// Follows the entries after `seen`, and what this runtime does for the session's team from now on.
    pub(crate) fn new(
        runtime: &Runtime,
        session: &Arc<dyn Session>,
        seen: Seq,
        replies: Replies,
        signals: Signals,
    ) -> Self {
        let (activity, members, held, reply, typed, silence, prompt) = Default::default();
        Self {
            runtime: runtime.clone(),
            session: Arc::clone(session),
            events: session.events(seen.next()),
            seen,
            activity,
            team_events: runtime.events(),
            members,
            asking: None,
            held,
            reply,
            typed,
            silence,
            full_since: None,
            is_teams_turn: false,
            has_shown_parked: false,
            shown_wait: None,
            replies,
            has_failed: false,
            prompt,
            signals,
        }
    }

    pub(crate) async fn follow(&mut self, until: Until<'_>) -> Result<()> {
        let input = if let Until::Answered(input) = until { Some(input) } else { None };
        let (mut turn, mut interrupts): (Option<TurnKey>, u32) = (None, 0);
        let (mut look_at, mut patience) = (Some(Instant::now()), PATIENCE);
        let mut explain_at = Instant::now() + patience;
        // While the session itself rests, only its team is waited for.
        let (mut team_wait, mut team_rests, mut rests): (Option<BoxFuture<_>>, _, _) = (None, false, false);
        self.stop_asking();
        loop {
            tokio::select! {
                biased;
                signal = self.signals.next() => {
                    interrupts += 1;
                    match (signal, until) {
                        (Signal::Terminate, _) => return Err(Failure::Interrupted),
                        (_, Until::TeamIdle) if rests || !self.is_teams_turn => return Err(left_unfinished()),
                        (_, Until::Rest) if rests => return Ok(()),
                        _ => self.interrupt(interrupts, input).await?,
                    }
                }
                Some(event) = self.team_events.next(), if self.members.after <= self.seen => {
                    if let Ok(Event::Entry { entry, .. }) = &event
                        && let Body::ReplyFailed(ReplyFailed { parked: true, retry_at, .. }) = entry.body
                    {
                        self.shown_wait = retry_at;
                        look_at.get_or_insert(Instant::now() + SETTLE);
                    }
                    if let Some(line) = self.members.describe(self.session.id(), event) {
                        self.say(&line);
                        explain_at = Instant::now() + patience;
                    }
                }
                event = self.events.next() => {
                    let Some(entry) = self.show(event)? else { continue };
                    match &entry.body {
                        Body::Input(taken) if Some(&taken.id) == input => turn = entry.turn,
                        Body::TurnStarted(_) => rests = false,
                        Body::TurnCompleted(_) if turn.is_some() => return Ok(()),
                        Body::InputWithdrawn(withdrawn) if Some(&withdrawn.id) == input => return Ok(()),
                        _ => {}
                    }
                    (explain_at, team_rests) = (Instant::now() + patience, false);
                    look_at.get_or_insert(Instant::now() + SETTLE);
                }
                line = self.prompt.answer(), if self.asking.is_some() || (rests && until == Until::Rest && Prompt::can_listen()) => {
                    if self.asking.is_none() {
                        line.into_iter().for_each(|line| self.prompt.keep(line));
                        return Ok(());
                    }
                    self.decide(line).await?;
                    look_at.get_or_insert(Instant::now() + SETTLE);
                }
                () = sleep_until(look_at.unwrap_or_else(Instant::now)), if look_at.is_some() => {
                    look_at = None;
                    let status = match self.session.status().await {
                        // The message is stored, so giving up would only get it sent twice.
                        Err(error) if error.kind().is_transient() => {
                            look_at = Some(Instant::now() + SETTLE * 10);
                            continue;
                        }
                        status => status.map_err(Failure::Stuck)?,
                    };
                    if status.head > self.seen || self.asking.is_some() {
                        continue;
                    }
                    rests = !matches!(status.state, SessionState::Pending | SessionState::Running | SessionState::Waiting | SessionState::Stopping);
                    let needs_decision = !status.approvals.is_empty() && (rests || status.state == SessionState::Waiting);
                    let is_over = rests || until == Until::TeamIdle;
                    self.explain_earlier_waits(&status);
                    self.notice_silence(&status);
                    self.notice_outage(&status, until)?;
                    if rests && interrupts > 0 && until == Until::TeamIdle {
                        return Err(left_unfinished());
                    } else if rests && (input.is_some() || interrupts > 0 || (until == Until::Rest && self.prompt.has_kept())) {
                        return Ok(());
                    } else if needs_decision && terminal::is_attended() {
                        self.ask(&status);
                    } else if (needs_decision || is_over) && team::has_members(&status) && !std::mem::take(&mut team_rests) {
                        // Members that need no decision go as far as they can first.
                        team_wait.get_or_insert_with(|| team::at_rest(&self.runtime));
                    } else if needs_decision {
                        return Err(Failure::NeedsApproval(approval::how_to_decide(&status)));
                    } else if is_over {
                        if let Some(members) = team::outstanding(&status).filter(|_| until == Until::TeamIdle) {
                            note(&format!("Left to `{}`: {members}.", hint::worker(status.pool.as_deref())));
                        }
                        return Ok(());
                    }
                }
                Some(rested) = OptionFuture::from(team_wait.as_mut()) => {
                    rested.map_err(Failure::Stuck)?;
                    (team_wait, team_rests, look_at) = (None, true, Some(Instant::now()));
                }
                () = self.silence.due(), if !self.reply.has_begun() && self.asking.is_none() => self.silence.show(),
                () = sleep_until(explain_at), if self.asking.is_none() => {
                    patience = (patience * 2).min(PATIENCE * 120);
                    explain_at = Instant::now() + patience;
                    self.explain_wait().await;
                    // A child that another process runs may have been parked.
                    look_at = look_at.or(input.map(|_| Instant::now()));
                }
            }
        }
    }

    async fn interrupt(&mut self, count: u32, input: Option<&InputId>) -> Result<()> {
        let control = async {
            // A message that still waits is ours to take back; the turn ahead of it may be someone else's.
            if let Some(id) = input
                && self.session.withdraw(id).await.is_ok()
            {
                Ok(())
            } else if count == 1 {
                note("\nStopping. Press Ctrl-C again to kill.");
                self.session.stop().await
            } else {
                self.session.kill().await
            }
        };
        // A worker that hangs never answers, and the request is on disk for the next.
        Ok(tokio::time::timeout(Duration::from_secs(3), control).await.map_err(|_| Failure::Interrupted)??)
    }

    /// Shows an event, and gives back its entry if it has one.
    fn show(&mut self, event: Option<buffaly_core::Result<Event>>) -> Result<Option<Arc<Entry>>> {
        match event.ok_or_else(|| Failure::Failed("the runtime has shut down".into()))? {
            Ok(Event::Delta { delta: Delta::Text(text), .. }) if self.replies == Replies::Streamed => {
                self.reply.push(&text)?;
            }
            Ok(Event::Output { call, output, .. }) if self.activity.is_running(call) && self.asking.is_none() => {
                output
                    .rsplit(['\r', '\n'])
                    .find(|line| !line.trim().is_empty())
                    .map(terminal::brief)
                    .inspect(|line| terminal::passing(line));
            }
            Ok(Event::Entry { entry, .. }) => {
                (self.seen, self.full_since) = (entry.seq, None);
                self.silence.end();
                match &entry.body {
                    Body::Input(input) => {
                        self.is_teams_turn = matches!(input.origin, Origin::Child { .. } | Origin::Companion { .. })
                    }
                    Body::CallParked(_) => self.has_shown_parked = true,
                    Body::ReplyFailed(failed) => self.shown_wait = failed.retry_at,
                    _ => {}
                }
                self.drop_question_settled_by(&entry);
                self.show_others_message(&entry);
                self.show_reply(&entry)?;
                self.activity.describe(&entry).inspect(|line| self.say(line));
                return Ok(Some(entry));
            }
            Ok(_) => {}
            Err(error) if error.kind().is_transient() => note(&format!("Trying again: {error}")),
            Err(error) if error.kind() == ErrorKind::StorageFull && self.activity.has_running_calls() => match self
                .full_since
            {
                Some(since) if since.elapsed() > FULL_DISK_PATIENCE => return Err(Failure::Stuck(error)),
                Some(_) => {}
                None => {
                    self.full_since = Some(Instant::now());
                    note(&format!("warning: {error}\nWaiting a minute for room, so that a call's result is not lost."));
                }
            },
            Err(error) => return Err(Failure::Stuck(error)),
        }
        Ok(None)
    }

    fn show_reply(&mut self, entry: &Entry) -> Result<()> {
        match &entry.body {
            _ if self.replies == Replies::Hidden => {}
            Body::Reply(_) if self.replies == Replies::Noted => {
                entry.text().iter().for_each(|text| self.say(text.trim_end()))
            }
            Body::Reply(reply) => self.reply.complete(&reply.text())?,
            Body::ReplyFailed(_) => self.reply.end()?,
            Body::TurnCompleted(completed) => {
                if let Some(line) = activity::ending(&completed.outcome) {
                    self.has_failed = true;
                    self.say(&line);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn say(&mut self, text: &str) {
        let text = set_in(text);
        if self.asking.is_some() { self.held.push(text) } else { note(&text) }
    }
}

/// Later lines are set in, so that none can pass for a notice or a question.
pub(crate) fn set_in(text: &str) -> String {
    text.trim_end().replace('\n', "\n  ")
}
