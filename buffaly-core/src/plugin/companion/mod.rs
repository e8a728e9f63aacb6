//! Hidden sessions that follow another: the [`Companion`] and [`Critic`] traits.
//!
//! A companion's session has the key of its **source** plus a suffix. It is told of the source's
//! entries after they are committed, by mail, so it never delays or breaks the source. Its handler
//! deals with one event at a time, and each gets exactly one record in its **ledger**.
//!
//! ```
//! use buffaly_core::companion::{CompanionSpec, Critic, Handling, Review, TurnEvidence};
//! use buffaly_core::{Profile, Result, async_trait};
//!
//! struct Brevity;
//!
//! #[async_trait]
//! impl Critic for Brevity {
//!     fn spec(&self) -> CompanionSpec {
//!         CompanionSpec::new(Profile::new("brevity"))
//!     }
//!
//!     async fn review(&self, turn: &TurnEvidence) -> Result<Handling> {
//!         Ok(match turn.answer().len() {
//!             ..2000 => Handling::record(Review::new("brief")),
//!             _ => Handling::guide(Review::new("long"), "Say that again in five lines."),
//!         })
//!     }
//! }
//!
//! let profile = Profile::new("ops").model("ollama:qwen3").companion(Brevity);
//! ```

mod critic;
mod handling;
mod interview;
mod source;

use std::sync::Arc;

use async_trait::async_trait;
pub use critic::{Critic, TurnEvidence};
pub(crate) use handling::Handled;
pub use handling::Handling;
pub use interview::Interview;
pub use source::{Source, SourceEvent};

use super::Profile;
use crate::base::{Error, Result, SessionKey, check_word};
use crate::record::entry::{Author, Body, CompanionAttached};
pub use crate::record::{Finding, Review};

/// The subscription that every companion has unless it says otherwise.
const TURN_COMPLETED: &str = "turn.completed";

/// The code of a companion.
///
/// # Contract
///
/// - `handle` gets the events one at a time, in the source's order. After a crash it may get one
///   again, but only one of its answers takes effect. So it should only read.
/// - It gets an event again after each step of an [`Interview`], until it records a review or guidance is sent.
/// - After an error that may pass, it is asked up to three more times. Any other error, a panic, or
///   taking longer than the profile's [tool timeout](crate::Limits::tool_timeout) records a failed review.
/// - A companion sends at most one piece of guidance for each event.
#[async_trait]
#[auto_impl::auto_impl(Arc)]
pub trait Companion: Send + Sync + 'static {
    /// What it is. This is read once, when it joins a profile or a runtime.
    fn spec(&self) -> CompanionSpec;

    /// Decides what becomes of one event.
    async fn handle(&self, event: &SourceEvent) -> Result<Handling>;
}

/// What a companion declares about itself.
#[derive(Clone, Debug)]
pub struct CompanionSpec {
    pub(crate) profile: Profile,
    pub(crate) suffix: String,
    pub(crate) label: String,
    handler: String,
    subscriptions: Vec<String>,
    /// Whether a turn that records no review has failed.
    pub(crate) needs_verdict: bool,
    pub(crate) has_fresh_context: bool,
    pub(crate) is_lasting: bool,
    /// The collections of its source's definitions that it may write.
    pub(crate) writes: Vec<String>,
}

impl CompanionSpec {
    /// A companion whose sessions have this profile. The profile's name is its agent name, and by
    /// default its label and, after a hyphen, its suffix. With no model it uses the source profile's,
    /// and that one's fallbacks unless it has its own. On the same provider it also gets that one's
    /// [vendor fields](crate::model::RequestOptions::extra).
    ///
    /// It cannot have children or companions, and cannot sleep.
    pub fn new(profile: Profile) -> Self {
        let (suffix, label) = (format!("-{}", profile.name), profile.name.to_string());
        let subscriptions = vec![TURN_COMPLETED.to_owned()];
        let (handler, (needs_verdict, has_fresh_context, writes)) = ("handle".to_owned(), Default::default());
        Self {
            profile,
            suffix,
            label,
            handler,
            subscriptions,
            needs_verdict,
            has_fresh_context,
            is_lasting: false,
            writes,
        }
    }

    /// Sets what is added to the source's key to make its own.
    #[must_use]
    pub fn suffix(mut self, suffix: impl Into<String>) -> Self {
        self.suffix = suffix.into();
        self
    }

    /// Sets what its guidance is labelled with.
    #[must_use]
    pub fn label(mut self, label: impl Into<String>) -> Self {
        self.label = label.into();
        self
    }

    /// Sets the name under which status shows its handler.
    #[must_use]
    pub fn handler(mut self, name: impl Into<String>) -> Self {
        self.handler = name.into();
        self
    }

    /// Sets the [kinds of entry](Body::kind) that it is told of, in place of `turn.completed`.
    #[must_use]
    pub fn subscriptions(mut self, kinds: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.subscriptions = kinds.into_iter().map(Into::into).collect();
        self
    }

    /// Begins each of its turns in a new epoch that has none of the earlier ones, so that a review
    /// costs the same however many came before. Its own layers still come back.
    #[must_use]
    pub fn fresh_context(mut self) -> Self {
        self.has_fresh_context = true;
        self
    }

    /// Declares that its guidance stays true whatever is said next, as a finding about a commit does. It then reaches
    /// the source even after a newer message.
    #[must_use]
    pub fn lasting_guidance(mut self) -> Self {
        self.is_lasting = true;
        self
    }

    /// Lets it write one collection of its source's [definitions](Source::definitions).
    #[must_use]
    pub fn writes(mut self, collection: impl Into<String>) -> Self {
        self.writes.push(collection.into());
        self
    }

    /// Its agent name.
    pub fn name(&self) -> &str {
        &self.profile.name
    }

    /// The key of its session for a source.
    pub fn key(&self, source: &SessionKey) -> Result<SessionKey> {
        SessionKey::new(format!("{source}{}", self.suffix))
    }

    pub(crate) fn attachment(&self, source: &SessionKey, by: Option<Author>) -> Result<CompanionAttached> {
        let Self { label, handler, subscriptions, .. } = self.clone();
        Ok(CompanionAttached {
            name: self.name().to_owned(),
            key: self.key(source)?,
            label,
            subscriptions,
            handler,
            is_lasting: self.is_lasting,
            by,
        })
    }

    pub(crate) fn check(&self) -> Result<()> {
        let words =
            [("name", self.name()), ("suffix", &self.suffix), ("label", &self.label), ("handler", &self.handler)];
        words.iter().try_for_each(|(what, word)| check_word(what, word))?;
        // A companion's own guidance and mail lead to these, so it would never come to rest.
        let is_echo = |kind: &str| {
            ["mail.", "guidance.", "input.queued", "approval.raised", "approval.settled"]
                .iter()
                .any(|start| kind.starts_with(start))
        };
        let fault = match self.subscriptions.iter().find(|kind| !Body::KINDS.contains(&kind.as_str()) || is_echo(kind))
        {
            Some(kind) => format!("it cannot subscribe to {kind:?}; name a kind of entry, such as {TURN_COMPLETED}"),
            None if self.subscriptions.is_empty() => "it subscribes to nothing".to_owned(),
            None if self.profile.companions.is_empty() && self.profile.specialists.is_empty() => return Ok(()),
            None => "a companion has no companions or specialists of its own".to_owned(),
        };
        Err(Error::invalid(fault))
    }
}

/// A companion with what it declared.
#[derive(Clone)]
pub(crate) struct Declared {
    pub(crate) spec: Arc<CompanionSpec>,
    pub(crate) companion: Arc<dyn Companion>,
}

impl Declared {
    pub(crate) fn new(companion: impl Companion) -> Self {
        Self { spec: Arc::new(companion.spec()), companion: Arc::new(companion) }
    }
}
