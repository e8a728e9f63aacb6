//! `find_actions` and `run_action`.

use std::collections::BTreeMap;

use buffaly_core::{
    Error, ErrorKind, Result, async_trait,
    model::ToolDefinition,
    tool::{Effect, Tool, ToolCall, ToolError, ToolOutput, ToolSpec},
};
use buffaly_protoscript::{Outcome, script_name};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::{
    Actions, Discovery, FIND_ACTIONS, Hit, Kind, RUN_ACTION, Skill, catalogue::Catalogue, matcher::head, replay::Replay,
};

const SHOWN: usize = 5;

/// Neither tool has an effect of its own. Each nested call declares, and is judged by, its own.
fn spec(name: &str, description: &str, properties: Value, required: &str) -> ToolSpec {
    let parameters = json!({"type": "object", "properties": properties, "required": [required]});
    let mut spec = ToolSpec::new(ToolDefinition::new(name, description, parameters));
    spec.effect = Effect::ReadOnly;
    spec
}

pub(crate) struct Find(pub(crate) Discovery);

#[derive(Deserialize)]
struct Query {
    query: String,
}

#[async_trait]
impl Tool for Find {
    fn spec(&self) -> ToolSpec {
        let description = "Looks for another tool, when none of these fits.";
        spec(FIND_ACTIONS, description, json!({"query": {"type": "string"}}), "query")
    }

    async fn call(&self, call: ToolCall) -> Result<ToolOutput, ToolError> {
        let Query { query } = call.parse()?;
        let found = self.0.of_scope(call.scope()).search(&query, SHOWN).await?;
        if found.is_empty() {
            return Ok(ToolOutput::text(
                "Nothing fits. This finds only tools, never files or their text. Call one of your other tools instead.",
            ));
        }
        Ok(ToolOutput::text(found.iter().map(describe).collect::<Vec<_>>().join("\n\n")))
    }
}

fn describe(found: &Hit) -> String {
    let line = format!("{} ({}): {}", found.name, found.kind, head(&found.about()));
    if found.kind == Kind::Skill { line } else { format!("{line}\narguments: {}", found.parameters) }
}

pub(crate) struct Run(pub(crate) Discovery);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Request {
    name: String,
    #[serde(default)]
    arguments: Value,
}

#[async_trait]
impl Tool for Run {
    fn spec(&self) -> ToolSpec {
        // Servers that constrain their output would otherwise allow only an empty object.
        let arguments = json!({"type": "object", "additionalProperties": true});
        spec(
            RUN_ACTION,
            "Runs a tool that you were offered or found.",
            json!({"name": {"type": "string"}, "arguments": arguments}),
            "name",
        )
    }

    async fn call(&self, call: ToolCall) -> Result<ToolOutput, ToolError> {
        let Request { name, arguments } = call.parse()?;
        let (arguments, actions) = (object(arguments)?, self.0.of_scope(call.scope()));
        let (mut replay, mut catalogue) = (Replay::of(&call).await?, actions.without_actions());
        let tool = |catalogue: &Catalogue, is_it: &dyn Fn(&str) -> bool| {
            let mut fitting = catalogue.tools.iter().map(|spec| spec.name()).filter(|tool| is_it(tool));
            fitting.next().filter(|_| fitting.next().is_none()).map(str::to_owned)
        };
        if let Some(tool) = tool(&catalogue, &|tool| tool == name) {
            return run_tool(tool, arguments, &replay);
        }
        if let Some(skill) = self.0.skills.iter().find(|skill| skill.name == name) {
            return if replay.is_caught_up() {
                run_skill(skill, &arguments).await
            } else {
                Err(replay.diverged(&name))
            };
        }
        if let Some(tool) = tool(&catalogue, &|tool| script_name(tool) == name) {
            return run_tool(tool, arguments, &replay);
        }
        match actions.load_reachable(&name, &mut catalogue).await {
            Err(error) if error.kind() == ErrorKind::Conflict => return Err(replay.stopped(&error.to_string())),
            loaded => loaded?,
        }
        let environment = catalogue.environment(None);
        if environment.get(&name).is_none() && replay.is_caught_up() {
            let name = head(&name);
            return Err(ToolError::new(format!("there is no action {name:?}. Take a name from {FIND_ACTIONS}.")));
        }
        match environment.run(&name, &arguments, &mut replay).await {
            _ if !replay.is_caught_up() => Err(replay.diverged(&name)),
            Ok(Outcome::Suspended(next)) => Ok(ToolOutput::call(next.tool, next.arguments)),
            Ok(Outcome::Returned(text)) if text.is_empty() => Ok(ToolOutput::text("Done.")),
            Ok(Outcome::Returned(text)) => Ok(ToolOutput::text(text)),
            Ok(Outcome::Instructions(text)) => Ok(ToolOutput::text(format!("Follow these instructions.\n\n{text}"))),
            Ok(other) => {
                Err(replay.stopped(&format!("{name} ended in a way that this release does not know: {other:?}")))
            }
            Err(error) => Err(replay.stopped(&error.to_string())),
        }
    }
}

/// Small models often send an object as a string of JSON.
fn object(arguments: Value) -> Result<Value, ToolError> {
    let object = match arguments {
        Value::Null => Some(Map::new()),
        Value::Object(object) => Some(object),
        Value::String(text) => serde_json::from_str(&text).ok(),
        _ => None,
    };
    object.map(Value::Object).ok_or_else(|| ToolError::new("`arguments` must be a JSON object."))
}

fn run_tool(tool: String, arguments: Value, replay: &Replay) -> Result<ToolOutput, ToolError> {
    match &replay.made[..] {
        [] => Ok(ToolOutput::call(tool, arguments)),
        [made] if made.is(&tool, &arguments) => match made.fault() {
            Some(fault) => Err(replay.failure(fault)),
            None => {
                Ok(made.result.attachments.iter().cloned().fold(ToolOutput::text(&made.output), ToolOutput::attach))
            }
        },
        _ => Err(replay.diverged(&tool)),
    }
}

async fn run_skill(skill: &Skill, arguments: &Value) -> Result<ToolOutput, ToolError> {
    let (skill, path) = match &arguments["file"] {
        Value::Null => return Ok(ToolOutput::text(skill.briefing())),
        Value::String(path) => (skill.clone(), path.clone()),
        _ => return Err(ToolError::new("`file` must be a path within the skill's folder.")),
    };
    Ok(ToolOutput::text(tokio::task::spawn_blocking(move || skill.file(&path)).await??))
}

impl Actions {
    /// Adds an action and those that its text names, so that a run does not read every action of the session.
    async fn load_reachable(&self, name: &str, catalogue: &mut Catalogue) -> Result<()> {
        let (mut unread, mut replaced) = (BTreeMap::new(), BTreeMap::new());
        for shelf in [&self.local, &self.promoted] {
            for info in shelf.definitions.list().await? {
                if let Some((_, own)) = unread.insert(info.name.clone(), (shelf, info.revision)) {
                    replaced.insert(info.name, (own, info.revision));
                }
            }
        }
        let mut wanted: Vec<_> = unread.remove(name).into_iter().collect();
        while let Some((shelf, revision)) = wanted.pop() {
            let Some(action) = shelf.at(revision).await? else { continue };
            // What a person promoted never runs a session's own code.
            if action.promoted {
                let words = words(&action.source).filter(|word| unread.get(*word).is_some_and(|(at, _)| at.promoted));
                wanted.extend(words.collect::<Vec<_>>().into_iter().filter_map(|word| unread.remove(word)));
            } else {
                for (callee, (own, shared)) in words(&action.source).filter_map(|word| replaced.remove_entry(word)) {
                    let (own, shared) = (self.local.at(own).await?, self.promoted.at(shared).await?);
                    if own.zip(shared).is_some_and(|(own, shared)| own.source != shared.source) {
                        return Err(rebound(&action.name, &callee));
                    }
                }
                wanted.extend(words(&action.source).filter_map(|word| unread.remove(word)));
            }
            catalogue.add(&action);
        }
        Ok(())
    }
}

fn rebound(caller: &str, callee: &str) -> Error {
    let cause = format!("{caller} uses this session's {callee}, which a different promoted action has replaced");
    let remedy = format!("A person can remove the session's {callee} to accept that one, or give it another name");
    Error::new(ErrorKind::Conflict, format!("{cause}. {remedy}."))
}

fn words(source: &str) -> impl Iterator<Item = &str> {
    source.split(|letter: char| !letter.is_alphanumeric() && letter != '_')
}
