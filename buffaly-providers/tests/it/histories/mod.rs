//! Whatever a host and a model do to a session, each request has a history that its server accepts.

mod host;
mod model;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::time::Duration;

use buffaly_core::ErrorKind;
use buffaly_core::model::{Deltas, ModelMessage, ModelRequest, Provider};
use buffaly_core::store::MemoryStore;
use buffaly_core::testing::{Clock, ScriptedProvider, Step};
use host::{Act, Host, World};
use model::{LAST_WORD, Model, Reply};
use proptest::test_runner::{Config, RngSeed};
use proptest::{collection::vec, prelude::*, sample::select};
use serde_json::Value;

use crate::strict;
use crate::support::PROTOCOLS;
use crate::support::Protocol::{self, Chat, Gemini, Messages, Ollama};

#[test]
fn every_request_has_a_valid_history_in_every_protocol() {
    let config = Config { cases: 100, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let reached = RefCell::new(BTreeSet::new());
    proptest!(config, |(first in select(&PROTOCOLS[..]), acts in vec(host::act(), 0..40), replies in vec(model::reply(), 0..30))| {
        let tokio = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build()?;
        reached.borrow_mut().extend(tokio.block_on(play(first, acts, replies)));
    });
    let rare = "call.finished compaction.due entry.excluded entry.redacted imported model.selected reply.failed \
                session.forked session.halted session.stopped turn.recovered";
    for kind in rare.split(' ') {
        assert!(reached.borrow().contains(kind), "no case has a {kind} entry");
    }
}

/// Gives the kinds of entry that the session came to have.
async fn play(protocol: Protocol, acts: Vec<Act>, replies: Vec<Reply>) -> Vec<String> {
    let model = Model::default();
    model.replies.lock().unwrap().extend(replies);
    let world = World { store: MemoryStore::new(), clock: Clock::simulated(), model: model.clone(), protocol };
    let mut host = Host::start(world, "s").await;
    let ended = tokio::time::timeout(Duration::from_secs(1200), direct(&mut host, &model, acts)).await;
    let kinds: Vec<_> = host.entries().await.iter().map(|entry| entry.kind().to_owned()).collect();
    assert!(ended.is_ok(), "the session is stuck after {kinds:?}");

    let asked = std::mem::take(&mut *model.asked.lock().unwrap());
    for request in asked {
        check_request(request).await;
    }
    for (protocol, body) in model.sent.lock().unwrap().iter() {
        let history = body[protocol.history()].as_array().unwrap();
        if let Err(fault) = strict::check(*protocol, history).and(check_order(*protocol, history)) {
            panic!("{protocol:?}: {fault} in {:#}", body[protocol.history()]);
        }
    }
    kinds
}

/// Performs the acts, after which the session must still answer.
async fn direct(host: &mut Host, model: &Model, acts: Vec<Act>) {
    for act in acts {
        // Such as an import during a turn, or the exclusion of what a summary has replaced.
        let may_be_refused = matches!(act, Act::Import(_) | Act::Redact(_) | Act::Exclude(_));
        if let Err(error) = host.perform(act).await {
            assert!(may_be_refused && matches!(error.kind(), ErrorKind::Conflict | ErrorKind::Invalid), "{error}");
        }
    }
    host.session.resume().await.unwrap();
    host.settle().await.unwrap();
    model.replies.lock().unwrap().clear();
    host.session.resume().await.unwrap();
    assert_eq!(host.session.send("And now?").await.unwrap().text, LAST_WORD);
}

/// The contract of [`ModelRequest`], most of which a scripted provider enforces.
async fn check_request(request: ModelRequest) {
    let messages = request.messages.clone();
    let verdict = ScriptedProvider::new([Step::say("")]).respond(request, Deltas::default()).await;
    assert!(verdict.is_ok(), "{verdict:?} in {messages:#?}");
    assert!(matches!(messages.last(), Some(ModelMessage::User(_) | ModelMessage::Result(_))), "{messages:#?}");
}

/// The vendors' rules for a whole history, beside those of [`strict::check`] for calls and results.
fn check_order(protocol: Protocol, history: &[Value]) -> Result<(), &'static str> {
    let ensure = |holds: bool, fault| if holds { Ok(()) } else { Err(fault) };
    let is_models = |message: &Value| {
        ["assistant", "model"].iter().any(|role| message["role"] == *role)
            || ["reasoning", "function_call"].iter().any(|kind| message["type"] == *kind)
    };
    let is_blank = |part: &Value| part["text"].as_str().is_some_and(|text| text.trim().is_empty());
    let mut ids = BTreeSet::new();
    for (at, message) in history.iter().enumerate() {
        let calls = strict::pairing(protocol, message).0;
        let parts = |field: &str| message[field].as_array().cloned().unwrap_or_default();
        let is_fresh = |id: &&Value| id.as_str().is_some_and(|id| !id.is_empty() && ids.insert(id.to_owned()));
        // Gemini pairs a call with its result by name and order.
        ensure(protocol.wire() == Gemini || calls.iter().all(is_fresh), "an id is empty or repeated")?;
        match protocol.wire() {
            Messages | Protocol::Converse => {
                let parts = parts("content");
                ensure(!parts.is_empty() && !parts.iter().any(is_blank), "content is blank")?;
                ensure(
                    parts.last().is_none_or(|last| last["type"] != "thinking" && last["reasoningContent"].is_null()),
                    "a message ends in thinking",
                )?;
            }
            Gemini => {
                ensure(!parts("parts").is_empty(), "a content has no parts")?;
                ensure(!is_models(message) || at > 0 && !is_models(&history[at - 1]), "the model speaks out of turn")?;
            }
            Chat | Ollama => {
                let has_text = message["content"].as_str().is_some_and(|text| !text.trim().is_empty());
                ensure(!is_models(message) || has_text || !calls.is_empty(), "a reply is blank")?;
            }
            _ => {}
        }
    }
    ensure(history.last().is_some_and(|last| !is_models(last)), "the model has the last word")
}
