//! What plugins know of the turn that they serve.

use std::{fmt, sync::Arc};

use crate::{
    CredentialRequest, Lineage, MessageContext, Profile, Relation, Result, Secret, SessionId, Timeline, TurnKey,
    companion::Source,
    entry::Origin,
    layers::{Definitions, Layers},
    runtime::Link,
    tool::ToolSpec,
};

/// The turn that a tool, a policy or a hook is working for. It reaches that one session, and a
/// companion's source, read-only.
#[derive(Clone)]
pub struct Scope {
    pub(crate) link: Link,
    /// The link's session and its profile, except while a policy judges a call for one above it.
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
        let link = Link::new(&self.link.shared, &self.session.beside(key));
        Some(Source { link, companion: Arc::clone(&self.own.role.as_ref()?.spec) })
    }

    /// Every tool of the session's profile, discoverable ones included, in order of name.
    pub fn tools(&self) -> Vec<Arc<ToolSpec>> {
        self.own.specs()
    }

    /// One collection of the definitions that the whole tenant shares, to read.
    pub fn promoted(&self, collection: &str) -> Definitions {
        Layers { link: Link::promoted(&self.link.shared, &self.session.tenant), author: None }.definitions(collection)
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
    pub fn secrets(&self) -> &crate::Secrets {
        &self.link.shared.secrets
    }

    /// The session's timeline.
    pub fn timeline(&self) -> &Arc<dyn Timeline> {
        &self.link.timeline
    }

    /// The session's Plan, Scratch, tasks, files and artifacts, to read.
    pub fn layers(&self) -> Layers {
        Layers { link: self.link.clone(), author: None }
    }

    /// The tenant's key for a service, from the runtime's [`Credentials`](crate::Credentials).
    pub async fn credential(&self, service: &str) -> Result<Option<Secret>> {
        match &self.link.shared.credentials {
            Some(credentials) => {
                credentials.resolve(&CredentialRequest::new(self.session.tenant.clone(), service)).await
            }
            None => Ok(None),
        }
    }
}

impl fmt::Debug for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope").field("session", self.session()).field("turn", &self.turn).finish_non_exhaustive()
    }
}
