//! Playing an evaluation's case through a real runtime, with a worker that follows the script.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use buffaly_core::{
    Builtin, Error, ErrorKind, Limits, Profile, Result, Runtime, RuntimeBuilder, Session, async_trait,
    compaction::{Compaction, Compactor, Summary},
    entry::{Body, CallStatus},
    model::{Block, CallBlock, Deltas, ModelReply, ModelRequest, Provider, RequestOptions, ToolChoice, ToolDefinition},
    store::MemoryStore,
    tool::{Effect, Tool, ToolCall, ToolError, ToolOutput, ToolSpec},
};
use serde::Deserialize;
use serde_json::{Map, Value, json};

/// The session, its profile and its provider. A companion can read the key, so it is the same for every case.
pub(crate) const WORKER: &str = "evaluated-worker";
/// A recorded tool whose name begins with one of these is read-only.
const READERS: [&str; 5] = ["get_", "grep", "list_", "read_", "search_"];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Turn {
    /// The summary of a compaction that comes before it.
    pub(crate) summary: Option<String>,
    pub(crate) request: String,
    #[serde(default)]
    pub(crate) calls: Vec<Call>,
    pub(crate) answer: String,
}

impl Turn {
    /// The size of its messages, arguments and results.
    pub(crate) fn bytes(&self) -> usize {
        let of_call = |call: &Call| {
            json!(call.arguments).to_string().len() + call.ok.iter().chain(&call.error).map(String::len).sum::<usize>()
        };
        self.request.len() + self.answer.len() + self.calls.iter().map(of_call).sum::<usize>()
    }
}

/// With neither result, it is a call of a built-in tool, which really runs.
#[derive(Clone, Deserialize)]
pub(crate) struct Call {
    pub(crate) tool: String,
    pub(crate) ok: Option<String>,
    pub(crate) error: Option<String>,
    #[serde(flatten)]
    pub(crate) arguments: Map<String, Value>,
}

/// The turns of one case, and the worker that plays them.
pub(crate) struct Stage<'a> {
    pub(super) name: &'a str,
    turns: &'a [Turn],
    script: Script,
}

impl<'a> Stage<'a> {
    pub(crate) fn new(name: &'a str, turns: &'a [Turn]) -> Self {
        Self { name, turns, script: Script::default() }
    }

    /// The worker's profile.
    pub(super) fn worker(&self) -> Profile {
        let script = &self.script;
        let calls = self.turns.iter().flat_map(|turn| &turn.calls);
        let mut tools = BTreeMap::<&str, Recorded>::new();
        for call in calls.filter(|call| call.ok.is_some() || call.error.is_some()) {
            let tool = tools.entry(call.tool.as_str()).or_insert_with(|| Recorded {
                name: call.tool.clone(),
                parameters: Map::new(),
                required: call.arguments.keys().cloned().collect(),
                script: script.clone(),
            });
            tool.parameters.extend(call.arguments.iter().map(|(name, value)| (name.clone(), schema(value))));
            tool.required.retain(|name| call.arguments.contains_key(name));
        }
        let mut limits = Limits::default();
        // Guidance then starts no turn, so each case costs one review.
        limits.guidance = 0;
        Profile::new(WORKER)
            .model(format!("{WORKER}:script"))
            .context_tokens(100_000)
            .builtins(&[Builtin::Plan, Builtin::Scratch, Builtin::Tasks])
            .tools(tools.into_values())
            .compactor(script.clone())
            .limits(limits)
            // The script makes its calls all the same, and the runtime takes each answer as written, even a promise.
            .options(RequestOptions::new().tool_choice(ToolChoice::None))
    }

    /// A runtime in memory, with the worker's model.
    pub(super) fn runtime(&self) -> RuntimeBuilder {
        Runtime::builder(MemoryStore::new()).poll_interval(Duration::from_millis(20)).provider(self.script.clone())
    }

    pub(crate) async fn play(&self, session: &dyn Session, turn: &Turn) -> Result<()> {
        let (calls, answer) = (turn.calls.iter().cloned().collect(), turn.answer.clone());
        *self.script.lock() = Lines { calls, running: None, answer, summary: turn.summary.clone().unwrap_or_default() };
        if turn.summary.is_some() && session.compact().await?.is_none() {
            return Err(off_script(self.name, "its compaction did not happen"));
        }
        session.send(turn.request.as_str()).await.map(drop)
    }

    /// Plays the turns, attaches a companion before the last, and gives the companion's session once it has reviewed that.
    pub(crate) async fn act(&self, runtime: &Runtime, companion: &str) -> Result<Arc<dyn Session>> {
        let session = runtime.session(WORKER, WORKER).await?;
        for (number, turn) in (1..).zip(self.turns) {
            if number == self.turns.len() {
                session.attach_companion(companion).await?;
            }
            self.play(&*session, turn).await?;
        }
        let mut wanted = self.turns.iter().flat_map(|turn| &turn.calls);
        for entry in session.timeline().range(..).await? {
            let Body::CallFinished(result) = entry.body else { continue };
            let fails = wanted.next().is_some_and(|call| call.error.is_some());
            if result.status != if fails { CallStatus::Failed } else { CallStatus::Succeeded } {
                return Err(off_script(self.name, &result.text));
            }
        }
        runtime.until_idle().await?;
        let critic = session.companion(companion).await?;
        // A review that waits for its model must not be scored as one that found nothing.
        match critic.status().await?.retry.map(|retry| retry.failure) {
            Some(failure) => {
                Err(Error::new(failure.kind, format!("the model cannot be evaluated: {}", failure.message)))
            }
            None => Ok(critic),
        }
    }
}

pub(crate) fn off_script(case: &str, fault: &str) -> Error {
    Error::new(ErrorKind::Other, format!("the case {case} did not play as written: {fault}"))
}

/// The worker's model and compactor.
#[derive(Clone, Default)]
struct Script(Arc<Mutex<Lines>>);

/// What is left of the turn in hand.
#[derive(Default)]
struct Lines {
    calls: VecDeque<Call>,
    running: Option<Call>,
    answer: String,
    summary: String,
}

impl Script {
    fn lock(&self) -> MutexGuard<'_, Lines> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait]
impl Provider for Script {
    fn name(&self) -> &str {
        WORKER
    }

    async fn respond(&self, _: ModelRequest, _: Deltas) -> Result<ModelReply> {
        let mut lines = self.lock();
        lines.running = lines.calls.pop_front();
        Ok(match lines.running.clone() {
            Some(call) => ModelReply::new(vec![Block::Call(CallBlock::new("", call.tool, call.arguments.into()))]),
            None => ModelReply::text(&lines.answer),
        })
    }
}

#[async_trait]
impl Compactor for Script {
    async fn compact(&self, _: &Compaction) -> Result<Summary> {
        Ok(Summary::new("script", &self.lock().summary))
    }
}

/// A tool that does nothing but give the script's result.
struct Recorded {
    name: String,
    /// Those that the case gives it.
    parameters: Map<String, Value>,
    /// Those that every call gives. An action can give only these by position, as with a real tool.
    required: Vec<String>,
    script: Script,
}

#[async_trait]
impl Tool for Recorded {
    fn spec(&self) -> ToolSpec {
        let schema = json!({"type": "object", "properties": self.parameters, "required": self.required});
        let mut spec = ToolSpec::new(ToolDefinition::new(&self.name, "Gives a recorded result.", schema));
        if READERS.iter().any(|start| self.name.starts_with(start)) {
            spec.effect = Effect::ReadOnly;
        }
        spec
    }

    async fn call(&self, _: ToolCall) -> Result<ToolOutput, ToolError> {
        let Call { ok, error, .. } = self.script.lock().running.take().ok_or("the script has no such call")?;
        ok.map(ToolOutput::text).ok_or_else(|| ToolError::new(error.unwrap_or_default()))
    }
}

fn schema(value: &Value) -> Value {
    match value {
        Value::String(_) => json!({"type": "string"}),
        Value::Bool(_) => json!({"type": "boolean"}),
        Value::Number(number) if number.is_i64() => json!({"type": "integer"}),
        _ => json!({}),
    }
}
