//! A snapshot plus the tail equals a full replay, over random histories with every kind of entry.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Action, CallEnd, Cancel, Checked, Machine, Sent, State};
use crate::base::{Attachment, Error, ErrorKind, InputId, Secrets, Seq, SessionId, Timestamp, TurnKey, json};
use crate::builtin::complete;
use crate::model::{Block, CallBlock, ModelReply, RequestOptions, Usage};
use crate::plugin::companion::{Handling, Interview};
use crate::plugin::tool::{Assignment, FnTool, Output, ToolError, ToolOutput, Wake};
use crate::plugin::{Profile, Ruling};
use crate::record::entry::{
    Body, CallStatus, Entry, Failure, Input, Origin, Redaction, Selection, SessionForked, Unknown, codec,
};
use crate::record::layers::{Edit, Editor, TaskChange, TaskId};
use crate::record::{
    ContextItem, Cron, Decision, Effect, Intervention, Message, MessageContext, Order, Request, Review,
};
use crate::replies::{Intent, Rejection};
use crate::storage::{Incarnation, MemoryStore};

const SEEDS: u64 = 30;
const STEPS: usize = 250;

/// A machine, and a random host, model and tools around it.
struct History {
    random: u64,
    machine: Machine,
    pending: Vec<Action>,
}

fn from<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

fn session() -> SessionId {
    "replayed".try_into().unwrap()
}

impl History {
    fn new(seed: u64) -> Self {
        #[derive(serde::Deserialize, schemars::JsonSchema)]
        struct Anything {}
        let tool = |name| FnTool::new(name, "Is never run.", async |_: Anything| Ok::<_, ToolError>(()));
        let profile = Profile::new("agent").model("a:first").fallback("a:second").builtins(&[]);
        let profile = Arc::new(
            complete(profile.tools([tool("work").effect(Effect::Idempotent), tool("pay").needs_approval()])).unwrap(),
        );
        let now = Timestamp::from_unix_millis(0);
        let mut machine =
            Machine::new(State::default(), profile, session().key, Incarnation::random(), Secrets::new(), now);
        machine.receive(from(json!({"create": {"profile": "agent"}})));
        Self { random: seed, machine, pending: Vec::new() }
    }

    fn below(&mut self, bound: u64) -> u64 {
        self.random = self.random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.random >> 33) % bound
    }

    fn text(&mut self) -> String {
        format!("\"naïve\"\0 文 {}\n", self.below(4))
    }

    fn step(&mut self) {
        let now = self.machine.now.after(Duration::from_millis(self.below(3000)));
        self.machine.set_time(now);
        if self.pending.is_empty() || self.below(3) == 0 {
            if self.below(3) == 0 { self.meddle_as_the_team() } else { self.meddle() }
        } else {
            let index = self.below(self.pending.len() as u64);
            match self.pending.swap_remove(usize::try_from(index).unwrap()) {
                Action::Ask => self.answer(),
                Action::Handle => {
                    let handlings = [
                        Handling::ask("Look."),
                        Handling::decline("No."),
                        Interview::default().ask::<bool>("Is it so?").unwrap_err(),
                        Interview::default().call("look", json!({})).unwrap_err(),
                        Handling::guide(Review::new("off"), "Check."),
                    ];
                    let choice = usize::try_from(self.below(5)).unwrap();
                    self.machine.event_handled(Ok(handlings[choice].clone()));
                }
                Action::Check(call) if self.below(4) > 0 => {
                    let preview = Some(self.text());
                    self.machine.call_checked(call, Checked::Ruled(Ruling::Allow, preview));
                }
                Action::Run(call) | Action::Check(call) => {
                    let end = self.call_end();
                    self.machine.call_ended(call, end, Vec::new());
                }
            }
        }
        if let Some(cancel) = self.machine.to_cancel() {
            self.pending.retain(|action| cancel == Cancel::Model && *action != Action::Ask);
            let partial = if self.machine.asking { self.text() } else { String::new() };
            self.machine.model_cancelled(partial, Default::default());
            if cancel == Cancel::Everything {
                self.machine.tools_aborted();
            }
        }
        self.pending.extend(self.machine.decide());
    }

    fn meddle(&mut self) {
        let (text, head) = (self.text(), self.machine.state.head.0);
        let (entry, state) = (Seq(1 + self.below(head)), self.machine.state.clone());
        let call = state.slots().iter().find(|slot| slot.is_open()).map(|slot| slot.id);
        let request = match (self.below(30), call) {
            (0..6, Some(call)) => {
                let decision = if self.below(2) == 0 { Decision::approve() } else { Decision::deny().because(text) };
                Request::Decide { call, decision: Decision { always: decision.approved && head % 2 == 0, ..decision } }
            }
            (10, _) if !state.standing.is_empty() => Request::Revoke(state.standing[0].id),
            (6..10, Some(call)) => {
                Request::Complete { call, status: CallStatus::Succeeded, text, attachments: Vec::new() }
            }
            (0, _) => {
                let replaces = Some(from(json!({"id": "first", "entry": entry})));
                let tools = from(json!([{"name": "show", "description": text, "parameters": {"type": "object"}}]));
                Request::Input(Input { replaces, tools, ..self.message().into_input().unwrap() })
            }
            (..10, _) => Request::Input(self.message().into_input().unwrap()),
            (10, _) => state.queue.back().map_or(Request::Archive, |input| Request::Withdraw(input.id.clone())),
            (11, _) => [Request::Stop, Request::Kill][usize::from(self.below(2) == 0)].clone(),
            (12..15, _) => Request::Resume,
            (15, _) => Request::Compact,
            (16, _) => Request::Select((self.below(2) == 0).then(|| Selection::new("a:third").context_tokens(4096))),
            (17, _) => Request::Exclude(entry),
            (18, _) => Request::Redact(Redaction::new(entry, "someone", text)),
            (19, _) => {
                Request::Import { request: InputId::random(), messages: from(json!([{"role": "user", "text": text}])) }
            }
            (20, _) => return self.machine.notice(text),
            (21, _) => {
                return self.machine.record(Body::Unknown(Unknown { kind: "new".into(), fields: json!({"a": 1}) }));
            }
            (22, _) if state.turn.is_none() => {
                return self
                    .machine
                    .record(Body::SessionForked(SessionForked { source: session(), after: TurnKey(entry) }));
            }
            (22, _) => {
                self.pending.clear();
                self.machine.in_flight.clear();
                self.machine.handling = false;
                self.machine.ask_again();
                return self.machine.recover();
            }
            _ => Request::Edit { edit: self.edit(), editor: from::<Editor>(json!({"by": "host"})) },
        };
        self.machine.receive(request);
    }

    fn meddle_as_the_team(&mut self) {
        let (text, state, now) = (self.text(), self.machine.state.clone(), self.machine.now);
        let owing = state.team.children.iter().find_map(|child| Some((child.key.clone(), *child.unanswered.first()?)));
        let approval = json!({"session": "replayed/far", "call": format!("{}-0-0000000000000000", self.below(3))});
        let input = self.message().into_input().unwrap();
        let request = match (self.below(19), owing) {
            (0..3, Some((child, call))) => json!({"answer": {
                "from": child, "call": call, "text": text, "spent": {"tokens": 7}, "contexts": [], "hops": 2,
            }}),
            (3, Some((child, _))) => json!({"gone": {"child": child, "spent": {"turns": 1}}}),
            (..5, _) => json!({"attach": {
                "name": "w", "key": "replayed-w", "label": "W", "subscriptions": ["turn.completed"], "handler": "h", "by": "host",
            }}),
            (5, _) => json!({"detach": "w"}),
            (6 | 7, _) => {
                let origin = Origin::Companion { key: "replayed-w".parse().unwrap(), label: "W".into(), turn: None };
                json!({"input": Input { origin, hops: 20 * u32::from(self.below(2) == 0), ..input }})
            }
            (8 | 9, _) => json!({"event": {"entry": state.head}}),
            (10, _) => json!({if self.below(2) == 0 { "raise" } else { "settle" }: approval}),
            (11, _) => json!({"schedule": {
                "name": "tick", "cron": Cron::new("* * * * *", "UTC").unwrap(), "input": input, "next": now,
            }}),
            (12, _) => json!({"unschedule": "tick"}),
            (14, _) => json!({"bind": {"to": {"folder": text}}}),
            (15, _) if state.is_paused() => json!("unpause"),
            (15, _) => json!({"pause": text}),
            (16, _) => return self.machine.cancel_turn(Order { at: state.head, aborts: text.len() % 2 == 0 }),
            (13, _) => json!({"budget": {"budget": {"tokens": self.below(9000)}, "by": "host"}}),
            _ => {
                let returned = state.team.outbox.front().filter(|_| self.below(3) == 0).cloned();
                let returned = returned.map(|mail| (mail, Failure::new(ErrorKind::NotFound, text)));
                return self.machine.delivered(state.head, Vec::from_iter(returned));
            }
        };
        self.machine.receive(from(request));
    }

    /// A move makes the machine leave, so this comes last.
    fn reorganise(&mut self) {
        let machine = &mut self.machine;
        for child in machine.state.team.children.clone() {
            machine.receive(Request::Dismiss(child.key));
        }
        machine.customized(Err(Error::invalid("no settings")));
        machine.customized(Ok(Arc::clone(&machine.own_profile)));
        machine.receive(Request::Move("other".into()));
    }

    fn message(&mut self) -> Message {
        let mut message = Message::new(self.text());
        match self.below(8) {
            0 => message.origin = Origin::Intervention(Intervention::DiagnoseFirst),
            1 => message.origin = Origin::Intervention(Intervention::PlanFirst),
            2 => {
                return message
                    .steer()
                    .context(MessageContext::new().user("ann").with("share", self.below(1000) as f64 / 7.0));
            }
            3 => return message.options(RequestOptions::new().temperature(self.below(1000) as f64 / 999.0)),
            4 => return message.attach(Attachment::new(b"%PDF-1.7").unwrap()),
            _ => {}
        }
        message
    }

    fn edit(&mut self) -> Edit {
        let (text, name, pinned) = (self.text(), format!("n{}", self.below(3)), self.below(2) == 0);
        from(match self.below(9) {
            8 => json!({"definition": {"collection": "c", "name": name, "value": pinned.then_some(text)}}),
            0 => json!({"plan": {"steps": [{"text": "Look."}], "target": name}}),
            1 | 2 => json!({"scratch": {"mode": if pinned { "append" } else { "replace" }, "text": text}}),
            3 => {
                json!({"task": {"change": TaskChange::new().title(name).checked_criterion("Passes.", "make")}})
            }
            4 => {
                json!({"waive": {"id": TaskId(1), "criterion": 1, "waiver": {"by": "ann", "reason": "Fine."}}})
            }
            5 => json!({"file": {"name": name, "text": text, "pinned": pinned}}),
            6 => json!({"file": {"name": name, "pinned": false}}),
            _ => json!({"artifact": {"name": name, "content": pinned.then(|| json!({"text": text}))}}),
        })
    }

    fn answer(&mut self) {
        let (tokens, head, text) = (1 + self.below(9000), self.machine.state.head, self.text());
        let attachments = (self.below(4) == 0).then_some((head, head));
        let sent = Sent {
            least: 0,
            is_outage: self.below(2) == 0,
            estimate: tokens,
            tokens,
            assumed: Some(8192),
            window: Some(8192),
            attachments,
            unseen: None,
        };
        let context = &self.machine.state.context;
        if let Some(trigger) = context.compaction_due {
            let summary = json!({"method": "test", "text": text, "opaque": {"sealed": tokens}});
            let snapshot = json!({
                "trigger": trigger, "from": context.summarised.next(), "to": head, "summary": summary,
                "tokens_before": tokens, "tokens_after": tokens / 2, "threshold": 3000, "usage": {"input_tokens": 9},
            });
            return self.machine.compacted(from(snapshot), 20);
        }
        let failures =
            [ErrorKind::Unavailable, ErrorKind::ContextOverflow, ErrorKind::OpaqueRefused, ErrorKind::Invalid];
        if let Some(kind) = failures.get(usize::try_from(self.below(16)).unwrap()) {
            return self.machine.model_failed(&Error::new(*kind, text), &sent, Usage::default());
        }
        match self.below(16) {
            0 => return self.machine.context_gathered(vec![ContextItem::evidence("Ann", text).copied_from(head)]),
            1 => {
                let (failure, advice) = (Failure::new(ErrorKind::CallNotMade, "no call"), Some("Call.".to_owned()));
                let rejection = Rejection { failure, text, advice, intent: Some(Intent::Answer), tool: None };
                return self.machine.reply_rejected(rejection, Usage::new(tokens, 5));
            }
            _ => {}
        }
        let mut reply = ModelReply::new(vec![Block::reasoning("Hm."), Block::text(text)]);
        for _ in 0..self.below(3) {
            let tool = if self.below(4) == 0 { "pay" } else { "work" };
            reply.blocks.push(Block::Call(CallBlock::new("id", tool, json!({"command": "make", "n": self.below(3)}))));
        }
        reply.usage = Usage::new(self.below(9000), 5);
        self.machine.model_replied(reply, &sent);
    }

    fn call_end(&mut self) -> CallEnd {
        CallEnd::Returned(Ok(match self.below(15) {
            14 => ToolOutput::call("work", json!({"n": self.below(3)})),
            9 | 10 => {
                let (specialist, waits) =
                    [(None, true), (Some("db".to_owned()), false)][usize::from(self.below(2) == 0)].clone();
                ToolOutput(Output::Assign(Box::new(Assignment {
                    name: "n".into(),
                    specialist,
                    text: self.text(),
                    waits,
                })))
            }
            11 => ToolOutput(Output::Sleep(Wake::After(Duration::from_secs(4)))),
            12 => ToolOutput::guide(self.text()),
            13 => ToolOutput::review(Review::new("fine")),
            0 => return CallEnd::TimedOut(Duration::from_secs(1)),
            1 => return CallEnd::Panicked(self.text()),
            2 => ToolOutput::park_for(Duration::from_secs(5)),
            3 => ToolOutput(Output::Compact),
            4 | 5 => ToolOutput(Output::Edit(Box::new(self.edit()))),
            _ => ToolOutput::text(self.text()),
        }))
    }
}

#[tokio::test]
async fn a_snapshot_plus_the_tail_equals_a_full_replay() {
    let (store, mut kinds) = (MemoryStore::new(), BTreeSet::new());
    for seed in 0..SEEDS {
        let mut history = History::new(seed);
        (0..STEPS).for_each(|_| history.step());
        history.reorganise();
        let mut stored: Vec<Entry> = Vec::new();
        for entry in history.machine.take_draft().entries {
            kinds.insert(entry.kind().to_owned());
            stored.push(codec::decode(&store, &session(), codec::encode(&entry, &mut Vec::new())).await.unwrap());
        }
        // One state is never stored. The other goes through a snapshot at random points.
        let (mut replayed, mut restored) = (State::default(), State::default());
        for entry in &stored {
            if history.below(4) == 0 {
                restored = serde_json::from_str(&json::to_text(&restored)).unwrap();
            }
            replayed.apply(entry);
            restored.apply(entry);
            assert_eq!(restored, replayed, "with seed {seed}, after {entry:?}");
        }
        assert_eq!(&replayed, history.machine.state(), "with seed {seed}, the writer's own state differs");
    }
    let missing: Vec<_> = Body::KINDS.iter().filter(|kind| !kinds.contains(**kind)).collect();
    assert!(missing.is_empty(), "no history has {missing:?}");
}
