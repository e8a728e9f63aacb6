//! Vertex AI's addresses, and Google's credentials.

use std::sync::atomic::{AtomicUsize, Ordering};

use buffaly_core::ErrorKind;
use buffaly_core::model::{Deltas, Describe, Provider, RequestOptions};
use buffaly_providers::Vertex;
use serde_json::{Value, json};

use super::run_apart;
use crate::environment::is_child;
use crate::mock::{Mock, Offline, Reply};
use crate::support::Protocol::{VertexClaude, VertexGemini};
use crate::support::{ask, request, set};

#[tokio::test]
async fn each_location_has_its_host_and_each_publisher_its_route() {
    for (location, host) in [
        ("global", "aiplatform.googleapis.com"),
        ("eu", "aiplatform.eu.rep.googleapis.com"),
        ("us-east5", "us-east5-aiplatform.googleapis.com"),
    ] {
        for (protocol, version, publisher, model, method) in [
            (VertexGemini, "v1beta1", "google", "gemini-2.5-pro", "streamGenerateContent?alt=sse"),
            (VertexClaude, "v1", "anthropic", "claude-haiku-4-5@20251001", "streamRawPredict"),
        ] {
            let transport = Offline::new(protocol.says("a"));
            let provider = Vertex::in_project("a/b", location).api_key("token").transport(transport.clone());
            provider.respond(set(request(), model, RequestOptions::new()), Deltas::default()).await.unwrap();
            assert!(provider.describe(Describe::new(model)).await.unwrap().context_tokens.is_some());
            let sent = transport.requests.lock().unwrap().pop().unwrap();
            let place = format!("projects/a%2Fb/locations/{location}/publishers/{publisher}");
            assert_eq!(sent.uri().to_string(), format!("https://{host}/{version}/{place}/models/{model}:{method}"));
            let body: Value = serde_json::from_slice(sent.body()).unwrap();
            assert_eq!((body.get("model"), body["anthropic_version"].is_string()), (None, protocol == VertexClaude));
        }
    }
    let astray = Vertex::in_project("p", "x.example/").transport(Offline::new(VertexGemini.says("a")));
    assert_eq!(ask(&astray).await.unwrap_err().kind(), ErrorKind::Invalid);
}

#[tokio::test]
async fn a_users_token_is_kept_until_the_server_refuses_it_and_names_who_pays() {
    if is_child() {
        let provider = Vertex::from_env();
        for _ in 0..3 {
            ask(&provider).await.unwrap();
        }
        let error = ask(&provider).await.unwrap_err();
        return assert!(error.kind() == ErrorKind::Unauthorized && !format!("{error:?}").contains("ya29"), "{error}");
    }
    let (issued, asked) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let oauth = Mock::scripted(move |_| {
        let token = format!("ya29.{}", issued.fetch_add(1, Ordering::Relaxed));
        Reply::ok(json!({"access_token": token, "token_type": "Bearer", "expires_in": 3600}).to_string())
    })
    .await;
    let mock = Mock::scripted(move |seen| match asked.fetch_add(1, Ordering::Relaxed) {
        2 | 4.. => Reply::status(401, &seen.headers["authorization"]),
        _ => VertexGemini.says("a"),
    })
    .await;
    let file = tempfile::NamedTempFile::new().unwrap();
    let user = json!({
        "type": "authorized_user", "client_id": "c", "client_secret": "s", "refresh_token": "r",
        "token_uri": oauth.url, "quota_project_id": "payer",
    });
    std::fs::write(&file, user.to_string()).unwrap();
    run_apart(&[
        ("GOOGLE_APPLICATION_CREDENTIALS", file.path().to_str().unwrap()),
        ("GOOGLE_CLOUD_PROJECT", "p"),
        ("GOOGLE_CLOUD_LOCATION", "eu"),
        ("GOOGLE_VERTEX_BASE_URL", &mock.url),
    ])
    .await;
    let tokens: Vec<_> = mock.requests().iter().map(|seen| seen.headers["authorization"].clone()).collect();
    assert_eq!(tokens, [0, 0, 0, 1, 1, 2].map(|n| format!("Bearer ya29.{n}")));
    assert_eq!(mock.last().headers["x-goog-user-project"], "payer");
}
