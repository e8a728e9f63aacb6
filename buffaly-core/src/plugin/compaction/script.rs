//! Messages as plain lines of text, which any model can read and no server can reject.

use crate::base::text;
use crate::model::{AssistantMessage, Block, ModelMessage};
use crate::record::unlabelled;

/// How many bytes of each part of a message are kept.
#[derive(Clone, Copy)]
pub(super) struct Widths {
    pub(super) said: usize,
    pub(super) tool: usize,
}

/// One item for each input, text, call and result. Reasoning is left out.
///
/// Items reach a model in the user's place, where only an input may carry a label.
pub(super) fn items(messages: &[ModelMessage], widths: Widths) -> Vec<String> {
    let quote = |said: &str, width| unlabelled(&text::shorten(said, width));
    let mut items = Vec::new();
    for message in messages {
        match message {
            ModelMessage::User(user) => items.push(format!("User: {}", text::shorten(&user.text, widths.said))),
            ModelMessage::Result(result) => {
                items.push(format!("Result of {}: {}", result.name, quote(&result.text, widths.tool)));
            }
            ModelMessage::Assistant(AssistantMessage { blocks, .. }) => {
                items.extend(blocks.iter().filter_map(|block| match block {
                    Block::Text(said) if !said.text.trim().is_empty() => {
                        Some(format!("Agent: {}", quote(&said.text, widths.said)))
                    }
                    Block::Call(call) => {
                        Some(format!("Agent calls {} {}", call.name, quote(&call.arguments.to_string(), widths.tool)))
                    }
                    _ => None,
                }))
            }
        }
        items.extend(message.attachments().iter().map(|attachment| format!("Attached: {attachment}")));
    }
    items
}
