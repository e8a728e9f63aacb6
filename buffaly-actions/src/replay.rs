//! Continuing a run from the calls that it has made.
//!
//! The runtime runs `run_action` again after each nested call. Scripts are deterministic, so one that is given the
//! recorded results arrives where it left off.

use std::collections::HashMap;

use buffaly_core::{
    Error, ErrorKind, Result, async_trait,
    entry::{Body, CallFinished, CallNested, CallStatus},
    tool::{ToolCall, ToolError},
};
use buffaly_protoscript::{Answer, Call, Host};
use futures::TryStreamExt;
use serde_json::Value;

/// A nested call that has its result.
pub(crate) struct Made {
    request: CallNested,
    pub(crate) result: CallFinished,
    /// All of the result, where the timeline's entry holds only its ends.
    pub(crate) output: String,
}

impl Made {
    pub(crate) fn is(&self, tool: &str, arguments: &Value) -> bool {
        self.request.tool == tool && self.request.arguments == *arguments
    }

    /// Why it failed, if it did.
    pub(crate) fn fault(&self) -> Option<&str> {
        (self.result.status != CallStatus::Succeeded)
            .then(|| self.output.strip_prefix("Error: ").unwrap_or(&self.output))
    }
}

pub(crate) struct Replay {
    pub(crate) made: Vec<Made>,
    /// How many of them this run has asked for again.
    matched: usize,
}

impl Replay {
    /// Reads the timeline once, from the first nested call on.
    pub(crate) async fn of(call: &ToolCall) -> Result<Self> {
        let (timeline, ids) = (call.scope().timeline(), call.nested());
        let (mut requests, mut results, mut made) = (HashMap::new(), HashMap::new(), Vec::new());
        let mut entries = timeline.stream(ids.first().map(|first| first.reply()).unwrap_or_default()..);
        while results.len() < ids.len()
            && let Some(entry) = entries.try_next().await?
        {
            match entry.body {
                Body::CallNested(request) if ids.contains(&request.call) => {
                    drop(requests.insert(request.call, request))
                }
                Body::CallFinished(result) if ids.contains(&result.call) => drop(results.insert(result.call, result)),
                _ => {}
            }
        }
        for id in ids {
            let lost = || Error::new(ErrorKind::NotFound, format!("the record of the nested call {id} is gone"));
            let (request, result) = requests.remove(id).zip(results.remove(id)).ok_or_else(lost)?;
            made.push(Made { output: timeline.output(&result).await?, request, result });
        }
        Ok(Self { made, matched: 0 })
    }

    /// Whether the run has come past every call that was made.
    pub(crate) fn is_caught_up(&self) -> bool {
        self.matched == self.made.len()
    }

    /// A failure that is uncertain if a nested call was, so that repeating any of its effects then needs approval.
    pub(crate) fn failure(&self, message: impl Into<String>) -> ToolError {
        let is_uncertain = |made: &Made| {
            made.result.panicked || matches!(made.result.status, CallStatus::Unknown | CallStatus::TimedOut)
        };
        if self.made.iter().any(is_uncertain) { ToolError::uncertain(message) } else { ToolError::new(message) }
    }

    /// The failure of a script, with what it had done by then.
    pub(crate) fn stopped(&self, cause: &str) -> ToolError {
        let mut counts: Vec<(&str, usize)> = Vec::new();
        for made in self.made.iter().filter(|made| made.fault().is_none()) {
            match counts.iter_mut().find(|(tool, _)| *tool == made.result.tool) {
                Some((_, count)) => *count += 1,
                None => counts.push((&made.result.tool, 1)),
            }
        }
        let name =
            |(tool, count): (&str, usize)| if count > 1 { format!("{tool} ({count} times)") } else { tool.to_owned() };
        let done: Vec<_> = counts.into_iter().map(name).collect();
        if done.is_empty() {
            return self.failure(cause);
        }
        self.failure(format!(
            "{cause}\nAnother run would repeat the calls that had succeeded, which are not undone: {}.",
            done.join(", ")
        ))
    }

    pub(crate) fn diverged(&self, name: &str) -> ToolError {
        self.stopped(&format!(
            "{name} was changed or removed while it ran, so it cannot go on from the calls it had made."
        ))
    }
}

#[async_trait]
impl Host for Replay {
    async fn call(&mut self, call: &Call) -> Answer {
        // A call that differs from its record suspends the run too, which is then not caught up.
        let Some(made) = self.made.get(call.index).filter(|made| made.is(&call.tool, &call.arguments)) else {
            return Answer::Suspend;
        };
        self.matched += 1;
        made.fault().map_or_else(|| Answer::Result(made.output.clone()), |fault| Answer::Error(fault.to_owned()))
    }
}
