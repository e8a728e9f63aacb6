//! Tool calls for a small model, as JSON that its server holds to a schema.
//!
//! Left to its own format, such a model describes a call, makes several blindly or invents a result about as often as
//! it makes one. Here each reply can only be one call or the answer. Hooks and the timeline see ordinary calls.

mod answer;
mod prompt;
mod schema;

use std::sync::{Arc, Mutex};

use answer::AnswerReader;
use async_trait::async_trait;
use serde_json::{Map, Value};

use crate::{
    ErrorKind, Profile, Result,
    model::{Block, Delta, Deltas, ModelMessage, ModelReply, ModelRequest, Provider, ToolChoice},
    sync::lock,
};

/// The keys of the two kinds of reply, `{"tool": NAME, ARGUMENTS…}` and `{"answer": TEXT}`.
const TOOL: &str = "tool";
const ANSWER: &str = "answer";

/// A provider whose model gets its tools in the prompt, and replies in JSON.
pub(crate) struct JsonCalls {
    pub(crate) provider: Arc<dyn Provider>,
    pub(crate) profile: Arc<Profile>,
    /// The one tool that the reply may call, after a reply that should have called it.
    pub(crate) only: Option<String>,
}

#[async_trait]
impl Provider for JsonCalls {
    fn name(&self) -> &str {
        self.provider.name()
    }

    async fn respond(&self, mut request: ModelRequest, deltas: Deltas) -> Result<ModelReply> {
        let has_calls = request.messages.iter().any(|message| matches!(message, ModelMessage::Result(_)));
        let is_form = request.options.tool_choice == Some(ToolChoice::None) && request.options.output_schema.is_some();
        if request.tools.is_empty() || is_form && !has_calls {
            (request.tools, request.options.tool_choice) = Default::default();
            return self.provider.respond(request, deltas).await;
        }
        request.reply_schema = Some(schema::of_next_reply(&request, &self.profile, self.only.as_deref()));
        request.instructions = prompt::instructions(&request, &self.profile).into();
        request.messages = prompt::conversation(&request);
        let is_typed = request.options.output_schema.take().is_some();
        (request.tools, request.options.tool_choice) = Default::default();

        let reply = match self.provider.respond(request.clone(), only_the_answer(deltas.clone())).await {
            // A server may be unable to make a grammar of some tool's schema. The prompt still gives the form.
            Err(error) if error.kind() == ErrorKind::Invalid => {
                self.provider.respond(ModelRequest { reply_schema: None, ..request }, only_the_answer(deltas)).await
            }
            result => result,
        };
        reply.map(|reply| read(reply, is_typed))
    }
}

/// Streams an answer as plain text, and a call not at all.
fn only_the_answer(deltas: Deltas) -> Deltas {
    let reader = Mutex::new(AnswerReader::default());
    Deltas::new(move |delta| match delta {
        Delta::Text(more) => deltas.text(&lock(&reader).push(&more)),
        other => deltas.send(other),
    })
}

/// A reply in neither form stays as it is, to be screened like any other.
fn read(mut reply: ModelReply, is_typed: bool) -> ModelReply {
    super::separate_reasoning(&mut reply);
    let text = Block::text_of(&reply.blocks);
    let block = match serde_json::from_str::<Map<String, Value>>(&text) {
        Ok(mut fields) => match (fields.remove(TOOL), fields.get(ANSWER)) {
            (Some(Value::String(tool)), _) => Block::call("", tool, fields.into()),
            (None, Some(Value::String(answer))) if !is_typed => Block::text(answer),
            (None, Some(answer)) => Block::text(answer.to_string()),
            _ => return reply,
        },
        // It was cut off, or no schema held it.
        Err(_) => match answer::after_key(&text, TOOL).and_then(|rest| rest.split('"').next()) {
            Some(tool) => Block::call("", tool, text.as_str().into()),
            None if answer::after_key(&text, ANSWER).is_some() => Block::text(AnswerReader::default().push(&text)),
            None => return reply,
        },
    };
    reply.blocks.retain(|block| !matches!(block, Block::Text(_)));
    reply.blocks.push(block);
    reply
}
