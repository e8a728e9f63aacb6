//! The one way from a request to a session, which keeps each caller within reach.

use std::sync::Arc;

use axum::{
    extract::FromRequestParts,
    http::{StatusCode, request::Parts},
};
use buffaly_core::{
    CallId, Decision, ErrorKind, Message, MessageContext, Session, SessionId, SessionInfo,
    chat::{Call, CallState, Update, Updates},
};

use crate::{
    Api,
    access::{Access, Permission},
    error::{ApiError, Result},
    limits::Place,
};

/// Whoever makes a request that has passed the gate. The request counts as open while a clone lives.
#[derive(Clone)]
pub(crate) struct Caller {
    pub(crate) api: Arc<Api>,
    pub(crate) access: Arc<Access>,
    _place: Arc<Place>,
}

impl<S: Sync> FromRequestParts<S> for Caller {
    type Rejection = ApiError;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self> {
        request.extensions.get().cloned().ok_or_else(|| ApiError::unauthorized("the request was not authorized"))
    }
}

impl Caller {
    pub(crate) fn new(api: Arc<Api>, access: Access, place: Place) -> Self {
        Self { api, access: Arc::new(access), _place: Arc::new(place) }
    }

    pub(crate) fn is_operator(&self) -> bool {
        self.access.may(Permission::Operate)
    }

    /// The name by which the caller knows a session, if it is within reach. Children and companions are for operators.
    pub(crate) fn name_of<'a>(&self, info: &'a SessionInfo) -> Option<&'a str> {
        let is_shown = self.is_operator() || info.lineage.ancestors.is_empty();
        info.session.key.as_str().strip_prefix(&self.access.prefix).filter(|_| is_shown)
    }

    pub(crate) async fn find(&self, chat: &str) -> Result<Arc<dyn Session>> {
        self.try_find(chat).await?.ok_or_else(|| missing(chat))
    }

    pub(crate) async fn try_find(&self, chat: &str) -> Result<Option<Arc<dyn Session>>> {
        match self.info(self.access.session(chat)?).await? {
            Some(info) if self.name_of(&info).is_none() => Err(missing(chat)),
            Some(info) => Ok(Some(self.api.runtime.find(info.session).await?)),
            None => Ok(None),
        }
    }

    pub(crate) async fn info(&self, id: SessionId) -> Result<Option<SessionInfo>> {
        match self.api.runtime.info(id).await {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            found => Ok(Some(found?)),
        }
    }

    /// A session to send to, which is created if need be.
    pub(crate) async fn open(&self, chat: &str) -> Result<Arc<dyn Session>> {
        self.access.require(Permission::Send)?;
        if let Some(session) = self.try_find(chat).await? {
            return Ok(session);
        }
        if chat.contains('/') && !self.is_operator() {
            return Err(ApiError::invalid("a chat's id cannot contain /, which marks a child's session"));
        }
        let profile = self.access.profile.as_ref().unwrap_or(&self.api.profile);
        self.api.runtime.session(self.access.session(chat)?, profile).await.map_err(|error| match error.kind() {
            // The host has named a profile that its runtime lacks.
            ErrorKind::NotFound => ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()),
            _ => error.into(),
        })
    }

    /// What tools, policy and the timeline learn of who sends a message.
    pub(crate) fn context(&self) -> MessageContext {
        MessageContext::new().user(&self.access.user)
    }

    pub(crate) fn sign(&self, message: Message) -> Message {
        message.context(self.context())
    }

    pub(crate) async fn decide(&self, session: &dyn Session, call: CallId, decision: Decision) -> Result<()> {
        self.access.require(Permission::Approve)?;
        Ok(session.decide(call, decision.by(&self.access.user)).await?)
    }

    /// Whether a waiting call is this caller's to decide or to run.
    pub(crate) fn can_answer(&self, call: &Call) -> bool {
        let needs_approval = matches!(call.state, CallState::NeedsApproval { .. });
        call.needs_a_person() && self.access.may(if needs_approval { Permission::Approve } else { Permission::Send })
    }

    /// The next update, as the caller may read it.
    pub(crate) async fn next(&self, updates: &mut Updates) -> Result<Option<Update>> {
        while let Some(mut update) = updates.next().await.transpose()? {
            if self.censor_update(&mut update) {
                return Ok(Some(update));
            }
        }
        Ok(None)
    }
}

fn missing(chat: &str) -> ApiError {
    ApiError::new(StatusCode::NOT_FOUND, format!("session {chat:?} does not exist"))
}
