//! The event bus: committed entries and streamed text, for one session or a whole runtime.
//!
//! Only the runtime publishes, and only what is on disk, apart from [deltas](Event::Delta) and calls' [output](Event::Output).
//! It never waits for a subscriber.
//!
//! ```
//! # async fn demo(runtime: &buffaly_core::Runtime) -> buffaly_core::Result<()> {
//! let mut events = runtime.event_bus().subscribe();
//! while let Some(event) = events.next().await.transpose()? {
//!     println!("{event:?}");
//! }
//! # Ok(())
//! # }
//! ```

mod attempt;
mod reader;
mod relay;
mod subscribers;

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

pub(crate) use attempt::Attempt;
use futures::{Stream, StreamExt, stream::BoxStream};
pub(crate) use reader::{Listener, session_events};
pub(crate) use relay::RelayEnd;
pub use relay::{LocalRelay, Packets, Relay};
pub(crate) use subscribers::Subscribers;

use super::Shared;
use crate::base::{CallId, Result, Seq, SessionId, TurnKey};
use crate::model::Delta;
use crate::record::entry::Entry;

/// Where a runtime's events are subscribed to, from [`Runtime::event_bus`](crate::Runtime::event_bus). It gives no way to
/// change a session, and does not keep the runtime running.
#[derive(Clone, derive_more::Debug)]
#[debug("EventBus {{ .. }}")]
pub struct EventBus(pub(super) Arc<Shared>);

impl EventBus {
    /// The entries that this runtime commits from now on, in any session, and the text that it streams.
    pub fn subscribe(&self) -> Events {
        reader::runtime_events(&self.0)
    }

    /// Every entry of one session from a position on, whichever process writes it, and its streamed text.
    pub fn subscribe_to(&self, session: &SessionId, from: Seq) -> Result<Events> {
        self.0.admit_tenant(&session.tenant).map(|()| Listener::new(&self.0, session).join(from))
    }
}

/// Something that happened in a session.
///
/// It serialises as its fields: `{"session": …, "entry": …}`, `{"session": …, "turn": …, "attempt": …,
/// "position": …, "delta": …}` or `{"session": …, "call": …, "output": …}`.
#[derive(Clone, Debug, serde::Serialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Event {
    /// An entry was committed. Its [body](crate::entry::Body) says what happened.
    #[non_exhaustive]
    Entry {
        /// The session.
        session: SessionId,
        /// The entry.
        entry: Arc<Entry>,
    },
    /// More of a reply arrived. Deltas are not stored, and reach other processes only over a [`Relay`].
    ///
    /// A session's stream gives each attempt from its start and without gaps, however late or slow its reader is. A
    /// runtime's stream drops deltas for a slow reader. The `reply` entry that follows has the whole text, and
    /// `reply.failed` or `turn.recovered` makes the attempt void.
    #[non_exhaustive]
    Delta {
        /// The session.
        session: SessionId,
        /// The turn.
        turn: TurnKey,
        /// Tells one request to the model from every other: the session's head when it was made.
        attempt: Seq,
        /// How many bytes the attempt's earlier deltas have.
        position: u64,
        /// What arrived.
        delta: Delta,
    },
    /// A call has [printed](crate::tool::Progress) more, without secrets. Output is not stored, reaches other processes only
    /// over a [`Relay`], and is dropped for a late or slow reader. The call's result is what counts.
    #[non_exhaustive]
    Output {
        /// The session.
        session: SessionId,
        /// The call. One that has left a command in the background goes on printing after its result.
        call: CallId,
        /// What follows its earlier output.
        output: String,
    },
}

/// A stream of [`Event`]s, which ends when its runtime shuts down.
///
/// A reader that falls behind never slows a session and never misses an entry: it is refilled from
/// the store. An error reports trouble with the store, and the stream goes on after it. Only a
/// runtime's stream that lags on over 100,000 sessions leaves entries out, which it reports as
/// [`QueueFull`](crate::ErrorKind::QueueFull).
#[derive(derive_more::Debug)]
#[debug("Events {{ .. }}")]
pub struct Events(BoxStream<'static, Result<Event>>);

impl Events {
    /// The next event. Dropping this future loses none.
    pub async fn next(&mut self) -> Option<Result<Event>> {
        self.0.next().await
    }
}

impl Stream for Events {
    type Item = Result<Event>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.poll_next_unpin(context)
    }
}
