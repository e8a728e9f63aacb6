//! AWS's credentials: where they come from, and their renewal.

use std::sync::atomic::{AtomicUsize, Ordering};

use buffaly_core::ErrorKind;
use buffaly_core::model::{Deltas, Provider};
use buffaly_providers::Bedrock;
use serde_json::json;

use super::run_apart;
use crate::environment::is_child;
use crate::mock::{Mock, Offline, Reply};
use crate::support::Protocol::Converse;
use crate::support::{ask, request};

pub(super) const KEYS: &str = r#"{
  "AccessKeyId": "AKIDTENANT", "SecretAccessKey": "tenant/secret+key", "SessionToken": "tenant-session"
}"#;

/// The access key and the region that each request was signed with.
fn signers(mock: &Mock) -> Vec<String> {
    let signer = |header: &str| {
        let scope: Vec<_> = header.strip_prefix("AWS4-HMAC-SHA256 Credential=").unwrap().split('/').collect();
        format!("{} {}", scope[0], scope[2])
    };
    mock.requests().iter().map(|seen| signer(&seen.headers["authorization"])).collect()
}

#[tokio::test]
async fn a_tenants_keys_sign_its_request_and_never_show() {
    let mock =
        Mock::scripted(|seen| Reply::status(403, json!({"message": seen.headers["x-amz-security-token"]}))).await;
    let provider = Bedrock::in_region("eu-west-1").base_url(&mock.url).api_key("host-key");
    for (keys, kind) in [
        (KEYS, ErrorKind::Unauthorized),
        (r#"{"SecretAccessKey": "tenant/secret"}"#, ErrorKind::Invalid),
        (r#"{"AccessKeyId": "A\nB", "SecretAccessKey": "tenant/secret"}"#, ErrorKind::Invalid),
    ] {
        let mut tenants = request();
        tenants.credential = Some(keys.into());
        let error = provider.respond(tenants, Deltas::default()).await.unwrap_err();
        assert!(error.kind() == kind && !format!("{error:?}").contains("tenant"), "{error:?}");
    }
    assert!(!mock.requests().is_empty() && signers(&mock).iter().all(|signer| signer == "AKIDTENANT eu-west-1"));
}

#[tokio::test]
async fn the_region_is_part_of_the_address_and_an_address_of_aws_names_its_own() {
    let transport = Offline::new(Converse.says("a"));
    let at = |region| Bedrock::in_region(region).api_key(KEYS).transport(transport.clone());
    ask(&at("eu-west-1")).await.unwrap();
    ask(&at("eu-west-1").base_url("https://vpce-1.bedrock-runtime.us-west-2.vpce.amazonaws.com")).await.unwrap();
    assert_eq!(ask(&at("x.example/")).await.unwrap_err().kind(), ErrorKind::Invalid);
    let [first, second] = &transport.requests.lock().unwrap()[..] else { panic!("not two requests") };
    assert_eq!(first.uri().host(), Some("bedrock-runtime.eu-west-1.amazonaws.com"));
    assert!(second.headers()["authorization"].to_str().unwrap().contains("/us-west-2/bedrock/aws4_request"));
}

#[tokio::test]
async fn a_profile_gives_the_region_and_keys_and_is_read_again_after_a_refusal() {
    if is_child() {
        let provider = Bedrock::from_env();
        ask(&provider).await.unwrap();
        let file = std::env::var("AWS_CONFIG_FILE").unwrap();
        std::fs::write(&file, std::fs::read_to_string(&file).unwrap().replace("AKIDOLD", "AKIDNEW")).unwrap();
        ask(&provider).await.unwrap();
        return;
    }
    let count = AtomicUsize::new(0);
    let mock = Mock::scripted(move |_| match count.fetch_add(1, Ordering::Relaxed) {
        1 => Reply::status(403, json!({"message": "The security token included in the request is expired"})),
        _ => Converse.says("a"),
    })
    .await;
    let file = tempfile::NamedTempFile::new().unwrap();
    let profile = "[profile work]\nregion = eu-north-1\naws_access_key_id = AKIDOLD\naws_secret_access_key = s\n";
    std::fs::write(&file, profile).unwrap();
    let file = file.path().to_str().unwrap();
    run_apart(&[("AWS_CONFIG_FILE", file), ("AWS_PROFILE", "work"), ("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", &mock.url)])
        .await;
    assert_eq!(signers(&mock), ["AKIDOLD eu-north-1", "AKIDOLD eu-north-1", "AKIDNEW eu-north-1"]);
}

#[tokio::test]
async fn a_containers_credentials_are_renewed_when_they_end_and_kept_until_then() {
    if is_child() {
        let provider = Bedrock::from_env();
        for _ in 0..3 {
            ask(&provider).await.unwrap();
        }
        return;
    }
    let count = AtomicUsize::new(0);
    let roles = Mock::scripted(move |_| {
        let n = count.fetch_add(1, Ordering::Relaxed);
        let end = if n == 0 { "2001-01-01T00:00:00Z" } else { "2999-01-01T00:00:00Z" };
        let keys = json!({"AccessKeyId": format!("AKID{n}"), "SecretAccessKey": "s", "Token": "t", "Expiration": end});
        Reply::ok(keys.to_string())
    })
    .await;
    let mock = Mock::always(Converse.says("a")).await;
    run_apart(&[
        ("AWS_REGION", "us-east-2"),
        ("AWS_CONTAINER_CREDENTIALS_FULL_URI", &roles.url),
        ("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", &mock.url),
    ])
    .await;
    assert_eq!(signers(&mock), ["AKID0 us-east-2", "AKID1 us-east-2", "AKID1 us-east-2"]);
}
