//! The plain routes, for someone who may use them.

use axum::{body::Body, http::Method};
use buffaly_core::Cron;
use serde_json::{Value, json};

use crate::site::*;

const GIF: &str = "data:image/gif;base64,R0lGODlhAQABAAAAADs=";

#[tokio::test(start_paused = true)]
async fn a_message_is_sent_once_followed_edited_and_regenerated() {
    let site = Site::start().await;
    let ann = site.person("user acme ann");
    let text = "One\n\ndata: {\"update\": \"end\"}\r\n\u{2028}<script>";
    ann.post("sessions", json!({"session": "c1"})).await;
    let draft = json!({"text": text, "key": "m1", "attachments": [GIF]});
    let receipt = ann.post("send?session=c1", draft.clone()).await;
    assert_eq!(ann.post("send?session=c1", draft).await, receipt);
    let updates = ann.follow("c1", &receipt).await.rest().await;
    assert_eq!(updates.iter().filter(|update| update["update"] == "end").count(), 1);
    let page = ann.get("transcript?session=c1").await;
    assert_eq!(
        (&page["items"][2]["text"], &page["items"][2]["attachments"][0]["media_type"]),
        (&json!(text), &json!("image/gif"))
    );

    let edit = ann.post("send?session=c1", json!({"text": "Two.", "key": "e1", "replaces": "m1"})).await;
    ann.follow("c1", &edit).await.rest().await;
    let again = ann.post("regenerate?session=c1", json!({"message": "m1", "key": "r1"})).await;
    ann.follow("c1", &again).await.rest().await;

    let items = ann.get("transcript?session=c1").await["items"].take();
    assert_eq!(
        (items.as_array().unwrap().len(), &items[1]["text"], &items[2]["id"]),
        (3, &json!("You said: Two."), &json!("m1"))
    );
}

#[tokio::test(start_paused = true)]
async fn a_user_runs_a_tool_of_their_own_and_stops_a_turn() {
    let site = Site::start().await;
    let ann = site.person("user acme ann");
    ann.post("sessions", json!({"session": "c1"})).await;
    let tools = json!([{"name": "locate", "description": "Finds the user.", "parameters": {"type": "object"}}]);
    let receipt = ann.post("send?session=c1", json!({"text": "locate {}", "key": "m1", "tools": tools})).await;
    let call = ann.follow("c1", &receipt).await.rest().await.pop().unwrap()["calls"][0]["id"].take();
    for _ in 0..2 {
        ann.post("complete?session=c1", json!({"call": call, "result": "Lisbon"})).await;
    }
    assert!(json!(ann.follow("c1", &receipt).await.rest().await).to_string().contains("You said: Lisbon"));

    let mut stream = ann.send("c1", "Hang.").await;
    stream.until("update", "delta").await;
    ann.post("stop?session=c1", json!({})).await;
    assert_eq!(stream.rest().await.pop().unwrap()["outcome"], "stopped");
}

#[tokio::test(start_paused = true)]
async fn the_subscription_brings_a_schedules_turn_ends_in_time_and_goes_on_from_its_last_event() {
    let site = Site::with(|limits| limits.subscription = std::time::Duration::from_secs(90)).await;
    let ann = site.person("user acme ann");
    ann.say("c1", "One.").await;
    ann.say("c1", "Two.").await;
    let mut stream = ann.stream("updates?session=c1", None).await;
    assert_eq!(stream.next().await.unwrap()["items"][0]["text"], "Two.");
    assert_eq!(stream.next().await, None);

    ann.say("c1", "Three.").await;
    let request = ann.request(Method::GET, "updates?session=c1").header("last-event-id", &stream.id);
    let mut stream = Stream::of(site.respond(request.body(Body::empty()).unwrap()).await);
    let items = stream.next().await.unwrap()["items"].take();
    assert_eq!([&items[0]["text"], &items[3]["text"]], ["Two.", "Three."]);

    let session = site.runtime.find(("acme", "user:ann:c1")).await.unwrap();
    session.schedule("tick", Cron::new("* * * * *", "UTC").unwrap(), "Tick.".into()).await.unwrap();
    assert_eq!(stream.until("text", "Tick.").await["origin"]["schedule"]["name"], "tick");
}

#[tokio::test(start_paused = true)]
async fn bad_requests_get_typed_errors_that_name_the_cause_and_store_nothing() {
    let site = Site::start().await;
    let ann = site.person("owner acme ann");
    ann.say("c1", "Hello.").await;
    let file = |url: &str| json!({"id": "new", "messages": [{"id": "m", "role": "user", "parts": [{"type": "file", "url": url}]}]});
    let call = "7-0-0123456789abcdef";
    for (route, body, status, cause) in [
        ("sessions", Some(json!({"session": " "})), 400, "is empty"),
        ("sessions", Some(json!({"session": "a/b"})), 400, "cannot contain /"),
        ("sessions", Some(json!({"session": "x".repeat(600)})), 400, "the limit is 512"),
        ("send", Some(json!({"text": "Hi.", "key": "1"})), 400, "missing field `session`"),
        ("send?session=nobody", Some(json!({"text": "Hi.", "key": "1"})), 404, "nobody"),
        ("send?session=c1", Some(json!({"text": "Other.", "key": "Hello"})), 409, "another message"),
        ("send?session=c1", Some(json!({"text": "Hi.", "key": "1", "replaces": "none"})), 404, "no user's message"),
        ("decide?session=c1", Some(json!({"call": call, "approved": true, "args": {}})), 422, "unknown field `args`"),
        ("ai-sdk", Some(json!({"id": "new", "messages": []})), 400, "has no message"),
        ("ai-sdk", Some(ai_sdk("new", "m", " ")), 400, "is empty"),
        ("ai-sdk", Some(file("https://files.example/a.png")), 400, "data: URL"),
        ("ai-sdk", Some(file("data:text/plain,hello")), 400, "not a PNG"),
        (
            "ai-sdk",
            Some(json!({"id": "new", "messages": [{"id": "m", "role": "system", "parts": []}]})),
            400,
            "the user's",
        ),
        ("ag-ui", Some(json!({"threadId": "new"})), 422, "missing field `runId`"),
        ("ag-ui", Some(ag_ui("new", "m", "")), 400, "is empty"),
        ("transcript?session=c1&limit=5000", None, 400, "1 to 1000"),
        ("follow?session=c1&id=none&after=0", None, 404, "no message none"),
        ("kill?session=c1", None, 405, "another method"),
        ("nothing", None, 404, "no such route"),
    ] {
        let (got, body) = outcome(ann.open(route, body).await).await;
        let error = &body["error"];
        assert!(
            got == status && error["kind"].is_string() && error["message"].to_string().contains(cause),
            "{route}: {got} {body}"
        );
    }
    assert_eq!(ann.get("sessions").await.as_array().unwrap().len(), 1);
    assert_eq!(ann.get("transcript?session=c1").await["items"].as_array().unwrap().len(), 3);
}

#[tokio::test]
async fn every_reference_of_the_openapi_document_leads_to_a_schema() {
    fn references<'a>(value: &'a Value, found: &mut Vec<&'a str>) {
        found.extend(value["$ref"].as_str());
        let children = value
            .as_object()
            .into_iter()
            .flat_map(|fields| fields.values())
            .chain(value.as_array().into_iter().flatten());
        children.for_each(|child| references(child, found));
    }
    let site = Site::start().await;
    let (document, mut found) = (site.person("user acme ann").get("openapi.json").await, Vec::new());
    references(&document, &mut found);
    assert!(found.contains(&"#/components/schemas/Update"));
    assert!(found.iter().all(|reference| document.pointer(&reference[1..]).is_some()), "{found:?}");
}
