//! Everything that one session can run, at one moment.

use std::{fmt, sync::Arc};

use buffaly_core::tool::ToolSpec;
use buffaly_protoscript::{Environment, PhraseKind, Prototype, Signature, script_name};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{Action, FIND_ACTIONS, Matcher, RUN_ACTION, Skill, matcher::spaced};

/// What a name stands for. Where two share a name, the earlier kind has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Kind {
    /// A tool of the profile: built in, the host's, or an MCP server's.
    Tool,
    /// A prompt skill.
    Skill,
    /// An action that the whole tenant has.
    Promoted,
    /// An action of this session alone.
    Local,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Tool => "tool",
            Self::Skill => "skill",
            Self::Promoted => "promoted action",
            Self::Local => "local action",
        })
    }
}

/// Something that `run_action` can run.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Hit {
    /// The name to run it by.
    pub name: String,
    /// What it is.
    pub kind: Kind,
    /// What it does.
    pub description: String,
    /// An action's phrases.
    pub phrases: Vec<String>,
    /// The JSON Schema of its arguments.
    pub parameters: Value,
    /// How a script calls it, as in `ToReadFile.Execute(string path) : string`. A script cannot call a skill.
    pub call: Option<String>,
}

impl Hit {
    fn tool(spec: &ToolSpec) -> Self {
        let (name, parameters) = (spec.name().to_owned(), spec.definition.parameters.clone());
        let call = Some(format!("{}.{}", script_name(&name), Signature::of_tool(&parameters)));
        let description = spec.definition.description.clone();
        Self { name, kind: Kind::Tool, description, phrases: Vec::new(), parameters, call }
    }

    fn skill(skill: &Skill) -> Self {
        let (name, description) = (skill.name.clone(), skill.description.clone());
        let parameters = json!({"type": "object", "properties": {}});
        Self { name, kind: Kind::Skill, description, phrases: Vec::new(), parameters, call: None }
    }

    pub(crate) fn action(kind: Kind, prototype: &Prototype) -> Self {
        Self {
            name: prototype.name().to_owned(),
            kind,
            description: prototype.description().unwrap_or_default().to_owned(),
            phrases: prototype.phrases(PhraseKind::Scoped).into_iter().map(str::to_owned).collect(),
            parameters: prototype.signature().map(Signature::schema).unwrap_or_default(),
            call: prototype.signature().map(|signature| format!("{}.{signature}", prototype.name())),
        }
    }

    pub(crate) fn about(&self) -> String {
        if self.description.is_empty() { self.phrases.join("; ") } else { self.description.clone() }
    }

    pub(crate) fn texts(&self) -> Vec<String> {
        [spaced(&self.name), self.description.clone()].into_iter().chain(self.phrases.iter().cloned()).collect()
    }
}

pub(crate) struct Catalogue {
    /// Without the two tools of discovery, through which a script could recurse unseen.
    pub(crate) tools: Vec<Arc<ToolSpec>>,
    pub(crate) skills: Arc<[Skill]>,
    /// Those that have their names to themselves.
    pub(crate) actions: Vec<(Kind, Prototype)>,
}

impl Catalogue {
    pub(crate) fn new(mut tools: Vec<Arc<ToolSpec>>, skills: Arc<[Skill]>) -> Self {
        tools.retain(|spec| ![FIND_ACTIONS, RUN_ACTION].contains(&spec.name()));
        Self { tools, skills, actions: Vec::new() }
    }

    /// Adds an action unless its name is taken, so promoted ones go in first.
    pub(crate) fn add(&mut self, action: &Action) {
        match (action.prototype(), self.owner(&action.name)) {
            (Ok(prototype), None) => {
                self.actions.push((if action.promoted { Kind::Promoted } else { Kind::Local }, prototype));
            }
            // A promoted action is meant to replace the session's own.
            (Ok(_), Some((Kind::Promoted, _))) if !action.promoted => {}
            (Ok(_), Some((kind, name))) => {
                tracing::warn!(action = action.name, "an action is left out, since the {kind} {name} has its name");
            }
            (Err(error), _) => tracing::warn!(%error, "an action is left out"),
        }
    }

    /// What has this name, or one that differs only in case or in being written as scripts write it.
    pub(crate) fn owner(&self, name: &str) -> Option<(Kind, &str)> {
        let tools = self.tools.iter().map(|spec| spec.name()).chain([FIND_ACTIONS, RUN_ACTION]);
        let skills = self.skills.iter().map(|skill| (Kind::Skill, skill.name.as_str()));
        let mut fixed = tools.map(|name| (Kind::Tool, name)).chain(skills);
        let mut actions = self.actions.iter().map(|(kind, prototype)| (*kind, prototype.name()));
        let is_same = |other: &str| other.eq_ignore_ascii_case(name);
        let fixed = fixed.find(|(_, other)| is_same(other) || is_same(&script_name(other)));
        fixed.or_else(|| actions.find(|(_, other)| is_same(other)))
    }

    /// The tools and actions, less one action.
    pub(crate) fn environment(&self, without: Option<&str>) -> Environment {
        let mut environment = Environment::new();
        for spec in &self.tools {
            environment.add_tool(spec.name(), &spec.definition.parameters);
        }
        for (_, prototype) in self.actions.iter().filter(|(_, prototype)| Some(prototype.name()) != without) {
            environment.add(prototype.clone());
        }
        environment
    }

    /// Actions come first, so that one wins a tie with the tool that it was built on.
    pub(crate) fn entries(&self) -> Vec<Hit> {
        let actions = self.actions.iter().map(|(kind, prototype)| Hit::action(*kind, prototype));
        let is_free = |skill: &&Skill| self.tools.iter().all(|spec| spec.name() != skill.name);
        let skills = self.skills.iter().filter(is_free).map(Hit::skill);
        actions.chain(skills).chain(self.tools.iter().map(|spec| Hit::tool(spec))).collect()
    }

    pub(crate) async fn search(&self, matcher: &Matcher, phrase: &str, limit: usize) -> Vec<Hit> {
        let entries = self.entries();
        let matches = matcher.rank(phrase, &entries.iter().map(Hit::texts).collect::<Vec<_>>()).await;
        matches.into_iter().take(limit).filter_map(|found| entries.get(found.index).cloned()).collect()
    }
}
