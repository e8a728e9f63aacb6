//! All that a plugin's handles can ask of the runtime.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;

use super::tool::ToolSpec;
use super::{Recovery, Status};
use crate::base::{CallId, Result, Secret, Secrets, Seq, SessionKey};
use crate::record::entry::{Author, Entry};
use crate::record::layers::{Contents, Edit};
use crate::record::{Lineage, Timeline};

/// The key of the hidden session that holds the definitions which a whole tenant shares.
pub(crate) const PROMOTED_KEY: &str = "@buffaly/promoted";

/// One session, from any process.
#[async_trait]
pub(crate) trait SessionAccess: Send + Sync {
    fn timeline(&self) -> &Arc<dyn Timeline>;
    fn secrets(&self) -> &Secrets;
    /// Another session of the same tenant.
    fn sibling(&self, key: &SessionKey) -> Arc<dyn SessionAccess>;
    async fn status(&self) -> Result<Status>;
    /// `asking` is the call that wants to know, which is no unfinished business of its own.
    async fn recovery(&self, asking: Option<CallId>) -> Result<Recovery>;
    async fn tools(&self) -> Result<Vec<Arc<ToolSpec>>>;
    async fn contents(&self) -> Result<Contents>;
    async fn value(&self, name: &str) -> Result<Option<Bytes>>;
    async fn edit(&self, edit: Edit, by: Author, seen: Seq) -> Result<Entry>;
    async fn has_commit(&self, hash: &str) -> Result<bool>;
    fn show_output(&self, call: CallId, text: &str);
    async fn until_abandoned(&self, lineage: &Lineage, since: Seq);
    /// The tenant's key for any service.
    async fn credential(&self, service: &str) -> Result<Option<Secret>>;
    /// The tenant's key for a provider. It fails where the tenant has none and may not use the host's.
    async fn provider_key(&self, provider: &str) -> Result<Option<Secret>>;
}
