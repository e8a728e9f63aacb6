//! Getting models from a hub, and choosing the default.

use std::sync::{Arc, Mutex};
use std::{env, fs};

use buffaly_core::{
    ErrorKind,
    model::{Describe, Provider},
};
use buffaly_providers::Local;
use tokio::{process::Command, sync::Notify};

use super::hub::{COMMIT, Fault, Hub};
use super::models::{Model, PLAIN, fixture};
use super::{ask, capped, offline, request, with_tool};

const ID: &str = "acme/tiny";
const BEST: &str = "HuggingFaceTB/SmolLM3-3B";
const QWEN: &str = "Qwen/Qwen3-0.6B";
const SMOL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";

async fn hub() -> Hub {
    Hub::serving(&[(ID, &fixture("qwen3"))]).await
}

fn size(model: &str, file: &str) -> u64 {
    fs::metadata(format!("{}/{file}", fixture(model))).unwrap().len()
}

#[tokio::test]
async fn a_model_is_inspected_before_its_download_which_then_reports_progress() {
    let hub = Hub::serving(&[(ID, &fixture("qwen2"))]).await;
    let reports = Arc::new(Mutex::new(Vec::new()));
    let sink = Arc::clone(&reports);
    let local = hub.provider().on_progress(move |at| sink.lock().unwrap().push((at.done_bytes, at.total_bytes)));

    let model = local.inspect(ID).await.unwrap();
    let large = ["tokenizer.json", "model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"];
    let bytes = large.iter().map(|file| size("qwen2", file)).sum();
    assert_eq!((model.download_bytes, model.info.tools, model.info.context_tokens), (bytes, Some(true), Some(2048)));
    assert!((bytes..2 * bytes).contains(&model.memory_bytes));
    assert!(hub.downloads().is_empty() && reports.lock().unwrap().is_empty());

    let reply = ask(&local, capped(request(ID, "Hi"), 8)).await.unwrap();
    assert_eq!(reply, ask(&offline(), capped(request(&fixture("qwen2"), "Hi"), 8)).await.unwrap());
    let reports = reports.lock().unwrap();
    assert_eq!((reports.first(), reports.last()), (Some(&(0, bytes)), Some(&(bytes, bytes))));
    assert!(reports.is_sorted());
}

#[tokio::test]
async fn a_downloaded_model_lies_where_other_clients_look_and_needs_no_hub() {
    let hub = hub().await;
    hub.provider().load(ID).await.unwrap();
    let folder = hub.cache.path().join("models--acme--tiny");
    assert_eq!(fs::read_to_string(folder.join("refs/main")).unwrap(), COMMIT);
    assert!(folder.join("snapshots").join(COMMIT).join("model.safetensors").is_file());

    hub.state().seen.clear();
    assert_eq!(hub.provider().inspect(ID).await.unwrap().download_bytes, 0);
    hub.provider().load(&format!("{ID}@{COMMIT}")).await.unwrap();
    hub.provider().offline().load(ID).await.unwrap();
    assert_eq!(hub.provider().offline().load("acme/other").await.unwrap_err().kind(), ErrorKind::NotFound);
    assert!(hub.state().seen.is_empty());
}

#[tokio::test]
async fn sessions_and_providers_that_start_together_download_once() {
    let hub = hub().await;
    let (local, other) = (hub.provider(), hub.provider());
    let hello = || capped(request(ID, "Hello"), 1);
    let (a, b, _) = tokio::try_join!(ask(&local, hello()), ask(&local, hello()), ask(&other, hello())).unwrap();
    assert_eq!(hub.downloads().len(), 1);
    // They share one loaded model, or the second could not have found the first's tokens.
    assert!(a.usage.cached_tokens.max(b.usage.cached_tokens) > Some(0));
}

#[tokio::test]
async fn a_download_that_was_cut_off_goes_on_where_it_was() {
    let (whole, half) = (size("qwen3", "model.safetensors"), size("qwen3", "model.safetensors") / 2);
    for second in [None, Some(Fault::IgnoreRange)] {
        let hub = hub().await;
        hub.state().fault = Some(Fault::CutOff);
        assert_eq!(hub.provider().load(ID).await.unwrap_err().kind(), ErrorKind::Unavailable);
        assert_eq!(hub.provider().inspect(ID).await.unwrap().download_bytes, whole - half);
        hub.state().fault = second;
        hub.provider().load(ID).await.unwrap();
        assert_eq!(hub.downloads(), [None, Some(format!("bytes={half}-"))]);
    }
}

#[tokio::test]
async fn a_dropped_download_is_taken_up_by_the_next_request() {
    let (hub, stalled) = (hub().await, Arc::new(Notify::new()));
    hub.state().fault = Some(Fault::Stall);
    let (signal, half) = (Arc::clone(&stalled), size("qwen3", "model.safetensors") / 2);
    let stall = size("qwen3", "tokenizer.json") + half;
    let local = hub.provider().on_progress(move |at| {
        if at.done_bytes == stall {
            signal.notify_one();
        }
    });
    tokio::select! {
        loaded = local.load(ID) => panic!("{loaded:?}"),
        () = stalled.notified() => {}
    }
    local.load(ID).await.unwrap();
    assert_eq!(hub.downloads(), [None, Some(format!("bytes={half}-"))]);
}

#[tokio::test]
async fn weights_that_fail_their_checksum_are_not_kept() {
    let hub = hub().await;
    hub.state().fault = Some(Fault::Garble);
    let error = hub.provider().load(ID).await.unwrap_err();
    assert!(error.kind().is_transient() && error.to_string().contains("checksum"), "{error}");
    hub.provider().load(ID).await.unwrap();
    assert_eq!(hub.downloads(), [None, None]);
}

#[tokio::test]
async fn a_request_that_will_be_refused_downloads_no_weights() {
    let model = Model::saying(PLAIN, &["Yes"]);
    let hub = Hub::serving(&[(ID, model.name())]).await;
    assert_eq!(ask(&hub.provider(), with_tool(request(ID, "Hi"))).await.unwrap_err().kind(), ErrorKind::Invalid);
    assert!(hub.downloads().is_empty());
}

#[tokio::test]
async fn the_token_goes_only_to_the_hub_and_is_never_shown() {
    let hub = hub().await;
    let local = hub.provider().token("hf_secret");
    local.load(ID).await.unwrap();
    for seen in &hub.state().seen {
        let expected = (!seen.path.starts_with("/storage/")).then_some("Bearer hf_secret");
        assert_eq!(seen.headers.get("authorization").map(String::as_str), expected, "{seen:?}");
    }
    assert!(!format!("{local:?}").contains("hf_secret"));
}

#[tokio::test]
async fn the_hubs_answers_are_classified() {
    use ErrorKind::{NotFound, Protocol, RateLimited, Unauthorized, Unavailable};
    let hub = hub().await;
    for (status, kind) in
        [(401, Unauthorized), (404, NotFound), (429, RateLimited), (503, Unavailable), (200, Protocol)]
    {
        hub.state().status = Some(status);
        let error = hub.provider().inspect(ID).await.unwrap_err();
        assert!(error.kind() == kind && error.to_string().contains(&hub.address), "{status}: {error}");
        assert_eq!(hub.provider().describe(Describe::new(ID)).await.is_ok(), kind.is_transient());
    }
    hub.state().status = None;
    hub.state().commit = Some("../elsewhere");
    assert_eq!(hub.provider().inspect(ID).await.unwrap_err().kind(), Protocol);
}

#[tokio::test]
async fn the_default_calls_tools_where_the_hub_serves_it() {
    let hub = Hub::serving(&[(QWEN, &fixture("qwen3")), (SMOL, &fixture("llama3"))]).await;
    hub.provider().load(SMOL).await.unwrap();
    let model = hub.provider().choose_default().await.unwrap();
    assert_eq!((&*model.name, model.info.tools, model.notice), (QWEN, Some(true), None));
    hub.provider().load(QWEN).await.unwrap();
    assert_eq!(hub.provider().offline().choose_default().await.unwrap().name, QWEN);
}

#[tokio::test]
async fn the_default_is_the_best_model_served_and_in_an_outage_the_best_on_disk() {
    let hub = Hub::serving(&[(BEST, &fixture("smollm3")), (QWEN, &fixture("qwen3")), (SMOL, &fixture("llama3"))]).await;
    for name in [QWEN, SMOL] {
        hub.provider().load(name).await.unwrap();
    }
    let model = hub.provider().choose_default().await.unwrap();
    assert_eq!((&*model.name, model.info.tools, model.notice), (BEST, Some(true), None));
    assert!(model.download_bytes > 0);
    hub.state().status = Some(503);
    assert_eq!(hub.provider().choose_default().await.unwrap().name, QWEN);
}

#[tokio::test]
async fn the_weak_model_stands_in_with_a_notice_and_in_an_outage_only_from_disk() {
    let weak = Model::saying(PLAIN, &["Yes"]);
    let hub = Hub::serving(&[(SMOL, weak.name())]).await;
    let model = hub.provider().choose_default().await.unwrap();
    assert_eq!((&*model.name, model.info.tools), (SMOL, Some(false)));
    assert!(model.notice.unwrap().contains("weak"));

    hub.state().status = Some(503);
    assert_eq!(hub.provider().choose_default().await.unwrap_err().kind(), ErrorKind::Unavailable);
    hub.state().status = None;
    hub.provider().load(SMOL).await.unwrap();
    hub.state().status = Some(503);
    assert_eq!(hub.provider().choose_default().await.unwrap().name, SMOL);
    assert_eq!(hub.provider().offline().choose_default().await.unwrap().name, SMOL);
}

/// The variables are set for a child process, which runs this same test.
#[tokio::test]
async fn the_environment_names_the_hub_the_cache_and_the_token() {
    const CHILD: &str = "BUFFALY_TEST_HUB_CHILD";
    if env::var_os(CHILD).is_some() {
        return Local::new().load(ID).await.unwrap();
    }
    let hub = hub().await;
    let run = async |variable: (&str, &str)| {
        let mut child = Command::new(env::current_exe().unwrap());
        child.args(["--exact", "local::downloads::the_environment_names_the_hub_the_cache_and_the_token"]);
        child.env(CHILD, "1").env("HF_ENDPOINT", &hub.address).env("HF_HOME", hub.cache.path());
        child.env_remove("HF_HUB_CACHE").env_remove("HF_HUB_OFFLINE").env(variable.0, variable.1);
        child.output().await.unwrap().status.success()
    };
    assert!(!run(("HF_HUB_OFFLINE", "1")).await && hub.state().seen.is_empty());
    assert!(run(("HF_TOKEN", "hf_env")).await);
    assert_eq!(hub.state().seen[0].headers["authorization"], "Bearer hf_env");
    assert!(hub.cache.path().join("hub/models--acme--tiny/refs/main").is_file());
}
