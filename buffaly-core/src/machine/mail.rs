//! What the outside asks of a session, and what each request changes.

use serde::{Deserialize, Serialize};

use super::{Answered, Hold, Machine, Order, Stage};
use crate::{
    Attachment, Binding, CallId, Decision, Error, ErrorKind, InputId, Result, Seq, SessionKey, Spent,
    chat_log::LoggedMessage,
    entry::{
        ApprovalDecided, Author, Body, BudgetSet, CallStatus, CompactionDue, CompanionAttached, Entry, EntryExcluded,
        EventReceived, Failure, Imported, Input, InputWithdrawn, ModelSelected, Redaction, ScheduleRemoved,
        ScheduleSet, Selection, SessionArchived, SessionBound, SessionCreated, SessionHalted, SessionPaused,
        SessionResumed, SessionStopped, SessionUnpaused, TeamApproval, Trigger,
    },
    layers::{Edit, Editor},
    store::Mail,
};

const REDACTION_KEY: &str = "redact/";

/// The body of a piece of mail. It is stored, so its JSON form never changes.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Request {
    Create(SessionCreated),
    Input(Input),
    Withdraw(InputId),
    Stop,
    Kill,
    Resume,
    Decide {
        call: CallId,
        decision: Decision,
    },
    Complete {
        call: CallId,
        status: CallStatus,
        text: String,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        attachments: Vec<Attachment>,
    },
    Edit {
        edit: Edit,
        editor: Editor,
    },
    Compact,
    Select(Option<Selection>),
    Exclude(Seq),
    Redact(Redaction),
    Import {
        request: InputId,
        messages: Vec<LoggedMessage>,
    },
    Archive,
    Attach(CompanionAttached),
    Detach(String),
    Schedule(Box<ScheduleSet>),
    Unschedule(String),
    Budget(BudgetSet),
    /// With `from`, only if that is still its binding.
    Bind {
        from: Option<Binding>,
        to: Binding,
    },
    Pause(String),
    Unpause,
    /// From here on, what other sessions of the team send.
    Answer(Answered),
    Event(EventReceived),
    Cancel(Order),
    Raise(TeamApproval),
    Settle(TeamApproval),
    /// A child or a companion is being purged.
    Gone {
        child: SessionKey,
        spent: Spent,
    },
    /// Asks only that a worker looks at the session.
    Wake,
}

impl Request {
    pub(crate) fn parse(mail: &Mail) -> Result<Self> {
        serde_json::from_str(&mail.body).map_err(|cause| {
            Error::invalid(format!("Mail {} cannot be read ({cause}). It held: {}", mail.key, mail.body))
        })
    }

    /// The mail key. Requests that must count once have the same key every time.
    pub(crate) fn key(&self) -> String {
        match self {
            Self::Create(_) => "create".to_owned(),
            Self::Input(input) => Self::input_key(&input.id),
            Self::Answer(answer) => Self::answer_key(answer.call),
            Self::Redact(_) => format!("{REDACTION_KEY}{}", InputId::random()),
            Self::Decide { call, .. } => format!("decide/{call}"),
            Self::Complete { call, .. } => format!("complete/{call}"),
            _ => format!("control/{}", InputId::random()),
        }
    }

    /// The oldest format in which it can be read.
    pub(crate) fn reader_version(&self) -> u32 {
        match self {
            Self::Bind { .. } | Self::Pause(_) | Self::Unpause | Self::Cancel(_) => 3,
            Self::Create(created) if !created.binding.is_empty() => 3,
            _ => 1,
        }
    }

    /// The key under which a companion is told of an entry of its source.
    pub(crate) fn event_key(entry: Seq) -> String {
        format!("event/{entry}")
    }

    pub(crate) fn answer_key(call: CallId) -> String {
        format!("answer/{call}")
    }

    pub(crate) fn input_key(id: &InputId) -> String {
        format!("input/{id}")
    }

    /// A redaction changes earlier entries, so it gets a commit of its own.
    pub(crate) fn is_redaction(mail: &Mail) -> bool {
        mail.key.starts_with(REDACTION_KEY)
    }
}

impl Machine {
    /// Mail that could not be [parsed](Request::parse) is kept in a notice.
    pub(crate) fn receive_mail(&mut self, parsed: Result<Request>) {
        match parsed {
            Ok(request) => self.receive(request),
            Err(unreadable) => self.notice(unreadable.to_string()),
        }
    }

    /// A request that no longer applies leaves no entry.
    pub(crate) fn receive(&mut self, request: Request) {
        self.queue_arrived();
        let stage_of = |call| self.state.slot(call).map(|slot| &slot.stage);
        let is_halted = matches!(self.state.hold, Some(Hold::Halted(_) | Hold::Archived));
        match request {
            Request::Create(created) if self.state.created.is_none() => self.record(Body::SessionCreated(created)),
            Request::Input(input) => self.arrived = Some(input),
            Request::Withdraw(id) if self.state.queue.iter().any(|queued| queued.id == id) => {
                self.record(Body::InputWithdrawn(InputWithdrawn { id }));
            }
            Request::Stop if self.state.hold.is_none() => self.record(Body::SessionStopped(SessionStopped {})),
            Request::Kill if !is_halted => self.halt(Failure::new(ErrorKind::Halted, "it was killed")),
            Request::Resume if self.state.hold.is_some() => self.record(Body::SessionResumed(SessionResumed {})),
            Request::Decide { call, decision }
                if matches!(stage_of(call), Some(Stage::AwaitingApproval(_))) && !self.state.is_ending() =>
            {
                self.record(Body::ApprovalDecided(ApprovalDecided { call, decision }));
            }
            // A webhook can answer before the tool that asked for it has returned.
            Request::Complete { call, status, text, attachments }
                if matches!(stage_of(call), Some(Stage::Started | Stage::Parked(..))) =>
            {
                self.finish_with(call, status, &text, |result| result.attachments = attachments);
            }
            // Its sender finds out why an edit was refused by trying it on the state.
            Request::Edit { edit, editor } => drop(self.edit(edit, editor)),
            Request::Compact => self.request_compaction(),
            Request::Select(selection) => self.record(Body::ModelSelected(ModelSelected { selection })),
            Request::Exclude(entry) if entry > self.state.frame.summarised => {
                self.record(Body::EntryExcluded(EntryExcluded { entry }));
            }
            Request::Redact(redaction) => self.record(Body::EntryRedacted(redaction)),
            Request::Import { request, messages }
                if self.state.turn.is_none() && self.state.hold != Some(Hold::Archived) =>
            {
                self.import(&request, messages)
            }
            Request::Archive if self.state.turn.is_none() && self.state.queue.is_empty() => {
                self.record(Body::SessionArchived(SessionArchived {}));
            }
            Request::Attach(attached) => self.attach(attached),
            Request::Detach(name) => self.detach(name, Some(Author::Host)),
            Request::Schedule(set) => self.set_schedule(*set),
            Request::Unschedule(name) if self.state.schedules.contains_key(&name) => {
                self.record(Body::ScheduleRemoved(ScheduleRemoved { name }));
            }
            Request::Budget(set) => self.record(Body::BudgetSet(set)),
            Request::Bind { from, to }
                if self
                    .state
                    .binding()
                    .is_some_and(|own| *own != to && from.as_ref().is_none_or(|from| from == own)) =>
            {
                self.record(Body::SessionBound(SessionBound { binding: to }));
            }
            Request::Pause(reason) if !self.is_paused() => self.record(Body::SessionPaused(SessionPaused { reason })),
            Request::Unpause if self.is_paused() => self.record(Body::SessionUnpaused(SessionUnpaused {})),
            Request::Cancel(order) => self.obey(order),
            Request::Answer(answer) => self.answered(answer),
            Request::Event(event) => self.record(Body::EventReceived(event)),
            // After a restore it can come twice.
            Request::Raise(approval) if self.state.team.raised.iter().all(|(known, _)| *known != approval) => {
                self.record(Body::ApprovalRaised(approval))
            }
            Request::Settle(approval) => self.record(Body::ApprovalSettled(approval)),
            Request::Gone { child, spent } => {
                self.remove_child(child, &Failure::new(ErrorKind::NotFound, "it was purged"), spent)
            }
            _ => {}
        }
    }

    pub(super) fn edit(&mut self, mut edit: Edit, editor: Editor) -> Result<Entry> {
        self.secrets.scrub_all(&mut edit);
        let is_agent = editor.by == Author::Agent;
        let body = self.state.contents.prepare(edit, editor, &mut self.draft.values)?;
        let entry = Entry { seq: self.state.head.next(), turn: None, at: self.now, body };
        if is_agent && matches!(entry.body, Body::PlanWritten(_) | Body::TaskWritten(_) | Body::FileWritten(_)) {
            self.check_room_for(&entry)?;
        }
        self.record(entry.body.clone());
        Ok(entry)
    }

    /// What every epoch opens with must leave room to work in, or the agent could never undo its own edit.
    fn check_room_for(&self, edit: &Entry) -> Result<()> {
        let Some(window) = self.window() else { return Ok(()) };
        let mut contents = self.state.contents.clone();
        contents.apply(edit);
        let tokens = contents.permanent_tokens();
        if tokens > window as usize / 2 && tokens > self.state.contents.permanent_tokens() {
            return Err(Error::invalid(format!(
                "the Plan, open tasks and pinned files would take about {tokens} tokens, over half of your window of {window}; shorten them, or unpin a file"
            )));
        }
        Ok(())
    }

    pub(super) fn request_compaction(&mut self) {
        let due = CompactionDue { trigger: Trigger::Requested, window: None, assumed: None, guessed: false };
        self.record(Body::CompactionDue(due));
    }

    fn import(&mut self, request: &InputId, messages: Vec<LoggedMessage>) {
        let count = messages.len();
        for (number, LoggedMessage { role, text, name, at }) in (1..).zip(messages) {
            let request = (number == count).then(|| request.clone());
            self.record_at(at.unwrap_or(self.now), Body::Imported(Imported { role, name, text, request }));
        }
    }

    pub(super) fn halt(&mut self, reason: Failure) {
        self.record(Body::SessionHalted(SessionHalted { reason }));
    }

    pub(super) fn queue_arrived(&mut self) {
        if let Some(input) = self.arrived.take() {
            self.record(Body::InputQueued(input));
        }
    }
}
