//! Setting and removing recurring messages.

use futures::TryStreamExt;

use crate::base::{Error, ErrorKind, Limits, Result, check_word};
use crate::record::entry::{Body, ScheduleSet};
use crate::record::{Cron, Message, Request};
use crate::runtime::Link;

pub(super) async fn schedule(link: &Link, name: &str, cron: Cron, message: Message) -> Result<()> {
    check_word("schedule's name", name)?;
    if message.replaces.is_some() {
        return Err(Error::invalid("a schedule's message cannot replace another"));
    }
    let cron = Cron::new(cron.expression(), cron.zone())?;
    let next = cron
        .next_after(link.shared.clock.now())
        .ok_or_else(|| Error::invalid(format!("the time {cron} never comes")))?;
    let set = ScheduleSet { name: name.to_owned(), cron, input: message.into_input()?, next };
    let after = link.deliver(Request::Schedule(Box::new(set))).await?;
    if link.state().await?.schedules.contains_key(name) {
        return Ok(());
    }
    // Another caller may have removed it already.
    let mut later = link.timeline.stream(after.next()..);
    while let Some(entry) = later.try_next().await? {
        if matches!(&entry.body, Body::ScheduleRemoved(removed) if removed.name == name) {
            return Ok(());
        }
    }
    Err(Error::invalid(format!("session {} has {} schedules; remove one first", link.id(), Limits::MAX_SCHEDULES)))
}

pub(super) async fn unschedule(link: &Link, name: &str) -> Result<()> {
    if !link.view().await?.state.schedules.contains_key(name) {
        return Err(Error::new(ErrorKind::NotFound, format!("session {} has no schedule {name:?}", link.id())));
    }
    link.deliver(Request::Unschedule(name.to_owned())).await.map(drop)
}
