//! Paging through a result that was too large to show.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::base::text;
use crate::plugin::tool::{FnTool, ToolCall, ToolError};
use crate::record::Effect;

/// Room for the line that follows a page, so that a page is never abridged itself.
const FOOTER_BYTES: usize = 200;

#[derive(Deserialize, JsonSchema)]
struct Page {
    /// The call id that the shortened result gives.
    call: String,
    /// The first byte to read.
    #[serde(default)]
    offset: usize,
}

pub(super) fn read_result() -> FnTool {
    FnTool::new("read_result", "Reads part of a tool result that was shortened.", read_page).effect(Effect::ReadOnly)
}

async fn read_page(page: Page, call: ToolCall) -> Result<String, ToolError> {
    let (timeline, bytes) = (call.scope().timeline(), call.scope().result_bytes.saturating_sub(FOOTER_BYTES));
    let result = timeline.call(page.call.parse()?).await?.result.ok_or("that call has no result yet")?;
    let whole = timeline.output(&result).await?;
    let size = whole.len();
    if page.offset >= size {
        return Err(ToolError::new(format!("the result has only {size} bytes; give a smaller offset")));
    }
    let start = text::head(&whole, page.offset).len();
    let part = text::head(&whole[start..], bytes);
    let end = start + part.len();
    let next = if end < size { format!("continue at offset {end}") } else { "this is the end".to_owned() };
    Ok(format!("{part}\n[bytes {start} to {end} of {size}; {next}]"))
}
