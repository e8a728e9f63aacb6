//! The reply that a model is giving now. It is kept until it ends, for subscribers who come late or fall behind.

use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};

use super::Subscribers;
use crate::base::{Limits, Seq, SessionId, TurnKey, lock};
use crate::model::{Delta, Deltas};
use crate::runtime::Shared;

/// A delta with its place.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Piece {
    pub(super) turn: TurnKey,
    /// The session's head when the model was asked, which tells the attempt from every other.
    pub(super) after: Seq,
    /// The bytes of the attempt before it.
    #[serde(default)]
    pub(super) position: u64,
    pub(super) delta: Delta,
}

impl Piece {
    pub(super) fn end(&self) -> u64 {
        self.position.saturating_add(self.delta.content().len() as u64)
    }

    /// What it has from a position on, if it reaches past that and leaves no gap.
    pub(super) fn from(self, position: u64) -> Option<Self> {
        let known = usize::try_from(position.checked_sub(self.position)?).ok()?;
        if known == 0 {
            return Some(self);
        }
        let rest = self.delta.content().get(known..).filter(|rest| !rest.is_empty())?;
        Some(Self { position, delta: self.delta.with_content(rest), ..self })
    }
}

/// The pieces of one attempt, with neighbours of the same part joined.
pub(super) type Pieces = Arc<Mutex<Vec<Piece>>>;

/// One request to the model. Subscribers can read its reply so far until this is dropped.
pub(crate) struct Attempt {
    subscribers: Subscribers,
    session: SessionId,
    pieces: Pieces,
}

impl Attempt {
    /// With where its provider sends the deltas.
    pub(crate) fn begin(shared: &Shared, session: &SessionId, turn: TurnKey, after: Seq) -> (Self, Deltas) {
        let (subscribers, session, pieces) = (shared.subscribers.clone(), session.clone(), Pieces::default());
        lock(&subscribers.attempts).insert(session.clone(), Arc::clone(&pieces));
        let attempt = Self { subscribers: subscribers.clone(), session: session.clone(), pieces: Arc::clone(&pieces) };
        let relay = shared.settings.relay.clone();
        let deltas = Deltas::new(move |delta| {
            // The lock also keeps the pieces in order for subscribers.
            let mut pieces = lock(&pieces);
            let piece = Piece { turn, after, position: pieces.last().map_or(0, Piece::end), delta };
            // A longer reply is refused when it ends.
            if piece.end() > Limits::MAX_OUTPUT_BYTES as u64 {
                return;
            }
            if !pieces.last_mut().is_some_and(|last| last.delta.absorb(&piece.delta)) {
                pieces.push(piece.clone());
            }
            if let Some(relay) = &relay {
                relay.delta(&session, &piece);
            }
            subscribers.delta(&session, piece);
        });
        (attempt, deltas)
    }

    /// The answer so far, without reasoning or calls.
    pub(crate) fn text(&self) -> String {
        let pieces = lock(&self.pieces);
        pieces.iter().filter(|piece| matches!(piece.delta, Delta::Text(_))).map(|piece| piece.delta.content()).collect()
    }
}

impl Drop for Attempt {
    fn drop(&mut self) {
        let mut attempts = lock(&self.subscribers.attempts);
        // A later attempt may have taken its place.
        if attempts.get(&self.session).is_some_and(|pieces| Arc::ptr_eq(pieces, &self.pieces)) {
            attempts.remove(&self.session);
        }
    }
}

impl Subscribers {
    /// The reply so far, if this runtime is asking the session's model.
    pub(super) fn reply_so_far(&self, session: &SessionId) -> Option<Vec<Piece>> {
        let pieces = lock(&self.attempts).get(session).cloned()?;
        Some(lock(&pieces).clone())
    }
}
