//! The hidden session that holds the definitions which a whole tenant shares. No worker runs it, so
//! whoever writes to it also processes its inbox.

use std::sync::Arc;

use crate::base::{Result, SessionId, SessionKey, Tenant};
use crate::plugin::PROMOTED_KEY;
use crate::plugin::layers::{Definitions, Layers};
use crate::record::entry::{Author, SessionCreated};
use crate::runtime::{Link, Runtime};

/// No host's profile can have this name.
const PROFILE: &str = "promoted/definitions";

impl Runtime {
    /// One collection of the definitions that every session of a tenant can [read](crate::Scope::promoted).
    /// Only the host writes them. They are kept in the hidden session `@buffaly/promoted`.
    pub fn promoted(&self, tenant: &Tenant, collection: &str) -> Result<Definitions> {
        let id = self.shared.admit(SessionId { tenant: tenant.clone(), key: SessionKey::fixed(PROMOTED_KEY) })?;
        Ok(Layers { access: Arc::new(Link::new(&self.shared, &id)), author: Some(Author::Host) }
            .definitions(collection))
    }
}

pub(super) fn is_promoted(link: &Link) -> bool {
    link.id().key.as_str() == PROMOTED_KEY
}

pub(crate) async fn create(link: &Link) -> Result<()> {
    link.shared.create(link.id(), PROFILE, SessionCreated { hidden: true, ..SessionCreated::root(PROFILE) }).await
}
