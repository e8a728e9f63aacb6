//! The model's tools for finding its footing.

use crate::plugin::tool::{FnTool, NoArguments, Output, ToolCall, ToolOutput};
use crate::record::Effect;

pub(super) fn tools() -> [FnTool; 3] {
    let recover = |_: NoArguments, call: ToolCall| async move {
        Ok(call.scope().access.recovery(Some(call.id())).await?.to_string())
    };
    let status = |_: NoArguments, call: ToolCall| async move {
        let mut status = call.scope().access.status().await?;
        // These are for whoever approves. A preview may show what the model cannot read.
        status.standing.clear();
        status.approvals.iter_mut().for_each(|call| (call.preview, call.always) = (None, None));
        Ok(status)
    };
    let compact = || async { Ok(ToolOutput(Output::Compact)) };
    [
        FnTool::new(
            "recover",
            "Shows your saved state, target files, latest steps, logs and git status. Use it when you have lost track.",
            recover,
        )
        .cues(["recover", "where were we"]),
        FnTool::new(
            "read_status",
            "Shows this session's state, queue, usage, context, children and companions.",
            status,
        )
        .cues(["your status", "your children", "your usage", "your queue"]),
        FnTool::new(
            "compact_context",
            "Replaces the conversation so far with a summary. Save what matters first.",
            compact,
        )
        .cues(["compact"]),
    ]
    .map(|tool| tool.effect(Effect::ReadOnly))
}
