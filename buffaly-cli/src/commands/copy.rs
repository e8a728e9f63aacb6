//! `buffaly copy`.

use std::path::Path;

use buffaly_core::store::{self, Copied};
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
        return Err(Failure::usage("that is the store in use; --store names the old store, and TO the new one"));
    }
    let (from, to) = (settings.store.open().await?.0, to.open().await?.0);
    let (meter, mut count) = (Meter::new(), 0_u64);
    let Copied { sessions, unchanged, refused, .. } = store::copy(from, to, |session| {
        count += 1;
        meter.report(|| format!("Copying session {count}: {session}"));
    })
    .await?;
    refused.iter().for_each(|(session, reason)| note(&format!("Session {session} is left behind: {reason}")));
    let left: Vec<_> = (refused.iter())
        .map(|(session, reason)| json!({"tenant": session.tenant, "key": session.key, "reason": reason.to_string()}))
        .collect();
    format.print(&json!({"copied": sessions, "unchanged": unchanged, "refused": left}), |_| {
        format!("Sessions copied: {sessions}. There already: {unchanged}. Left behind: {}.", left.len())
    })?;
    if left.is_empty() {
        Ok(())
    } else {
        Err(Failure::Failed("not every session was copied; keep the old store".into()))
    }
}
