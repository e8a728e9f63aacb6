//! Azure OpenAI's addresses, and tokens of Microsoft Entra.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use buffaly_core::{ErrorKind, Result, async_trait};
use buffaly_providers::Azure;
use buffaly_providers::transport::{Body, Bytes, Request, Response, Transport};
use serde_json::json;

use super::run_apart;
use crate::environment::is_child;
use crate::mock::{Mock, Offline, Reply};
use crate::support::{Protocol, ask};

/// Stands in for Entra, which gives these answers in turn, and for a resource.
#[derive(Default)]
struct Tenant {
    answers: Mutex<VecDeque<Reply>>,
    forms: Mutex<Vec<String>>,
    tokens: Mutex<Vec<String>>,
}

#[async_trait]
impl Transport for Tenant {
    async fn send(&self, request: Request<Bytes>) -> Result<Response<Body>> {
        let reply = if request.uri() == "https://login.invalid/contoso/oauth2/v2.0/token" {
            self.forms.lock().unwrap().push(String::from_utf8(request.body().to_vec()).unwrap());
            self.answers.lock().unwrap().pop_front().unwrap()
        } else {
            self.tokens.lock().unwrap().push(request.headers()["authorization"].to_str().unwrap().into());
            Protocol::Azure.says("a")
        };
        Offline::new(reply).send(request).await
    }
}

fn token(token: &str, seconds: i64) -> Reply {
    let answer =
        json!({"token_type": "Bearer", "access_token": token, "expires_in": seconds, "ext_expires_in": seconds});
    Reply::ok(answer.to_string())
}

fn signed_in(answers: impl IntoIterator<Item = Reply>) -> (Azure, Arc<Tenant>) {
    let tenant = Arc::new(Tenant { answers: Mutex::new(answers.into_iter().collect()), ..Tenant::default() });
    (Azure::new("https://models.invalid").sign_in().transport(tenant.clone()), tenant)
}

const APPLICATION: [(&str, &str); 4] = [
    ("AZURE_TOKEN_CREDENTIALS", "prod"),
    ("AZURE_AUTHORITY_HOST", "https://login.invalid"),
    ("AZURE_TENANT_ID", "contoso"),
    ("AZURE_CLIENT_ID", "app"),
];

#[tokio::test]
async fn an_endpoint_may_have_its_version_or_not_and_a_missing_deployment_is_not_found() {
    let mock = Mock::always(Protocol::Azure.says("a")).await;
    for path in ["", "/", "/openai", "/openai/v1/"] {
        ask(&*Protocol::Azure.at(&format!("{}{path}", mock.url))).await.unwrap();
        assert_eq!(mock.last().target, "/openai/v1/responses");
    }
    let missing = json!({"error": {"code": "DeploymentNotFound", "message": "The API deployment does not exist."}});
    let error = Protocol::Azure.decode(Reply::status(404, missing)).await.unwrap_err();
    assert!(error.kind() == ErrorKind::NotFound && error.to_string().contains("deployment named m"), "{error}");
}

#[tokio::test]
async fn a_token_is_renewed_before_it_ends_and_outlasts_an_outage_of_entra() {
    if !is_child() {
        return run_apart(&[&APPLICATION[..], &[("AZURE_CLIENT_SECRET", "hunter2")]].concat()).await;
    }
    let down = || Reply::status(503, "");
    let (provider, tenant) = signed_in([token("ended", -1), down(), token("ending", 240), down()]);
    let mut outcomes = Vec::new();
    for _ in 0..6 {
        outcomes.push(ask(&provider).await.err().map(|error| error.kind()));
    }
    assert_eq!(outcomes, [None, Some(ErrorKind::Unavailable), None, None, None, None]);
    assert_eq!(
        *tenant.tokens.lock().unwrap(),
        ["ended", "ending", "ending", "ending", "ending"].map(|it| format!("Bearer {it}"))
    );
    assert_eq!(tenant.forms.lock().unwrap().len(), 4, "a failed renewal is not tried again with each request");
    let form = tenant.forms.lock().unwrap()[0].clone();
    assert!(
        form.contains("client_secret=hunter2") && form.contains("cognitiveservices.azure.com%2F.default"),
        "{form}"
    );

    let refusal = json!({"error": "invalid_client", "error_description": "AADSTS7000215: Invalid client secret."});
    let error = ask(&signed_in([Reply::status(401, refusal)]).0).await.unwrap_err();
    assert!(error.kind() == ErrorKind::Unauthorized && error.to_string().contains("AADSTS7000215"), "{error}");
    assert!(!format!("{error:?}").contains("hunter2"));
}

#[tokio::test]
async fn a_workload_identity_reads_its_file_again_for_each_token() {
    if !is_child() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let variable = [("AZURE_FEDERATED_TOKEN_FILE", file.path().to_str().unwrap())];
        return run_apart(&[&APPLICATION[..], &variable].concat()).await;
    }
    let (provider, tenant) = signed_in([token("one", 60), token("two", 60)]);
    for assertion in ["first", "second"] {
        std::fs::write(std::env::var("AZURE_FEDERATED_TOKEN_FILE").unwrap(), assertion).unwrap();
        ask(&provider).await.unwrap();
        assert!(tenant.forms.lock().unwrap().pop().unwrap().contains(&format!("client_assertion={assertion}")));
    }
}

#[tokio::test]
async fn a_managed_identity_is_asked_directly_and_not_through_the_providers_transport() {
    if is_child() {
        let (provider, tenant) = signed_in([]);
        ask(&provider).await.unwrap();
        return assert_eq!(*tenant.tokens.lock().unwrap(), ["Bearer managed"]);
    }
    let answer =
        json!({"access_token": "managed", "expires_on": "32472144000", "token_type": "Bearer", "resource": "r"});
    let service = Mock::always(Reply::ok(answer.to_string())).await;
    run_apart(&[
        ("AZURE_TOKEN_CREDENTIALS", "prod"),
        ("IDENTITY_ENDPOINT", &service.url),
        ("IDENTITY_HEADER", "proof"),
    ])
    .await;
    assert_eq!(service.last().headers["x-identity-header"], "proof");
}
