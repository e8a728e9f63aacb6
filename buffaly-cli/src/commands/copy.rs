//! `buffaly copy`.

use std::{collections::BTreeSet, path::Path};

use buffaly_core::store::{self, Copied, List};
use serde_json::json;

use super::inspect::Format;
use crate::{
    failure::{Failure, Result},
    progress::Meter,
    settings::Settings,
    store::Location,
    terminal::note,
};

pub(super) async fn run(settings: &Settings, to: &str, format: Format) -> Result<()> {
    let to = Location::parse(to, Path::new(""))?;
    if let Some(file) = settings.store.missing_file() {
        return Err(Failure::Failed(format!("there is no store at {}", file.display())));
    } else if settings.store.is_same_as(&to) {
        return Err(Failure::usage("that is the store in use; --store names the old store, and --to the new one"));
    }
    let old = settings.store.open().await?;
    // A server gives an empty store for a mistyped database or schema.
    if old.list(List::new(1)).await?.is_empty() {
        return Err(Failure::Failed(format!("{} has no sessions; --store names the old store", settings.store)));
    }
    let (meter, mut count, mut tenants) = (Meter::new(), 0_u64, BTreeSet::new());
    let Copied { sessions, unchanged, refused, .. } = store::copy(old, to.open().await?, |session| {
        count += 1;
        tenants.insert(session.tenant.clone());
        meter.report(|| format!("Copying session {count}: {session}"));
    })
    .await?;
    refused.iter().for_each(|(session, reason)| note(&format!("Session {session} is left behind: {reason}")));
    let left: Vec<_> = (refused.iter())
        .map(|(session, reason)| {
            json!({"tenant": session.tenant, "key": session.key, "kind": reason.kind(), "reason": reason.to_string()})
        })
        .collect();
    format.print(&json!({"copied": sessions, "unchanged": unchanged, "refused": left}), |_| {
        format!("Sessions copied: {sessions}. There already: {unchanged}. Left behind: {}.", left.len())
    })?;
    if !left.is_empty() {
        return Err(Failure::Failed("not every session was copied; keep the old store".into()));
    }
    let whose = if tenants.len() > 1 { format!(" of all {} tenants", tenants.len()) } else { String::new() };
    note(&format!(
        "The sessions{whose} are now also in {to}. Set `store` to it. \
         Their unfinished work goes on there, and is halted in the old store."
    ));
    Ok(())
}
