//! What the vendors' own searches of the web have in common.

use buffaly_core::Result;
use buffaly_core::model::{Citation, ModelRequest, ToolChoice};
use serde_json::Value;

use super::text_in;
use crate::server::Server;

/// Whether the request declares the search.
pub(crate) fn is_offered(request: &ModelRequest) -> bool {
    match request.options.tool_choice {
        // A search would pass for the call that is demanded.
        Some(ToolChoice::Required) => false,
        // Without tools the choice is not sent, and so forbids nothing.
        Some(ToolChoice::None) if request.tools.is_empty() => false,
        _ => request.web_search,
    }
}

/// For a protocol that has no search.
pub(crate) fn refuse(request: &ModelRequest, server: &Server) -> Result<()> {
    let advice = "it cannot search the web. Turn that off, or use a model of OpenAI, Anthropic or Gemini.";
    if request.web_search { Err(server.invalid(advice)) } else { Ok(()) }
}

/// The page that an object names in this field, with its `title`.
pub(crate) fn citation(page: &Value, address: &str) -> Option<Citation> {
    Some(Citation::new(page[address].as_str()?, text_in(page, "title")))
}
