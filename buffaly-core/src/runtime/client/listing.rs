//! Listing sessions.

use std::future::ready;
use std::pin::Pin;
use std::task;
use std::task::Poll;

use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryStreamExt, stream};

use crate::base::{Error, Result, Tenant};
use crate::plugin::SessionInfo;
use crate::runtime::data::RESTORING;
use crate::runtime::{RowSummary, Shared};
use crate::storage::List;

/// A stream of sessions, from [`Runtime::sessions`](crate::Runtime::sessions). It reads a page at a time.
///
/// A session that cannot be read is an error in its place, and the rest follow.
///
/// ```
/// # async fn demo(runtime: &buffaly_core::Runtime) -> buffaly_core::Result<()> {
/// let mut sessions = runtime.sessions("acme");
/// while let Some(info) = sessions.next().await.transpose()? {
///     println!("{} is {}", info.session, info.state);
/// }
/// # Ok(())
/// # }
/// ```
#[derive(derive_more::Debug)]
#[debug("Listing {{ .. }}")]
pub struct Listing(BoxStream<'static, Result<SessionInfo>>);

impl Listing {
    pub(crate) fn of(shared: &Shared, tenant: Option<Tenant>) -> Self {
        Self::matching(shared, List { tenant, ..List::new(256) })
    }

    pub(crate) fn matching(shared: &Shared, request: List) -> Self {
        let rows = shared.rows(request);
        let whole = rows.try_filter(|row| ready(row.pool != RESTORING));
        Self(whole.and_then(|row| ready(RowSummary::of(&row).map(|summary| summary.into_info(row)))).boxed())
    }

    pub(crate) fn refused(refusal: Error) -> Self {
        Self(stream::iter([Err(refusal)]).boxed())
    }

    /// The next session.
    pub async fn next(&mut self) -> Option<Result<SessionInfo>> {
        self.0.next().await
    }
}

impl Stream for Listing {
    type Item = Result<SessionInfo>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut task::Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.poll_next_unpin(context)
    }
}
