//! A server's resources, as the results of tools.

use buffaly_core::tool::{ToolCall, ToolError};
use rmcp::model::{
    CallToolResult, ClientRequest, ContentBlock, ListResourceTemplatesRequest, ListResourcesRequest,
    PaginatedRequestParams, ReadResourceRequest, ReadResourceRequestParams, ReadResourceResult, ServerResult,
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::mcp::connection::{Connection, Step};

pub(super) fn read_request(call: &ToolCall) -> Result<ClientRequest, ToolError> {
    #[derive(Deserialize)]
    struct Read {
        uri: String,
    }
    let wanted = ReadResourceRequestParams::new(call.parse::<Read>()?.uri);
    Ok(ClientRequest::ReadResourceRequest(ReadResourceRequest::new(wanted)))
}

pub(super) fn as_result(read: ReadResourceResult) -> CallToolResult {
    CallToolResult::success(read.contents.into_iter().map(ContentBlock::resource).collect())
}

/// One page. The first also has the templates, if the server has any.
pub(super) async fn list(connection: &Connection, call: &ToolCall) -> Result<Step, ToolError> {
    #[derive(Deserialize)]
    struct List {
        cursor: Option<String>,
    }
    let page = async |request| match connection.send(call, request, None).await? {
        Step::Done(page) => Ok::<_, ToolError>(json!(page)),
        Step::Asks(_) => Err("the server asked a question in place of giving its list.".into()),
    };
    let cursor = call.parse::<List>()?.cursor.filter(|cursor| !cursor.is_empty());
    let wanted = PaginatedRequestParams::default().with_cursor(cursor.clone());
    let resources = page(ClientRequest::ListResourcesRequest(ListResourcesRequest::with_param(wanted.clone()))).await?;
    let mut lines = describe(&resources["resources"], "uri");
    if cursor.is_none() {
        let request = ClientRequest::ListResourceTemplatesRequest(ListResourceTemplatesRequest::with_param(wanted));
        lines.extend(describe(&page(request).await.unwrap_or_default()["resourceTemplates"], "uriTemplate"));
    }
    if let Some(next) = resources["nextCursor"].as_str().filter(|next| !next.is_empty()) {
        lines.push(format!("For more, call again with {}.", json!({"cursor": next})));
    }
    let text = if lines.is_empty() { "It lists no resources.".into() } else { lines.join("\n") };
    Ok(Step::Done(Box::new(ServerResult::CallToolResult(CallToolResult::success(vec![ContentBlock::text(text)])))))
}

fn describe(items: &Value, address: &str) -> Vec<String> {
    let line = |item: &Value| {
        let parts = [address, "name", "mimeType", "description"].map(|key| item[key].as_str());
        parts.into_iter().flatten().collect::<Vec<_>>().join(" | ")
    };
    items.as_array().into_iter().flatten().map(line).collect()
}
