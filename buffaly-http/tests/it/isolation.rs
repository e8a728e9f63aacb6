//! No route reaches another tenant or user.

use std::collections::BTreeSet;

use axum::{body::Body, http::Request};
use futures::StreamExt;
use serde_json::{Value, json};

use crate::site::*;

const VICTIM: &str = "user:ann:c1";

/// A request to every route, each about this chat and this call.
fn attempts(chat: &str, call: &Value) -> Vec<(String, Option<Value>)> {
    let name = encoded(chat);
    let reads = ["transcript", "status", "state", "updates", "events"].map(|route| format!("{route}?session={name}"));
    let more = [
        "sessions".to_owned(),
        format!("sessions?after={name}"),
        "search?text=zebra".to_owned(),
        format!("search?text=zebra&session={name}"),
        format!("follow?session={name}&id=Myzebraisill&after=0"),
        format!("ai-sdk/{name}/stream"),
        format!("ai-sdk/{name}/messages"),
    ];
    let writes = [
        ("send", json!({"text": "Hello.", "key": "k", "steer": true})),
        ("regenerate", json!({"message": "Myzebraisill", "key": "r"})),
        ("complete", json!({"call": call, "result": "Forged."})),
        ("revoke", json!({"id": call})),
        ("stop", json!({})),
        ("kill", json!({})),
        ("resume", json!({})),
    ];
    let creating = [
        ("sessions", json!({"session": chat})),
        ("ag-ui", json!({"threadId": chat, "runId": "join", "messages": []})),
        ("ai-sdk", ai_sdk(chat, "Myzebraisill", "Hello.")),
        ("ag-ui", ag_ui(chat, "other", "Hello.")),
    ];
    let posts = writes.map(|(route, body)| (format!("{route}?session={name}"), body)).into_iter();
    let posts = posts.chain(approvals(chat, call)).chain(creating.map(|(route, body)| (route.to_owned(), body)));
    reads
        .into_iter()
        .chain(more)
        .map(|route| (route, None))
        .chain(posts.map(|(route, body)| (route, Some(body))))
        .collect()
}

#[tokio::test]
async fn the_attempts_cover_every_route_and_each_needs_a_caller() {
    let site = Site::start().await;
    let document = site.person("user acme ann").get("openapi.json").await;
    let paths = document["paths"].as_object().unwrap().iter();
    let published: BTreeSet<_> = paths
        .flat_map(|(path, methods)| methods.as_object().unwrap().keys().map(move |method| format!("{method} {path}")))
        .collect();

    let mut tried = BTreeSet::new();
    for (route, body) in attempts("c", &Value::Null) {
        let method = if body.is_some() { "post" } else { "get" };
        tried.insert(format!("{method} /{}", route.split('?').next().unwrap().replace("%63", "{id}")));
        for who in [None, Some("nameless")] {
            let request = Request::builder().method(&*method.to_uppercase()).uri(format!("/api/{route}"));
            let request = who.into_iter().fold(request, |request, who| request.header("who", who));
            let (status, body) = outcome(site.respond(request.body(Body::empty()).unwrap()).await).await;
            assert_eq!((status, &body["error"]["kind"]), (401, &json!("unauthorized")), "{route}");
        }
    }
    assert_eq!(tried, published);
}

#[tokio::test]
async fn no_route_reads_or_changes_the_session_of_another_user_or_tenant() {
    let site = Site::start().await;
    let ann = site.person("owner acme ann");
    ann.say("c1", "My zebra is ill.").await;
    let delegate = json!({"name": "clerk", "task": r#"refund {"for": "zebra"}"#});
    let call = ann.say("c1", &format!("delegate {delegate}")).await["calls"][0].take();
    site.runtime.until_idle().await.unwrap();
    assert_eq!(ann.get("search?text=zebra").await["hits"][0]["session"], "c1");
    let (child, session) = (call["child"].as_str().unwrap(), site.runtime.find(("acme", VICTIM)).await.unwrap());
    let before = session.status().await.unwrap();

    let strangers = ["owner acme bob", "owner acme an", "owner acme ann:c1", "owner acme Ann", "member acme ann"];
    for who in strangers.into_iter().chain(["owner globex ann", "operator globex dana"]) {
        for chat in ["c1", VICTIM, child, "n:c1", "../ann:c1", ":c1", &child[VICTIM.len()..]] {
            for (route, body) in attempts(chat, &call["id"]) {
                let body = site.person(who).open(&route, body).await.into_body().into_data_stream();
                // A subscription has no end. It begins with a comment, and then what is stored.
                let length = if route.starts_with("updates") || route.starts_with("events") { 2 } else { usize::MAX };
                let text = body.take(length).map(|chunk| String::from_utf8(chunk.unwrap().into()).unwrap());
                let text = text.collect::<String>().await;
                assert!(!text.replace("Myzebraisill", "").contains("zebra"), "{who} got from {route}: {text}");
            }
        }
    }

    assert_eq!((session.status().await.unwrap(), site.refunds.lock().unwrap().len()), (before, 0));
    assert_eq!(site.person("owner acme ann").get("sessions").await.as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn a_team_shares_the_sessions_under_its_prefix_and_an_operator_sees_the_tenants() {
    let site = Site::start().await;
    site.person("member acme ann").say("plans", "Hello.").await;
    site.person("user acme ann").say("own", "Hello.").await;

    let page = site.person("member acme bob").get("transcript?session=plans").await;
    assert_eq!((&page["items"][2]["user"], &page["items"][2]["text"]), (&json!("ann"), &json!("Hello.")));
    let keys = async |who, route| {
        let listed = site.person(who).get(route).await;
        listed.as_array().unwrap().iter().map(|session| session["key"].as_str().unwrap().to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(keys("member acme bob", "sessions").await, ["plans"]);
    assert_eq!(keys("operator acme dana", "sessions").await, ["team/plans", "user:ann:own"]);
    assert_eq!(keys("operator acme dana", "sessions?limit=1").await, ["team/plans"]);
    assert_eq!(keys("operator acme dana", "sessions?after=team/plans").await, ["user:ann:own"]);
}
