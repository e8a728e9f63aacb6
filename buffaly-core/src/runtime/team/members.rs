//! Creating a session below another.

use crate::base::{Error, Result, SessionId};
use crate::record::entry::SessionCreated;
use crate::record::{Ancestor, Lineage, Relation};
use crate::runtime::{Link, RowSummary, pool};

/// Creates a session below this one, or makes sure that the one with its key is that.
pub(crate) async fn create_below(
    link: &Link,
    own: &SessionCreated,
    id: &SessionId,
    profile: String,
    relation: Relation,
) -> Result<()> {
    let (shared, me) = (&link.shared, link.id());
    let mut ancestors = own.lineage.ancestors.clone();
    ancestors.push(Ancestor { key: me.key.clone(), profile: own.profile.clone() });
    let hidden = relation == Relation::Companion
        || own.hidden
        || shared.roster.profiles.get(&profile).is_some_and(|own| own.hidden);
    let created = SessionCreated {
        profile,
        hidden,
        lineage: Lineage { ancestors, relation: Some(relation) },
        binding: own.binding.clone(),
    };
    let row = match shared.find_row(id).await? {
        Some(row) => row,
        None => {
            if relation != Relation::Companion {
                shared.roster.check_unreserved(id)?;
            }
            let pool = pool::fitting(&created, &shared.row(me).await?.pool);
            shared.create(id, &pool, created.clone()).await?;
            shared.row(id).await?
        }
    };
    let found = RowSummary::of(&row)?;
    check_own(link, id, &found)?;
    if (&found.profile, found.lineage.relation) != (&created.profile, Some(relation)) {
        return Err(taken(id));
    }
    shared.adopt(id);
    Ok(())
}

pub(crate) fn check_own(link: &Link, id: &SessionId, summary: &RowSummary) -> Result<()> {
    (summary.lineage.parent() == Some(&link.id().key)).then_some(()).ok_or_else(|| taken(id))
}

fn taken(id: &SessionId) -> Error {
    Error::invalid(format!("another session has the key {id}; purge that one, or choose another name"))
}
