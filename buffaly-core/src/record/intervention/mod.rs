//! Ways to make an agent that is thrashing stop and think.

use serde::{Deserialize, Serialize};

/// A diagnostic order to an agent, for [`Session::intervene`](crate::Session::intervene).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Intervention {
    /// No other tool runs until the agent has written something to Scratch or the Plan.
    PlanFirst,
    /// The agent finds the cause before it fixes anything. Each call with effects waits for
    /// approval, whatever policy says, until an approved one starts. Those that the model made
    /// before it read the order are refused.
    DiagnoseFirst,
    /// The agent reports the actual state, from tools.
    ShowProof,
    /// The agent reads its Plan, Scratch and tasks again, and says its next step.
    RereadState,
}

impl Intervention {
    pub(crate) fn text(self) -> &'static str {
        let text = match self {
            Self::PlanFirst => include_str!("plan_first.md"),
            Self::DiagnoseFirst => include_str!("diagnose_first.md"),
            Self::ShowProof => include_str!("show_proof.md"),
            Self::RereadState => include_str!("reread_state.md"),
        };
        text.trim_end()
    }

    /// Whether it forbids something.
    pub(crate) fn restricts(self) -> bool {
        matches!(self, Self::PlanFirst | Self::DiagnoseFirst)
    }
}
