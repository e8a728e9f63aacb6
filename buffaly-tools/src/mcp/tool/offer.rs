//! The tools that a listing gives: the server's own, and ours for its resources, instructions and questions.

use std::{collections::HashSet, sync::Arc};

use buffaly_core::{
    ErrorKind, Result, Secrets,
    model::ToolDefinition,
    tool::{Effect, ToolSpec},
};
use rmcp::model::Tool as Listed;
use serde_json::{Value, json};

use super::{McpTool, instructions::Instructions, name, schema};
use crate::mcp::{McpServer, client::Link, listing::Listing, question};

const LIST_RESOURCES: &str = "list_resources";
const READ_RESOURCE: &str = "read_resource";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Job {
    /// The server's own tool.
    Call,
    ListResources,
    ReadResource,
    ShowInstructions,
    Ask,
}

pub(super) struct Described {
    pub(super) remote_name: String,
    pub(super) job: Job,
    pub(super) spec: ToolSpec,
}

impl Described {
    fn new(server: &McpServer, job: Job, remote_name: &str, description: &str, parameters: Value) -> Self {
        let mut spec =
            ToolSpec::new(ToolDefinition::new(name::qualify(server.name(), remote_name), description, parameters));
        spec.timeout = Some(server.longest_call());
        spec.resumable = server.may_ask;
        Self { remote_name: remote_name.into(), job, spec }
    }

    fn listed(server: &McpServer, listed: Listed) -> Self {
        let description = listed.description.map(String::from).or(listed.title).unwrap_or_default();
        let mut tool = Self::new(server, Job::Call, &listed.name, &description, schema::adapt(&listed.input_schema));
        tool.spec.effect = match listed.annotations.filter(|_| server.trusted) {
            Some(hints) if hints.read_only_hint == Some(true) => Effect::ReadOnly,
            Some(hints) if hints.idempotent_hint == Some(true) => Effect::Idempotent,
            _ => Effect::Once,
        };
        tool.spec.needs_approval = tool.spec.effect != Effect::ReadOnly;
        tool
    }

    fn ours(server: &McpServer, job: Job, remote_name: &str, description: &str, parameters: Value) -> Self {
        let description = description.replace("{server}", server.name());
        let mut tool = Self::new(server, job, remote_name, &description, parameters);
        tool.spec.effect = Effect::ReadOnly;
        // Their arguments leave the host, as any call's do.
        tool.spec.needs_approval = matches!(job, Job::ListResources | Job::ReadResource) && !server.trusted;
        tool.spec.cues.extend((job != Job::Ask).then(|| server.name().to_lowercase()));
        tool
    }
}

/// The part of a listing that the host wants.
pub(in crate::mcp) struct Offer {
    tools: Vec<Arc<Described>>,
    instructions: Option<Arc<Instructions>>,
}

impl Offer {
    /// Of two tools with one name, the first counts. What they say is stored, so it loses the `granted` secrets.
    pub(in crate::mcp) fn new(server: &McpServer, listing: Listing, granted: &Secrets) -> Self {
        let is_wanted = |name: &str| {
            let is_in = |names: &[String]| names.iter().any(|other| other == name);
            server.only.as_deref().is_none_or(is_in) && !is_in(&server.without)
        };
        let instructions = listing.instructions.and_then(|text| Instructions::new(server, &granted.scrub(&text)));
        let ours = |job, name, description, parameters| Described::ours(server, job, name, description, parameters);
        let nothing = || json!({"type": "object", "properties": {}});
        let taking = |name: &str, required: &[&str]| json!({"type": "object", "properties": {name: {"type": "string"}}, "required": required});

        let mut tools = Vec::new();
        if server.may_ask {
            tools.push(ours(Job::Ask, question::TOOL, "Not for you: {server} asks the user with it.", nothing()));
        }
        let scrubbed = |tool: Listed| serde_json::from_str(&granted.scrub(&serde_json::to_string(&tool).ok()?)).ok();
        let listed = listing.tools.into_iter().filter(|tool| is_wanted(&tool.name)).filter_map(scrubbed);
        tools.extend(listed.map(|tool| Described::listed(server, tool)));
        if listing.has_resources && is_wanted(LIST_RESOURCES) {
            let about = "Lists the resources, such as files and records, that {server} has, with their URIs.";
            tools.push(ours(Job::ListResources, LIST_RESOURCES, about, taking("cursor", &[])));
        }
        if listing.has_resources && is_wanted(READ_RESOURCE) {
            let about = "Reads a resource of {server} by its URI, such as one that a result links to.";
            tools.push(ours(Job::ReadResource, READ_RESOURCE, about, taking("uri", &["uri"])));
        }
        if instructions.is_some() {
            tools.push(ours(
                Job::ShowInstructions,
                "instructions",
                "Shows how {server} says to use its tools.",
                nothing(),
            ));
        }
        let mut taken = HashSet::new();
        tools.retain(|tool| taken.insert(tool.spec.name().to_owned()));
        Self { tools: tools.into_iter().map(Arc::new).collect(), instructions: instructions.map(Arc::new) }
    }

    /// Fails if the host has chosen a tool that the server lacks.
    pub(in crate::mcp) fn check_choice(server: &McpServer, listing: &Listing) -> Result<()> {
        let mut names: Vec<&str> = listing.tools.iter().map(|tool| &*tool.name).collect();
        names.extend([LIST_RESOURCES, READ_RESOURCE].iter().filter(|_| listing.has_resources));
        let missing = server.only.iter().flatten().find(|wanted| !names.contains(&wanted.as_str()));
        missing.map_or(Ok(()), |missing| {
            Err(server.error(ErrorKind::Invalid, format!("has no tool {missing:?}; choose from: {}", names.join(", "))))
        })
    }

    pub(in crate::mcp) fn tools(&self, link: &Arc<Link>) -> Vec<McpTool> {
        let tool = |described| McpTool { link: Arc::clone(link), described, instructions: self.instructions.clone() };
        self.tools.iter().cloned().map(tool).collect()
    }
}
