//! The model's tool for waiting until a time.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::plugin::tool::{FnTool, Output, ToolError, ToolOutput, Wake};
use crate::record::Effect;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Sleep {
    until: Option<String>,
    seconds: Option<u64>,
}

pub(super) fn sleep() -> FnTool {
    let sleep = |Sleep { until, seconds }| async move {
        let wake = match (until.filter(|until| !until.trim().is_empty()), seconds) {
            (Some(until), None | Some(0)) => Wake::At(until.try_into()?),
            (None, Some(seconds)) => Wake::After(Duration::from_secs(seconds)),
            _ => return Err(ToolError::new("give either until or seconds")),
        };
        Ok(ToolOutput(Output::Sleep(wake)))
    };
    let description = "Waits for some seconds or until a time such as 2030-01-31T09:00:00+01:00, and then goes on.";
    FnTool::new("sleep", description, sleep)
        .cues([
            "sleep",
            "wait",
            "o'clock",
            "remind me at",
            "remind me in",
            "remind me on",
            "an hour",
            "minutes",
            "check again",
            "check back",
        ])
        .effect(Effect::ReadOnly)
        .polling()
}
