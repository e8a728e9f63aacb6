//! Reading what a server offers, and knowing when to read it again.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use buffaly_core::ErrorKind;
use rmcp::{
    Peer, RoleClient, ServiceError,
    model::{
        ClientRequest, ErrorCode, ListToolsRequest, PaginatedRequestParams, ProtocolVersion, SubscriptionFilter, Tool,
    },
};
use serde_json::{Value, json};
use tokio::time::{Instant, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::{failure::Failure, lock};

const MOST_PAGES: usize = 1000;
const MOST_TOOLS: usize = 10_000;
/// How long a server has to accept a subscription, before its list is read without one.
const SUBSCRIBING: Duration = Duration::from_secs(2);

/// What a server offers, in its own words.
pub(super) struct Listing {
    pub(super) tools: Vec<Tool>,
    pub(super) instructions: Option<String>,
    pub(super) has_resources: bool,
}

/// Whether the list that was last read still holds.
#[derive(Default)]
pub(super) struct Freshness {
    /// With none, it holds until the server says otherwise.
    until: Mutex<Option<Instant>>,
    subscription: Mutex<Option<AbortOnDropHandle<()>>>,
}

impl Freshness {
    pub(super) fn is_stale(&self) -> bool {
        lock(&self.until).is_some_and(|until| until <= Instant::now())
    }

    pub(super) fn spoil(&self) {
        self.limit(Duration::ZERO);
    }

    fn limit(&self, life: Duration) {
        let mut until = lock(&self.until);
        *until = until.iter().copied().chain(Instant::now().checked_add(life)).min();
    }

    /// From revision 2026-07-28 on, a server tells of changes only those who subscribe.
    async fn subscribe(self: &Arc<Self>, peer: &Peer<RoleClient>) {
        if lock(&self.subscription).as_ref().is_some_and(|task| !task.is_finished()) {
            return;
        }
        let mut filter = SubscriptionFilter::default();
        filter.tools_list_changed = Some(true);
        let Ok(Ok(mut subscription)) = timeout(SUBSCRIBING, peer.listen(filter)).await else { return };
        let freshness = Arc::downgrade(self);
        let listening = async move {
            loop {
                // A change may be missed once the subscription has ended, so that counts as one.
                let has_ended = !matches!(subscription.next().await, Ok(Some(_)));
                freshness.upgrade().inspect(|freshness| freshness.spoil());
                if has_ended {
                    return;
                }
            }
        };
        *lock(&self.subscription) = Some(AbortOnDropHandle::new(tokio::spawn(listening)));
    }
}

pub(super) async fn read(peer: &Peer<RoleClient>, freshness: &Arc<Freshness>) -> Result<Listing, Failure> {
    let info = peer.peer_info();
    let modern = info.as_ref().filter(|info| info.protocol_version >= ProtocolVersion::V_2026_07_28);
    // Before the list is read, so that a change meanwhile spoils it again.
    *lock(&freshness.until) = None;
    if modern.is_some_and(|info| info.capabilities.tools.as_ref().is_some_and(|tools| tools.list_changed == Some(true)))
    {
        freshness.subscribe(peer).await;
    }
    let instructions = info.as_ref().and_then(|info| info.instructions.clone());
    let has_resources = info.as_ref().is_some_and(|info| info.capabilities.resources.is_some());
    let (mut listing, mut cursor) = (Listing { tools: Vec::new(), instructions, has_resources }, None);
    for _ in 0..MOST_PAGES {
        let request = ListToolsRequest::with_param(PaginatedRequestParams::default().with_cursor(cursor));
        let mut page = match peer.send_request(ClientRequest::ListToolsRequest(request)).await {
            // It has only resources or prompts.
            Err(ServiceError::McpError(error)) if error.code == ErrorCode::METHOD_NOT_FOUND => return Ok(listing),
            page => json!(page?),
        };
        let Some(Value::Array(tools)) = page.get_mut("tools").map(Value::take) else {
            return Err(Failure::new(ErrorKind::Protocol, "its list of tools is malformed"));
        };
        listing.tools.extend(tools.into_iter().filter_map(|tool| {
            serde_json::from_value(tool).inspect_err(|_| tracing::warn!("a malformed MCP tool is left out")).ok()
        }));
        if let Some(milliseconds) = page["ttlMs"].as_u64() {
            freshness.limit(Duration::from_millis(milliseconds));
        }
        // Older servers end a list with an empty cursor. Since that revision it is a cursor like any other.
        match page["nextCursor"].as_str().filter(|next| modern.is_some() || !next.is_empty()) {
            _ if listing.tools.len() > MOST_TOOLS => break,
            None => return Ok(listing),
            next => cursor = next.map(String::from),
        }
    }
    let reason = format!("its list of tools does not end within {MOST_PAGES} pages and {MOST_TOOLS} tools");
    Err(Failure::new(ErrorKind::Protocol, reason).advise("Report this to its makers."))
}
