//! What a server may send us unasked.

use std::{sync::Arc, time::Duration};

use rmcp::{
    ClientHandler, ErrorData, RoleClient,
    model::{
        ClientCapabilities, ClientConfig, ElicitRequestParams, ElicitResult, ElicitationCapability, Implementation,
        ProtocolVersion,
    },
    service::{InboundStreamOrigin, NotificationContext, RequestContext},
};
use serde_json::json;
use tokio::time::timeout;

use super::{flight::Flights, listing::Freshness};

/// How long a server's own request is kept open for a person.
const QUESTION_LIFE: Duration = Duration::from_secs(3600);

#[derive(Clone, Default)]
pub(super) struct Handler {
    pub(super) freshness: Arc<Freshness>,
    pub(super) flights: Arc<Flights>,
    pub(super) takes_questions: bool,
}

impl ClientHandler for Handler {
    fn get_info(&self) -> ClientConfig {
        let (mut capabilities, mut questions) = (ClientCapabilities::default(), ElicitationCapability::new());
        (questions.form, questions.url) = (Some(Default::default()), Some(Default::default()));
        capabilities.elicitation = self.takes_questions.then_some(questions);
        ClientConfig::new(capabilities, Implementation::new("buffaly", env!("CARGO_PKG_VERSION")))
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.freshness.spoil();
    }

    async fn create_elicitation(
        &self,
        question: ElicitRequestParams,
        context: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        let origin = match context.extensions.get() {
            Some(InboundStreamOrigin::OutboundRequest(request)) => Some(request),
            _ => None,
        };
        let fault = |words| ErrorData::internal_error(words, None);
        let asked = self.flights.ask(origin, json!(question));
        let asked =
            asked.ok_or_else(|| fault("nobody was asked, since it is not known which call this question is for"))?;
        let answer = context.ct.run_until_cancelled(timeout(QUESTION_LIFE, asked)).await;
        self.flights.drop_lapsed();
        let answer = answer.and_then(|answer| answer.ok()?.ok()).unwrap_or_else(|| json!({"action": "cancel"}));
        serde_json::from_value(answer).map_err(|_| fault("the answer is malformed"))
    }
}
