//! A server's questions to a person, which the protocol calls elicitation.
//!
//! A call that is asked something makes a nested call of the server's question tool, and that waits for approval. Its
//! arguments are the form, with all that the outer call needs to go on. So the timeline holds the whole exchange.

mod form;

use std::collections::{BTreeMap, VecDeque};

use buffaly_core::{
    entry::Body,
    tool::{ToolCall, ToolError, ToolOutput},
};
use form::Form;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{McpServer, tool::name};

/// The server's name is put before it.
pub(super) const TOOL: &str = "question";
/// The argument that is no field of the form.
const ROUND: &str = "_asked";

/// What a server wants before it goes on with a call.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Round {
    /// Each open question's key and parameters. The first is being asked.
    pub(super) questions: VecDeque<(String, Value)>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) answers: BTreeMap<String, Value>,
    /// The server's own, to be handed back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) state: Option<String>,
    /// Whether the server keeps the call open meanwhile, and must not be sent it again.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) is_held: bool,
    /// What was wrong with the last answer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) fault: Option<String>,
}

impl Round {
    /// Where a call stands that has made a nested one, with the person's answer taken in.
    pub(super) async fn of(call: &ToolCall) -> Result<Option<Self>, ToolError> {
        let Some(&nested) = call.nested().last() else { return Ok(None) };
        let timeline = call.scope().timeline();
        // The call's record has the arguments as the person edited them.
        let mut round = match timeline.page(nested.reply(), 1).await?.pop().map(|entry| entry.body) {
            Some(Body::CallNested(made)) => Self::deserialize(&made.arguments[ROUND])?,
            _ => return Err(ToolError::uncertain("the server's question was erased, so the call cannot go on.")),
        };
        let (key, question) = round.questions.pop_front().ok_or("the server's question is missing")?;
        let answer = match timeline.call(nested).await?.decision {
            Some(decision) if decision.approved => {
                let mut given = decision.arguments.and_then(|given| given.as_object().cloned()).unwrap_or_default();
                given.remove(ROUND);
                Form(&question).accept(given)
            }
            Some(_) => Ok(json!({"action": "decline"})),
            None => Ok(json!({"action": "cancel"})),
        };
        round.fault = answer.as_ref().err().cloned();
        match answer {
            Ok(answer) => _ = round.answers.insert(key, answer),
            Err(_) => round.questions.push_front((key, question)),
        }
        Ok(Some(round))
    }

    /// The nested call that asks the next question, if one is open.
    pub(super) fn ask(&self, server: &McpServer) -> Option<ToolOutput> {
        let mut arguments: Map<_, _> = Form(&self.questions.front()?.1).blank();
        arguments.insert(ROUND.into(), json!(self));
        Some(ToolOutput::call(name::qualify(server.name(), TOOL), arguments.into()))
    }
}

/// What the question tool does. Only a call of this server's can ask in its name.
pub(super) async fn put(server: &McpServer, call: &ToolCall) -> Result<ToolOutput, ToolError> {
    let not_ours = || ToolError::new("only the server itself can ask a question. Ask the user in your reply.");
    let outer = call.scope().timeline().call(call.outer().ok_or_else(not_ours)?).await?;
    if !outer.request.name.starts_with(&name::prefix(server.name())) {
        return Err(not_ours());
    }
    if call.is_approved() {
        return Ok(ToolOutput::text("Answered."));
    }
    let round = Round::deserialize(&call.arguments()[ROUND])?;
    let form = Form(&round.questions.front().ok_or_else(not_ours)?.1);
    let again = round.fault.map(|fault| format!("That answer was not sent: {fault}.\n")).unwrap_or_default();
    Err(ToolError::needs_approval(format!("{again}The MCP server {:?} asks {form}", server.name())))
}
