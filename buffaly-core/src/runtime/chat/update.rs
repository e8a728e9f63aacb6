//! The stream of changes to a transcript.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures::{Stream, StreamExt, stream::BoxStream};
use schemars::JsonSchema;
use serde::Serialize;

use super::{Call, End, Item};
use crate::base::{Result, Seq};
use crate::model::Delta;
use crate::plugin::{Retry, SessionState};

/// A change to what a person sees. It serialises as one flat object, whose `update` names its variant.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(tag = "update", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Update {
    /// Always the first: what is stored already, oldest first.
    #[non_exhaustive]
    SoFar {
        /// These items take the place of any that a reader has from this position on.
        from: Seq,
        /// The items, each as it stands now.
        items: Vec<Item>,
    },
    /// The message waits for its turn. This comes again when what it waits behind changes.
    Queued(Queued),
    /// More of the reply that is arriving. An attempt's deltas have no gap, and their text adds up to that of its reply,
    /// but for white space at its ends. A reply from another process comes as one delta, unless there is a relay.
    #[non_exhaustive]
    Delta {
        /// Tells one request to the model from every other.
        attempt: Seq,
        /// How many bytes the attempt's earlier deltas have.
        position: u64,
        /// What arrived.
        delta: Delta,
    },
    /// The deltas since the last reply are void: their request failed, its reply was rejected, or its worker died.
    Discard,
    /// The session's request to its model has failed, and is made again later. Any next update ends this wait.
    Retry(Retry),
    /// A new item, or a call in a new state. A reply takes the place of the deltas before it.
    Item(Item),
    /// A message was regenerated or edited.
    #[non_exhaustive]
    Rewound {
        /// The items from this position on are gone.
        from: Seq,
    },
    /// The Plan or a task has changed.
    PlanChanged,
    /// A turn has ended, or waits for a person.
    End(End),
}

/// What a message waits behind.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Queued {
    /// What the session is doing.
    pub state: SessionState,
    /// How many messages are ahead of it.
    pub ahead: usize,
    /// The calls of the session and its team that wait for approval.
    pub approvals: Vec<Call>,
}

/// A stream of [`Update`]s, from [`follow`](crate::Session::follow) or [`updates`](crate::Session::updates).
///
/// It waits out trouble with the store that may pass. Any other error is its last item, as when the runtime shuts down.
#[derive(derive_more::Debug)]
#[debug("Updates {{ .. }}")]
pub struct Updates {
    pub(super) stream: Option<BoxStream<'static, Result<Update>>>,
    pub(super) ends_at_a_wait: bool,
}

impl Updates {
    /// The next update. Dropping this future loses none.
    pub async fn next(&mut self) -> Option<Result<Update>> {
        StreamExt::next(self).await
    }

    /// Goes on after [`End::Waiting`], to the end of the turn.
    #[must_use]
    pub fn past_waits(self) -> Self {
        Self { ends_at_a_wait: false, ..self }
    }
}

impl Stream for Updates {
    type Item = Result<Update>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let Some(stream) = &mut self.stream else { return Poll::Ready(None) };
        let next = ready!(stream.poll_next_unpin(context));
        match &next {
            Some(Ok(Update::End(End::Waiting { .. }))) if self.ends_at_a_wait => self.stream = None,
            Some(Ok(_)) => {}
            Some(Err(_)) | None => self.stream = None,
        }
        Poll::Ready(next)
    }
}
