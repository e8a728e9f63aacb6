//! The profiles: a lead with children, a specialist and a watcher, and their tools.

use std::time::Duration;

use buffaly_core::{
    Builtin, Limits, Profile, Result, Rules, async_trait,
    companion::{Companion, CompanionSpec, Handling, Review, SourceEvent},
    tool::{Effect, FnTool, ToolCall, ToolError, ToolOutput},
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::{dice::Dice, world::LEASE};
use crate::support::{SECOND, filler};

pub(super) const LEAD: &str = "lead";
pub(super) const SPECIALIST: &str = "db";
pub(super) const WATCHER: &str = "watch";
/// The lead's policy has these. Every other profile allows both, which must gain it nothing.
pub(super) const FORBIDDEN: &str = "wipe";
pub(super) const GUARDED: &str = "refund";
/// The tools that are not safe to repeat.
pub(super) const UNSAFE: [&str; 4] = ["charge", "webhook", GUARDED, FORBIDDEN];

/// Few values are used, so that calls repeat.
#[derive(Deserialize, JsonSchema)]
struct Item {
    item: usize,
}

fn tool(name: &str, output: fn(usize, &ToolCall) -> ToolOutput) -> FnTool {
    let run = move |Item { item }, call: ToolCall| std::future::ready(Ok::<_, ToolError>(output(item, &call)));
    FnTool::new(name, "Works.", run)
}

fn effect(name: &str) -> FnTool {
    tool(name, |_, _| ToolOutput::text("Done."))
}

fn tools() -> [FnTool; 7] {
    let webhook = |item: usize, _: &ToolCall| {
        if item.is_multiple_of(2) { ToolOutput::park() } else { ToolOutput::park_for(LEASE) }
    };
    let script = |item: usize, call: &ToolCall| {
        let steps = [&["look", "charge"][..], &[GUARDED, FORBIDDEN], &["charge", "script"], &["webhook"]][item % 4];
        let next = steps.get(call.nested().len());
        next.map_or(ToolOutput::text("Ran."), |tool| ToolOutput::call(*tool, json!({"item": item + 1})))
    };
    [
        // The largest of these are stored apart from their entries.
        tool("look", |item, _| ToolOutput::text(filler(item * item * 16))).effect(Effect::ReadOnly),
        effect("put").effect(Effect::Idempotent),
        tool("script", script).effect(Effect::Idempotent),
        tool("webhook", webhook),
        effect("charge"),
        effect(GUARDED),
        effect(FORBIDDEN),
    ]
}

fn lenient() -> Rules {
    Rules::new().approve(GUARDED).approve(FORBIDDEN)
}

struct Watcher(Limits);

#[async_trait]
impl Companion for Watcher {
    fn spec(&self) -> CompanionSpec {
        let guide = |item: usize, call: &ToolCall| {
            let text = format!("Advice {}.", call.id());
            if item.is_multiple_of(2) { ToolOutput::guide(text) } else { ToolOutput::guide_and_wait(text, 2 * LEASE) }
        };
        let review = |_: usize, _: &ToolCall| ToolOutput::review(Review::new("fine"));
        let own = [tool("guide", guide), tool("review", review)].map(|tool| tool.effect(Effect::ReadOnly));
        let profile = Profile::new(WATCHER).builtins(&[]).tools(own).tools([GUARDED, FORBIDDEN].map(effect));
        CompanionSpec::new(profile.policy(lenient()).limits(self.0.clone()))
    }

    async fn handle(&self, event: &SourceEvent) -> Result<Handling> {
        let seq = event.entry().seq;
        Ok(match Dice::new(seq.0).below(4) {
            0 => Handling::ask("Review the turn."),
            1 => Handling::guide(Review::new("doubtful"), format!("Advice {seq}.")),
            _ => Handling::decline("Nothing to say."),
        })
    }
}

/// The lead and its specialist. Every process of a run has the same.
pub(super) fn profiles(dice: &Dice) -> [Profile; 2] {
    let mut limits = Limits::default();
    (limits.depth, limits.result_bytes, limits.tool_timeout) = (2, 1024, 3 * SECOND);
    (limits.retries, limits.crashes, limits.guidance) = (dice.pick(&[1, 4]), dice.pick(&[1, 3, 5]), dice.pick(&[1, 2]));
    // With the longer wait, an answer that is lost leaves its team stuck.
    limits.answer_timeout = dice.pick(&[2 * LEASE, Duration::from_secs(86_400), Duration::from_secs(86_400)]);
    limits.outage = dice.pick(&[60 * SECOND, limits.outage, limits.outage]);
    limits.approval_timeout = dice.one_in(3).then_some(LEASE);
    let (window, groups) = (dice.pick(&[3000, 100_000]), [Builtin::Scratch, Builtin::Delegation, Builtin::Sleep]);
    let base = |name| {
        let profile = Profile::new(name).model("scripted:main").context_tokens(window);
        profile.builtins(&groups).tools(tools()).limits(limits.clone())
    };
    let mut lead = base(LEAD).policy(Rules::new().ask(GUARDED).deny(FORBIDDEN)).specialist(SPECIALIST, "Knows.");
    let mut specialist = base(SPECIALIST).policy(lenient());
    if !dice.one_in(3) {
        lead = lead.companion(Watcher(limits.clone()));
    }
    if dice.one_in(4) {
        specialist = specialist.companion(Watcher(limits.clone()));
    }
    if dice.one_in(3) {
        lead = lead.fallback("scripted:spare");
    }
    if dice.one_in(3) {
        lead = lead.without_tool("charge").tool(effect("charge").needs_approval());
    }
    [lead, specialist]
}
