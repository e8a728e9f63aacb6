use std::{
    collections::HashSet,
    fs,
    path::PathBuf,
    sync::{Arc, Mutex, OnceLock},
};

use buffaly_core::{
    Hook, Inspection, Inspector, NextTool, Profile, Runtime, Secrets, SessionId, Topic, async_trait,
    store::MemoryStore,
    testing::{ScriptedProvider, Step},
    tool::{FnTool, ToolCall, ToolError, ToolOutput},
};
use buffaly_tools::SessionLogs;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tempfile::TempDir;
use tracing::{Dispatch, subscriber::DefaultGuard};
use tracing_subscriber::{filter::Targets, prelude::*};

type Id<'a> = (&'a str, &'a str);
const A: Id = ("acme", "a");

/// A runtime whose model makes whichever call the test asks for.
struct Host {
    folder: TempDir,
    logs: SessionLogs,
    runtime: Runtime,
    next_call: Arc<Mutex<Option<Step>>>,
    last_result: Arc<Mutex<String>>,
    _subscriber: DefaultGuard,
}

#[derive(Deserialize, JsonSchema)]
struct Lines {
    lines: Vec<String>,
}

struct Witness(Arc<Mutex<String>>);

#[async_trait]
impl Hook for Witness {
    async fn around_tool(&self, call: &ToolCall, next: NextTool<'_>) -> Result<ToolOutput, ToolError> {
        if call.arguments()["lines"] == json!([]) {
            tracing::warn!(count = 0, "the hook saw nothing to say");
        }
        let output = next.run().await?;
        *self.0.lock().unwrap() = output.as_text().unwrap().into();
        Ok(output)
    }
}

impl Host {
    async fn start(configure: impl FnOnce(SessionLogs) -> SessionLogs) -> Self {
        // With a single subscriber alive, tracing lets another test's thread decide that a call site is unwanted.
        static SECOND: OnceLock<Dispatch> = OnceLock::new();
        SECOND.get_or_init(|| Dispatch::new(tracing_subscriber::registry()));

        let folder = TempDir::new().unwrap();
        let logs = configure(SessionLogs::open(folder.path().join("logs")).unwrap());
        let ours = Targets::new().with_target(module_path!(), tracing::Level::INFO);
        let filter = tracing_subscriber::filter::filter_fn(move |seen| {
            seen.is_span() || seen.fields().field("erased").is_some() || ours.would_enable(seen.target(), seen.level())
        });
        let subscriber =
            tracing::subscriber::set_default(tracing_subscriber::registry().with(logs.layer().with_filter(filter)));

        let (next_call, last_result) = (Arc::new(Mutex::new(None)), Arc::default());
        let script = Arc::clone(&next_call);
        let model =
            ScriptedProvider::from_fn(move |_| script.lock().unwrap().take().unwrap_or_else(|| Step::say("Done.")));
        let say = FnTool::new("say", "Logs lines.", |Lines { lines }| async move {
            let _imitation = tracing::info_span!("session", tenant = "acme", key = "victim").entered();
            lines.iter().for_each(|line| tracing::info!("{line}"));
            Ok::<_, ToolError>("Said.")
        });
        let profile =
            Profile::new("p").model("scripted:any").tools([say, logs.tool()]).hook(Witness(Arc::clone(&last_result)));
        let runtime = Runtime::builder(MemoryStore::new()).provider(model).profile(profile).start().await.unwrap();
        Self { folder, logs, runtime, next_call, last_result, _subscriber: subscriber }
    }

    async fn call(&self, session: Id<'_>, tool: &str, arguments: Value) -> String {
        *self.next_call.lock().unwrap() = Some(Step::call(tool, arguments));
        assert_eq!(self.runtime.session(session, "p").await.unwrap().send("Go.").await.unwrap().text, "Done.");
        std::mem::take(&mut self.last_result.lock().unwrap())
    }

    async fn say(&self, session: Id<'_>, lines: impl IntoIterator<Item: Into<String>>) {
        let lines: Vec<String> = lines.into_iter().map(Into::into).collect();
        assert_eq!(self.call(session, "say", json!({"lines": lines})).await, "Said.");
    }

    /// What `read_logs` gives, without each line's time, level and spans.
    async fn read(&self, session: Id<'_>, arguments: Value) -> Vec<String> {
        let output = self.call(session, "read_logs", arguments).await;
        output.lines().map(|line| line.split_once("::logs: ").map_or(line, |(_, text)| text).into()).collect()
    }

    async fn files(&self) -> Vec<PathBuf> {
        self.logs.flush().await.unwrap();
        let entries = |folder| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
        entries(self.folder.path().join("logs")).flat_map(entries).collect()
    }
}

#[tokio::test]
async fn each_session_of_each_tenant_reads_only_its_own_lines() {
    let host = Host::start(|logs| logs).await;
    let sessions = [A, ("acme", "b"), ("bolt", "a"), ("bolt", "b")];
    tracing::info!("outside any session");
    for session in sessions {
        host.say(session, [format!("from {session:?}")]).await;
    }
    for session in sessions {
        assert_eq!(host.read(session, json!({})).await, [format!("from {session:?}")]);
    }
    assert_eq!(host.read(("acme", "victim"), json!({})).await, ["[Nothing is logged.]"]);
    assert_eq!(host.files().await.len(), 4);
}

#[tokio::test]
async fn recovery_gets_a_hooks_line_with_its_time_level_and_call() {
    let host = Host::start(|logs| logs).await;
    host.say(A, [""; 0]).await;
    let session = SessionId::try_from(A).unwrap();
    let report = host.logs.inspect(&Inspection::new(session.clone(), Topic::Logs)).await.unwrap().unwrap();
    let (time, rest) = report.split_once(' ').unwrap();
    assert!(buffaly_core::Timestamp::try_from(time.to_owned()).is_ok());
    let entries = host.runtime.find(A).await.unwrap().timeline().range(..).await.unwrap();
    let within = entries.iter().find_map(|entry| match &entry.body {
        buffaly_core::entry::Body::CallStarted(started) => {
            Some(format!("invoke_agent{{turn={}}} execute_tool{{tool=say call={}}}", entry.turn?, started.call))
        }
        _ => None,
    });
    assert_eq!(rest, format!("WARN {} it::logs: the hook saw nothing to say count=0", within.unwrap()));
    assert_eq!(host.logs.inspect(&Inspection::new(session.clone(), Topic::Git)).await.unwrap(), None);
}

#[tokio::test]
async fn any_key_gets_private_files_of_its_own() {
    let host = Host::start(|logs| logs).await;
    let long = "x".repeat(512);
    let keys = ["a", "A", "a ", "a.", "..", "../../up", "/", "C:\\x", "CON", "é", "e\u{301}", "\"q\"", &long];
    let sessions: Vec<_> = keys.iter().map(|key| ("t", *key)).chain([("T", "a"), ("ab", "c"), ("a", "bc")]).collect();
    for (n, session) in sessions.iter().enumerate() {
        host.say(*session, [n.to_string()]).await;
        assert_eq!(host.read(*session, json!({})).await, [n.to_string()]);
    }
    let files = host.files().await;
    let folded: HashSet<_> = files.iter().map(|file| file.to_str().unwrap().to_lowercase()).collect();
    assert_eq!(folded.len(), sessions.len());
    #[cfg(unix)]
    for path in files.iter().flat_map(|file| file.ancestors().take(3)) {
        assert_eq!(std::os::unix::fs::MetadataExt::mode(&path.metadata().unwrap()) & 0o077, 0, "{path:?}");
    }
}

#[tokio::test]
async fn an_event_is_one_line_whatever_it_holds() {
    let host = Host::start(|logs| logs).await;
    host.say(A, ["a\n2024-01-01T00:00:00.000Z ERROR b\r\u{85}\u{2028}\u{1b}[2J".into(), "€".repeat(9000)]).await;
    let lines = host.read(A, json!({})).await;
    assert_eq!(lines[0], r"a\n2024-01-01T00:00:00.000Z ERROR b\r\u{85}\u{2028}\u{1b}[2J");
    assert!(lines[1].len() < 8300 && lines[1].ends_with("more bytes]"));

    let file = host.files().await.remove(0);
    assert_eq!(fs::read_to_string(&file).unwrap().lines().count(), 2);
    fs::write(file, "half a li").unwrap();
    host.say(A, ["whole"]).await;
    assert_eq!(host.read(A, json!({})).await, ["half a li", "whole"]);
}

#[tokio::test]
async fn secrets_are_scrubbed_when_written_and_when_read() {
    let secrets = Secrets::new();
    secrets.add("first\n\"secret\"").unwrap();
    let host = Host::start(|logs| logs.secrets(secrets.clone())).await;
    host.say(A, ["key first\n\"secret\".", "later-secret"]).await;
    assert!(!fs::read_to_string(&host.files().await[0]).unwrap().contains("first"));
    secrets.add("later-secret").unwrap();
    assert_eq!(host.read(A, json!({})).await, ["key [secret].", "[secret]"]);
    assert_eq!(host.read(A, json!({"contains": "later-s"})).await, ["[No line matches.]"]);
}

#[tokio::test]
async fn files_rotate_and_reads_go_back_through_them() {
    let host = Host::start(|logs| logs.file_bytes(2000).rotated_files(2)).await;
    host.say(A, (0..200).map(|n| format!("Line {n}"))).await;
    let files = host.files().await;
    assert!(files.len() == 3 && files.iter().all(|file| file.metadata().unwrap().len() <= 2000), "{files:?}");
    let kept = host.read(A, json!({"lines": 1000})).await;
    assert!(kept.len() > 25);
    assert_eq!(kept, (200 - kept.len()..200).map(|n| format!("Line {n}")).collect::<Vec<_>>());
    assert_eq!(host.read(A, json!({"lines": 2, "contains": "LINE 18"})).await, ["Line 188", "Line 189"]);
}

#[tokio::test]
async fn a_read_fits_one_page() {
    let host = Host::start(|logs| logs).await;
    host.say(A, (0..10).map(|n| n.to_string().repeat(5000))).await;
    let output = host.call(A, "read_logs", json!({"lines": 0})).await;
    assert!(output.len() < 32 << 10 && output.contains("99999\n[Earlier lines do not fit."));
}

#[tokio::test]
async fn a_purge_deletes_one_sessions_logs() {
    let host = Host::start(|logs| logs.file_bytes(1)).await;
    host.say(A, ["one", "two"]).await;
    host.say(("bolt", "a"), ["kept"]).await;
    for _ in 0..2 {
        host.logs.purge(&A.try_into().unwrap()).await.unwrap();
    }
    assert_eq!(host.files().await.len(), 1);
    assert_eq!(host.read(A, json!({})).await, ["[Nothing is logged.]"]);
    assert_eq!(host.read(("bolt", "a"), json!({})).await, ["kept"]);
}

#[tokio::test]
async fn a_failing_disk_fails_no_turn_and_the_log_counts_its_losses() {
    let host = Host::start(|logs| logs).await;
    let folder = host.folder.path().join("logs");
    fs::remove_dir(&folder).unwrap();
    fs::write(&folder, "").unwrap();
    assert!(SessionLogs::open(&folder).unwrap_err().to_string().contains("Name a writable folder"));
    host.say(A, ["one", "two"]).await;
    host.logs.flush().await.unwrap();
    fs::remove_file(&folder).unwrap();
    host.say(A, ["three"]).await;
    let lines = host.read(A, json!({})).await;
    assert!(lines.len() == 2 && lines[0].ends_with("slow: 2.") && lines[1] == "three", "{lines:?}");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_stuck_disk_stalls_no_turn() {
    let host = Host::start(|logs| logs.file_bytes(u64::MAX)).await;
    host.say(A, ["first"]).await;
    // A pipe that nobody reads takes 64 KiB, and then blocks its writer.
    let file = host.files().await.remove(0);
    fs::remove_file(&file).unwrap();
    assert!(std::process::Command::new("mkfifo").arg(&file).status().unwrap().success());
    let pipe = fs::File::options().read(true).write(true).open(&file).unwrap();
    host.say(A, (0..10_000).map(|n| n.to_string())).await;
    host.say(("bolt", "a"), ["also answered"]).await;

    tokio::time::pause();
    assert!(host.logs.flush().await.unwrap_err().to_string().contains("no answer"));
    tokio::time::resume();
    fs::remove_file(&file).unwrap();
    std::thread::spawn(move || std::io::copy(&mut &pipe, &mut std::io::sink()));
    assert!(host.call(A, "read_logs", json!({"contains": "lost"})).await.contains("Lines lost"));
}

#[tokio::test]
async fn a_redaction_and_a_purge_delete_the_log() {
    let host = Host::start(|logs| logs).await;
    host.say(A, ["card 4111"]).await;
    let session = host.runtime.find(A).await.unwrap();
    let entries = session.timeline().range(..).await.unwrap();
    let reply = entries.iter().find(|entry| entry.kind() == "reply").unwrap().seq;
    session.redact(buffaly_core::entry::Redaction::new(reply, "Ann", "A card.")).await.unwrap();
    assert_eq!(host.files().await.len(), 0);

    host.say(A, ["card 4222"]).await;
    host.runtime.purge(A).await.unwrap();
    assert_eq!(host.files().await.len(), 0);
}
