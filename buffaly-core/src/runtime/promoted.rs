//! The hidden session that holds the definitions which a whole tenant shares. No worker runs it, so
//! whoever writes to it is its clerk.

use std::sync::Arc;

use super::{Link, Runtime, Shared};
use crate::{
    Result, SessionId, SessionKey, Tenant,
    entry::{Author, SessionCreated},
    layers::{Definitions, Layers},
};

const KEY: &str = "@buffaly/promoted";
/// No host's profile can have this name.
const PROFILE: &str = "promoted/definitions";

impl Runtime {
    /// One collection of the definitions that every session of a tenant can [read](crate::Scope::promoted).
    /// Only the host writes them. They are kept in the hidden session `@buffaly/promoted`.
    pub fn promoted(&self, tenant: &Tenant, collection: &str) -> Result<Definitions> {
        let link = Link::promoted(&self.shared, tenant);
        self.shared.admit(link.id().clone())?;
        Ok(Layers { link, author: Some(Author::Host) }.definitions(collection))
    }
}

impl Link {
    pub(crate) fn promoted(shared: &Arc<Shared>, tenant: &Tenant) -> Self {
        Self::new(shared, &SessionId { tenant: tenant.clone(), key: SessionKey::fixed(KEY) })
    }

    pub(crate) fn is_promoted(&self) -> bool {
        self.id().key.as_str() == KEY
    }

    pub(crate) async fn create_if_promoted(&self) -> Result<()> {
        if self.is_promoted() {
            let created = SessionCreated {
                profile: PROFILE.to_owned(),
                hidden: true,
                lineage: Default::default(),
                binding: Default::default(),
            };
            self.shared.create(self.id(), PROFILE, created).await?;
        }
        Ok(())
    }
}
