//! Judging and running one tool call.

use std::{sync::Arc, time::Duration};

use tokio::time::timeout;
use tracing::Instrument;

use super::caller::ModelCaller;
use super::leases::LeaseGuard;
use super::tasks::Report;
use crate::base::{Seq, catch_panic};
use crate::machine::{CallEnd, Checked};
use crate::plugin::tool::{Tool, ToolCall};
use crate::plugin::{Hook, NextTool, Ruling};
use crate::record::entry::CallStatus;
use crate::runtime::spans;

const POLICY_TIMEOUT: Duration = Duration::from_secs(60);

/// When a person is asked about a call that no policy denies.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Asking {
    AsRuled,
    Regardless,
}

/// Checks a call, and then looks for an order from above, since a policy may take long.
pub(super) async fn judge(
    caller: Arc<ModelCaller>,
    guard: Arc<LeaseGuard>,
    tool: Option<(Arc<dyn Tool>, Asking)>,
    call: ToolCall,
    assigned: Option<Seq>,
) -> Report {
    let (checked, scope) = (check(&caller, tool, &call).await, &call.scope);
    let checked = match guard.retry(|| guard.shared.order_against(scope.session(), &scope.lineage, assigned)).await {
        Ok(order) => order.map_or(checked, Checked::Overruled),
        Err(error) => Checked::Ruled(Ruling::Deny(format!("the orders of its team cannot be read ({error})")), None),
    };
    Report::Checked(call.id, checked)
}

/// Asks the policies. Before a person is asked, so is the tool, if it is given.
async fn check(caller: &ModelCaller, tool: Option<(Arc<dyn Tool>, Asking)>, call: &ToolCall) -> Checked {
    let mut strictest = Ruling::Allow;
    for policy in &caller.profile.policies {
        strictest =
            strictest.stricter(match timeout(POLICY_TIMEOUT, catch_panic(async { policy.check(call).await })).await {
                Ok(Ok(ruling)) => ruling,
                Ok(Err(panic)) => Ruling::Deny(format!("the policy crashed ({panic})")),
                Err(_) => Ruling::Deny("the policy did not answer in time".to_owned()),
            });
    }
    let would_ask = matches!(strictest, Ruling::Ask(_)) || strictest == Ruling::Allow && call.spec.needs_approval;
    let may_ask = |asking| would_ask || asking == Asking::Regardless && !matches!(strictest, Ruling::Deny(_));
    let Some((tool, _)) = tool.filter(|(_, asking)| may_ask(*asking)) else { return Checked::Ruled(strictest, None) };
    let tool = reach(caller, tool, call).0;
    if would_ask
        && let Ok(Ok(Err(fault))) = timeout(POLICY_TIMEOUT, catch_panic(async { tool.check(call).await })).await
    {
        return Checked::Invalid(fault);
    }
    Checked::Ruled(strictest, preview(&*tool, call).await)
}

async fn preview(tool: &dyn Tool, call: &ToolCall) -> Option<String> {
    timeout(POLICY_TIMEOUT, catch_panic(async { tool.preview(call).await })).await.ok()?.ok()?
}

/// The tool that a call reaches, and the hooks around it. In a replay, those are never the host's.
fn reach<'a>(caller: &'a ModelCaller, tool: Arc<dyn Tool>, call: &ToolCall) -> (Arc<dyn Tool>, &'a [Arc<dyn Hook>]) {
    match &caller.shared.playback {
        Some(playback) => (playback.stand_in(tool, call), &[]),
        None => (tool, &caller.profile.hooks),
    }
}

pub(super) async fn run(caller: Arc<ModelCaller>, tool: Arc<dyn Tool>, call: ToolCall) -> Report {
    let _cancel = call.cancelled.clone().drop_guard();
    let (limit, span) =
        (call.spec.timeout.unwrap_or(caller.profile.limits.tool_timeout), spans::tool(&caller.shared, &call));
    let (tool, hooks) = reach(&caller, tool, &call);
    let next = NextTool { hooks, call: &call, tool: &*tool };
    // A panic while a timed-out future is dropped is caught as well.
    let end = match catch_panic(async { timeout(limit, next.run()).await }).instrument(span.clone()).await {
        Ok(Ok(result)) => CallEnd::Returned(result),
        Ok(Err(_)) => CallEnd::TimedOut(limit),
        Err(panic) => CallEnd::Panicked(panic),
    };
    spans::tool_ended(&caller.shared, &span, &end);
    let end = match end {
        CallEnd::Returned(Err(error)) if error.status == CallStatus::Denied => {
            CallEnd::Asks(error.to_string(), if call.is_approved { None } else { preview(&*tool, &call).await })
        }
        end => end,
    };
    Report::Ended(call.id, end, call.versions.take_noted())
}
