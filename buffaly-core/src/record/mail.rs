//! What is asked of a session through its inbox.

use serde::{Deserialize, Serialize};

use super::entry::{
    BudgetSet, CallStatus, CompanionAttached, EventReceived, Failure, Input, Redaction, ScheduleSet, Selection,
    SessionCreated, TeamApproval,
};
use super::layers::{Edit, Editor};
use super::{Binding, Decision, LoggedMessage, MessageContext, Recent, Spent, UncertainCalls};
use crate::base::{Attachment, CallId, Error, InputId, Result, Seq, SessionKey, TurnKey, json};
use crate::storage::Mail;

const REDACTION_KEY: &str = "redact/";

/// The body of a piece of mail. It is stored, so its JSON form never changes.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(clippy::large_enum_variant, reason = "most mail is the large variant, and none is kept")]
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
    /// The standing approval of this id.
    Revoke(CallId),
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
    /// To this profile. A session below another hears of its root's move.
    Move(String),
    Dismiss(SessionKey),
    /// From here on, what other sessions of the team send.
    Answer(Answered),
    Event(EventReceived),
    Cancel(Order),
    Dismissed,
    Raise(TeamApproval),
    Settle(TeamApproval),
    /// A child or a companion is being purged, or was dismissed.
    Gone {
        child: SessionKey,
        spent: Spent,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        recent: Option<Recent>,
    },
    /// Asks only that a worker looks at the session.
    Wake,
    /// Around a request with fields that an older worker would pass over. That one cannot read this, and so hands the
    /// session on. It exists only in the inbox.
    Whole(Box<Request>),
}

impl Request {
    pub(crate) fn parse(mail: &Mail) -> Result<Self> {
        let unreadable =
            |cause| Error::invalid(format!("Mail {} cannot be read ({cause}). It held: {}", mail.key, mail.body));
        match serde_json::from_str(&mail.body).map_err(unreadable)? {
            Self::Whole(request) => Ok(*request),
            request => Ok(request),
        }
    }

    pub(crate) fn into_body(self) -> String {
        json::to_text(&if self.reader_version() >= 4 { Self::Whole(Box::new(self)) } else { self })
    }

    /// The mail key. Requests that must count once have the same key every time.
    pub(crate) fn key(&self) -> String {
        match self {
            Self::Create(_) => "create".to_owned(),
            Self::Input(input) => Self::input_key(&input.id),
            Self::Answer(answer) => Self::answer_key(answer.call),
            Self::Redact(_) => format!("{REDACTION_KEY}{}", InputId::random()),
            Self::Complete { call, .. } => format!("complete/{call}"),
            // So too a decision: a call can wait again after a late one was passed over, and the machine takes only the first.
            _ => format!("control/{}", InputId::random()),
        }
    }

    /// The oldest format in which it can be read.
    pub(crate) fn reader_version(&self) -> u32 {
        match self {
            Self::Input(input) => input.reader_version(),
            Self::Schedule(set) => set.input.reader_version(),
            Self::Revoke(_) | Self::Decide { decision: Decision { always: true, .. }, .. } => 5,
            Self::Decide { decision, .. } if decision.arguments.is_some() => 4,
            Self::Budget(set) if set.budget.period.is_some() => 4,
            Self::Move(_) | Self::Dismiss(_) | Self::Dismissed => 4,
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

/// Another session's answer to a call's message. It travels as mail, so its JSON form never changes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Answered {
    pub(crate) from: SessionKey,
    pub(crate) call: CallId,
    pub(crate) turn: Option<TurnKey>,
    pub(crate) text: String,
    pub(crate) failure: Option<Failure>,
    pub(crate) spent: Spent,
    pub(crate) contexts: Vec<MessageContext>,
    pub(crate) hops: u32,
    #[serde(rename = "doubts", default)]
    pub(crate) uncertain: UncertainCalls,
}

/// An order that ends all the work that a session gave out before it. It is stored, so its JSON form never changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Order {
    pub(crate) at: Seq,
    /// Whether running tools are aborted.
    pub(crate) aborts: bool,
}

impl Order {
    /// The order in mail that has not been read, which comes after all that the session has done.
    pub(crate) fn in_mail(request: &Request) -> Option<Self> {
        let aborts = match request {
            Request::Kill => true,
            Request::Stop => false,
            Request::Input(input) if input.restricts() || input.replaces.is_some() => false,
            _ => return None,
        };
        Some(Self { at: Seq(u64::MAX), aborts })
    }
}
