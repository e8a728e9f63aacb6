//! The agent's memory tools. Every request pays for their words, so they have few.

use buffaly_core::tool::{Effect, FnTool, ToolCall, ToolError};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    COLLECTION, Memory, Ontology,
    fact::{entity_for, is_fact},
    search,
};

pub(super) const FIND: &str = "find_memory";
pub(super) const REMEMBER: &str = "remember";
pub(super) const FORGET: &str = "forget";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Find {
    phrase: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Remember {
    #[serde(alias = "prototype")]
    fact: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Forget {
    name: String,
}

/// The memory of the calling session or, for a critic, of its source.
pub(super) fn ontology(call: &ToolCall) -> Ontology {
    let scope = call.scope();
    match scope.source() {
        Some(source) => Ontology::within(scope, &source.id().key, source.definitions(COLLECTION)),
        None => Ontology::within(scope, &scope.session().key, call.layers().definitions(COLLECTION)),
    }
}

pub(super) fn find(memory: &Memory) -> FnTool {
    let run = |memory: Memory, Find { phrase }, call: ToolCall| async move {
        if !phrase.contains(char::is_alphanumeric) {
            return Err(ToolError::new("give a few words for what you are looking for"));
        }
        let graph = ontology(&call).graph().await?;
        Ok(search::find(&graph, &memory.matcher, &phrase, call.scope().result_bytes()).await)
    };
    tool(memory, FIND, "Finds remembered people, things and preferences.", run)
        .effect(Effect::ReadOnly)
        .cues(["forget", "your memory"])
}

pub(super) fn remember(memory: &Memory) -> FnTool {
    let run = |memory: Memory, Remember { fact }, call: ToolCall| async move {
        let (prototype, ontology) = (entity_for(&fact)?, ontology(&call));
        let _writing = memory.lock(call.scope().session()).await;
        let outcome = ontology.write(&ontology.graph().await?, &prototype, None).await?;
        Ok(if is_fact(&prototype) { "Remembered.".to_owned() } else { outcome })
    };
    // "Remember" alone as often asks to recall something.
    let asking = ["that", "this", "for", "my", "our", "the", "both", "these", "all", "i ", "we "]
        .map(|word| format!("remember {word}"));
    let others = ["remember:", "please remember", "memori", "keep in mind", "for future", "the future", "from now on"];
    let tool = tool(memory, REMEMBER, "Keeps a fact for the future.", run).cues(asking).cues(others);
    tool.cues(["don't forget", "note that", "make a note"])
}

pub(super) fn forget(memory: &Memory) -> FnTool {
    let run = |memory: Memory, Forget { name }, call: ToolCall| async move {
        let _writing = memory.lock(call.scope().session()).await;
        Ok(ontology(&call).forget_again(name.trim()).await?)
    };
    tool(memory, FORGET, "Removes what find_memory gave under this name.", run).cues(["forget"])
}

/// A tool that is safe to repeat.
pub(super) fn tool<A, F>(
    memory: &Memory,
    name: &str,
    description: &str,
    run: impl Fn(Memory, A, ToolCall) -> F + Send + Sync + 'static,
) -> FnTool
where
    A: serde::de::DeserializeOwned + JsonSchema + Send + 'static,
    F: Future<Output = Result<String, ToolError>> + Send + 'static,
{
    let memory = memory.clone();
    FnTool::new(name, description, move |arguments: A, call: ToolCall| run(memory.clone(), arguments, call))
        .effect(Effect::Idempotent)
}
