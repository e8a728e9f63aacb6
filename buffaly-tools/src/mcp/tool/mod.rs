//! A server's tools as Buffaly's.

pub(super) mod name;
mod output;
mod schema;

use std::{collections::HashSet, sync::Arc};

use buffaly_core::{
    ErrorKind, Result, Secrets, async_trait,
    model::ToolDefinition,
    tool::{Effect, Tool, ToolCall, ToolError, ToolOutput, ToolSpec},
};
use rmcp::model::Tool as Listed;

use super::{McpServer, client::Link, listing::Listing};

/// One tool of an [`Mcp`](super::Mcp) server, which it keeps running.
///
/// It is named `server__tool`. If that would not suit every model provider, the name is cut to 64
/// ASCII letters, digits, `_` and `-`, and ends in a digest of the two original names.
#[derive(Clone, derive_more::Debug)]
#[debug("McpTool {{ spec: {:?}, .. }}", self.described.spec)]
pub struct McpTool {
    link: Arc<Link>,
    described: Arc<Described>,
}

impl McpTool {
    /// The server's own name for it.
    pub fn remote_name(&self) -> &str {
        &self.described.remote_name
    }
}

#[async_trait]
impl Tool for McpTool {
    fn spec(&self) -> ToolSpec {
        self.described.spec.clone()
    }

    async fn call(&self, call: ToolCall) -> Result<ToolOutput, ToolError> {
        let (arguments, channel) = (call.parse()?, self.link.channel(&call.scope().session().tenant));
        let name = self.remote_name();
        let result = self.link.on_connection(call.scope(), |to| async move { to.call(name, arguments).await }).await?;
        output::convert(result, &self.link.server.secrets, &channel.granted)
    }
}

struct Described {
    remote_name: String,
    spec: ToolSpec,
}

impl Described {
    fn new(server: &McpServer, listed: Listed) -> Self {
        let name = name::qualify(server.name(), &listed.name);
        let description = listed.description.map(String::from).or(listed.title).unwrap_or_default();
        let mut spec = ToolSpec::new(ToolDefinition::new(name, description, schema::adapt(&listed.input_schema)));
        spec.effect = match listed.annotations.filter(|_| server.trusted) {
            Some(hints) if hints.read_only_hint == Some(true) => Effect::ReadOnly,
            Some(hints) if hints.idempotent_hint == Some(true) => Effect::Idempotent,
            _ => Effect::Once,
        };
        spec.needs_approval = spec.effect != Effect::ReadOnly;
        spec.timeout = Some(server.longest_call());
        Self { remote_name: listed.name.into(), spec }
    }
}

/// The part of a listing that the host wants.
pub(super) struct Offer {
    tools: Vec<Arc<Described>>,
}

impl Offer {
    /// Of two tools with one name, the first counts. What they say is stored, so it loses the `granted` secrets.
    pub(super) fn new(server: &McpServer, listing: Listing, granted: &Secrets) -> Self {
        let is_wanted = |tool: &Listed| {
            let is_in = |names: &[String]| names.iter().any(|name| *name == tool.name);
            server.only.as_deref().is_none_or(is_in) && !is_in(&server.without)
        };
        let scrubbed = |tool: Listed| serde_json::from_str(&granted.scrub(&serde_json::to_string(&tool).ok()?)).ok();
        let mut taken = HashSet::new();
        let tools = listing.tools.into_iter().filter(is_wanted).filter_map(scrubbed);
        let tools = tools.map(|tool| Arc::new(Described::new(server, tool)));
        Self { tools: tools.filter(|tool| taken.insert(tool.spec.name().to_owned())).collect() }
    }

    /// Fails if the host has chosen a tool that the server lacks.
    pub(super) fn check_choice(server: &McpServer, listing: &Listing) -> Result<()> {
        let names: Vec<&str> = listing.tools.iter().map(|tool| &*tool.name).collect();
        let missing = server.only.iter().flatten().find(|wanted| !names.contains(&wanted.as_str()));
        missing.map_or(Ok(()), |missing| {
            Err(server.error(ErrorKind::Invalid, format!("has no tool {missing:?}; choose from: {}", names.join(", "))))
        })
    }

    pub(super) fn tools(&self, link: &Arc<Link>) -> Vec<McpTool> {
        self.tools.iter().map(|tool| McpTool { link: Arc::clone(link), described: Arc::clone(tool) }).collect()
    }
}
