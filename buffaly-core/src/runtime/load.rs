//! Getting a session's state from the store: a checkpoint, the entries after it, and pending mail.

use std::sync::Arc;

use bytes::Bytes;
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};

use super::{RowSummary, Shared};
use crate::base::{Result, Seq, SessionId, json};
use crate::machine::State;
use crate::plugin::Profile;
use crate::record::entry::codec;
use crate::record::{Request, Timeline};
use crate::storage::{List, MAX_ITEM_BYTES, Mail, ReadInbox, SessionRow, Store};

const CHECKPOINT: &str = "snapshot";
/// Raise this whenever [`State`] or its meaning changes. Other checkpoints are then passed over.
const CHECKPOINT_VERSION: u32 = 15;
/// Entries between checkpoints, which bounds the tail that a load replays.
const CHECKPOINT_INTERVAL: u64 = 128;
pub(super) const INBOX_PAGE: usize = 64;

#[derive(Serialize, Deserialize)]
struct Checkpoint<S> {
    version: u32,
    state: S,
}

/// A checkpoint holds the whole queue, so a longer queue spaces them out and each message is copied as often.
pub(super) fn is_checkpoint_due(state: &State, last: Seq) -> bool {
    state.head.0 - last.0 >= CHECKPOINT_INTERVAL + 4 * state.queue.len() as u64
}

/// The value to write, unless a long queue makes it too large. The last checkpoint then still serves.
pub(super) fn checkpoint(state: &State) -> Option<(String, Option<Bytes>)> {
    let text = json::to_text(&Checkpoint { version: CHECKPOINT_VERSION, state });
    (text.len() <= MAX_ITEM_BYTES).then(|| (CHECKPOINT.to_owned(), Some(text.into())))
}

/// The write that deletes the checkpoint, which may hold what is being erased.
pub(super) fn no_checkpoint() -> (String, Option<Bytes>) {
    (CHECKPOINT.to_owned(), None)
}

/// The state, and the position of the checkpoint that it came from. `head` is known to exist.
pub(super) async fn state(store: &dyn Store, timeline: &dyn Timeline, head: Seq) -> Result<(State, Seq)> {
    let stored = if head.0 < CHECKPOINT_INTERVAL { None } else { store.get(timeline.session(), CHECKPOINT).await? };
    let checkpoint = stored.and_then(|bytes| serde_json::from_slice::<Checkpoint<State>>(&bytes).ok());
    let mut state = checkpoint
        .filter(|checkpoint| checkpoint.version == CHECKPOINT_VERSION)
        .map(|checkpoint| checkpoint.state)
        .unwrap_or_default();
    let taken = state.head;
    catch_up(&mut state, timeline).await?;
    if state.head < head {
        return Err(codec::damaged(timeline.session(), format!("its entries after {} are missing", state.head)));
    }
    // Commits may have come since `head` was read, so only a row that is read after the entries can tell.
    if state.head > head
        && let Some(row) = store.list(List::one(timeline.session().clone())).await?.pop()
        && row.head < state.head
    {
        let fault = format!("its row gives its head as {}, but it has entries up to {}", row.head, state.head);
        return Err(codec::damaged(timeline.session(), fault));
    }
    Ok((state, taken))
}

async fn catch_up(state: &mut State, timeline: &dyn Timeline) -> Result<()> {
    let mut tail = timeline.stream(state.head.next()..);
    while let Some(entry) = tail.try_next().await? {
        state.apply(&entry);
    }
    Ok(())
}

/// A session as it will stand once a worker has read its mail.
pub(super) struct View {
    pub(super) row: SessionRow,
    /// The session's, or an empty one of its name if this runtime lacks it.
    pub(super) profile: Arc<Profile>,
    pub(super) state: State,
    /// The last entry that is really stored.
    pub(super) head: Seq,
}

pub(super) async fn view(shared: &Shared, timeline: &dyn Timeline) -> Result<View> {
    let session = timeline.session();
    let row = shared.row(session).await?;
    let RowSummary { profile, lineage, .. } = RowSummary::of(&row)?;
    let (mut state, _) = state(&*shared.store, timeline, row.head).await?;
    // Mail is paired with the state only if no commit came between reading the two. A session that
    // commits all the time reads its own mail promptly, so then the state alone will do.
    let mut mail = Vec::new();
    for _ in 0..8 {
        let (head, pending) = (state.head, inbox(&*shared.store, session).await?);
        catch_up(&mut state, timeline).await?;
        if state.head == head {
            mail = pending;
            break;
        }
    }
    let profile = shared.roster.profile_for(&profile, &lineage).unwrap_or_else(|| Arc::new(Profile::new(&profile)));
    let head = state.head;
    let mut machine = shared.machine(state, Arc::clone(&profile), session, row.incarnation);
    mail.iter().for_each(|mail| machine.receive_mail(Request::parse(mail)));
    Ok(View { row, profile, state: machine.into_state(), head })
}

/// All pending mail.
pub(super) async fn inbox(store: &dyn Store, session: &SessionId) -> Result<Vec<Mail>> {
    let mut all: Vec<Mail> = Vec::new();
    loop {
        let after = all.last().map_or(0, |mail| mail.position);
        let page = store.inbox(ReadInbox { after, ..ReadInbox::new(session.clone(), INBOX_PAGE) }).await?;
        let is_last = page.len() < INBOX_PAGE;
        all.extend(page);
        if is_last {
            return Ok(all);
        }
    }
}
