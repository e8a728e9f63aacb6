//! Running an action against the results that a turn recorded. No tool is within its reach.

use buffaly_actions::{
    Actions, Checked,
    protoscript::{self, Answer, Environment, Host, Outcome},
};
use buffaly_core::{Error, Timeline, async_trait, tool::ToolError};
use serde_json::Value;

use super::calls::Call;
use crate::text::quote;

pub(super) enum TrialRun {
    /// It ran to its end, with this account.
    Passed(String),
    /// The turn cannot show that it works, for this reason.
    Untried(String),
}

/// It is an error if the action itself fails.
pub(super) async fn run(
    actions: &Actions,
    checked: &Checked,
    arguments: &Value,
    calls: &[Call],
    timeline: &dyn Timeline,
) -> Result<TrialRun, ToolError> {
    let unused = calls.iter().filter(|call| call.has_succeeded()).collect();
    let mut host = Recording { timeline, unused, answered: 0, fault: None };
    let mut environment = actions.environment().await?;
    environment.add(checked.prototype.clone());
    let outcome = environment.run(checked.prototype.name(), arguments, &mut host).await;
    host.fault.map_or(Ok(()), Err)?;
    let (given, answered) = (quote(&arguments.to_string(), 300), host.answered);
    Ok(match outcome.map_err(|fault| format!("its trial run failed: {fault}"))? {
        Outcome::Suspended(call) => TrialRun::Untried(format!(
            "after {answered} recorded calls, line {} calls {} with {}, for which the turn has no successful result",
            call.line,
            call.tool,
            quote(&call.arguments.to_string(), 400)
        )),
        _ if answered == 0 && !checked.report.tools.is_empty() => {
            TrialRun::Untried(format!("with {given} it ends before its first call"))
        }
        Outcome::Returned(text) | Outcome::Instructions(text) => TrialRun::Passed(format!(
            "Ran with {given} against {answered} recorded calls, and gave {}.",
            quote(&text, 300)
        )),
        _ => TrialRun::Untried("it did not run to its end".to_owned()),
    })
}

/// How many of these calls a stored action makes. It is none unless it runs to its end on their results.
pub(super) async fn calls_made(
    environment: &Environment,
    action: &str,
    arguments: &Value,
    calls: Vec<&Call>,
    timeline: &dyn Timeline,
) -> Result<usize, Error> {
    let mut host = Recording { timeline, unused: calls, answered: 0, fault: None };
    let outcome = environment.run(action, arguments, &mut host).await;
    host.fault.map_or(Ok(()), Err)?;
    Ok(if matches!(outcome, Ok(Outcome::Returned(_) | Outcome::Instructions(_))) { host.answered } else { 0 })
}

struct Recording<'a> {
    timeline: &'a dyn Timeline,
    unused: Vec<&'a Call>,
    answered: usize,
    fault: Option<Error>,
}

#[async_trait]
impl Host for Recording<'_> {
    async fn call(&mut self, wanted: &protoscript::Call) -> Answer {
        let arguments = plain(&wanted.arguments);
        let is_same = |call: &&Call| call.result.tool == wanted.tool && plain(&call.arguments) == arguments;
        let Some(at) = self.unused.iter().position(is_same) else { return Answer::Suspend };
        self.answered += 1;
        match self.timeline.output(&self.unused.remove(at).result).await {
            Ok(text) => Answer::Result(text),
            Err(fault) => {
                self.fault = Some(fault);
                Answer::Suspend
            }
        }
    }
}

/// Arguments without nulls, and with a command as its words: an action quotes words that a model leaves bare.
fn plain(arguments: &Value) -> Value {
    match arguments {
        Value::Array(items) => items.iter().map(plain).collect(),
        Value::Object(fields) => {
            let given = fields.iter().filter(|(_, value)| !value.is_null());
            let field = |(name, value): (&String, &Value)| match value {
                Value::String(command) if name == "command" => (name.clone(), words(command).into()),
                _ => (name.clone(), plain(value)),
            };
            given.map(field).collect()
        }
        other => other.clone(),
    }
}

/// A command's words without their quotes. A mark comes before each character whose meaning its quotes change.
fn words(command: &str) -> Vec<String> {
    let (mut words, mut word, mut open) = (Vec::new(), None::<String>, None);
    let mut rest = command.trim().chars().peekable();
    while let Some(next) = rest.next() {
        if open.is_none() && matches!(next, ' ' | '\t') {
            words.extend(word.take());
            continue;
        }
        let word = word.get_or_insert_default();
        let is_escaped = |after: &char| open.is_none() || open == Some('"') && "$`\"\\".contains(*after);
        match (open, next) {
            (None, '\'' | '"') => open = Some(next),
            _ if open == Some(next) => open = None,
            (Some('"'), '$' | '`') => word.extend(['"', next]),
            (None, _) if next != '\\' => word.push(next),
            _ => {
                let literal = if next == '\\' { rest.next_if(is_escaped).unwrap_or(next) } else { next };
                let is_inert = literal.is_alphanumeric() || "_-./:,+@%=^".contains(literal);
                word.extend((!is_inert).then_some('\'').into_iter().chain([literal]));
            }
        }
    }
    words.into_iter().chain(word).chain(open.map(String::from)).collect()
}
