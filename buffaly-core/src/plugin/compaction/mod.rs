//! Making room in a model's context: the [`Compactor`] trait and two methods.
//!
//! The runtime decides when to compact and what to keep. A compactor only turns the messages that
//! leave the context into a summary. The timeline loses nothing.
//!
//! ```
//! use buffaly_core::compaction::{Compaction, Compactor, Summary};
//! use buffaly_core::{Result, async_trait};
//!
//! struct Forget;
//!
//! #[async_trait]
//! impl Compactor for Forget {
//!     async fn compact(&self, compaction: &Compaction) -> Result<Summary> {
//!         Ok(Summary::new("forget", format!("{} messages are gone.", compaction.messages().len())))
//!     }
//! }
//! ```

mod digest;
mod handoff;
mod script;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
pub use digest::Digest;
pub use handoff::Handoff;

use super::{Scope, count_usage};
use crate::base::{Result, lock};
use crate::model::{ModelInfo, ModelMessage, ModelReply, ModelRequest, Usage, split_model};
pub use crate::record::Summary;

const RETRY_DELAYS: [Duration; 3] = [Duration::from_millis(500), Duration::from_secs(1), Duration::from_secs(2)];
/// A server that asks for a longer wait is given up on.
const LONGEST_DELAY: Duration = Duration::from_secs(20);

/// Summarises the part of a conversation that leaves the context. The default is [`Handoff`].
///
/// # Contract
///
/// - After an error or a panic, or for a summary that is blank or far over its budget, the runtime
///   uses [`Digest`] instead and records why.
/// - Kill drops the future, and so does Stop during a turn. After a crash it is asked again.
/// - It need not keep the Plan, Scratch, tasks, pinned files or the active request: the runtime
///   brings those back word for word.
#[async_trait]
#[auto_impl::auto_impl(Arc)]
pub trait Compactor: Send + Sync + 'static {
    /// Writes the summary that takes the place of the previous one and of the messages.
    async fn compact(&self, compaction: &Compaction) -> Result<Summary>;
}

/// How a compaction reaches models: through the runtime's providers, hooks and credentials.
#[async_trait]
pub(crate) trait Models: Send + Sync {
    /// With what it cost, which a failed request may have too.
    async fn ask(&self, scope: &Scope, request: ModelRequest) -> (Result<ModelReply>, Usage);
    async fn window(&self, scope: &Scope, model: &str) -> Option<u32>;
}

/// One request for a summary.
#[derive(derive_more::Debug)]
#[debug("Compaction {{ scope: {:?}, model: {:?}, .. }}", self.scope, self.model())]
pub struct Compaction {
    pub(crate) scope: Scope,
    pub(crate) models: Arc<dyn Models>,
    /// The session's request, cut to what leaves. Its model is `provider:name`.
    pub(crate) request: ModelRequest,
    /// How many of its first messages are the epoch's opening rather than conversation.
    pub(crate) opening: usize,
    pub(crate) previous: Option<Summary>,
    pub(crate) max_tokens: u32,
    pub(crate) window: u32,
    /// What is known of the session's model.
    pub(crate) info: Arc<ModelInfo>,
    pub(crate) usage: Mutex<Usage>,
}

impl Compaction {
    /// The session.
    pub fn scope(&self) -> &Scope {
        &self.scope
    }

    /// The session's model, as `provider:name`.
    pub fn model(&self) -> &str {
        &self.request.model
    }

    /// The summary of everything before the messages. It has an opaque form only if the session's model can read that.
    pub fn previous(&self) -> Option<&Summary> {
        self.previous.as_ref()
    }

    /// The messages that leave the context. Every call among them has its result. There are none
    /// when only the previous summary has to shrink.
    pub fn messages(&self) -> &[ModelMessage] {
        self.request.messages.get(self.opening..).unwrap_or_default()
    }

    /// The tokens that the summary may take.
    pub fn max_tokens(&self) -> u32 {
        self.max_tokens
    }

    /// What leaves the context as the session's provider would be sent it, with the previous summary
    /// and the tenant's credential, for a provider that compacts by itself.
    pub async fn native_request(&self) -> Result<ModelRequest> {
        let (provider, model) = split_model(self.model())?;
        let credential = self.scope.access.provider_key(provider).await?;
        Ok(ModelRequest { model: model.to_owned(), credential, web_search: false, ..self.request.clone() })
    }

    /// Asks any model of the runtime, naming it as `provider:name`. Its usage is counted, and a failure
    /// that may pass is tried again three times. A request to the profile's provider gets the profile's
    /// [vendor fields](crate::model::RequestOptions::extra), unless it sets them itself.
    pub async fn ask(&self, mut request: ModelRequest) -> Result<ModelReply> {
        if request.model == self.request.model {
            // Ollama reloads a model whenever its window changes.
            request.context_tokens = request.context_tokens.or(self.request.context_tokens);
        }
        request.asker = Some(Arc::clone(&self.scope.own.name));
        self.scope.own.lend_extra(&request.model, &mut request.options);
        for delay in RETRY_DELAYS {
            match self.ask_once(request.clone()).await {
                Err(error) if error.kind().is_transient() && error.retry_after() <= Some(LONGEST_DELAY) => {
                    tokio::time::sleep(error.retry_after().unwrap_or(delay)).await;
                }
                result => return result,
            }
        }
        self.ask_once(request).await
    }

    async fn ask_once(&self, request: ModelRequest) -> Result<ModelReply> {
        let (result, usage) = self.models.ask(&self.scope, request).await;
        *lock(&self.usage) += usage;
        result
    }

    /// Counts the usage of a request to the session's model that did not go through [`ask`](Self::ask).
    pub fn count(&self, mut usage: Usage) {
        self.info.price(&mut usage);
        count_usage(self.model(), usage);
        *lock(&self.usage) += usage;
    }
}
