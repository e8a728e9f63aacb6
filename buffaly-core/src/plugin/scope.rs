//! What plugins know of the turn that they serve.

use std::sync::Arc;

use super::Profile;
use super::access::{PROMOTED_KEY, SessionAccess};
use super::companion::Source;
use super::layers::{Definitions, Layers};
use super::tool::ToolSpec;
use crate::base::{Result, Secret, Secrets, SessionId, SessionKey, TurnKey};
use crate::record::entry::Origin;
use crate::record::{Lineage, MessageContext, Relation, Timeline};

/// The turn that a tool, a policy or a hook is working for. It reaches that one session, and a
/// companion's source, read-only.
#[derive(Clone, derive_more::Debug)]
#[debug("Scope {{ session: {:?}, turn: {:?}, .. }}", self.session(), self.turn)]
pub struct Scope {
    pub(crate) access: Arc<dyn SessionAccess>,
    /// The accessed session and its profile, except while a policy judges a call for one above it.
    pub(crate) session: SessionId,
    pub(crate) profile: Arc<str>,
    pub(crate) own: Arc<Profile>,
    pub(crate) lineage: Lineage,
    pub(crate) turn: TurnKey,
    pub(crate) origin: Option<Origin>,
    pub(crate) context: MessageContext,
    pub(crate) steering: Vec<MessageContext>,
    /// The most of a result that the model is shown.
    pub(crate) result_bytes: usize,
}

impl Scope {
    /// The session, with its tenant.
    pub fn session(&self) -> &SessionId {
        &self.session
    }

    /// The session's place in a team.
    pub fn lineage(&self) -> &Lineage {
        &self.lineage
    }

    /// The session that this one follows, if it is a companion.
    pub fn source(&self) -> Option<Source> {
        let key = self.lineage.parent().filter(|_| self.lineage.is(Relation::Companion))?;
        Some(Source { access: self.access.sibling(key), companion: Arc::clone(&self.own.role.as_ref()?.spec) })
    }

    /// Every tool of the session's profile, discoverable ones included, in order of name.
    pub fn tools(&self) -> Vec<Arc<ToolSpec>> {
        self.own.specs()
    }

    /// One collection of the definitions that the whole tenant shares, to read.
    pub fn promoted(&self, collection: &str) -> Definitions {
        Layers { access: self.access.sibling(&SessionKey::fixed(PROMOTED_KEY)), author: None }.definitions(collection)
    }

    /// The name of the session's profile.
    pub fn profile(&self) -> &str {
        &self.profile
    }

    /// The turn; for a compaction between turns, the last.
    pub fn turn(&self) -> TurnKey {
        self.turn
    }

    /// Where the message that began the turn came from. Between turns there is none.
    pub fn origin(&self) -> Option<&Origin> {
        self.origin.as_ref()
    }

    /// The context of the message that began the turn. Guidance and a parent's task carry the context of
    /// the turn that led to them, so only the [origin](Self::origin) tells whether its user wrote the words.
    pub fn context(&self) -> &MessageContext {
        &self.context
    }

    /// The other contexts of messages that have steered the turn. Where several users share a
    /// session, a policy should check these as well: the model acts on their words too.
    pub fn steering(&self) -> &[MessageContext] {
        &self.steering
    }

    /// The most bytes of a result that the model is shown. A tool that gives pages keeps within it.
    pub fn result_bytes(&self) -> usize {
        self.result_bytes
    }

    /// The runtime's secrets. It scrubs every result, but cannot find a secret that a tool has cut in two, so
    /// [scrub](crate::Secrets::scrub_result) text before you shorten it.
    pub fn secrets(&self) -> &Secrets {
        self.access.secrets()
    }

    /// The session's timeline.
    pub fn timeline(&self) -> &Arc<dyn Timeline> {
        self.access.timeline()
    }

    /// The session's Plan, Scratch, tasks, files and artifacts, to read.
    pub fn layers(&self) -> Layers {
        Layers { access: Arc::clone(&self.access), author: None }
    }

    /// The tenant's key for a service, from the runtime's [`Credentials`](crate::Credentials).
    pub async fn credential(&self, service: &str) -> Result<Option<Secret>> {
        self.access.credential(service).await
    }
}
