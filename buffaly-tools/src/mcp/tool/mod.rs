//! A server's tools as Buffaly's.

mod name;
mod output;
mod schema;

use std::{collections::HashSet, sync::Arc};

use buffaly_core::{
    ErrorKind, Result, async_trait,
    model::ToolDefinition,
    tool::{Effect, Tool, ToolCall, ToolError, ToolOutput, ToolSpec},
};
use rmcp::model::Tool as Listed;

use super::client::Link;

/// One tool of an [`Mcp`](super::Mcp) server, which it keeps running.
///
/// It is named `server__tool`. If that would not suit every model provider, the name is cut to 64
/// ASCII letters, digits, `_` and `-`, and ends in a digest of the two original names.
#[derive(Clone, derive_more::Debug)]
#[debug("McpTool {{ spec: {:?}, .. }}", self.spec)]
pub struct McpTool {
    link: Arc<Link>,
    remote_name: String,
    spec: ToolSpec,
}

impl McpTool {
    fn new(link: &Arc<Link>, listed: Listed) -> Self {
        let name = name::qualify(link.server.name(), &listed.name);
        let description = listed.description.map(String::from).or(listed.title).unwrap_or_default();
        let mut spec = ToolSpec::new(ToolDefinition::new(name, description, schema::adapt(&listed.input_schema)));
        spec.effect = match listed.annotations.filter(|_| link.server.trusted) {
            Some(hints) if hints.read_only_hint == Some(true) => Effect::ReadOnly,
            Some(hints) if hints.idempotent_hint == Some(true) => Effect::Idempotent,
            _ => Effect::Once,
        };
        spec.needs_approval = spec.effect != Effect::ReadOnly;
        spec.timeout = Some(link.longest_call());
        Self { link: Arc::clone(link), remote_name: listed.name.into(), spec }
    }

    /// The server's own name for it.
    pub fn remote_name(&self) -> &str {
        &self.remote_name
    }
}

#[async_trait]
impl Tool for McpTool {
    fn spec(&self) -> ToolSpec {
        self.spec.clone()
    }

    async fn call(&self, call: ToolCall) -> Result<ToolOutput, ToolError> {
        let result = self.link.call(&self.remote_name, call.parse()?).await?;
        output::convert(result, &self.link.server.secrets)
    }
}

/// The listed tools that the host wants. Of two with one name, the first counts.
pub(super) fn offer(link: &Arc<Link>, listed: Vec<Listed>) -> Result<Vec<McpTool>> {
    let server = &link.server;
    let names: Vec<&str> = listed.iter().map(|tool| &*tool.name).collect();
    if let Some(missing) = server.only.iter().flatten().find(|wanted| !names.contains(&wanted.as_str())) {
        let predicate = format!("has no tool {missing:?}; choose from: {}", names.join(", "));
        return Err(server.error(ErrorKind::Invalid, predicate));
    }
    let is_wanted = |tool: &Listed| {
        let is_in = |names: &[String]| names.iter().any(|name| *name == tool.name);
        server.only.as_deref().is_none_or(is_in) && !is_in(&server.without)
    };
    let mut taken = HashSet::new();
    let tools = listed.into_iter().filter(is_wanted).map(|tool| McpTool::new(link, tool));
    Ok(tools.filter(|tool| taken.insert(tool.spec.name().to_owned())).collect())
}
