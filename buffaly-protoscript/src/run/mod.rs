//! Runs an action.

mod machine;
mod operator;

use std::task::Poll;

use async_trait::async_trait;
use serde_json::Value as Json;

use self::machine::{Machine, Pause};
use crate::check::Program;
use crate::diagnostic::{excerpt, suggestion};
use crate::value::Value;
use crate::{Diagnostics, Environment, PROMPT_ACTION, Signature};

/// Makes the tool calls of a run, one at a time.
#[async_trait]
pub trait Host: Send {
    /// Makes one call, or gives its recorded answer.
    async fn call(&mut self, call: &Call) -> Answer;
}

/// A tool call that an action makes.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Call {
    /// How many calls the run made before this one.
    pub index: usize,
    /// The tool's own name, such as `run_command`.
    pub tool: String,
    /// A JSON object.
    pub arguments: Json,
    /// The action in whose code the call stands.
    pub action: String,
    /// The line of the call.
    pub line: u32,
}

/// What a host says to a call.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Answer {
    /// The tool's result.
    Result(String),
    /// Why the call failed. This ends the run.
    Error(String),
    /// There is no answer yet. The run ends as [`Outcome::Suspended`].
    Suspend,
}

/// How a run ended, if it did not fail.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Outcome {
    /// What `Execute` returned: a string as it is, nothing as an empty string, and any other value as JSON.
    Returned(String),
    /// The filled-in instructions of a `PromptAction`, for the calling agent to follow.
    Instructions(String),
    /// The host suspended this call. Run again once it has an answer.
    Suspended(Call),
}

/// Why a run failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RunErrorKind {
    /// There is no such action. Nothing was called.
    NotFound,
    /// The action does not pass the checker in this environment. Nothing was called.
    Invalid,
    /// The arguments do not fit the signature. Nothing was called.
    Arguments,
    /// A tool call failed.
    Tool,
    /// The action said `throw`.
    Thrown,
    /// An operation had no result: a bad index, an overflow, or a value of the wrong type.
    Operation,
    /// The run reached a limit.
    Limit,
}

/// A failed run. It displays as `ToDeploy, line 7: run_command failed: …`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{action}{}: {message}", .line.map(|line| format!(", line {line}")).unwrap_or_default())]
#[non_exhaustive]
pub struct RunError {
    /// Why.
    pub kind: RunErrorKind,
    /// The innermost action that was running.
    pub action: String,
    /// The line in that action, if it had started.
    pub line: Option<u32>,
    /// What went wrong.
    pub message: String,
}

pub(crate) async fn run(
    environment: &Environment,
    name: &str,
    arguments: &Json,
    host: &mut dyn Host,
) -> Result<Outcome, RunError> {
    let refuse = |kind, message| RunError { kind, action: name.to_owned(), line: None, message };
    let Some((action, signature)) = environment.get(name).and_then(|action| Some((action, action.signature()?))) else {
        let actions = environment.prototypes.values().filter(|other| other.signature().is_some());
        let nearest = suggestion(name, actions.map(|action| action.name()));
        return Err(refuse(RunErrorKind::NotFound, format!("there is no such action.{nearest}")));
    };
    let Program { units, found, .. } = Program::new(environment, action);
    let found = Diagnostics::new(found);
    let Some(unit) = units.get(name).filter(|_| !found.has_errors()) else {
        return Err(refuse(
            RunErrorKind::Invalid,
            format!("it cannot run with the tools and actions loaded:\n{found}"),
        ));
    };
    let arguments = bind(signature, arguments)
        .map_err(|problem| refuse(RunErrorKind::Arguments, format!("{problem}. The signature is `{signature}`.")))?;

    let mut machine = Machine::new(&units, unit, arguments, environment.limits);
    loop {
        match machine.advance()? {
            Pause::Yield => {}
            Pause::Call(call) => match host.call(&call).await {
                Answer::Result(text) => machine.push(Value::text(text)),
                Answer::Error(why) => {
                    return Err(machine.error(RunErrorKind::Tool, format!("{} failed: {why}", call.tool)));
                }
                Answer::Suspend => return Ok(Outcome::Suspended(call)),
            },
            Pause::Done(text) if action.base() == Some(PROMPT_ACTION) => return Ok(Outcome::Instructions(text)),
            Pause::Done(text) => return Ok(Outcome::Returned(text)),
        }
        yield_now().await;
    }
}

async fn yield_now() {
    let mut yielded = false;
    std::future::poll_fn(|context| {
        if std::mem::replace(&mut yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

/// The value of each parameter. Null stands for an argument that is left out.
fn bind(signature: &Signature, arguments: &Json) -> Result<Vec<Value>, String> {
    if !arguments.is_object() && !arguments.is_null() {
        return Err("the arguments must be a JSON object".into());
    }
    let mut names = arguments.as_object().into_iter().flat_map(|given| given.keys());
    if let Some(name) = names.find(|name| signature.parameters.iter().all(|parameter| parameter.name != **name)) {
        return Err(format!("there is no parameter {}", excerpt(name)));
    }
    let values = signature.parameters.iter().map(|parameter| {
        let name = &parameter.name;
        match Value::from_json(&arguments[name]).map_err(|_| format!("`{name}` is nested too deeply"))? {
            Value::Null => parameter.default.clone().ok_or_else(|| format!("the argument `{name}` is missing")),
            value if value.is(&parameter.kind) => Ok(value),
            value => Err(format!("`{name}` must be {}, not {}", parameter.kind, value.describe())),
        }
    });
    values.collect()
}
