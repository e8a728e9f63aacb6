//! The one error type of the library and its plugins.

use std::{convert::Infallible, fmt, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};

/// A result whose error is [`Error`] unless stated otherwise.
pub type Result<T, E = Error> = std::result::Result<T, E>;

pub(crate) type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// What went wrong, for code to act on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// An argument, a setting or a request is not acceptable.
    Invalid,
    /// The session, call or model does not exist.
    NotFound,
    /// The request contradicts what has already happened.
    Conflict,
    /// A store or a model server cannot be reached, or failed in a way that may pass.
    Unavailable,
    /// A model server sent no data for too long.
    Timeout,
    /// A model server asked for fewer requests.
    RateLimited,
    /// Credentials are missing or were refused, or their account has no credit or has reached its spending cap.
    Unauthorized,
    /// The request does not fit the model's window.
    ContextOverflow,
    /// The server refused signed or encrypted content of its own that the request sent back.
    /// The runtime starts an epoch without it, and asks again.
    OpaqueRefused,
    /// A model server's reply does not follow its protocol.
    Protocol,
    /// The writer no longer holds the session.
    LeaseLost,
    /// The store has no space left.
    StorageFull,
    /// Stored data is damaged, or is not Buffaly's.
    Corrupt,
    /// Stored data needs a newer release.
    Incompatible,
    /// The session's queue is at its limit.
    QueueFull,
    /// The message was withdrawn before its turn.
    Withdrawn,
    /// The session was stopped.
    Stopped,
    /// The session was killed, or is halted until it is resumed.
    Halted,
    /// The model kept repeating calls that had been refused.
    RepeatedCalls,
    /// The model kept giving replies with nothing in them.
    EmptyReply,
    /// The model's replies kept falling into a loop of the same text.
    RepeatedText,
    /// The model kept promising a call, or writing one as text, instead of making it.
    CallNotMade,
    /// The model's answer ended early, at its output limit or by a content filter.
    AnswerCutOff,
    /// The turn reached its limit of model replies.
    TooManyRounds,
    /// The turn reached its limit of tool results shown to the model.
    TooMuchOutput,
    /// Compaction kept leaving the context nearly full.
    CompactionStalled,
    /// The model's answer did not match the type that was asked for.
    InvalidAnswer,
    /// Workers kept dying while they ran the turn.
    RepeatedCrashes,
    /// The session, or one above it, has spent its [budget](crate::Budget).
    OverBudget,
    /// The message is stored, and its turn waits out a model's outage or limit. Sending it again would run it twice.
    Parked,
    /// Anything else, and any kind that only a newer release knows.
    #[serde(other)]
    Other,
}

impl ErrorKind {
    /// Whether the same request may succeed later. The runtime retries these.
    pub fn is_transient(self) -> bool {
        matches!(self, Self::Unavailable | Self::Timeout | Self::RateLimited)
    }
}

/// A failure, with a [kind](ErrorKind), a message, and perhaps a source and a retry delay.
///
/// The message is complete by itself: it says what failed, where, why, and what to do about it.
/// Its wording and the concrete type of its source may change in any release, so act on the kind.
/// To serialise an error, convert it to a [`Failure`](crate::Failure).
#[derive(Clone, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
    #[source]
    source: Option<Cause>,
    retry_after: Option<Duration>,
    window: Option<u32>,
    outlook: Outlook,
    pub(crate) output_tokens: u32,
    pub(crate) web_searches: u16,
}

/// What a model's server has said about the future of a request that it refused, beyond the error's kind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outlook {
    /// Nothing.
    #[default]
    Unknown,
    /// It is overloaded or down for now. A turn waits for it, even if it has never answered.
    Passing,
    /// A policy forbids the request, so no fallback is sent it either.
    Forbidden,
}

/// Not an error itself, so that `source()` gives the error inside, which callers downcast.
#[derive(Clone)]
struct Cause(Arc<dyn std::error::Error + Send + Sync>);

impl std::ops::Deref for Cause {
    type Target = dyn std::error::Error + Send + Sync;

    fn deref(&self) -> &Self::Target {
        &*self.0
    }
}

impl Error {
    /// An error of this kind.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let (source, retry_after, window, outlook, output_tokens, web_searches) = Default::default();
        Self { kind, message: message.into(), source, retry_after, window, outlook, output_tokens, web_searches }
    }

    /// For a provider: says about how many tokens the model had written when its reply broke off, so that budgets count them.
    #[must_use]
    pub fn with_output_tokens(mut self, tokens: u32) -> Self {
        self.output_tokens = tokens;
        self
    }

    /// For a provider: adds what the earlier parts of a reply had cost before this failure, so that budgets count it.
    #[must_use]
    pub fn after_spending(mut self, output_tokens: u64, web_searches: u64) -> Self {
        self.output_tokens = self.output_tokens.saturating_add(output_tokens.try_into().unwrap_or(u32::MAX));
        self.web_searches = self.web_searches.saturating_add(web_searches.try_into().unwrap_or(u16::MAX));
        self
    }

    /// Attaches the underlying error, and adds what that says to the message.
    ///
    /// ```
    /// use buffaly_core::{Error, ErrorKind};
    ///
    /// let cause = std::io::Error::other("connection refused");
    /// let error = Error::new(ErrorKind::Unavailable, "cannot reach the database").because(cause);
    /// assert_eq!(error.to_string(), "cannot reach the database: connection refused");
    /// ```
    #[must_use]
    pub fn because(mut self, cause: impl Into<BoxError>) -> Self {
        let cause = cause.into();
        self.message = format!("{}: {cause}", self.message);
        self.with_source(cause)
    }

    /// Attaches the underlying error, and leaves the message as it is.
    #[must_use]
    pub fn with_source(mut self, source: impl Into<BoxError>) -> Self {
        self.source = Some(Cause(Arc::from(source.into())));
        self
    }

    /// Says how long to wait before trying again.
    #[must_use]
    pub fn with_retry_after(mut self, delay: Duration) -> Self {
        self.retry_after = Some(delay);
        self
    }

    /// States the window, in tokens, that a server named when it refused a request as too long.
    #[must_use]
    pub fn with_window(mut self, tokens: u32) -> Self {
        self.window = Some(tokens);
        self
    }

    /// For a provider: passes on what the server said about the request's future.
    #[must_use]
    pub fn with_outlook(mut self, outlook: Outlook) -> Self {
        self.outlook = outlook;
        self
    }

    /// What the server said about the request's future.
    pub fn outlook(&self) -> Outlook {
        self.outlook
    }

    /// The window that the server named, if it did.
    pub fn window(&self) -> Option<u32> {
        self.window
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// How long the other side asked us to wait, if it said.
    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }
}

/// This is what a person reads when `main` returns the error, so it shows only what is set.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({:?})", self.message, self.kind)?;
        self.retry_after.iter().try_for_each(|delay| write!(f, ", retry after {delay:?}"))?;
        match &self.source {
            Some(Cause(source)) if f.alternate() => write!(f, "\nsource: {source:#?}"),
            _ => Ok(()),
        }
    }
}

impl From<Infallible> for Error {
    fn from(never: Infallible) -> Self {
        match never {}
    }
}
