//! A model that says what a test tells it to.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value;

use crate::base::{Error, ErrorKind, Result, lock};
use crate::model::{AssistantMessage, Block, Deltas, ModelMessage, ModelReply, ModelRequest, Provider};
use crate::record::without_notes;

/// A provider, by default named `scripted`, that plays [`Step`]s and keeps the requests. Clones share both.
///
/// Like a strict server, it refuses a history in which a call lacks its result, a result lacks its
/// call, a wire id is empty or repeated, or an assistant message is blank.
#[derive(Clone, derive_more::Debug)]
#[debug("ScriptedProvider {{ .. }}")]
pub struct ScriptedProvider {
    name: String,
    script: Arc<dyn Fn(&ModelRequest) -> Step + Send + Sync>,
    requests: Arc<Mutex<Requests>>,
    /// Those that answer a profile or a companion in its place.
    others: HashMap<String, ScriptedProvider>,
}

#[derive(Default)]
struct Requests {
    latest: VecDeque<ModelRequest>,
    limit: Option<usize>,
}

impl Requests {
    fn push(&mut self, request: ModelRequest) {
        self.latest.push_back(request);
        self.latest.drain(..self.limit.map_or(0, |limit| self.latest.len().saturating_sub(limit)));
    }
}

impl ScriptedProvider {
    /// Plays these steps in order, and fails once they run out.
    pub fn new(steps: impl IntoIterator<Item = Step>) -> Self {
        let steps = Mutex::new(steps.into_iter().collect::<VecDeque<_>>());
        let exhausted = || Step::fail(Error::new(ErrorKind::Other, "the script has no more steps"));
        Self::from_fn(move |_| lock(&steps).pop_front().unwrap_or_else(exhausted))
    }

    /// Chooses each step from the request, which suits tests in which a request may be repeated.
    ///
    /// The script sees each message as it was written, without its time and [added context](crate::context), so that it
    /// plays the same on every day. [`requests`](Self::requests) has all that a model would read.
    pub fn from_fn(script: impl Fn(&ModelRequest) -> Step + Send + Sync + 'static) -> Self {
        Self { name: "scripted".to_owned(), script: Arc::new(script), requests: Arc::default(), others: HashMap::new() }
    }

    /// Gives it another name, so that it can stand in for the provider of a profile's real model.
    #[must_use]
    pub fn named(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// Leaves the requests of one profile, or of a companion by its agent name, to another script, which also keeps
    /// them. A watcher then takes none of this script's steps.
    #[must_use]
    pub fn route(mut self, profile: impl Into<String>, script: Self) -> Self {
        self.others.insert(profile.into(), script);
        self
    }

    /// Keeps only this many of the latest requests, in place of all. A program that runs for long needs that.
    #[must_use]
    pub fn keeping(self, requests: usize) -> Self {
        lock(&self.requests).limit = Some(requests);
        self
    }

    /// The requests so far.
    pub fn requests(&self) -> Vec<ModelRequest> {
        lock(&self.requests).latest.iter().cloned().collect()
    }
}

#[async_trait]
impl Provider for ScriptedProvider {
    fn name(&self) -> &str {
        &self.name
    }

    async fn respond(&self, request: ModelRequest, deltas: Deltas) -> Result<ModelReply> {
        if let Some(other) = request.asker.as_deref().and_then(|asker| self.others.get(asker)) {
            return other.respond(request, deltas).await;
        }
        lock(&self.requests).push(request.clone());
        check_history(&request.messages).map_err(|fault| Error::invalid(format!("the history is invalid: {fault}")))?;
        let Step { delay, pace, streamed, end } = (self.script)(&as_written(request));
        if !delay.is_zero() {
            tokio::time::sleep(delay).await;
        }
        for word in streamed.split_inclusive(' ') {
            deltas.text(word);
            if !pace.is_zero() {
                tokio::time::sleep(pace).await;
            }
        }
        let blocks = end.iter().flatten().flat_map(|reply| &reply.blocks);
        let calls = blocks.filter_map(|block| if let Block::Call(call) = block { Some(call) } else { None });
        for (index, call) in calls.enumerate().filter(|_| !pace.is_zero()).collect::<Vec<_>>() {
            for piece in call.arguments.to_string().split_inclusive([' ', ':']) {
                deltas.call(index, &call.name, piece);
                tokio::time::sleep(pace).await;
            }
        }
        match end {
            Some(result) => result,
            None => std::future::pending().await,
        }
    }
}

fn as_written(mut request: ModelRequest) -> ModelRequest {
    let has_notes =
        |message: &ModelMessage| matches!(message, ModelMessage::User(user) if without_notes(&user.text) != user.text);
    if request.messages.iter().any(has_notes) {
        request.messages.to_mut().retain_mut(|message| {
            let ModelMessage::User(user) = message else { return true };
            user.text = without_notes(&user.text);
            !user.text.is_empty()
        });
    }
    request
}

fn check_history(messages: &[ModelMessage]) -> Result<(), &'static str> {
    let (mut open, mut used) = (VecDeque::new(), std::collections::HashSet::new());
    for message in messages {
        match message {
            ModelMessage::Result(result) if open.pop_front() == Some(&result.wire_id) => {}
            ModelMessage::Result(_) => return Err("a result has no call, or is out of order"),
            _ if !open.is_empty() => break,
            ModelMessage::User(_) => {}
            ModelMessage::Assistant(AssistantMessage { blocks, .. }) => {
                let mut has_text = false;
                for block in blocks {
                    match block {
                        Block::Call(call) if call.wire_id.is_empty() || !used.insert(&call.wire_id) => {
                            return Err("a wire id is empty or repeated");
                        }
                        Block::Call(call) => open.push_back(&call.wire_id),
                        Block::Text(block) => has_text |= !block.text.trim().is_empty(),
                        Block::Reasoning(_) => {}
                    }
                }
                if !has_text && open.is_empty() {
                    return Err("an assistant message is blank");
                }
            }
        }
    }
    if open.is_empty() { Ok(()) } else { Err("a call has no result") }
}

/// What a [`ScriptedProvider`] does with one request.
#[derive(Clone, Debug)]
pub struct Step {
    delay: Duration,
    pace: Duration,
    streamed: String,
    end: Option<Result<ModelReply>>,
}

impl Step {
    /// Answers with text, streamed a word at a time.
    pub fn say(text: impl Into<String>) -> Self {
        let text = text.into();
        Self::reply(ModelReply::text(&text)).streaming(text)
    }

    /// Calls one tool.
    pub fn call(tool: &str, arguments: Value) -> Self {
        Self::calls([(tool, arguments)])
    }

    /// Calls several tools in one reply.
    pub fn calls<'a>(calls: impl IntoIterator<Item = (&'a str, Value)>) -> Self {
        let blocks = calls.into_iter().map(|(tool, arguments)| Block::call("", tool, arguments));
        Self::reply(ModelReply::new(blocks.collect()))
    }

    /// Gives exactly this reply.
    pub fn reply(reply: ModelReply) -> Self {
        Self { end: Some(Ok(reply)), ..Self::hang() }
    }

    /// Fails.
    pub fn fail(error: Error) -> Self {
        Self { end: Some(Err(error)), ..Self::hang() }
    }

    /// Never ends.
    pub fn hang() -> Self {
        Self { delay: Duration::ZERO, pace: Duration::ZERO, streamed: String::new(), end: None }
    }

    /// Streams this text first.
    #[must_use]
    pub fn streaming(mut self, text: impl Into<String>) -> Self {
        self.streamed = text.into();
        self
    }

    /// Begins the reply with this text, streamed, as a model does that comments on its calls.
    #[must_use]
    pub fn saying(mut self, text: impl Into<String>) -> Self {
        let text = text.into();
        self.streamed.insert_str(0, &text);
        if let Some(Ok(reply)) = &mut self.end {
            reply.blocks.insert(0, Block::text(text));
        }
        self
    }

    /// Waits this long after each word that it streams, and streams the arguments of its calls too.
    #[must_use]
    pub fn paced(mut self, pace: Duration) -> Self {
        self.pace = pace;
        self
    }

    /// Waits this long first.
    #[must_use]
    pub fn after(mut self, delay: Duration) -> Self {
        self.delay = delay;
        self
    }
}
