//! What a front end posts when its copy of the chat differs from the store's.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::site::*;

fn regenerating(id: &str, text: &str) -> Value {
    let mut body = ai_sdk("c1", id, text);
    body["trigger"] = "regenerate-message".into();
    body
}

#[tokio::test(start_paused = true)]
async fn regenerating_uses_the_text_that_the_page_shows_and_refuses_a_message_that_was_replaced() {
    let site = Site::start().await;
    let ann = site.person("user acme ann");
    for (id, text) in [("m1", "One."), ("m2", "Two.")] {
        ann.stream("ai-sdk", Some(ai_sdk("c1", id, text))).await.rest().await;
    }

    let reply = ann.stream("ai-sdk", Some(regenerating("m1", "Edited."))).await.rest().await;

    assert!(json!(reply).to_string().contains("Edited."));
    assert_eq!(ann.try_post("ai-sdk", regenerating("m2", "Two.")).await.0, 409);
    ann.stream("ai-sdk", Some(regenerating("m3", "Never arrived."))).await.rest().await;
    assert_eq!(ann.get("ai-sdk/c1/messages").await["messages"].as_array().unwrap().len(), 4);
}

#[tokio::test(start_paused = true)]
async fn a_message_before_a_clients_instructions_is_sent_and_a_misspelt_edit_approves_nothing() {
    let site = Site::start().await;
    let ann = site.person("owner acme ann");
    let mut body = ag_ui("c1", "m1", "refund {}");
    body["messages"].as_array_mut().unwrap().push(json!({"id": "s", "role": "system", "content": "Be brief."}));
    let call =
        ann.stream("ag-ui", Some(body)).await.rest().await.pop().unwrap()["outcome"]["interrupts"][0]["id"].take();

    let resume = json!([{"interruptId": call, "status": "resolved", "payload": {"approved": true, "edited_args": {}}}]);
    let run =
        ann.stream("ag-ui", Some(json!({"threadId": "c1", "runId": "r", "messages": [], "resume": resume}))).await;

    assert!(run.rest().await.pop().unwrap()["message"].as_str().unwrap().contains("edited_args"));
    assert!(site.refunds.lock().unwrap().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_snapshot_leaves_out_older_files_and_such_a_message_is_regenerated_with_them() {
    let site = Site::start().await;
    let ann = site.person("user acme ann");
    let photo = BASE64_STANDARD.encode([b"\x89PNG\r\n\x1a\n".to_vec(), vec![7; 4 << 20]].concat());
    let source = json!({"type": "data", "value": photo, "mimeType": "image/png"});
    let mut snapshot = Value::Null;
    for id in ["m1", "m2"] {
        let mut body = ag_ui("c1", id, "");
        body["messages"][0]["content"] = json!([{"type": "text", "text": id}, {"type": "image", "source": source}]);
        let events = ann.stream("ag-ui", Some(body)).await.rest().await;
        snapshot = events.into_iter().rfind(|event| event["type"] == "MESSAGES_SNAPSHOT").unwrap();
    }
    assert!(snapshot.to_string().len() < 8 << 20);
    let first = &snapshot["messages"][0];
    assert_eq!(first["content"][1]["source"]["value"], "about:left-out");

    let again = json!({"threadId": "c1", "runId": "again", "messages": [first]});
    let events = ann.stream("ag-ui", Some(again)).await.rest().await;

    let snapshot = events.iter().rfind(|event| event["type"] == "MESSAGES_SNAPSHOT").unwrap();
    assert!(snapshot["messages"][0]["content"][1]["source"] == source);
}

#[tokio::test(start_paused = true)]
async fn every_protocol_says_until_when_a_turn_is_parked_and_only_an_operator_learns_why() {
    let site = Site::start().await;
    let ann = site.person("user acme ann");
    let streams = [
        ("c1", "", ann.send("c1", "Wait.").await),
        ("c2", "/data", ann.stream("ai-sdk", Some(ai_sdk("c2", "m1", "Wait."))).await),
        ("c3", "/value", ann.stream("ag-ui", Some(ag_ui("c3", "m1", "Wait."))).await),
    ];
    for (chat, place, mut stream) in streams {
        let told = loop {
            let event = stream.next().await.unwrap();
            if let Some(retry) = event.pointer(place).filter(|retry| retry["parked"] == true) {
                break retry.clone();
            }
        };
        let status = ann.get(&format!("status?session={chat}")).await;
        assert_eq!((&status["state"], &status["retry"]["at"]), (&json!("waiting"), &told["at"]));
        assert!(!json!([status, told]).to_string().contains("models.internal"));
    }
    let operator = site.person("operator acme root");
    let key = operator.get("sessions").await[0]["key"].take();
    let status = operator.get(&format!("status?session={}", key.as_str().unwrap())).await;
    assert_eq!(status["retry"]["failure"]["message"], "models.internal is used up");
}
