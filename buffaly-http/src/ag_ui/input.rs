//! What an AG-UI client posts.

use buffaly_core::{CallId, Decision, InputId, Message, model::ToolDefinition, tool::ToolError};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use super::{copy::ClientsCopy, messages::LEFT_OUT};
use crate::{
    error::{ApiError, Result},
    extract::{Written, attachment, decode},
};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct RunInput {
    /// The thread, which names the session.
    pub(super) thread_id: String,
    pub(super) run_id: String,
    /// The client's messages. Only a last one of the user's, and results of the client's tools, are read: the history
    /// is the store's.
    #[schemars(with = "Vec<Value>")]
    pub(super) messages: Vec<Box<RawValue>>,
    /// The tools that the client runs.
    tools: Option<Vec<Tool>>,
    /// What the model reads with the user's message.
    context: Option<Vec<Context>>,
    /// The shared state. Its keys `plan` and `tasks` are the agent's, and the others come back unchanged.
    #[serde(default)]
    pub(super) state: Value,
    /// The answers to interrupts.
    resume: Option<Vec<Resume>>,
}

#[derive(Deserialize, JsonSchema)]
struct Tool {
    name: String,
    description: String,
    #[serde(default)]
    parameters: Value,
}

#[derive(Deserialize, JsonSchema)]
struct Context {
    description: String,
    value: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Resume {
    interrupt_id: String,
    status: ResumeStatus,
    #[serde(default)]
    payload: Value,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum ResumeStatus {
    Resolved,
    Cancelled,
}

/// The answer to an approval.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Approval {
    approved: bool,
    reason: Option<String>,
    edited_args: Option<Value>,
}

/// That of [`Approval`], by which a client knows that it may offer to edit the arguments.
pub(super) fn approval_schema() -> Value {
    let edited = json!({"type": "object", "description": "All the arguments, in place of the model's."});
    let properties = json!({"approved": {"type": "boolean"}, "reason": {"type": "string"}, "editedArgs": edited});
    json!({"type": "object", "properties": properties, "required": ["approved"], "additionalProperties": false})
}

#[derive(Deserialize)]
struct Head {
    #[serde(default)]
    id: String,
    role: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Said {
    id: String,
    content: Content,
    tool_call_id: Option<String>,
    error: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "content that is text, or a list of parts")]
enum Content {
    Text(String),
    Parts(Vec<Value>),
}

impl Content {
    fn written(self) -> Result<Written> {
        let parts = match self {
            Self::Text(text) => return Ok(Written::new(&[text], Vec::new())),
            Self::Parts(parts) => parts,
        };
        let (mut texts, mut files) = (Vec::new(), Vec::new());
        for part in &parts {
            let value = part["source"]["value"].as_str().unwrap_or_default();
            match part["text"].as_str() {
                Some(text) => texts.push(text.to_owned()),
                None if part["source"]["type"] == "data" => {
                    files.push(attachment(&format!("data:;base64,{value}"), None)?)
                }
                None => files.push(attachment(value, None)?),
            }
        }
        Ok(Written::new(&texts, files))
    }
}

/// A user's message.
pub(super) struct Sent {
    pub(super) id: InputId,
    pub(super) written: Written,
    /// Whether it comes from a snapshot that had no room for its files.
    pub(super) lacks_files: bool,
}

/// What the client gives back for a call of one of its tools.
pub(super) struct ToolResult {
    pub(super) call: String,
    pub(super) result: Result<String, ToolError>,
    pub(super) written: Written,
}

/// What a run says to the interrupts of the last.
#[derive(Default)]
pub(super) struct Answers {
    pub(super) resolved: Vec<(CallId, Decision)>,
    pub(super) cancelled: Vec<CallId>,
}

impl RunInput {
    /// The messages from the newest back, with their roles, apart from the instructions that a client adds.
    fn said(&self) -> impl Iterator<Item = Result<(String, &RawValue)>> {
        let all = self.messages.iter().rev().map(|message| Ok((decode::<Head>(message)?.role, &**message)));
        all.filter(|said| !said.as_ref().is_ok_and(|(role, _)| role == "system" || role == "developer"))
    }

    /// The last message, if it is the user's.
    pub(super) fn users_message(&self) -> Result<Option<Sent>> {
        let Some((_, last)) = self.said().next().transpose()?.filter(|(role, _)| role == "user") else {
            return Ok(None);
        };
        let Said { id, mut content, .. } = decode(last)?;
        let mut lacks_files = false;
        if let Content::Parts(parts) = &mut content {
            lacks_files = parts.extract_if(.., |part| part["source"]["value"] == LEFT_OUT).count() > 0;
        }
        Ok(Some(Sent { id: id.parse()?, written: content.written()?, lacks_files }))
    }

    pub(super) fn message(&self, sent: &Sent) -> Message {
        let tools = self.tools.iter().flatten().map(|Tool { name, description, parameters }| {
            let is_empty = parameters.as_object().is_none_or(serde_json::Map::is_empty);
            let parameters = if is_empty { json!({"type": "object", "properties": {}}) } else { parameters.clone() };
            ToolDefinition::new(name, description, parameters)
        });
        let notes =
            self.context.iter().flatten().map(|Context { description, value }| format!("{description}: {value}"));
        notes.fold(tools.fold(sent.written.clone().into_message(), Message::tool), Message::note)
    }

    /// The ids of the client's messages, and that of its last reasoning.
    pub(super) fn copy(&self) -> ClientsCopy {
        let heads: Vec<Head> = self.messages.iter().filter_map(|message| decode(message).ok()).collect();
        let reasoning = heads.iter().rfind(|head| head.role == "reasoning").map(|head| head.id.clone());
        ClientsCopy { ids: heads.into_iter().map(|head| head.id).collect(), reasoning }
    }

    /// The tool messages since the model's last. A user's message may follow them.
    pub(super) fn results(&self) -> Result<Vec<ToolResult>> {
        let mut results = Vec::new();
        for (place, said) in self.said().enumerate() {
            let (role, message) = said?;
            match role.as_str() {
                "assistant" => break,
                "user" if place > 0 => break,
                "tool" => {
                    let Said { content, tool_call_id, error, .. } = decode(message)?;
                    let written = content.written()?;
                    let result = error.map_or_else(|| Ok(written.text.clone()), |error| Err(error.into()));
                    results.push(ToolResult { call: tool_call_id.unwrap_or_default(), result, written });
                }
                _ => {}
            }
        }
        Ok(results)
    }

    pub(super) fn has_answers(&self) -> bool {
        self.resume.as_ref().is_some_and(|answers| !answers.is_empty())
    }

    pub(super) fn answers(&self) -> Result<Answers> {
        let mut answers = Answers::default();
        for Resume { interrupt_id, status, payload } in self.resume.iter().flatten() {
            let call = interrupt_id.parse()?;
            if *status == ResumeStatus::Cancelled {
                answers.cancelled.push(call);
                continue;
            }
            let misfit =
                |cause| ApiError::invalid(format!("the answer to {interrupt_id} does not fit its schema: {cause}"));
            let Approval { approved, reason, edited_args } = Approval::deserialize(payload).map_err(misfit)?;
            let decision = match approved {
                true => edited_args.into_iter().fold(Decision::approve(), Decision::with_arguments),
                false => Decision::deny(),
            };
            answers.resolved.push((call, reason.into_iter().fold(decision, Decision::because)));
        }
        Ok(answers)
    }
}
