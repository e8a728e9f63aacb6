//! Nothing of the host's acts during a replay, and nothing is waited for.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use buffaly_core::{
    Builtin, Cron, Decision, Hook, NextTool, Result, Rules, async_trait,
    companion::{Companion, CompanionSpec, Handling, Review, SourceEvent},
    context::{ContextItem, ContextRequest, ContextSource},
    testing::ScriptedProvider,
    tool::{Effect, FnTool, NoArguments, ToolCall, ToolError, ToolOutput},
};
use tokio::time::{Instant, sleep};

use super::*;

/// A hook, a context source and a companion, which counts how often it is used.
#[derive(Clone, Default)]
struct Spy(Arc<AtomicUsize>);

impl Spy {
    fn note(&self) -> usize {
        self.0.fetch_add(1, Ordering::Relaxed)
    }

    fn uses(&self) -> usize {
        self.0.load(Ordering::Relaxed)
    }
}

#[async_trait]
impl Hook for Spy {
    async fn around_tool(&self, _: &ToolCall, next: NextTool<'_>) -> Result<ToolOutput, ToolError> {
        self.note();
        next.run().await
    }
}

#[async_trait]
impl ContextSource for Spy {
    async fn gather(&self, _: &ContextRequest) -> Result<Vec<ContextItem>> {
        self.note();
        Ok(vec![ContextItem::evidence("the calendar", "Closed on Sundays.")])
    }
}

#[async_trait]
impl Companion for Spy {
    fn spec(&self) -> CompanionSpec {
        CompanionSpec::new(Profile::new("spy").builtins(&[])).label("Spy").handler("ToSpy")
    }

    async fn handle(&self, _: &SourceEvent) -> Result<Handling> {
        Ok(if self.note() == 0 {
            Handling::guide(Review::new("curt"), "Be kind.")
        } else {
            Handling::record(Review::new("ok"))
        })
    }
}

#[test]
fn approvals_parked_calls_sleeps_and_schedules_come_from_the_recording_at_once() {
    simulate(async |world| {
        let careful = || agent(world).builtins(&[Builtin::Sleep, Builtin::Scratch]).policy(Rules::new().ask("pay"));
        world.script([
            Step::call("pay", json!({"amount": 1})),
            Step::call("pay", json!({"amount": 2})),
            Step::call("look", json!({"park_for": 60})),
            Step::call("sleep", json!({"seconds": 600})),
            Step::call("write_scratch", json!({"text": "Paid 3."})),
            Step::say("Done."),
            Step::say("Checked."),
        ]);
        let process = world.start(careful()).await;
        let session = &process.session;
        let receipt = session.submit("Go.").await.unwrap();
        for decision in [Decision::deny(), Decision::approve().with_arguments(json!({"amount": 3}))] {
            session.decide(session.next_approval().await.unwrap().id, decision).await.unwrap();
        }
        session.wait(&receipt).await.unwrap();
        session.schedule("tick", Cron::new("* * * * *", "UTC").unwrap(), "Check.".into()).await.unwrap();
        sleep(MINUTE).await;
        session.unschedule("tick").await.unwrap();
        let began = Instant::now();

        let difference = with_recorded_replies(&process, offline(careful())).await;

        assert!(difference.is_empty(), "{difference}");
        let statuses: Vec<_> = difference.turns[0].replayed.calls.iter().map(|call| json!(call.status)).collect();
        assert_eq!(statuses, ["denied", "succeeded", "timed_out", "succeeded", "succeeded"]);
        assert_eq!(difference.turns[1].replayed.answer.as_deref(), Some("Checked."));
        assert!(began.elapsed() < SECOND);
        assert_eq!((world.runs("pay").len(), world.runs("look").len()), (1, 1));
    });
}

#[test]
fn a_nested_call_is_judged_again_and_not_run() {
    simulate(async |world| {
        let action = FnTool::new("settle", "Settles.", async |_: NoArguments, call: ToolCall| {
            Ok(if call.nested().is_empty() { ToolOutput::call("pay", json!({})) } else { ToolOutput::text("Settled.") })
        });
        let learned = || agent(world).tool(action.clone().effect(Effect::Idempotent));
        world.script([Step::call("settle", json!({})), Step::say("Done.")]);
        let process = world.start(learned()).await;
        process.session.send("Settle it.").await.unwrap();

        assert!(with_recorded_replies(&process, offline(learned())).await.is_empty());
        let denied = with_recorded_replies(&process, offline(learned().policy(Rules::new().deny("pay")))).await;

        assert_eq!(kinds(&denied), ["status"]);
        assert!(denied.turns[0].replayed.calls[1].is_nested);
        assert_eq!(world.runs("pay").len(), 1);
    });
}

#[test]
fn the_turns_of_children_and_specialists_are_replayed_by_themselves() {
    simulate(async |world| {
        let lead = || agent(world).builtins(&[Builtin::Delegation]).specialist("db", "Knows the schema.");
        let db =
            |text| Profile::new("db").model("scripted:db").instructions(text).builtins(&[]).tool(world.tool("look"));
        world.script([
            Step::call("delegate", json!({"name": "payer", "task": "Pay."})),
            Step::call("pay", json!({})),
            Step::say("Paid."),
            Step::call("ask_specialist", json!({"specialist": "db", "message": "Look.", "wait": true})),
            Step::call("look", json!({})),
            Step::say("Seen."),
            Step::say("Done."),
        ]);
        let process = world.start_with(|builder| builder.profile(lead()).profile(db("Old."))).await;
        process.session.send("Go.").await.unwrap();

        let changed = offline(lead().policy(Rules::new().deny("pay"))).profile(db("New."));
        let difference = with_recorded_replies(&process, changed).await;

        let mut counts: Vec<_> = difference
            .turns
            .iter()
            .map(|turn| (turn.message.rsplit(' ').next().unwrap(), turn.changes.len()))
            .collect();
        counts.sort_unstable();
        assert_eq!(counts, [("Go.", 0), ("Look.", 1), ("Pay.", 1)], "{difference}");
        assert_eq!((world.runs("pay").len(), world.runs("look").len()), (1, 1));
    });
}

#[test]
fn calls_that_the_recording_lacks_reach_no_tool_hook_child_or_store() {
    simulate(async |world| {
        let spy = Spy::default();
        let own_plan = world.tool("write_plan");
        let groups = [Builtin::Delegation, Builtin::Sleep];
        let watched =
            || agent(world).builtins(&groups).tool(own_plan.clone()).hook(spy.clone()).context_source(spy.clone());
        world.start(watched()).await.session.send("Hello.").await.unwrap();
        let model = ScriptedProvider::new([
            Step::calls([
                ("pay", json!({})),
                ("write_plan", json!({})),
                ("delegate", json!({"name": "payer", "task": "Pay."})),
                ("sleep", json!({"seconds": 600})),
            ]),
            Step::say("OK."),
        ]);
        let (store, uses) = (world.connect(), spy.uses());
        let builder = Runtime::builder(store.clone()).provider(model.clone()).policy(Rules::new().ask("pay"));

        let difference = builder.profile(watched()).replay(Replay::session(KEY).unwrap()).await.unwrap();

        assert_eq!(kinds(&difference), ["call_added"; 4]);
        assert!(difference.turns[0].replayed.calls.iter().all(|call| json!(call.status) == "not_run"));
        assert_eq!((store.writes(), spy.uses(), model.requests().len()), (0, uses, 2));
        assert!(world.runs("pay").is_empty() && world.runs("write_plan").is_empty());
        assert!(model.requests()[0].messages[0].text().contains("Closed on Sundays."));
    });
}

#[test]
fn a_companion_does_not_run_and_its_guidance_comes_from_the_recording() {
    simulate(async |world| {
        let spy = Spy::default();
        let process = world.start(agent(world).companion(spy.clone())).await;
        process.session.send("Hello.").await.unwrap();
        process.runtime.until_idle().await.unwrap();
        let uses = spy.uses();

        let difference = with_recorded_replies(&process, offline(agent(world).companion(spy.clone()))).await;

        assert!(difference.is_empty(), "{difference}");
        let messages: Vec<_> = difference.turns.iter().map(|turn| turn.message.as_str()).collect();
        assert_eq!((messages, spy.uses()), (vec!["Hello.", "Be kind."], uses));
    });
}
