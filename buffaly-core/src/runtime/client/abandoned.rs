//! Telling when work that outlives its call must end.

use std::time::Duration;

use futures::TryStreamExt;

use crate::base::{Result, Seq};
use crate::record::entry::Body;
use crate::record::{Lineage, Order, Request};
use crate::runtime::{Link, load};
use crate::storage::Incarnation;

const INTERVAL: Duration = Duration::from_millis(500);

/// A session, and how far it has been read.
struct Watched {
    link: Link,
    incarnation: Option<Incarnation>,
    /// `None` for a session above, whose earlier orders were not meant for this work.
    read: Option<Seq>,
}

/// Returns once the session, or one above it, is killed, archived or purged.
pub(super) async fn wait(link: &Link, lineage: &Lineage, since: Seq) {
    let above = lineage.ancestors.iter().map(|ancestor| (link.beside(&ancestor.key), None));
    let sessions = [(link.clone(), Some(since))].into_iter().chain(above);
    let mut all: Vec<_> = sessions.map(|(link, read)| Watched { link, incarnation: None, read }).collect();
    loop {
        for watched in &mut all {
            // An outage of the store is no order.
            if watched.has_ended().await.unwrap_or(false) {
                return;
            }
        }
        tokio::time::sleep(INTERVAL).await;
    }
}

impl Watched {
    async fn has_ended(&mut self) -> Result<bool> {
        let Self { link, incarnation, read } = self;
        let row = link.shared.find_row(link.id()).await?;
        let Some(row) = row.filter(|row| *incarnation.get_or_insert(row.incarnation) == row.incarnation) else {
            return Ok(true);
        };
        let read = read.get_or_insert(row.head);
        if row.head > *read {
            let mut entries = link.timeline.stream(read.next()..=row.head);
            while let Some(entry) = entries.try_next().await? {
                match entry.body {
                    Body::SessionHalted(_) | Body::SessionArchived(_) => return Ok(true),
                    _ => *read = entry.seq,
                }
            }
        }
        let inbox = if row.mail > 0 { load::inbox(&*link.shared.store, link.id()).await? } else { Vec::new() };
        Ok(inbox.iter().filter_map(|mail| Order::in_mail(&Request::parse(mail).ok()?)).any(|order| order.aborts))
    }
}
