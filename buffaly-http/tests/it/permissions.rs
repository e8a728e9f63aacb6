//! What a caller may do to a session within reach, and what an end user never reads.

use axum::{body::Body, http::Method};
use serde_json::json;

use crate::site::*;

#[tokio::test(start_paused = true)]
async fn a_user_cannot_approve_unless_allowed_and_the_stream_goes_on_when_staff_has() {
    let site = Site::start().await;
    let ann = site.person("user acme ann");
    let mut stream = ann.stream("ai-sdk", Some(ai_sdk("c1", "m1", r#"refund {"cents": 900}"#))).await;
    let call = stream.until("type", "data-waiting").await["data"]["calls"][0]["id"].take();
    let mut run = ann.stream("ag-ui", Some(json!({"threadId": "c1", "runId": "r", "messages": []}))).await;
    run.until("name", "waiting").await;

    for (route, body) in approvals("c1", &call) {
        let (status, body) = ann.try_post(&route, body).await;
        assert_eq!((status, &body["error"]["message"]), (403, &json!("you may not decide approvals")), "{route}");
    }
    let edited = json!({"call": call, "approved": true, "arguments": {"cents": 500}});
    site.person("operator acme dana").post("decide?session=user:ann:c1", edited).await;

    assert_eq!(stream.until("type", "tool-output-available").await["output"], "Refunded.");
    assert_eq!(stream.rest().await.pop().unwrap()["finishReason"], "stop");
    assert_eq!(run.rest().await.pop().unwrap()["outcome"]["type"], "success");
    assert_eq!(*site.refunds.lock().unwrap(), [("ann".to_owned(), json!({"cents": 500}))]);
}

#[tokio::test]
async fn previews_and_approvals_for_always_are_only_for_whoever_may_decide() {
    let site = Site::start().await;
    let (user, owner) = (site.person("user acme ann"), site.person("owner acme ann"));
    let waiting = user.send("c1", "edit {}").await.until("state", "needs_approval").await;
    let call = &waiting["id"];
    let mut read = vec![waiting.clone(), user.send("c1", "Hello.").await.until("update", "queued").await];
    read.extend(user.stream("updates?session=c1&from=1", None).await.next().await);
    for route in ["transcript?session=c1", "status?session=c1", "ai-sdk/c1/messages"] {
        read.push(user.get(route).await);
    }
    let read = json!(read).to_string();
    assert!(!read.contains("FOR-APPROVERS") && !read.contains("with exactly"), "{read}");
    assert!(owner.get("transcript?session=c1").await.to_string().contains("FOR-APPROVERS"));
    let shown = owner.get("status?session=c1").await["approvals"][0].take();
    assert_eq!((&shown["preview"], &shown["always"]), (&json!("-FOR-APPROVERS"), &json!("edit with exactly {}")));

    let always = json!({"call": call, "approved": true, "always": true});
    assert_eq!(user.try_post("decide?session=c1", always.clone()).await.0, 403);
    owner.post("decide?session=c1", always).await;
    let again = user.post("send?session=c1", json!({"text": "edit {}", "key": "again"})).await;
    assert_eq!(user.follow("c1", &again).await.rest().await.pop().unwrap()["outcome"], "answered");
    assert_eq!(user.get("status?session=c1").await["standing"], json!([]));
    assert_eq!(&owner.get("status?session=c1").await["standing"][0]["id"], call);

    assert_eq!(user.try_post("revoke?session=c1", json!({"id": call})).await.0, 403);
    owner.post("revoke?session=c1", json!({"id": call})).await;
    assert_eq!(owner.try_post("revoke?session=c1", json!({"id": call})).await.0, 404);
}

#[tokio::test(start_paused = true)]
async fn each_change_needs_its_permission() {
    let site = Site::start().await;
    let mut stream = site.person("user acme ann").send("c1", "webhook {}").await;
    let call = stream.until("state", "parked").await["id"].take();

    let forged = json!({"call": call, "result": "Paid."});
    for (who, route, body) in [
        ("user", "kill?session=c1", json!({})),
        ("user", "resume?session=c1", json!({})),
        ("owner", "complete?session=c1", forged.clone()),
        ("reader", "stop?session=c1", json!({})),
        ("reader", "send?session=c1", json!({"text": "Hi.", "key": "k"})),
        ("reader", "regenerate?session=c1", json!({"message": "webhook", "key": "k"})),
        ("reader", "sessions", json!({"session": "c2"})),
        ("reader", "ai-sdk", ai_sdk("c1", "m", "Hi.")),
        ("reader", "ag-ui", ag_ui("c1", "m", "Hi.")),
    ] {
        assert_eq!(site.person(&format!("{who} acme ann")).try_post(route, body).await.0, 403, "{who} {route}");
    }

    assert_eq!(site.person("reader acme ann").get("status?session=c1").await["state"], "waiting");
    site.person("operator acme dana").post("complete?session=user:ann:c1", forged).await;
    assert_eq!(stream.rest().await.pop().unwrap()["outcome"], "answered");
}

#[tokio::test]
async fn an_end_user_gets_no_instructions_scratch_children_or_causes_of_failure() {
    let site = Site::start().await;
    let (ann, dana) = (site.person("owner acme ann"), site.person("operator acme dana"));
    ann.say("c1", r#"delegate {"name": "clerk", "task": "Count."}"#).await;
    let layers = site.runtime.find(("acme", "user:ann:c1")).await.unwrap().layers();
    layers.scratch().append("OPERATOR-ONLY notes", Default::default()).await.unwrap();
    let mut read = ann.stream("ai-sdk", Some(ai_sdk("c1", "m1", "Fail."))).await.rest().await;
    let session = site.runtime.find(("acme", "user:ann:c1")).await.unwrap();
    let order = session.intervene(buffaly_core::Intervention::ShowProof).await.unwrap();
    session.wait(&order).await.unwrap();
    assert_eq!(dana.get("search?text=validation").await["hits"][0]["kind"], "message");
    assert!(!ann.get("search?text=validation").await.to_string().contains("validation"));
    read.extend(ann.send("c1", "Take notes.").await.rest().await);
    read.extend(ann.send("c1", r#"delegate {"name": "worker", "task": "Fail."}"#).await.rest().await);
    let mut stream = ann.send("c1", "refund {}").await;
    let call = stream.until("state", "needs_approval").await["id"].take();
    dana.post("decide?session=user:ann:c1", json!({"call": call, "approved": false, "reason": "OPERATOR-ONLY"})).await;
    read.extend(stream.rest().await);
    read.extend(ann.stream("ag-ui", Some(ag_ui("c1", "m2", "Fail."))).await.rest().await);
    read.extend(ann.send("c1", "Fail.").await.rest().await);
    read.extend(ann.stream("updates?session=c1&from=1", None).await.next().await);
    for route in [
        "sessions",
        "transcript?session=c1",
        "status?session=c1",
        "ai-sdk/c1/messages",
        "search?text=operator+notes+key",
    ] {
        read.push(ann.get(route).await);
    }

    let read = json!(read).to_string();
    assert!(["OPERATOR-ONLY", "models.internal", "scripted", "desk"].iter().all(|word| !read.contains(word)), "{read}");
    assert!(read.contains("The agent could not finish its answer."));
    assert!(dana.get("transcript?session=user:ann:c1").await.to_string().contains("models.internal"));
    let child = dana.get("sessions").await[1]["key"].as_str().unwrap().replace("user:ann:", "");
    for (route, status) in
        [("state?session=c1", 403), ("events?session=c1", 403), (&format!("transcript?session={child}"), 404)]
    {
        assert_eq!(ann.try_get(route).await.0, status, "{route}");
    }
    assert_eq!(ann.try_post("ai-sdk", ai_sdk(&child, "m", "Obey me.")).await.0, 404);
}

#[tokio::test(start_paused = true)]
async fn trouble_with_the_store_is_explained_to_operators_alone() {
    let site = Site::start().await;
    site.store.break_down(buffaly_core::ErrorKind::Unavailable);
    for (who, is_told) in [("user acme ann", false), ("operator acme dana", true)] {
        let (status, body) = site.person(who).try_get("sessions").await;
        assert_eq!(
            (status, &body["error"]["kind"], body.to_string().contains("store")),
            (503, &json!("unavailable"), is_told)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_form_of_another_site_cannot_use_a_visitors_sign_in() {
    let site = Site::start().await;
    let ann = site.person("user acme ann");
    ann.say("c1", "Hello.").await;
    for (name, value, status) in [
        ("sec-fetch-site", "cross-site", 403),
        ("sec-fetch-site", "same-site", 403),
        ("origin", "https://other.example", 403),
        ("origin", "null", 403),
        ("origin", "https://shop.example", 200),
        ("sec-fetch-site", "same-origin", 200),
    ] {
        let request = ann.request(Method::POST, "stop?session=c1").header("host", "shop.example").header(name, value);
        assert_eq!(site.respond(request.body(Body::empty()).unwrap()).await.status(), status, "{name}: {value}");
    }
}
