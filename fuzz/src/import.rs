//! Chat logs and exports, into a store in memory.
//!
//! | An input that starts with | Is |
//! |---|---|
//! | `{"buffaly_session"` | An export. It is given the right digest if it has no end line. |
//! | `#` | The outline of an export, in which the bodies are plain JSON for the mutator to reach. |
//! | Anything else | A chat log. |

#![no_main]
#![allow(clippy::unwrap_used, clippy::panic, reason = "a target reports by panicking")]

mod mutator;

use std::time::Duration;

use buffaly_core::chat_log::{self, LoggedMessage};
use buffaly_core::entry::Body;
use buffaly_core::model::{Deltas, ModelReply, ModelRequest, Provider};
use buffaly_core::store::{List, MemoryStore, Store};
use buffaly_core::{ErrorKind, Profile, Result, Runtime, Serve, async_trait};
use libfuzzer_sys::fuzz_target;
use serde_json::json;
use sha2::{Digest, Sha256};

const HEADER: &str = r#"{"buffaly_session":{"version":1,"session":{"tenant":"default","key":"s"},"pool":"p","reader_version":1,"summary":"{}"}}"#;

fuzz_target!(|data: &[u8]| {
    if data.starts_with(br#"{"buffaly_session""#) {
        block_on(restore(&sealed(data)));
    } else if let Some(outline) = data.strip_prefix(b"#") {
        block_on(restore(&sealed(fill_in(&String::from_utf8_lossy(outline)).as_bytes())));
    } else {
        match chat_log::parse(data) {
            Ok(messages) => block_on(import(messages)),
            Err(error) => assert_eq!(error.kind(), ErrorKind::Invalid, "{error}"),
        }
    }
});

fn block_on(work: impl Future<Output = ()>) {
    let tokio = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    tokio.block_on(async { tokio::time::timeout(Duration::from_secs(60), work).await.unwrap() });
}

/// A runtime that runs no session, so that a store changes only when asked to.
async fn idle_runtime(store: &MemoryStore) -> Runtime {
    Runtime::builder(store.clone()).serve(Serve::Nothing).start().await.unwrap()
}

/// What was parsed can be written as a log again, and reaches the timeline word for word.
async fn import(messages: Vec<LoggedMessage>) {
    let plain =
        messages.iter().map(|one| json!({"role": one.role, "content": one.text, "name": one.name, "at": one.at}));
    assert_eq!(chat_log::parse(json!(plain.collect::<Vec<_>>()).to_string().as_bytes()).unwrap(), messages);

    let session = idle_runtime(&MemoryStore::new()).await.session("s", "p").await.unwrap();
    session.import(messages.clone()).await.unwrap();
    let entries = session.timeline().range(buffaly_core::Seq(2)..).await.unwrap();
    assert_eq!(entries.len(), messages.len());
    for (entry, message) in entries.into_iter().zip(messages) {
        let Body::Imported(stored) = entry.body else { panic!("{entry:?}") };
        assert_eq!((stored.role, stored.name, stored.text), (message.role, message.name, message.text));
        assert!(message.at.is_none_or(|at| at == entry.at));
    }
}

/// An export of lines that are each a kind, a turn or `-`, and a body. The kind `mail` makes mail.
fn fill_in(outline: &str) -> String {
    let (mut export, mut seq) = (format!("{HEADER}\n"), 0);
    for (number, line) in outline.lines().enumerate() {
        let [kind, turn, body] = line.splitn(3, ' ').collect::<Vec<_>>()[..] else { continue };
        let (turn, body) = (json!(turn.parse::<u64>().ok()), json!(body));
        export += &if kind == "mail" {
            format!(r#"{{"mail":{{"key":"{number}","body":{body}}}}}"#)
        } else {
            seq += 1;
            let (kind, at) = (json!(kind), json!("2026-01-01T00:00:00.000Z"));
            format!(r#"{{"record":{{"seq":{seq},"turn":{turn},"kind":{kind},"at":{at},"body":{body}}}}}"#)
        };
        export.push('\n');
    }
    export
}

fn sealed(export: &[u8]) -> Vec<u8> {
    if export.windows(5).any(|word| word == br#"{"end"#) {
        return export.to_vec();
    }
    [export, json!({"end": {"sha256": format!("{:x}", Sha256::digest(export))}}).to_string().as_bytes()].concat()
}

/// A restore leaves nothing, or a session that keeps every record, restores again and can be worked on.
async fn restore(export: &[u8]) {
    let store = MemoryStore::new();
    let Some(first) = through(&store, export).await else {
        return assert!(store.list(List::new(1)).await.unwrap().is_empty(), "a failed restore left a session");
    };
    assert_eq!(lines(&first, &["record"]), lines(export, &["record"]));
    let second = through(&MemoryStore::new(), &first).await.unwrap();
    // The header has the time of the restore.
    assert_eq!(lines(&second, &["record", "value", "mail"]), lines(&first, &["record", "value", "mail"]));
    work_on(store).await;
}

/// Restores, opens and exports.
async fn through(store: &MemoryStore, export: &[u8]) -> Option<Vec<u8>> {
    let (runtime, mut again) = (idle_runtime(store).await, Vec::new());
    let session = runtime.restore(export, |id| id).await.ok()?;
    session.status().await.unwrap();
    runtime.export(session.id().clone(), &mut again).await.unwrap();
    Some(again)
}

fn lines(export: &[u8], kinds: &[&str]) -> Vec<serde_json::Value> {
    let all = export.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok());
    all.filter(|line: &serde_json::Value| kinds.iter().any(|kind| line.get(kind).is_some())).collect()
}

/// Entries that no runtime would write may make a session fail, but must not panic or hold up its worker.
async fn work_on(store: MemoryStore) {
    let profile = Profile::new("p").model("fixed:m").builtins(&[]).context_tokens(8000);
    let runtime = Runtime::builder(store).provider(Fixed).profile(profile).start().await.unwrap();
    let Ok(session) = runtime.find("s").await else { return };
    let work = async {
        let _ = (session.recover().await, session.messages(1).await, session.resume().await);
        let _ = (session.send("Go on.").await, session.compact().await);
    };
    let _ = tokio::time::timeout(Duration::from_secs(1), work).await;
    session.status().await.unwrap();
}

struct Fixed;

#[async_trait]
impl Provider for Fixed {
    fn name(&self) -> &str {
        "fixed"
    }

    async fn respond(&self, _: ModelRequest, _: Deltas) -> Result<ModelReply> {
        Ok(ModelReply::text("Done."))
    }
}
