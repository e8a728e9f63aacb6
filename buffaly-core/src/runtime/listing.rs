//! Listing sessions.

use std::{
    fmt,
    future::ready,
    pin::Pin,
    task::{self, Poll},
};

use futures::{
    Stream, StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};

use super::{Shared, restore::RESTORING, summary::Summary};
use crate::{Error, Result, SessionInfo, Tenant, store::List};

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
pub struct Listing(BoxStream<'static, Result<SessionInfo>>);

impl Listing {
    pub(super) fn of(shared: &Shared, tenant: Option<Tenant>) -> Self {
        Self::matching(shared, List { tenant, ..List::new(256) })
    }

    pub(super) fn matching(shared: &Shared, request: List) -> Self {
        let rows = shared.rows(request);
        let whole = rows.try_filter(|row| ready(row.pool != RESTORING));
        Self(whole.and_then(|row| ready(Summary::of(&row).map(|summary| summary.into_info(row)))).boxed())
    }

    pub(super) fn refused(refusal: Error) -> Self {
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

impl fmt::Debug for Listing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Listing").finish_non_exhaustive()
    }
}
