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

use crate::base::{ErrorKind, Result, lock};
use crate::model::{Block, Delta, Deltas, Finish, ModelMessage, ModelReply, ModelRequest, Provider, ToolChoice};
use crate::plugin::Profile;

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

    fn has_host_key(&self) -> bool {
        self.provider.has_host_key()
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

        let reply = match self.ask(request.clone(), deltas.clone()).await {
            // A server may be unable to make a grammar of some tool's schema. The prompt still gives the form.
            Err(error) if error.kind() == ErrorKind::Invalid => {
                self.ask(ModelRequest { reply_schema: None, ..request }, deltas).await
            }
            result => result,
        };
        reply.map(|reply| read(reply, is_typed))
    }
}

impl JsonCalls {
    /// A call is not streamed, so a loop within one can be seen only here.
    async fn ask(&self, request: ModelRequest, deltas: Deltas) -> Result<ModelReply> {
        let ask = |deltas| self.provider.respond(request, deltas);
        super::until_it_loops(self.profile.limits.repeated_bytes, only_the_answer(deltas), ask).await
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

/// Where no schema held the model, prose stays as it is, and JSON of neither form counts as an empty reply.
fn read(mut reply: ModelReply, is_typed: bool) -> ModelReply {
    super::separate_reasoning(&mut reply);
    let text = Block::text_of(&reply.blocks);
    if !text.trim_start().starts_with('{') {
        return reply;
    }
    let block = match serde_json::from_str::<Map<String, Value>>(&text) {
        Ok(mut fields) => match (fields.remove(TOOL), fields.get(ANSWER)) {
            (Some(Value::String(tool)), _) => Some(Block::call("", tool, fields.into())),
            (_, Some(Value::String(answer))) if !is_typed => Some(Block::text(answer)),
            (_, Some(answer)) if is_typed || !answer.is_null() => Some(Block::text(answer.to_string())),
            _ => None,
        },
        Err(_) => match answer::after_key(&text, TOOL).and_then(|rest| rest.split('"').next()) {
            Some(tool) => Some(Block::call("", tool, text.as_str().into())),
            None => (reply.finish == Finish::Length).then(|| Block::text(AnswerReader::default().push(&text))),
        },
    };
    reply.blocks.retain(|block| !matches!(block, Block::Text(_)));
    reply.blocks.extend(block);
    reply
}
