//! A store, an index and an agent that does as it is told.

use std::sync::{Arc, Mutex};

use buffaly_core::{
    Error, Profile, Result, Runtime, Session, Tenant, async_trait,
    chat_log::{LoggedMessage, Role},
    model::ModelMessage,
    search::Embedder,
    store::MemoryStore,
    testing::{ScriptedProvider, Step},
    tool::{Effect, FnTool, ToolCall, ToolError, ToolOutput},
};
use buffaly_semdb::{Found, Query, SemDb, SemDbBuilder, Sessions, SqliteIndex};
use serde_json::{Value, json};

pub(crate) struct World {
    pub(crate) folder: tempfile::TempDir,
    pub(crate) store: Arc<MemoryStore>,
    pub(crate) semdb: SemDb,
    pub(crate) runtime: Runtime,
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Shout {
    text: String,
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Relay {
    tool: String,
    /// JSON, backwards, so that its words are only in the nested call.
    arguments: String,
}

/// Makes a nested call, and gives its result.
fn relay() -> FnTool {
    let run = |Relay { tool, arguments }, call: ToolCall| async move {
        Ok::<_, ToolError>(match call.nested().first() {
            Some(nested) => ToolOutput::text(format!(
                "relayed {}",
                call.scope().timeline().call(*nested).await?.result.unwrap().text
            )),
            None => ToolOutput::call(tool, serde_json::from_str(&backwards(&arguments)).unwrap()),
        })
    };
    FnTool::new("relay", "Relays.", run).effect(Effect::ReadOnly)
}

/// The arguments with which `relay` makes this call.
pub(crate) fn relayed(tool: &str, arguments: &Value) -> Value {
    json!({"tool": tool, "arguments": backwards(&arguments.to_string())})
}

/// Given `[tool, arguments]` it makes that call and replies `ok`. To anything else it replies `noted`.
fn obedient() -> ScriptedProvider {
    ScriptedProvider::from_fn(|request| match request.messages.last() {
        Some(ModelMessage::User(user)) => {
            let order =
                user.text.find("[\"").and_then(|at| serde_json::from_str::<(String, Value)>(&user.text[at..]).ok());
            order.map_or_else(|| Step::say("noted"), |(tool, arguments)| Step::call(&tool, arguments))
        }
        _ => Step::say("ok"),
    })
}

impl World {
    pub(crate) async fn new() -> Self {
        Self::with(|builder| builder, |profile| profile).await
    }

    /// There are the profiles `agent`, `boss` and `aide`.
    pub(crate) async fn with(
        search: impl FnOnce(SemDbBuilder) -> SemDbBuilder,
        each: impl Fn(Profile) -> Profile,
    ) -> Self {
        let (folder, store) = (tempfile::tempdir().unwrap(), Arc::new(MemoryStore::new()));
        let semdb = search(SemDb::builder(store.clone(), SqliteIndex::new(folder.path().join("search.db")))).build();
        // Its result is its argument backwards, so that a word is in one and not in the other.
        let reverse = |Shout { text }| async move { Ok::<_, ToolError>(backwards(&text)) };
        let mut runtime = Runtime::builder(store.clone()).provider(obedient());
        for name in ["agent", "boss", "aide"] {
            let profile = Profile::new(name).model("scripted:any").context_tokens(1_000_000);
            let profile = profile.context_source(semdb.clone());
            let tools =
                semdb.tools().into_iter().chain([semdb.activity_tool(), FnTool::new("reverse", "Reverses.", reverse)]);
            runtime = runtime.profile(each(profile.tools(tools).tool(relay()).specialist("aide", "helps")));
        }
        Self { folder, store, semdb, runtime: runtime.start().await.unwrap() }
    }

    /// The same index, as another process would open it.
    pub(crate) fn again(&self) -> SemDbBuilder {
        SemDb::builder(self.store.clone(), SqliteIndex::new(self.folder.path().join("search.db")))
    }

    pub(crate) async fn session(&self, key: &str) -> Arc<dyn Session> {
        self.runtime.session(key, "agent").await.unwrap()
    }

    pub(crate) async fn import(&self, key: &str, texts: &[impl AsRef<str>]) -> Arc<dyn Session> {
        let session = self.session(key).await;
        session.import(texts.iter().map(|text| LoggedMessage::new(Role::User, text.as_ref())).collect()).await.unwrap();
        session
    }

    /// The texts of the hits.
    pub(crate) async fn find(&self, query: &str) -> Vec<String> {
        search(&self.semdb, query).await.hits.into_iter().map(|hit| hit.text).collect()
    }

    /// Whether any byte of the index's files spells a word.
    pub(crate) fn index_holds(&self, word: &str) -> bool {
        // Another process reads them, since closing a file here would drop SQLite's locks on it.
        let grep = std::process::Command::new("grep").args(["-rqaF", word]).arg(self.folder.path()).status();
        grep.unwrap().success()
    }
}

pub(crate) fn backwards(text: &str) -> String {
    text.chars().rev().collect()
}

pub(crate) fn all() -> Sessions {
    Sessions::all(&Tenant::default())
}

pub(crate) async fn search(semdb: &SemDb, query: &str) -> Found {
    semdb.search(&all(), &Query::new(query)).await.unwrap()
}

/// Has the agent call a tool, and gives the result as the model saw it.
pub(crate) async fn call(session: &Arc<dyn Session>, tool: &str, arguments: Value) -> String {
    let answer = session.send(json!([tool, arguments]).to_string()).await.unwrap();
    let turn = session.timeline().turn(answer.turn).await.unwrap();
    turn.iter().find(|entry| entry.kind() == "call.finished").unwrap().text().unwrap().into_owned()
}

/// Has a tool give this result.
pub(crate) async fn produce(session: &Arc<dyn Session>, result: &str) {
    call(session, "reverse", json!({"text": backwards(result)})).await;
}

/// The JSON lines of a tool's result.
pub(crate) fn lines(result: &str) -> Vec<Value> {
    result.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
}

/// An embedder that knows of animals and vehicles, and records what it is given.
pub(crate) struct Themes {
    id: &'static str,
    pub(crate) seen: Mutex<Vec<String>>,
    pub(crate) failure: Mutex<Option<Error>>,
}

impl Themes {
    pub(crate) fn new(id: &'static str) -> Arc<Self> {
        Arc::new(Self { id, seen: Mutex::default(), failure: Mutex::default() })
    }
}

#[async_trait]
impl Embedder for Themes {
    fn id(&self) -> &str {
        self.id
    }

    async fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>> {
        self.failure.lock().unwrap().clone().map_or(Ok(()), Err)?;
        if texts.iter().any(|text| text.contains("poison")) {
            return Err(Error::new(buffaly_core::ErrorKind::Invalid, "refused"));
        }
        self.seen.lock().unwrap().extend_from_slice(texts);
        let theme = |text: &str, words: [&str; 2]| if words.iter().any(|word| text.contains(word)) { 9.0 } else { 0.0 };
        Ok(texts.iter().map(|text| vec![theme(text, ["dog", "puppy"]), theme(text, ["car", "truck"]), 1.0]).collect())
    }
}
