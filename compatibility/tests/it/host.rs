//! The application that wrote the samples. Its model makes the call that a message spells out.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    sync::{Arc, Mutex},
    time::Duration,
};

use buffaly_actions::Discovery;
use buffaly_companions::{ActionCritic, Level2, Memory};
use buffaly_core::{
    Attachment, Error, ErrorKind, Profile, Result, Runtime, RuntimeBuilder, async_trait,
    companion::{CompanionSpec, Critic, Handling, Review, TurnEvidence},
    model::{Block, ModelMessage, ModelReply, ModelRequest, TextBlock, Usage},
    store::Store,
    testing::{ScriptedProvider, Step},
    tool::{Effect, FnTool, ToolCall, ToolError, ToolOutput},
};
use serde_json::{Value, json};
use tokio::sync::Notify;

pub(crate) const ACTION: &str = r#"[SemanticProgram.ScopedInfinitivePhrase("to trace two orders")]
prototype ToTraceTwoOrders : OpsAction
{
    Description = "Says where two orders are.";
    function Execute(int first, int second) : string
    {
        string one = ToLookUp.Execute(first);
        return one + " " + ToLookUp.Execute(second);
    }
}"#;
const ENTITY: &str = r#"[SemanticEntity("north depot")] prototype NorthDepot { Dock = 4; }"#;
pub(crate) const FACT: &str = "The north depot ships from dock 4";
pub(crate) const GIF: &[u8] = b"GIF89a\x01\0\x01\0\0\0\0;";

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Order {
    order: u32,
}

#[derive(Clone)]
pub(crate) struct Host {
    pub(crate) model: ScriptedProvider,
    /// Each run of a tool that is not safe to repeat.
    pub(crate) effects: Arc<Mutex<Vec<String>>>,
    /// A call of `charge` has begun. It never ends.
    pub(crate) charging: Arc<Notify>,
    /// Whether the tenants' settings name a tool that does not exist.
    pub(crate) is_misconfigured: Arc<AtomicBool>,
}

impl Host {
    pub(crate) fn new() -> Self {
        let (effects, charging, is_misconfigured) = Default::default();
        Self { model: ScriptedProvider::from_fn(script), effects, charging, is_misconfigured }
    }

    pub(crate) fn runtime(&self, store: impl Store) -> RuntimeBuilder {
        let memory = Memory::new();
        let profile = |name| Profile::new(name).model("scripted:main").context_tokens(100_000).tools(self.tools());
        let desk = profile("desk").tools(Discovery::new().tools()).tools(memory.tools());
        let is_misconfigured = Arc::clone(&self.is_misconfigured);
        let builder = Runtime::builder(store).provider(self.model.clone()).customize(move |_, profile: Profile| {
            let is_misconfigured = is_misconfigured.load(Ordering::Relaxed);
            std::future::ready(Ok(if is_misconfigured { profile.without_tool("teleport") } else { profile }))
        });
        let builder =
            builder.profile(desk.specialist("stock", "Counts stock.")).profile(profile("stock").builtins(&[]));
        builder.companion(Level2::new()).companion(ActionCritic::new()).companion(memory.critic()).companion(Nag)
    }

    fn tools(&self) -> [FnTool; 6] {
        let look_up = async |Order { order }| Ok::<_, ToolError>(format!("Order {order} has left."));
        let manifest = async || {
            Ok::<_, ToolError>(ToolOutput::text("one crate of tea\n".repeat(4000)).attach(Attachment::new(GIF)?))
        };
        let effect = |name| {
            let host = self.clone();
            FnTool::new(name, "Acts on an order.", move |Order { order }, call: ToolCall| {
                host.effects.lock().unwrap().push(format!("{} {order}", call.name()));
                let charging = Arc::clone(&host.charging);
                async move {
                    match call.name() {
                        "refund" => Ok(ToolOutput::text("Refunded.")),
                        "collect" => Ok(ToolOutput::park()),
                        _ => {
                            charging.notify_one();
                            std::future::pending().await
                        }
                    }
                }
            })
        };
        [
            FnTool::new("look_up", "Finds an order.", look_up).effect(Effect::ReadOnly),
            FnTool::new("manifest", "Lists the cargo.", manifest).effect(Effect::ReadOnly),
            effect("refund").needs_approval().approval_timeout(Duration::from_secs(30 * 86_400)),
            effect("collect").independent(),
            effect("charge"),
            FnTool::new("relabel", "Changes a label.", async |_: Order| Ok::<_, ToolError>(()))
                .needs_approval()
                .with_preview(|_| Some("+relabelled".into())),
        ]
    }
}

/// It is never content.
struct Nag;

#[async_trait]
impl Critic for Nag {
    fn spec(&self) -> CompanionSpec {
        CompanionSpec::new(Profile::new("nag").builtins(&[]))
    }

    async fn review(&self, _: &TurnEvidence) -> Result<Handling> {
        Ok(Handling::guide(Review::new("lacking").note("No proof.").details(json!({"score": 0.5})), "Show proof."))
    }
}

fn script(request: &ModelRequest) -> Step {
    let (mut replies, mut message) = (0, "");
    for earlier in request.messages.iter().rev() {
        match earlier {
            ModelMessage::User(user) => {
                message = &user.text;
                break;
            }
            ModelMessage::Assistant(_) => replies += 1,
            ModelMessage::Result(_) => {}
        }
    }
    let has = |tool: &str| request.tools.iter().any(|own| own.name == tool);
    let steps = if has("look_up") {
        work(message)
    } else if has("ToWriteSourceAction") {
        learn_an_action(message)
    } else if has("read_messages") {
        learn_a_fact(message)
    } else if has("ToGetObservedSessionKey") && message.contains("All is well") {
        vec![Step::call("ToSendMessageToObservedSessionAndReturn", json!({"message": "Check the stock first."}))]
    } else {
        Vec::new()
    };
    steps.into_iter().nth(replies).unwrap_or_else(|| Step::say("Done."))
}

/// Each `Call TOOL {…}` in a message is a call of one reply.
fn work(message: &str) -> Vec<Step> {
    let (mut calls, mut rest) = (Vec::new(), message);
    while let Some((tool, after)) = rest.split_once("Call ").and_then(|(_, after)| after.split_once(' ')) {
        let mut values = serde_json::Deserializer::from_str(after).into_iter::<Value>();
        calls.push((tool, values.next().unwrap().unwrap()));
        rest = &after[values.byte_offset()..];
    }
    let mut thought = TextBlock::new("The depot may know.");
    thought.opaque = Some(json!({"signature": "c2lnbmVk"}));
    let mut thinking = ModelReply::new(vec![Block::Reasoning(thought), Block::text("Thought about it.")]);
    thinking.usage = Usage::new(10, 5);
    (thinking.usage.cached_tokens, thinking.usage.cache_write_tokens) = (Some(4), Some(3));
    (thinking.usage.reasoning_tokens, thinking.usage.microdollars) = (Some(2), Some(1));
    vec![match message {
        _ if message.starts_with("Think.") => Step::reply(thinking),
        "Promise." => Step::say("Let me check the depot."),
        "Wait." => {
            Step::fail(Error::new(ErrorKind::RateLimited, "used up").with_retry_after(Duration::from_secs(7200)))
        }
        "Fail." => Step::fail(Error::new(ErrorKind::Unauthorized, "the key was refused")),
        _ if calls.is_empty() => Step::say("Done."),
        _ => Step::calls(calls),
    }]
}

fn learn_an_action(digest: &str) -> Vec<Step> {
    let record =
        |verdict| Step::call("ToRecordOnlineActionCriticTurnReview", json!({"verdict": verdict, "reason": "So."}));
    if !digest.contains(FACT) || digest.contains("Call run_action") {
        return vec![record("NoChange")];
    }
    let searches =
        ["to trace two orders", "to find parcels"].map(|phrase| ("ToSearchSourceActions", json!({"phrase": phrase})));
    let lesson = json!({
        "source": ACTION, "arguments": {"first": 1, "second": 2}, "rationale": "Orders come in pairs.", "limits": "Only two.",
    });
    vec![Step::calls(searches), Step::call("ToWriteSourceAction", lesson), record("Created")]
}

fn learn_a_fact(digest: &str) -> Vec<Step> {
    let record = Step::call("record_review", json!({"reason": "So."}));
    if !digest.contains(FACT) {
        return vec![record];
    }
    let remember = Step::call("remember", json!({"prototype": ENTITY, "evidence": FACT}));
    vec![Step::call("find_memory", json!({"phrase": "north depot"})), remember, record]
}
