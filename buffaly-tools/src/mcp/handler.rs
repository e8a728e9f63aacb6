//! What a server may send us unasked.

use std::sync::Arc;

use rmcp::{
    ClientHandler, RoleClient,
    model::{ClientCapabilities, ClientConfig, Implementation, ProtocolVersion},
    service::NotificationContext,
};

use super::listing::Freshness;

#[derive(Clone)]
pub(super) struct Handler {
    freshness: Arc<Freshness>,
}

impl Handler {
    pub(super) fn new(freshness: &Arc<Freshness>) -> Self {
        Self { freshness: Arc::clone(freshness) }
    }
}

impl ClientHandler for Handler {
    fn get_info(&self) -> ClientConfig {
        ClientConfig::new(ClientCapabilities::default(), Implementation::new("buffaly", env!("CARGO_PKG_VERSION")))
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.freshness.spoil();
    }
}
