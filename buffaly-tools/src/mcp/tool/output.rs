//! A server's result as the model reads it.

use base64::{Engine, engine::general_purpose::STANDARD_PAD_INDIFFERENT as BASE64};
use buffaly_core::{
    Attachment,
    tool::{ToolError, ToolOutput},
};
use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};
use serde_json::Value;

use crate::mcp::secrets::Secrets;

/// An error loses the `configured` values. Every result loses the tenant's `granted` secrets.
pub(super) fn convert(
    result: CallToolResult,
    instructions: Option<&str>,
    configured: &Secrets,
    granted: &buffaly_core::Secrets,
) -> Result<ToolOutput, ToolError> {
    let structured = result.structured_content.filter(|value| !is_repeated_in(&result.content, value));
    let mut files = Files { attached: Vec::new(), failed: result.is_error == Some(true) };
    let mut parts: Vec<String> = result.content.into_iter().map(|block| render(block, &mut files)).collect();
    parts.extend(structured.map(|value| value.to_string()));
    let text = granted.scrub(&parts.join("\n")).into_owned();
    let mut text = match (files.failed, text.trim().is_empty()) {
        (true, true) => "the tool failed and gave no reason.".into(),
        (true, false) => configured.hide(&text),
        (false, true) => "The tool succeeded and gave no output.".into(),
        (false, false) => text,
    };
    text.extend(instructions.into_iter().flat_map(|instructions| ["\n\n", instructions]));
    if files.failed {
        return Err(ToolError::new(text));
    }
    Ok(files.attached.into_iter().fold(ToolOutput::text(text), ToolOutput::attach))
}

/// Servers are told to give structured content as text too, and the model need not read it twice.
fn is_repeated_in(content: &[ContentBlock], structured: &Value) -> bool {
    // The Python SDK wraps a plain value in an object of one field.
    let wrapped = structured.as_object().filter(|fields| fields.len() == 1).and_then(|fields| fields.values().next());
    content.iter().filter_map(ContentBlock::as_text).any(|block| {
        let parsed = serde_json::from_str::<Value>(&block.text).ok();
        parsed.as_ref() == Some(structured)
            || wrapped.is_some_and(|value| *value == block.text || parsed.as_ref() == Some(value))
    })
}

fn render(block: ContentBlock, files: &mut Files) -> String {
    const UNKNOWN: &str = "[content of an unknown kind was left out]";
    match block {
        ContentBlock::Text(block) => block.text,
        ContentBlock::Image(image) => files.attach(&image.mime_type, &image.data),
        ContentBlock::Audio(audio) => format!("[{} was left out: audio is not supported]", audio.mime_type),
        ContentBlock::ResourceLink(link) => {
            let description = link.description.map(|description| format!(": {description}")).unwrap_or_default();
            format!("[link to {}, {}{description}]", link.uri, link.name)
        }
        ContentBlock::Resource(embedded) => match embedded.resource {
            ResourceContents::TextResourceContents { uri, text, .. } => format!("[resource {uri}]\n{text}"),
            ResourceContents::BlobResourceContents { uri, mime_type, blob, .. } => {
                let text =
                    mime_type.filter(|kind| is_textual(kind)).and_then(|_| String::from_utf8(decode(&blob)?).ok());
                match text {
                    Some(text) => format!("[resource {uri}]\n{text}"),
                    None => files.attach(&format!("resource {uri}"), &blob),
                }
            }
            _ => UNKNOWN.into(),
        },
        _ => UNKNOWN.into(),
    }
}

fn is_textual(media_type: &str) -> bool {
    media_type.starts_with("text/") || ["json", "xml", "yaml"].iter().any(|format| media_type.contains(format))
}

fn decode(base64: &str) -> Option<Vec<u8>> {
    BASE64.decode(base64.split_ascii_whitespace().collect::<String>()).ok()
}

/// The images and documents of one result.
struct Files {
    attached: Vec<Attachment>,
    failed: bool,
}

impl Files {
    /// Gives the line that stands for the file. One that cannot be attached does not fail the call,
    /// which has had its effect.
    fn attach(&mut self, label: &str, base64: &str) -> String {
        let size: usize = self.attached.iter().map(Attachment::size).sum();
        let reason = match decode(base64).map(Attachment::new) {
            None => "it is not valid Base64".into(),
            Some(Err(error)) => error.to_string(),
            Some(Ok(_)) if self.failed => "an error holds only text".into(),
            Some(Ok(file))
                if self.attached.len() == Attachment::MAX_COUNT || size + file.size() > Attachment::MAX_BYTES =>
            {
                "the result has no room for more files".into()
            }
            Some(Ok(file)) => {
                self.attached.push(file);
                return format!("[{label} is attached]");
            }
        };
        format!("[{label} was left out: {reason}]")
    }
}
