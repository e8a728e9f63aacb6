//! Histories as strict chat templates accept them.

use buffaly_core::model::{Block, ModelMessage, ModelRequest, RequestOptions, ResultMessage};
use serde_json::{Value, json};

use crate::strict::check_alternation;
use crate::support::Protocol::{self, Chat, Messages, Ollama, Responses};
use crate::support::{call, continued, image, request, result, set};

const NOTE: &str = "[label: Runtime] The Plan changed.";
const NO_REPLY: &str = "(No reply yet.)";

fn user(text: &str) -> ModelMessage {
    ModelMessage::user(text)
}

fn reply(text: &str) -> ModelMessage {
    ModelMessage::assistant(vec![Block::text(text)])
}

fn round(id: &str) -> [ModelMessage; 2] {
    [ModelMessage::assistant(vec![call(id, "look", json!({}))]), result(id, "look")]
}

fn empty(model: &str) -> ModelRequest {
    let mut empty = ModelRequest::new(model, Vec::new());
    empty.context_tokens = request().context_tokens;
    empty
}

async fn sent(protocol: Protocol, model: &str, messages: impl IntoIterator<Item = ModelMessage>) -> Vec<Value> {
    let body = protocol.encode(continued(empty(model), messages)).await.unwrap();
    body[protocol.history()].as_array().unwrap().clone()
}

#[tokio::test]
async fn messages_are_joined_or_parted_so_that_roles_alternate() {
    let noted = format!("a\n\n{NOTE}");
    let opened = format!("{NOTE}\n\na");
    for (messages, expected) in [
        (vec![user("a"), user("b")], vec!["a", NO_REPLY, "b"]),
        (vec![user("a"), user(NOTE)], vec![&noted]),
        (vec![user(NOTE), user("a")], vec![&opened]),
        (vec![user("a"), reply("b"), reply("c"), user("d")], vec!["a", "b\n\nc", "d"]),
        (vec![reply("a"), user("b")], vec!["(The conversation so far follows.)", "a", "b"]),
    ] {
        for protocol in [Chat, Ollama] {
            let history = sent(protocol, "any", messages.clone()).await;
            check_alternation(&history).unwrap();
            assert_eq!(history.iter().map(|message| &message["content"]).collect::<Vec<_>>(), expected);
        }
    }
}

#[tokio::test]
async fn each_request_extends_the_last_whatever_went_unanswered() {
    let mut shown = ResultMessage::new("c", "look", "see");
    shown.attachments.push(image());
    let steps = [
        vec![reply("imported"), user("one")],
        vec![user("after a failure")],
        round("a").into(),
        vec![user("steering")],
        vec![reply("promise"), user(NOTE)],
        vec![user("after another failure"), user(NOTE)],
        round("b").into(),
        vec![user(NOTE)],
        vec![round("c")[0].clone(), ModelMessage::Result(shown)],
        vec![user("after an image")],
        [vec![reply("imported")], round("d").into()].concat(),
    ];
    for protocol in [Chat, Ollama] {
        let (mut messages, mut before) = (Vec::new(), Vec::new());
        for step in steps.clone() {
            messages.extend(step);
            let history = sent(protocol, "devstral", messages.clone()).await;
            check_alternation(&history).unwrap();
            assert!(history.starts_with(&before), "{history:#?}");
            before = history;
        }
    }
}

fn ids(protocol: Protocol, history: &[Value]) -> Vec<String> {
    let (calls, results): (Vec<_>, Vec<_>) = history.iter().map(|one| crate::strict::pairing(protocol, one)).unzip();
    assert_eq!(calls.concat(), results.concat());
    calls.concat().iter().map(|id| id.as_str().unwrap().to_owned()).collect()
}

#[tokio::test]
async fn a_mistral_model_gets_distinct_short_ids_on_any_server() {
    let history =
        |ids: &[&str]| [user("go")].into_iter().chain(ids.iter().flat_map(|id| round(id))).collect::<Vec<_>>();
    let given = ["call_1", "functions.look:0", "é😀", "abcDEF123"];
    for protocol in [Chat, Ollama, Responses, Messages] {
        for model in ["mistralai/Devstral-Small-2507", "Mixtral-8x22B", "ministral-3:8b"] {
            let first = ids(protocol, &sent(protocol, model, history(&given)).await);
            // The model repeats an id that it was shown.
            let all = ids(protocol, &sent(protocol, model, history(&[&given[..], &[&first[0]]].concat())).await);
            assert!(all.iter().all(|id| id.len() == 9 && id.bytes().all(|byte| byte.is_ascii_alphanumeric())));
            assert!(all[..4] == first && first[3] == given[3] && !first.contains(&all[4]), "{all:?}");
        }
        assert_eq!(ids(protocol, &sent(protocol, "qwen3", history(&given[..1])).await), given[..1]);
    }
}

#[tokio::test]
async fn the_vendors_own_protocols_are_fitted_only_for_a_strict_family() {
    let steered = continued(request(), round("a").into_iter().chain([user("steering")]));
    for protocol in [Responses, Messages] {
        for (model, is_fitted) in [("gemma-3-27b", true), ("codestral", true), ("gpt-5", false)] {
            let body = protocol.encode(set(steered.clone(), model, RequestOptions::new())).await.unwrap();
            assert_eq!(body.to_string().contains(NO_REPLY), is_fitted, "{protocol:?} {model}");
        }
    }
    for protocol in [Responses, Messages] {
        let opened = sent(protocol, "gemma", [reply("a"), reply("b"), user("c")]).await;
        assert_eq!(opened.iter().map(|message| &message["role"]).collect::<Vec<_>>(), ["user", "assistant", "user"]);
    }
}
