//! Ending a team's work. Orders travel down by mail, but bind from the moment that they are on disk: before each call
//! and each request, a child looks for one in the sessions above it.

use std::time::Duration;

use tokio::time::Instant;

use crate::base::{ErrorKind, Result, Seq, SessionId};
use crate::machine::Payload;
use crate::record::{Lineage, Order, Request};
use crate::runtime::{Link, Shared, load};

impl Shared {
    /// An order that has come since a session was given its work, to one of those that the work is for.
    pub(crate) async fn order_against(
        &self,
        session: &SessionId,
        lineage: &Lineage,
        mut assigned: Option<Seq>,
    ) -> Result<Option<Order>> {
        for above in lineage.ancestors.iter().rev().map(|ancestor| session.beside(&ancestor.key)) {
            let Some(since) = assigned else { break };
            let Some((row, mut summary)) = self.member(&above).await? else { break };
            let mut unread = None;
            if row.mail > 0 {
                let inbox = load::inbox(&*self.store, &above).await?;
                let requests = inbox.iter().filter_map(|mail| Request::parse(mail).ok());
                unread = requests.filter_map(|request| Order::in_mail(&request)).max_by_key(|order| order.aborts);
                // Its worker may have read the mail meanwhile.
                summary = self.summary(&above).await?.unwrap_or(summary);
            }
            if let Some(order) = unread.or(summary.last_order).filter(|order| order.at > since) {
                return Ok(Some(order));
            }
            assigned = summary.assigned_at;
        }
        Ok(None)
    }
}

/// Delivers Stop or Kill, and waits until every child that works for the session has read it too. If no
/// worker has room for one of them, this process processes its inbox.
pub(crate) async fn end_work(root: &Link, request: Request) -> Result<()> {
    let mut next = vec![(root.clone(), request)];
    while let Some((link, request)) = next.pop() {
        match link.deliver(request).await {
            Err(error) if error.kind() == ErrorKind::NotFound && link.id() != root.id() => continue,
            delivered => delivered?,
        };
        let mut state = link.state().await?;
        // Deferred mail keeps later, delivered mail in the outbox, so this waits at most two seconds.
        let given_up = Instant::now() + Duration::from_secs(2);
        while state
            .team
            .outbox
            .iter()
            .any(|mail| matches!(mail.payload, Payload::Stop | Payload::Kill | Payload::Cancel(_)))
            && !state.is_paused()
            && Instant::now() < given_up
        {
            link.nudge(Duration::from_millis(10)).await?;
            state = link.state().await?;
        }
        let at_work = state.team.children.iter().filter(|child| !child.unanswered.is_empty());
        next.extend(at_work.map(|child| (link.beside(&child.key), Request::Wake)));
    }
    Ok(())
}
