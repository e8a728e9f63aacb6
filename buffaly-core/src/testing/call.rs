//! Calling a tool or a policy outside a runtime.

use std::sync::Arc;

use futures::FutureExt;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::base::{CallId, Seq, SessionId, SessionKey, TurnKey};
use crate::model::ToolDefinition;
use crate::plugin::tool::{ToolCall, ToolSpec, Versions};
use crate::plugin::{Profile, Scope, SessionAccess};
use crate::record::MessageContext;
use crate::record::entry::{Origin, SessionCreated};
use crate::runtime::{Link, Shared};
use crate::storage::MemoryStore;

/// That of the tool, the session and its profile.
const NAME: &str = "test";

impl ToolCall {
    /// A call of a tool named `test` in a new, empty session, for testing a tool or a policy by itself.
    /// The session is in memory, and its [layers](Self::layers) can be read and written. Each has an id of its own.
    ///
    /// ```
    /// use buffaly_core::{MessageContext, tool::ToolCall};
    ///
    /// let call = ToolCall::for_test(serde_json::json!({"cents": 500}));
    /// let call = call.named("refund").with_context(MessageContext::new().user("u-19"));
    /// ```
    pub fn for_test(arguments: Value) -> Self {
        Self {
            id: CallId { reply: Seq::FIRST, index: 0, digest: uuid::Uuid::new_v4().as_u64_pair().1 },
            spec: Arc::new(ToolSpec::new(ToolDefinition::new(NAME, "", json!({"type": "object"})))),
            arguments: Arc::new(arguments),
            scope: Arc::new(new_scope()),
            outer: None,
            nested: Vec::new(),
            cancelled: CancellationToken::new(),
            is_approved: false,
            versions: Versions::new(Default::default()),
        }
    }

    /// For a test: the same call, once a person has approved it.
    #[must_use]
    pub fn approved(mut self) -> Self {
        self.is_approved = true;
        self
    }

    /// For a test: the same call, of a tool with this name.
    #[must_use]
    pub fn named(mut self, tool: impl Into<String>) -> Self {
        Arc::make_mut(&mut self.spec).definition.name = tool.into();
        self
    }

    /// For a test: the same call, in a new, empty session with this tenant and key.
    #[must_use]
    pub fn in_session(mut self, session: SessionId) -> Self {
        let scope = Arc::make_mut(&mut self.scope);
        scope.access = new_session(&session);
        scope.session = session;
        self
    }

    /// For a test: the same call, in a turn whose message had this context.
    #[must_use]
    pub fn with_context(mut self, context: MessageContext) -> Self {
        Arc::make_mut(&mut self.scope).context = context;
        self
    }
}

/// A user's turn in a new, empty session.
pub(super) fn new_scope() -> Scope {
    let session = SessionId::from(SessionKey::fixed(NAME));
    Scope {
        access: new_session(&session),
        session,
        lineage: Default::default(),
        profile: NAME.into(),
        own: Arc::new(Profile::new(NAME)),
        turn: TurnKey(Seq::FIRST),
        origin: Some(Origin::User),
        context: MessageContext::default(),
        steering: Vec::new(),
        result_bytes: usize::MAX,
    }
}

/// No worker runs it, so whoever writes to it also processes its inbox.
fn new_session(id: &SessionId) -> Arc<dyn SessionAccess> {
    let shared = Arc::new(Shared::new(Arc::new(MemoryStore::new())));
    // A store in memory neither waits nor fails.
    let _ = shared.create(id, NAME, SessionCreated::root(NAME)).now_or_never();
    Arc::new(Link::new(&shared, id))
}
