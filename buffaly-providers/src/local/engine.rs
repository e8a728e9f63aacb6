//! A loaded model, which answers one request at a time on a blocking thread.

use std::{path::PathBuf, sync::Arc};

use buffaly_core::model::{Delta, Deltas, Finish, ModelReply, ModelRequest};
use buffaly_core::{Error, ErrorKind, Result};
use tokio::sync::{Mutex, mpsc, oneshot};

use super::activity::{Reporter, Stage};
use super::fault::{blocking, internal, invalid};
use super::network::{Memories, Memory, Network};
use super::{card::Card, draft::Draft, folder::Folder, prompt::Vocabulary, sampling::Sampler};

/// Ends a reply that would otherwise repeat itself until the window is full.
const DEFAULT_OUTPUT_TOKENS: u32 = 4096;

pub(super) struct Engine {
    pub(super) card: Card,
    pub(super) vocabulary: Vocabulary,
    pub(super) stops: Vec<u32>,
    network: Network,
    reporter: Reporter,
    /// Also the queue: one request already keeps every core busy.
    memories: Arc<Mutex<Memories>>,
}

/// A request that has been checked and turned into tokens.
struct Job {
    request: ModelRequest,
    prompt: String,
    tokens: Vec<u32>,
    sampler: Sampler,
    max_output_tokens: usize,
}

impl Engine {
    /// Quantized weights are kept under `cache`.
    pub(super) async fn load(folder: Folder, card: Card, cache: Option<PathBuf>, reporter: Reporter) -> Result<Self> {
        let (waiting, _wanted) = oneshot::channel::<()>();
        blocking(move || {
            let vocabulary = Vocabulary::read(&folder)?;
            let proceed = |done| {
                reporter.report(Stage::Loading, done, card.shape.layers);
                !waiting.is_closed()
            };
            let network = Network::load(&folder, &card.shape, cache.as_deref(), &proceed)?.ok_or_else(abandoned)?;
            let end = card.template.end_token.as_deref().and_then(|token| vocabulary.id(token));
            let stops = card.stops.iter().copied().chain(end).collect();
            Ok(Self { card, vocabulary, stops, network, reporter, memories: Arc::default() })
        })
        .await
    }

    pub(super) async fn respond(self: Arc<Self>, request: ModelRequest, deltas: Deltas) -> Result<ModelReply> {
        let engine = Arc::clone(&self);
        let job = blocking(move || engine.prepare(request)).await?;
        let mut memories = Arc::clone(&self.memories).lock_owned().await;

        // Deltas pass through this future, so none follows its drop, which also closes the channel.
        let (sender, mut receiver) = mpsc::unbounded_channel();
        let work = tokio::task::spawn_blocking(move || {
            let (caller, prompt_tokens) = (sender.clone(), job.tokens.len());
            let deltas = Deltas::new(move |delta| drop(sender.send(delta)));
            // The last token is always read, since its scores are needed.
            let mut memory = memories.take(&self.card.shape, &job.tokens[..prompt_tokens - 1]).map_err(internal)?;
            let reply = self.generate(job, &mut memory, &deltas, &|| !caller.is_closed());
            memories.keep(memory, prompt_tokens - 1);
            reply
        });
        while let Some(delta) = receiver.recv().await {
            match delta {
                Delta::Text(text) => deltas.text(&text),
                Delta::Reasoning(text) => deltas.reasoning(&text),
                _ => {}
            }
        }
        work.await.map_err(internal)?
    }

    fn prepare(&self, request: ModelRequest) -> Result<Job> {
        let sampler = Sampler::new(self.card.sampling, &request.options)?;
        let prompt = self.card.template.render(self.card.chat(&request)?, &self.vocabulary)?;
        let window = self.card.window(request.context_tokens);
        let room = |tokens: usize, bound: &str| {
            (window as usize).checked_sub(tokens).filter(|room| *room > 0).ok_or_else(|| {
                let reason = format!("the prompt has {bound}{tokens} tokens and the window {window}; shorten it");
                Error::new(ErrorKind::ContextOverflow, reason).with_window(window)
            })
        };
        room(self.vocabulary.fewest_tokens(&prompt), "at least ")?;
        let tokens = self.vocabulary.encode(&prompt)?;
        if tokens.is_empty() {
            return Err(invalid("its chat template made an empty prompt of the conversation"));
        }
        let cap = request.options.max_output_tokens.unwrap_or(DEFAULT_OUTPUT_TOKENS) as usize;
        Ok(Job { max_output_tokens: cap.min(room(tokens.len(), "")?), request, prompt, tokens, sampler })
    }

    fn generate(
        &self,
        mut job: Job,
        memory: &mut Memory,
        deltas: &Deltas,
        wanted: &(dyn Fn() -> bool + Sync),
    ) -> Result<ModelReply> {
        let mut draft = Draft::new(self, &job.request, &job.prompt, deltas);
        let cached = memory.tokens().len();
        let mut unread = job.tokens[cached..].to_vec();
        let finish = loop {
            if draft.is_over() {
                break Finish::Complete;
            }
            let Some(room @ 1..) = job.max_output_tokens.checked_sub(draft.written()) else { break Finish::Length };
            let tokens = match draft.take_dictated() {
                Some(text) => self.vocabulary.encode(&text)?,
                None => {
                    let (total, is_prompt) = (unread.len(), memory.tokens().len() < job.tokens.len());
                    let proceed = |done| {
                        if is_prompt {
                            self.reporter.report(Stage::Reading, done, total);
                        }
                        wanted()
                    };
                    let scores =
                        self.network.read(&unread, memory, &proceed).map_err(internal)?.ok_or_else(abandoned)?;
                    unread.clear();
                    match job.sampler.pick(scores, memory.tokens(), |token| draft.allows(token))? {
                        Some(token) => vec![token],
                        None => draft.way_out()?,
                    }
                }
            };
            for token in tokens.into_iter().take(room) {
                draft.push(token)?;
                unread.push(token);
            }
        };
        let mut reply = draft.finish(finish)?;
        (reply.usage.input_tokens, reply.usage.cached_tokens) = (Some(job.tokens.len() as u64), Some(cached as u64));
        Ok(reply)
    }
}

/// Nobody is left to see this error.
fn abandoned() -> Error {
    Error::new(ErrorKind::Stopped, "the request was dropped")
}
