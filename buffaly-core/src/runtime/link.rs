//! The way to one session from outside its runner. It reads from the store and writes by mail, so
//! it works the same in every process.

use std::{sync::Arc, time::Duration};

use futures::TryStreamExt;

use super::worker::{Mode, runner};
use super::{Shared, View, load};
use crate::base::{Result, Seq, SessionId, SessionKey};
use crate::machine::{State, Transcript};
use crate::record::entry::{Body, Entry};
use crate::record::{Request, Timeline, timeline};
use crate::storage::{Claim, SessionRow};

const INBOX_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(crate) struct Link {
    pub(crate) shared: Arc<Shared>,
    pub(crate) timeline: Arc<dyn Timeline>,
}

impl Link {
    pub(crate) fn new(shared: &Arc<Shared>, session: &SessionId) -> Self {
        Self { shared: Arc::clone(shared), timeline: timeline::open(&shared.store, session) }
    }

    pub(crate) fn id(&self) -> &SessionId {
        self.timeline.session()
    }

    pub(super) fn beside(&self, key: &SessionKey) -> Self {
        Self::new(&self.shared, &self.id().beside(key))
    }

    /// The state as committed.
    pub(crate) async fn state(&self) -> Result<State> {
        let head = self.shared.row(self.id()).await?.head;
        Ok(load::state(&*self.shared.store, &*self.timeline, head).await?.0)
    }

    /// The state as it will be once pending mail is read.
    pub(super) async fn view(&self) -> Result<View> {
        load::view(&self.shared, &*self.timeline).await
    }

    /// The same, with the profile as the host would customize it now.
    pub(super) async fn customized_view(&self) -> Result<View> {
        let view = self.view().await?;
        let profile = self.shared.likely_profile(self.id(), &view.profile.name, view.state.lineage()).await;
        Ok(View { profile: profile.unwrap_or(view.profile), ..view })
    }

    /// The conversation of a state's epoch, up to an entry.
    pub(super) async fn transcript(&self, state: &State, to: Seq) -> Result<Transcript> {
        let mut transcript = Transcript::open(&state.context, &self.shared.secrets);
        let mut entries = self.timeline.stream(state.context.summarised.next()..=to);
        while let Some(entry) = entries.try_next().await? {
            transcript.apply(&entry);
        }
        Ok(transcript)
    }

    /// Posts a request and waits until it has been read. Gives the head from before that.
    pub(super) async fn deliver(&self, request: Request) -> Result<Seq> {
        let (shared, key) = (&self.shared, request.key());
        let after = shared.post(self.id(), key.clone(), request, None).await?.after;
        let mut delay = Duration::from_millis(2);
        while load::inbox(&*shared.store, self.id()).await?.iter().any(|mail| mail.key == key) {
            self.nudge(delay).await?;
            delay = (delay * 2).min(shared.settings.poll_interval / 2);
        }
        Ok(after)
    }

    /// Processes the inbox here if no worker will, then sleeps briefly.
    pub(super) async fn nudge(&self, moment: Duration) -> Result<()> {
        if let Some(trouble) = self.shared.trouble_with(self.id()) {
            return Err(trouble);
        }
        self.process_inbox(self.shared.row(self.id()).await?).await?;
        tokio::time::sleep(moment).await;
        Ok(())
    }

    /// If nobody holds the session and this runtime's worker is not about to, claims it only to process its inbox.
    async fn process_inbox(&self, row: SessionRow) -> Result<()> {
        let shared = &self.shared;
        let is_working = !shared.shutdown.draining.is_cancelled() && !shared.shutdown.closed.is_cancelled();
        if row.leased || is_working && shared.serves(&row) && shared.has_room(&row.session) {
            return Ok(());
        }
        let claim = Claim { session: Some(row.session), ..Claim::new(vec![row.pool], shared.settings.lease, 1) };
        for lease in shared.store.claim(claim).await? {
            // The process may end as soon as its mail is read, and the outbox may need delivering after that.
            let _ = tokio::time::timeout(INBOX_PATIENCE, runner::spawn(shared, lease, Mode::InboxOnly)).await;
        }
        Ok(())
    }

    /// Delivers a request, and gives the first entry since then that matches, if it led to one.
    pub(crate) async fn deliver_and_find(
        &self,
        request: Request,
        matches: impl Fn(&Body) -> bool,
    ) -> Result<Option<Entry>> {
        let after = self.deliver(request).await?;
        let mut later = self.timeline.stream(after.next()..);
        while let Some(entry) = later.try_next().await? {
            if matches(&entry.body) {
                return Ok(Some(entry));
            }
        }
        Ok(None)
    }
}
