//! Ontology memory: the agent's tools, the host's handle and the critic.

mod agent;
mod crashes;
mod critic;
mod findings;

use buffaly_companions::{Memory, MemoryCritic, memory::Ontology};
use buffaly_core::{
    Profile,
    testing::{Clock, Step},
    tool::{Effect, FnTool, ToolError},
};
use serde_json::json;

use crate::office::Office;

const DANA: &str = r#"[SemanticEntity("Dana Reyes")] prototype Dana : Entity { Role = "owns billing"; }"#;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Echo {
    text: String,
}

fn profile(memory: &Memory) -> Profile {
    let echo = async |Echo { text }| if text.contains("error") { Err(ToolError::new(text)) } else { Ok(text) };
    let profile = Profile::new("ops").tool(FnTool::new("echo", "Echoes.", echo).effect(Effect::ReadOnly));
    profile.tools(memory.tools()).companion(memory.critic().model("scripted:critic"))
}

async fn office_with(memory: Memory) -> (Office, Ontology) {
    let office = Office::new(MemoryCritic::NAME, profile(&memory), Clock::simulated()).await;
    let ontology = Ontology::of(&office.runtime, &*office.session).unwrap();
    (office, ontology)
}

async fn office() -> (Office, Ontology) {
    office_with(Memory::new()).await
}

async fn names(ontology: &Ontology) -> Vec<String> {
    ontology.list().await.unwrap().into_iter().map(|entity| entity.name).collect()
}

fn entity(name: &str, phrase: &str, fields: &str) -> String {
    format!("[SemanticEntity(\"{phrase}\")] prototype {name} {{ {fields} }}")
}

fn find(phrase: &str) -> Step {
    Step::call("find_memory", json!({"phrase": phrase}))
}

fn learn(prototype: &str, evidence: &str) -> Step {
    Step::call("remember", json!({"prototype": prototype, "evidence": evidence}))
}

fn record() -> Step {
    Step::call("record_review", json!({"reason": "As the turn says."}))
}
