//! What a critic and a compactor are given, for calling one by itself.

use std::sync::Arc;

use async_trait::async_trait;

use super::call::new_scope;
use crate::base::{Error, Result, TurnKey};
use crate::model::{Deltas, ModelMessage, ModelReply, ModelRequest, Provider, Usage, split_model};
use crate::plugin::compaction::{Compaction, Models};
use crate::plugin::companion::{CompanionSpec, Source, SourceEvent, TurnEvidence};
use crate::plugin::{Profile, Scope};
use crate::runtime::client::Session;

const WINDOW: u32 = 100_000;

impl TurnEvidence {
    /// A completed turn of a session, for calling a critic by itself. The source is read-only, and the
    /// critic's own session is new, empty and in memory.
    pub async fn for_test(session: &dyn Session, turn: TurnKey) -> Result<Self> {
        let entry = session.timeline().turn(turn).await?.pop().ok_or_else(|| Error::invalid("the turn is empty"))?;
        let companion = Arc::new(CompanionSpec::new(Profile::new("test")));
        let source = Source { access: session.layers().access, companion };
        Self::of(&SourceEvent { entry, source, scope: new_scope(), interview: Default::default() }).await
    }
}

impl Compaction {
    /// A request to summarise these messages in 2,000 tokens, for calling a compactor by itself. The session
    /// is new, empty and in memory. Every model that it [asks](Self::ask) is this provider, with a window of 100,000 tokens.
    pub fn for_test(messages: Vec<ModelMessage>, provider: impl Provider) -> Self {
        Self {
            scope: new_scope(),
            request: ModelRequest::new(format!("{}:test", provider.name()), messages),
            models: Arc::new(Only(provider)),
            opening: 0,
            previous: None,
            max_tokens: 2000,
            window: WINDOW,
            info: Default::default(),
            usage: Default::default(),
        }
    }
}

struct Only<P>(P);

#[async_trait]
impl<P: Provider> Models for Only<P> {
    async fn ask(&self, _: &Scope, request: ModelRequest) -> (Result<ModelReply>, Usage) {
        let asked = async {
            let model = split_model(&request.model)?.1.to_owned();
            self.0.respond(ModelRequest { model, ..request }, Deltas::default()).await
        };
        let result = asked.await;
        let usage = result.as_ref().map(|reply| reply.usage).unwrap_or_default();
        (result, usage)
    }

    async fn window(&self, _: &Scope, _: &str) -> Option<u32> {
        Some(WINDOW)
    }
}
