//! Model servers with a window and facts of their own, and looking at epochs.

use std::sync::{Arc, Mutex};

use buffaly_core::{
    Error, ErrorKind, Result, Seq, Session, async_trait,
    entry::{Body, EpochReason, EpochStarted, Snapshot},
    model::{
        AssistantMessage, Block, CallBlock, Deltas, Describe, ModelInfo, ModelMessage, ModelReply, ModelRequest,
        Provider, Usage,
    },
    testing::{ScriptedProvider, Step},
};
use serde_json::Value;

use super::{World, entries};

/// The summary that a model [writes](World::serve).
pub(crate) const NOTE: &str = "The work so far went well.";

pub(crate) fn is_for_summary(request: &ModelRequest) -> bool {
    request.instructions.starts_with("An agent's context is full.")
}

/// Text of about this many tokens.
pub(crate) fn filler(tokens: usize) -> String {
    "the ".repeat(tokens)
}

/// Text of this many bytes that does not repeat itself, as a model's reply must not.
pub(crate) fn numbers(bytes: usize) -> String {
    (0..).flat_map(|number: u64| format!("{number} ").into_bytes()).take(bytes).map(char::from).collect()
}

/// A request's tokens as the tests' servers count them, which is not as the runtime does.
pub(crate) fn size(request: &ModelRequest) -> u64 {
    let block = |block: &Block| match block {
        Block::Text(block) | Block::Reasoning(block) => block.text.len(),
        Block::Call(call) => call.name.len() + call.arguments.to_string().len() + 40,
        _ => 0,
    };
    let message = |message: &ModelMessage| match message {
        ModelMessage::User(user) => user.text.len() + 20,
        ModelMessage::Result(result) => result.text.len() + 20,
        ModelMessage::Assistant(AssistantMessage { blocks, .. }) => blocks.iter().map(block).sum::<usize>() + 20,
    };
    let tools = serde_json::to_string(&request.tools).unwrap().len();
    (request.instructions.len() + tools + request.messages.iter().map(message).sum::<usize>()) as u64 * 10 / 36
}

pub(crate) fn overflow() -> Error {
    Error::new(ErrorKind::ContextOverflow, "the prompt is too long")
}

/// A reply with these calls, whose wire ids are the same in every reply.
pub(crate) fn calling<'a>(calls: impl IntoIterator<Item = (&'a str, Value)>) -> ModelReply {
    let call = |(index, (tool, arguments))| Block::Call(CallBlock::new(format!("call_{index}"), tool, arguments));
    ModelReply::new(calls.into_iter().enumerate().map(call).collect())
}

/// What a server with this window does: it refuses a longer request, writes [`NOTE`] as a summary,
/// and reports usage.
pub(crate) fn served(window: u32, request: &ModelRequest, reply: impl FnOnce() -> ModelReply) -> Step {
    if size(request) > window.into() {
        return Step::fail(overflow().with_window(window));
    }
    let mut reply = if is_for_summary(request) { ModelReply::text(NOTE) } else { reply() };
    reply.usage = Usage::new(size(request), 10);
    Step::reply(reply)
}

impl World {
    /// From now on the model is [served] with this window, and gives these replies and then `OK.`
    pub(crate) fn serve(&self, window: u32, replies: impl IntoIterator<Item = ModelReply>) {
        let mut replies = replies.into_iter().collect::<Vec<_>>().into_iter();
        self.respond(move |request| served(window, request, || replies.next().unwrap_or(ModelReply::text("OK."))));
    }

    pub(crate) fn summary_requests(&self) -> Vec<ModelRequest> {
        self.requests().into_iter().filter(is_for_summary).collect()
    }

    /// The world's model behind a provider named `other`, which tells this of every model.
    pub(crate) fn other_provider(&self, facts: ModelInfo) -> Other {
        Other { model: self.model.clone(), facts: Arc::new(Mutex::new(Ok(facts))) }
    }
}

#[derive(Clone)]
pub(crate) struct Other {
    model: ScriptedProvider,
    facts: Arc<Mutex<Result<ModelInfo>>>,
}

impl Other {
    pub(crate) fn tell(&self, facts: Result<ModelInfo>) {
        *self.facts.lock().unwrap() = facts;
    }
}

#[async_trait]
impl Provider for Other {
    fn name(&self) -> &str {
        "other"
    }

    async fn respond(&self, request: ModelRequest, deltas: Deltas) -> Result<ModelReply> {
        self.model.respond(request, deltas).await
    }

    async fn describe(&self, _: Describe) -> Result<ModelInfo> {
        self.facts.lock().unwrap().clone()
    }
}

/// Has a turn for each number, with a message of about this many tokens.
pub(crate) async fn chat(session: &Arc<dyn Session>, numbers: std::ops::Range<u32>, tokens: usize) {
    for number in numbers {
        session.send(format!("Message {number}. {}", filler(tokens))).await.unwrap();
    }
}

pub(crate) async fn epochs(session: &Arc<dyn Session>) -> Vec<EpochStarted> {
    let start = |body| if let Body::EpochStarted(epoch) = body { epoch } else { panic!("not an epoch: {body:?}") };
    session.epochs().await.unwrap().into_iter().map(|entry| start(entry.body)).collect()
}

pub(crate) async fn epoch_reasons(session: &Arc<dyn Session>) -> Vec<EpochReason> {
    epochs(session).await.iter().map(|epoch| epoch.reason).collect()
}

pub(crate) async fn snapshots(session: &Arc<dyn Session>) -> Vec<Snapshot> {
    epochs(session).await.into_iter().filter_map(|epoch| Some(*epoch.snapshot?)).collect()
}

/// The position of the first entry whose text has these words.
pub(crate) async fn position_of(session: &Arc<dyn Session>, words: &str) -> Seq {
    let entries = entries(session).await;
    entries.iter().find(|entry| entry.text().is_some_and(|text| text.contains(words))).expect("no such entry").seq
}

/// All that a request's messages say.
pub(crate) fn said(request: &ModelRequest) -> String {
    super::dialogue(request).join("\n")
}

#[track_caller]
pub(crate) fn assert_lacks(text: &str, part: &str) {
    assert!(!text.contains(part), "{text:?} has {part:?}");
}
