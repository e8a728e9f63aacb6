//! What plugins' handles ask of a session.

use std::sync::Arc;

use async_trait::async_trait;

use super::{abandoned, promoted, recovery, status};
use crate::base::{CallId, Error, ErrorKind, InputId, Result, Secret, Secrets, Seq, SessionKey};
use crate::plugin::tool::ToolSpec;
use crate::plugin::{CommitQuery, CredentialRequest, Recovery, SessionAccess, Status};
use crate::record::entry::{Author, Entry};
use crate::record::layers::{Contents, Edit, Editor};
use crate::record::{Lineage, Request, Timeline};
use crate::runtime::{Link, RowSummary, load};
use crate::storage::{Bytes, List};

#[async_trait]
impl SessionAccess for Link {
    fn timeline(&self) -> &Arc<dyn Timeline> {
        &self.timeline
    }

    fn secrets(&self) -> &Secrets {
        &self.shared.secrets
    }

    fn sibling(&self, key: &SessionKey) -> Arc<dyn SessionAccess> {
        Arc::new(self.beside(key))
    }

    async fn status(&self) -> Result<Status> {
        status::status(self).await
    }

    async fn recovery(&self, asking: Option<CallId>) -> Result<Recovery> {
        recovery::recover(self, asking).await
    }

    async fn tools(&self) -> Result<Vec<Arc<ToolSpec>>> {
        let RowSummary { profile, lineage, .. } = RowSummary::of(&self.shared.row(self.id()).await?)?;
        let lacking = || {
            Error::new(
                ErrorKind::NotFound,
                format!("this runtime lacks the profile {profile:?} of session {}", self.id()),
            )
        };
        Ok(self.shared.profile(self.id(), &profile, &lineage).await?.ok_or_else(lacking)?.specs())
    }

    async fn contents(&self) -> Result<Contents> {
        // `state` refuses a session once a newer release has sent it mail, but its running calls must still read.
        let store = &*self.shared.store;
        if self.shared.leases.token(self.id()).is_some()
            && let Some(row) = store.list(List::one(self.id().clone())).await?.pop()
        {
            return Ok(load::state(store, &*self.timeline, row.head).await?.0.contents);
        }
        match self.state().await {
            Err(error) if error.kind() == ErrorKind::NotFound && promoted::is_promoted(self) => Ok(Contents::default()),
            state => Ok(state?.contents),
        }
    }

    async fn value(&self, name: &str) -> Result<Option<Bytes>> {
        self.shared.store.get(self.id(), name).await
    }

    async fn edit(&self, edit: Edit, by: Author, seen: Seq) -> Result<Entry> {
        if promoted::is_promoted(self) {
            promoted::create(self).await?;
        }
        let request = InputId::random();
        let editor = Editor { by, seen: Some(seen), request: Some(request.clone()) };
        // The session's writer applies the same rules, but has no way to say why it refused.
        let judge = async || self.state().await?.contents.prepare(edit.clone(), editor.clone(), &mut Vec::new());
        judge().await?;
        let sent = Request::Edit { edit: edit.clone(), editor: editor.clone() };
        match self.deliver_and_find(sent, |body| body.request() == Some(&request)).await? {
            Some(entry) => Ok(entry),
            None => judge().await.and(Err(Error::new(ErrorKind::Conflict, "another edit came first; read again"))),
        }
    }

    async fn has_commit(&self, hash: &str) -> Result<bool> {
        let query = CommitQuery::new(self.id().clone(), hash);
        for inspector in recovery::inspectors(self).await? {
            if inspector.has_commit(&query).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn show_output(&self, call: CallId, text: &str) {
        self.shared.subscribers.output(self.id(), call, text);
        if let Some(relay) = &self.shared.settings.relay {
            relay.output(self.id(), call, text);
        }
    }

    async fn until_abandoned(&self, lineage: &Lineage, since: Seq) {
        self.shared.shutdown.closed.run_until_cancelled(abandoned::wait(self, lineage, since)).await;
    }

    async fn credential(&self, service: &str) -> Result<Option<Secret>> {
        let Some(credentials) = &self.shared.providers.credentials else { return Ok(None) };
        credentials.resolve(&CredentialRequest::new(self.id().tenant.clone(), service)).await
    }

    async fn provider_key(&self, provider: &str) -> Result<Option<Secret>> {
        self.shared.providers.key_for(&self.id().tenant, provider).await
    }
}
