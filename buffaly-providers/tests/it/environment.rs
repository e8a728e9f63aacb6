//! What the providers take from the environment.
//!
//! Variables belong to the whole process, so each test runs itself again in a child that has them.

use std::{env, thread};

use buffaly_core::model::{Deltas, Provider};
use buffaly_providers::{Anthropic, Ollama, OpenAi, OpenAiChat, ProviderOptions, Service};
use tokio::process::Command;

use crate::mock::Mock;
use crate::support::{Protocol, ask, request};

const CHILD: &str = "BUFFALY_TEST_CHILD";

pub(crate) fn is_child() -> bool {
    env::var_os(CHILD).is_some()
}

pub(crate) async fn run_again_with(variables: &[(&str, &str)]) {
    let test = thread::current().name().unwrap().to_owned();
    let mut child = Command::new(env::current_exe().unwrap());
    for name in ["NO_PROXY", "no_proxy", "http_proxy", "all_proxy", "ALL_PROXY"] {
        child.env_remove(name);
    }
    let output = child.args(["--exact", &test]).env(CHILD, "1").envs(variables.iter().copied()).output().await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
}

#[tokio::test]
async fn the_usual_variables_are_read_and_loopback_ignores_a_proxy() {
    if is_child() {
        ask(&OpenAiChat::from_env()).await.unwrap();
        ask(&Ollama::local()).await.unwrap();
        return;
    }
    let (chat, ollama) = (Mock::always(Protocol::Chat.says("a")).await, Mock::always(Protocol::Ollama.says("a")).await);
    let proxy = Mock::always(Protocol::Chat.says("a")).await;
    run_again_with(&[
        ("OPENAI_BASE_URL", &chat.url.replace("127.0.0.1", "localhost")),
        ("OPENAI_API_KEY", "sk-variable"),
        ("OLLAMA_HOST", ollama.url.trim_start_matches("http://")),
        ("HTTP_PROXY", &proxy.url),
    ])
    .await;
    assert_eq!(chat.last().headers["authorization"], "Bearer sk-variable");
    assert_eq!(ollama.last().target, "/api/chat");
    assert!(proxy.requests().is_empty());
}

#[tokio::test]
async fn each_vendor_has_its_own_variables() {
    if is_child() {
        ask(&OpenAi::from_env()).await.unwrap();
        ask(&*buffaly_providers::for_model("gemini:m").unwrap()).await.unwrap();
        ask(&Anthropic::from_env()).await.unwrap();
        let mut tenants = request();
        tenants.credential = Some("sk-tenant".into());
        Anthropic::from_env().respond(tenants, Deltas::default()).await.unwrap();
        return;
    }
    let serve = |protocol: Protocol| Mock::always(protocol.says("a"));
    let (openai, anthropic, gemini) =
        tokio::join!(serve(Protocol::Responses), serve(Protocol::Messages), serve(Protocol::Gemini));
    run_again_with(&[
        ("OPENAI_BASE_URL", &openai.url),
        ("OPENAI_API_KEY", "sk-openai"),
        ("ANTHROPIC_BASE_URL", &anthropic.url),
        ("ANTHROPIC_API_KEY", " "),
        ("ANTHROPIC_AUTH_TOKEN", "sk-token"),
        ("GOOGLE_GEMINI_BASE_URL", &gemini.url),
        ("GOOGLE_API_KEY", ""),
        ("GEMINI_API_KEY", "sk-gemini"),
    ])
    .await;
    assert_eq!(openai.last().headers["authorization"], "Bearer sk-openai");
    assert_eq!(gemini.last().headers["x-goog-api-key"], "sk-gemini");
    assert_eq!(anthropic.requests()[0].headers["authorization"], "Bearer sk-token");
    let tenants = anthropic.last().headers;
    assert_eq!((&*tenants["x-api-key"], tenants.get("authorization")), ("sk-tenant", None));
}

#[tokio::test]
async fn the_usual_key_goes_to_another_address_but_not_to_a_renamed_provider() {
    if !is_child() {
        return run_again_with(&[
            ("ANTHROPIC_API_KEY", ""),
            ("ANTHROPIC_AUTH_TOKEN", "sk-a"),
            ("GROQ_API_KEY", "sk-a"),
        ])
        .await;
    }
    for (service, protocol) in [("anthropic", Protocol::Messages), ("groq", Protocol::Chat)] {
        let server = Mock::always(protocol.says("a")).await;
        for (name, key) in [(service, Some("Bearer sk-a")), ("office", None)] {
            let mut options = ProviderOptions::default();
            (options.name, options.base_url) = (Some(name.into()), Some(server.url.as_str().into()));
            options.headers.push(("x-team".into(), "billing".into()));
            let provider = Service::named(service).unwrap().provider(options);
            ask(&*provider).await.unwrap();
            let headers = server.last().headers;
            assert_eq!((provider.name(), &*headers["x-team"]), (name, "billing"));
            assert_eq!(headers.get("authorization").map(String::as_str), key);
        }
    }
}

/// The proxy stands in for the remote server, whose name is never looked up.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn plain_http_works_without_certificates_and_https_says_what_is_missing() {
    if is_child() {
        ask(&OpenAiChat::new("http://models.invalid/v1")).await.unwrap();
        let error = ask(&OpenAiChat::new("https://models.invalid/v1")).await.unwrap_err();
        assert!(!error.kind().is_transient() && error.to_string().contains("CA certificates"), "{error}");
        return;
    }
    let proxy = Mock::always(Protocol::Chat.says("a")).await;
    let no_roots = [("SSL_CERT_FILE", "/dev/null"), ("SSL_CERT_DIR", "/dev/null")];
    run_again_with(&[no_roots, [("HTTP_PROXY", &proxy.url), ("HTTPS_PROXY", &proxy.url)]].concat()).await;
    assert_eq!(proxy.last().target, "http://models.invalid/v1/chat/completions");
}
