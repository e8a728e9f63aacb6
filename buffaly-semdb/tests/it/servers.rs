//! Embedding servers and the hub, as mocks on loopback.

use std::{
    env, fs,
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    process::Command,
    sync::{Arc, Mutex},
};

use buffaly_core::{ErrorKind, search::Embedder};
use buffaly_semdb::{LocalEmbedder, LocalReranker, RemoteEmbedder};
use serde_json::json;

use crate::support::{World, call};

const POOLING: &str = "1_Pooling/config.json";

/// Answers each request, given as its head and body, with a status line, more headers and a body.
fn serve(answer: impl Fn(&str) -> (String, String) + Send + 'static) -> (String, Arc<Mutex<Vec<String>>>) {
    let (listener, requests) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Mutex<Vec<String>>>::default());
    let (url, seen) = (format!("http://{}", listener.local_addr().unwrap()), Arc::clone(&requests));
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let mut reader = BufReader::new(&stream);
            let head: Vec<_> =
                reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
            let mut request = head.join("\n") + "\n";
            reader.take(length.unwrap_or(0)).read_to_string(&mut request).unwrap();
            let (status, body) = answer(&request);
            seen.lock().unwrap().push(request);
            let length = if status.contains("content-length") {
                String::new()
            } else {
                format!("\r\ncontent-length: {}", body.len())
            };
            let _ = write!(stream, "HTTP/1.1 {status}{length}\r\nconnection: close\r\n\r\n{body}");
        }
    });
    (url, requests)
}

#[tokio::test]
async fn both_protocols_give_vectors_in_the_order_of_the_texts() {
    let (url, requests) = serve(|request| {
        let body = match request.starts_with("POST /api/embed ") {
            true => json!({"embeddings": [[1, 0], [0, 1]]}),
            false => json!({"data": [{"index": 1, "embedding": [0, 1]}, {"index": 0, "embedding": [1, 0]}]}),
        };
        ("200 OK".into(), body.to_string())
    });
    for embedder in
        [RemoteEmbedder::openai(&format!("{url}/v1/?v=2"), "m").api_key("sk-1"), RemoteEmbedder::ollama(&url, "m")]
    {
        assert_eq!(embedder.embed(&["a".into(), "b".into()]).await.unwrap(), [[1.0, 0.0], [0.0, 1.0]]);
        assert_eq!(embedder.embed(&["a".into()]).await.unwrap_err().kind(), ErrorKind::Protocol);
    }
    let first = requests.lock().unwrap().remove(0);
    assert!(first.starts_with("POST /v1/embeddings?v=2 ") && first.contains("authorization: Bearer sk-1"), "{first}");
    assert!(first.contains(r#""input":["a","b"]"#) && first.contains(r#""model":"m""#), "{first}");
}

#[tokio::test]
async fn a_refusal_has_its_kind_and_its_words_but_not_the_key() {
    for (status, kind) in [(401, ErrorKind::Unauthorized), (400, ErrorKind::Invalid), (503, ErrorKind::Unavailable)] {
        let (url, _) = serve(move |_| (format!("{status} X"), "no luck with sk-secret".into()));
        let error = RemoteEmbedder::openai(&url, "m").api_key("sk-secret").embed_query("a").await.unwrap_err();
        assert!(error.kind() == kind && error.to_string().contains("no luck with [key]"), "{error}");
    }
    assert!(RemoteEmbedder::openai("nowhere", "m").embed_query("a").await.unwrap_err().to_string().contains("address"));
}

#[tokio::test]
async fn a_header_is_sent_and_never_shown_and_the_key_outranks_it() {
    let (url, requests) = serve(|_| ("403 X".into(), "team-secret may not use version 1".into()));
    let embedder = RemoteEmbedder::ollama(url.trim_start_matches("http://"), "m").api_key("sk-1");
    let embedder = embedder.header("X-Team", "Token team-secret").header("x-v", "1").header("Authorization", "other");
    let error = embedder.embed_query("a").await.unwrap_err();
    assert!(error.to_string().contains("[key] may not use version 1"), "{error}");
    let request = requests.lock().unwrap().remove(0);
    assert!(request.contains("x-team: Token team-secret") && request.contains("authorization: Bearer sk-1"));
    assert!(!request.contains("other"), "{request}");
}

/// The variables are set for a child process, which runs this same test.
#[tokio::test]
async fn the_environment_names_the_server_and_the_key() {
    const CHILD: &str = "BUFFALY_TEST_EMBEDDER_CHILD";
    if env::var_os(CHILD).is_some() {
        RemoteEmbedder::ollama_from_env("m").embed_query("a").await.unwrap();
        RemoteEmbedder::openai_from_env("m").embed_query("a").await.unwrap();
        return;
    }
    let (url, requests) = serve(|_| ("200 OK".into(), json!({"embeddings": [[1]]}).to_string()));
    let mut child = Command::new(env::current_exe().unwrap());
    child.args(["--exact", "servers::the_environment_names_the_server_and_the_key"]).env(CHILD, "1");
    child.env("OLLAMA_HOST", url.trim_start_matches("http://")).env("OLLAMA_API_KEY", "first");
    assert!(child.env("OPENAI_BASE_URL", &url).env("OPENAI_API_KEY", "second").output().unwrap().status.success());
    let requests = requests.lock().unwrap();
    assert!(requests[0].starts_with("POST /api/embed ") && requests[0].contains("Bearer first"), "{requests:?}");
    assert!(requests[1].starts_with("POST /embeddings ") && requests[1].contains("Bearer second"), "{requests:?}");
}

/// A hub with the BERT model `a/b`, whose tokenizer and weights are junk, and the model `a/gpt`.
/// The tokenizer is announced with this size.
fn hub(tokenizer_bytes: usize) -> (String, Arc<Mutex<Vec<String>>>) {
    let config = json!({
        "model_type": "bert", "hidden_act": "gelu", "hidden_size": 4, "max_position_embeddings": 8, "intermediate_size": 4,
        "num_attention_heads": 1, "num_hidden_layers": 1, "vocab_size": 4, "type_vocab_size": 2, "layer_norm_eps": 1e-12,
    });
    serve(move |request| {
        let (model, rest) = request.split(' ').nth(1).unwrap().split_once("/resolve/").unwrap();
        let (revision, file) = rest.split_once('/').unwrap();
        let commit = if revision == "main" { "c0" } else { revision };
        let body = match (model, file) {
            ("/a/b", "config.json") => config.to_string(),
            ("/a/b", POOLING) => "{}".into(),
            ("/a/gpt", "config.json") => json!({"model_type": "gpt2"}).to_string(),
            ("/a/b" | "/a/gpt", "tokenizer.json" | "model.safetensors") => "junk".into(),
            _ => return ("404 Not Found".into(), String::new()),
        };
        let (tag, bytes) =
            (file.replace('/', "-"), if file == "tokenizer.json" { tokenizer_bytes } else { body.len() });
        let head = format!("200 OK\r\nx-repo-commit: {commit}\r\netag: {tag}\r\ncontent-length: {bytes}");
        (head, if request.starts_with("HEAD") { String::new() } else { body })
    })
}

#[tokio::test]
async fn a_download_that_breaks_off_fails_no_turn_and_is_not_taken_for_a_model() {
    let ((url, requests), cache) = (hub(999), tempfile::tempdir().unwrap());
    let model = |name: &str| LocalEmbedder::new(name).hub(&url).cache(cache.path());
    let world = World::with(|builder| builder.embedder(model("a/b")), |profile| profile).await;
    let result = call(&world.import("s", &["a walrus"]).await, "search_history", json!({"query": "walrus"})).await;
    assert!(result.contains("a walrus") && result.contains("keyword only: the model `a/b`"), "{result}");
    assert!(result.contains("did not deliver tokenizer.json"), "{result}");
    assert_eq!(model("a/b").offline().load().await.unwrap_err().kind(), ErrorKind::NotFound);
    for (name, complaint) in [
        ("a/gpt", "only plain BERT"),
        ("a/absent", "has no config.json for it"),
        ("a/../b", "neither"),
        ("/absent", "has no config"),
    ] {
        let error = model(name).load().await.unwrap_err().to_string();
        assert!(error.contains(complaint), "{error}");
    }
    assert!(!requests.lock().unwrap().iter().any(|request| request.starts_with("GET /a/gpt/resolve/c0/model")));
}

#[tokio::test]
async fn a_model_lies_where_the_hubs_clients_look_and_settings_that_they_left_out_are_fetched() {
    let ((url, requests), cache) = (hub(4), tempfile::tempdir().unwrap());
    let model = || LocalEmbedder::new("a/b").hub(&url).cache(cache.path());
    // Loading gets as far as the junk, and gives the requests that it made.
    let load = async |model: LocalEmbedder| {
        assert_eq!(model.load().await.unwrap_err().kind(), ErrorKind::Corrupt);
        std::mem::take(&mut *requests.lock().unwrap())
    };
    let reports = Arc::<Mutex<Vec<_>>>::default();
    let sink = Arc::clone(&reports);
    let watched = model().on_progress(move |at| sink.lock().unwrap().push((at.done_bytes, at.total_bytes)));
    assert!(load(watched.token("hf_1")).await[0].contains("authorization: Bearer hf_1"));
    assert_eq!(reports.lock().unwrap().last(), Some(&(8, 8)));
    let pooling = cache.path().join("models--a--b/snapshots/c0").join(POOLING);
    assert_eq!(fs::read_to_string(&pooling).unwrap(), "{}");
    assert_eq!(load(model()).await, [""; 0]);

    fs::remove_file(&pooling).unwrap();
    let error = model().offline().load().await.unwrap_err();
    assert!(error.kind() == ErrorKind::NotFound && error.to_string().contains(POOLING), "{error}");
    let reranker = LocalReranker::new("a/b").cache(cache.path()).offline();
    assert_eq!(reranker.load().await.unwrap_err().kind(), ErrorKind::Corrupt);
    load(model()).await;
    assert!(pooling.is_file());
    assert_eq!(load(model().offline()).await, [""; 0]);
}

#[tokio::test]
async fn a_cached_model_stays_at_its_commit_when_the_hub_has_moved_on() {
    let ((url, _), cache) = (hub(4), tempfile::tempdir().unwrap());
    let folder = cache.path().join("models--a--b");
    let (snapshot, reference) = (folder.join("snapshots/a1"), folder.join("refs/main"));
    let model = || LocalEmbedder::new("a/b").hub(&url).cache(cache.path());
    model().load().await.unwrap_err();
    fs::rename(folder.join("snapshots/c0"), &snapshot).unwrap();
    fs::remove_file(snapshot.join(POOLING)).unwrap();
    fs::write(&reference, "a1").unwrap();

    // Loading gets as far as the junk.
    assert_eq!(model().load().await.unwrap_err().kind(), ErrorKind::Corrupt);
    assert_eq!(fs::read_to_string(&reference).unwrap(), "a1");
    assert!(snapshot.join(POOLING).is_file() && !folder.join("snapshots/c0").exists());
}

#[tokio::test]
async fn embeddings_are_charged_once_to_whoever_needed_them_and_go_with_their_tenant() {
    let (url, requests) = serve(|request| {
        let body: serde_json::Value = serde_json::from_str(request.lines().last().unwrap()).unwrap();
        let data = vec![json!({"embedding": [1, 0]}); body["input"].as_array().unwrap().len()];
        ("200 OK".into(), json!({"data": data, "usage": {"prompt_tokens": 50}}).to_string())
    });
    let embedder = RemoteEmbedder::openai(&url, "m").price(2.0);
    let world = World::with(|builder| builder.embedder(embedder), |profile| profile).await;
    world.import("old", &["The zeppelin left."]).await;
    for _ in 0..2 {
        world.semdb.update(&crate::support::all()).await.unwrap();
    }
    world.find("zeppelin").await;
    call(&world.session("new").await, "search_history", json!({"query": "zeppelin"})).await;

    let mut totals = world.runtime.usage("default").by_session().by_model().await.unwrap();
    totals.retain(|total| total.labels.model == "openai:m");
    let charged: Vec<_> = totals.iter().map(|total| (&*total.labels.session, total.counts.requests)).collect();
    assert_eq!(charged, [("", 1), ("new", requests.lock().unwrap().len() as u64 - 2), ("old", 1)]);
    assert_eq!((totals[0].counts.input_tokens, totals[0].counts.microdollars), (50, 100));

    assert!(world.index_holds("zeppelin"));
    world.semdb.purge_tenant(&world.runtime, "default").await.unwrap();
    assert!(!world.index_holds("zeppelin") && world.runtime.all_usage().await.unwrap().is_empty());
}
