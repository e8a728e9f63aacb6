//! Running a recorded session again on another setup, to see what changes.
//!
//! Each turn is replayed by itself, on the history as it was recorded. No tool of the host runs: a call gets its result
//! from the recording. Nothing is written to the recording's store.
//!
//! ```
//! use buffaly_core::{Result, RuntimeBuilder, replay::Replay};
//!
//! async fn nothing_has_changed(agents: RuntimeBuilder, export: &[u8]) -> Result<()> {
//!     let difference = agents.replay(Replay::export(export).await?.recorded_replies()).await?;
//!     assert!(difference.is_empty(), "{difference}");
//!     Ok(())
//! }
//! ```

mod compare;
mod difference;
mod display;
mod playback;
mod player;
mod stage;
mod take;

use std::sync::Arc;

use async_trait::async_trait;
pub use difference::{Aspect, Call, Change, Difference, Run, TurnDifference};
pub(super) use playback::{Cue, Playback};
use player::Player;
use stage::Stage;
use tokio::io::AsyncBufRead;

use super::data::{Purpose, restore, transfer};
use super::{Link, RowSummary, RuntimeBuilder, Serve, Shared};
use crate::base::{Error, Result, SessionId};
use crate::model::{Deltas, ModelReply, ModelRequest, Provider};
use crate::record::Relation;
use crate::storage::{Incarnation, MemoryStore, Store};

/// What [`RuntimeBuilder::replay`] replays: a session with its children and specialists.
#[derive(Clone, derive_more::Debug)]
#[debug("Replay {{ session: {:?}, replies: {:?}, .. }}", self.session, self.replies)]
pub struct Replay {
    session: SessionId,
    /// With none, the builder's.
    store: Option<Arc<dyn Store>>,
    replies: Replies,
}

/// Where the model's replies come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Replies {
    Model,
    Recorded,
}

impl Replay {
    /// A session in the builder's own store, by its key or a pair of tenant and key.
    pub fn session(id: impl TryInto<SessionId, Error: Into<Error>>) -> Result<Self> {
        Ok(Self { session: id.try_into().map_err(Into::into)?, store: None, replies: Replies::Model })
    }

    /// The session in an [export](crate::Runtime::export), which is read into memory. It keeps its tenant and key.
    pub async fn export(input: impl AsyncBufRead + Unpin) -> Result<Self> {
        let shared = Arc::new(Shared::new(Arc::new(MemoryStore::new())));
        let read = restore::restore(&shared, input, |id| id, Purpose::Move(Incarnation::random())).await;
        let session = read.map_err(|error| {
            Error::new(error.kind(), error.to_string().trim_end_matches("; nothing was restored").to_owned())
        })?;
        Ok(Self { session, store: Some(Arc::clone(&shared.store)), replies: Replies::Model })
    }

    /// Takes the model's replies from the recording too, so that no provider is needed or asked.
    ///
    /// That still shows changed models, instructions and tools, and what policies and limits now make of each call.
    #[must_use]
    pub fn recorded_replies(self) -> Self {
        Self { replies: Replies::Recorded, ..self }
    }

    /// The session that it replays.
    pub fn id(&self) -> &SessionId {
        &self.session
    }
}

impl RuntimeBuilder {
    /// In place of [`start`](Self::start), [replays](crate::replay) a session on these profiles, policies and models.
    ///
    /// Fails if the recording is missing or damaged, has no finished turn, or needs a profile that the builder lacks,
    /// and if the model cannot be reached.
    pub async fn replay(mut self, replay: Replay) -> Result<Difference> {
        let Replay { session, store, replies } = replay;
        let source = Arc::new(Shared::new(store.unwrap_or_else(|| Arc::clone(&self.shared.store))));
        let session = self.shared.admit(session)?;
        if RowSummary::of(&source.row(&session).await?)?.lineage.is(Relation::Companion) {
            return Err(Error::invalid(format!(
                "session {session} is a companion; replay the session that it follows"
            )));
        }
        let stage = Arc::new(Stage::new(Arc::clone(&source.store)));
        let playback = Arc::new(Playback::new(Arc::clone(&stage), replies));
        let shared = &mut self.shared;
        (shared.store, shared.playback) = (Arc::clone(&stage) as _, Some(Arc::clone(&playback)));
        // With no worker, only the turn that is on the stage ever runs.
        (shared.settings.serve, shared.settings.relay) = (Serve::Nothing, None);
        if replies == Replies::Recorded {
            shared.providers.stand_in = Some(Arc::new(NoModel));
        }
        self.backlog_interval = None;
        let runtime = self.start().await?;
        let player = Player { shared: &runtime.shared, source: &source.store, stage: &stage, playback: &playback };
        let mut difference = Difference { turns: Vec::new(), skipped: 0 };
        for (key, _) in transfer::heads_of_team(&Link::new(&source, &session)).await? {
            let row = source.row(&session.beside(&key)).await?;
            if !RowSummary::of(&row)?.lineage.is(Relation::Companion) {
                player.play(&row, &mut difference).await?;
            }
        }
        if difference.turns.is_empty() {
            return Err(Error::invalid(format!("session {session} has no finished turn to replay")));
        }
        Ok(difference)
    }
}

/// Takes the place of every provider, so that profiles can name models that nobody can reach.
struct NoModel;

#[async_trait]
impl Provider for NoModel {
    fn name(&self) -> &str {
        "recording"
    }

    async fn respond(&self, _: ModelRequest, _: Deltas) -> Result<ModelReply> {
        Err(Error::invalid("a replay of recorded replies asks no model"))
    }

    fn has_host_key(&self) -> bool {
        false
    }
}
