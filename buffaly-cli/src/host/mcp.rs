//! The MCP servers of the settings, and each profile's part of their tools.

use buffaly_core::{
    ErrorKind, async_trait,
    tool::{Tool, ToolSource, Toolset, ToolsetRequest},
};
use buffaly_tools::mcp::{Mcp, McpConfig, McpServer, McpTool, TokenFolder};
use futures::future::join_all;

use super::credentials::Granted;
use crate::{
    failure::{Failure, Result},
    settings::{ProfileSettings, Settings},
    terminal::note,
};

/// An entry that cannot be used is a server that is down.
pub(super) fn servers(settings: &Settings) -> Result<Vec<McpServer>> {
    let read = settings.mcp_file.as_ref().map(McpConfig::read_json).transpose();
    let mut configs = read.map_err(Failure::usage)?.unwrap_or_default();
    configs.extend(settings.mcp.clone());
    let server = |(name, config): (&String, &McpConfig)| {
        config.server(name).unwrap_or_else(|fault| Some(McpServer::unusable(name, fault)))
    };
    let tokens = TokenFolder::new(settings.project.data.join("tokens"));
    Ok(configs.iter().filter_map(server).map(|server| server.oauth(tokens.clone())).collect())
}

/// One server by itself, with the request for its tools.
pub(crate) fn named(settings: &Settings, name: &str) -> Result<(Mcp, ToolsetRequest)> {
    let servers = servers(settings)?;
    let Some(server) = servers.iter().find(|server| server.name() == name) else {
        let known: Vec<_> = servers.iter().map(McpServer::name).collect();
        return Err(Failure::Usage(format!("there is no MCP server {name:?}; the settings have {known:?}")));
    };
    let request = ToolsetRequest::new(settings.tenant.clone()).credentials(Granted(server.secret_names()));
    Ok((server.clone().start(), request))
}

/// Waits for the servers, so that the settings can be checked against their tools. The user hears of any that is down.
pub(super) async fn start(servers: Vec<McpServer>, request: &ToolsetRequest) -> (Vec<Mcp>, Vec<McpTool>) {
    let started: Vec<_> = servers.into_iter().map(|server| with_notices(server).start()).collect();
    let tools = join_all(started.iter().map(|server| server.tools_for(request))).await;
    (started, tools.into_iter().flatten().flatten().collect())
}

fn with_notices(server: McpServer) -> McpServer {
    let signs_in = server.signs_in();
    server.on_notice(move |notice| {
        note(&notice.to_string());
        if signs_in && notice.fault.as_ref().is_some_and(|fault| fault.kind() == ErrorKind::Unauthorized) {
            note(&format!("To sign in, run `buffaly mcp login` with the name {:?}.", notice.server));
        }
    })
}

/// A server's tools as a profile's `tools` and `discoverable` choose them.
pub(super) struct Chosen {
    server: Mcp,
    only: Option<Vec<String>>,
    discoverable: Vec<String>,
}

impl Chosen {
    pub(super) fn new(server: &Mcp, wanted: &ProfileSettings) -> Self {
        Self { server: server.clone(), only: wanted.tools.clone(), discoverable: wanted.discoverable.clone() }
    }
}

#[async_trait]
impl ToolSource for Chosen {
    async fn toolset(&self, request: &ToolsetRequest) -> buffaly_core::Result<Toolset> {
        if self.only.as_ref().is_some_and(|only| !only.iter().any(|name| self.server.may_have(name))) {
            return Ok(Toolset::default());
        }
        let mut toolset = self.server.toolset(request).await?;
        let is_chosen = |name: String| {
            self.only.as_ref().is_none_or(|only| only.contains(&name)) || name == self.server.question_tool()
        };
        for list in [&mut toolset.listed, &mut toolset.unlisted] {
            list.retain(|tool| is_chosen(tool.spec().definition.name));
        }
        let is_unlisted = |tool: &str| self.discoverable.iter().any(|name| name == tool || name == self.server.name());
        toolset.unlisted.extend(toolset.listed.extract_if(.., |tool| is_unlisted(tool.spec().name())));
        Ok(toolset)
    }
}
