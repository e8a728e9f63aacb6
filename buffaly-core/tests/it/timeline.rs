//! Reading a timeline, and keeping large content in it.

use buffaly_core::{
    Builtin, ErrorKind, Limits, Message, Seq, TurnKey,
    entry::{Body, CallStatus},
    model::{Block, ModelMessage, ModelReply, Usage},
    store::{Read, Store},
    testing::Step,
    tool::{FnTool, ToolError},
};
use serde_json::{Map, Value, json};

use crate::support::*;

#[test]
fn a_timeline_is_read_by_range() {
    simulate(async |world| {
        let Process { session, .. } = world.start(profile()).await;
        for _ in 0..30 {
            session.send("Hello.").await.unwrap();
        }
        let (timeline, all) = (session.timeline(), entries(&session).await);

        assert_eq!(all.len() as u64, session.status().await.unwrap().head.0);
        assert_eq!(timeline.range(Seq(10)..=Seq(100)).await.unwrap(), all[9..100]);
        assert_eq!(timeline.range(..Seq(3)).await.unwrap(), all[..2]);
        assert_eq!(timeline.range(Seq(120)..).await.unwrap(), all[119..]);
        assert_eq!(timeline.page(Seq(0), 2).await.unwrap(), all[..2]);
        assert_eq!(timeline.range(Seq(5)..Seq(5)).await.unwrap(), []);
        assert_eq!(timeline.range(Seq(u64::MAX)..).await.unwrap(), []);
    });
}

#[test]
fn a_turn_is_read_by_its_key_and_a_call_by_its_id() {
    simulate(async |world| {
        world.script([Step::call("work", json!({"seconds": 5})), Step::say("First."), Step::say("Second.")]);
        let Process { session, runtime, .. } = world.start(profile().tool(world.tool("work"))).await;
        let first = submit(&session, "One.").await;
        until(&session, 1, "call.started").await;
        let (timeline, id) = (session.timeline(), world.runs("work")[0].id());
        assert_eq!(timeline.call(id).await.unwrap().result, None);
        session.send("Two.").await.unwrap();

        let key = session.wait(&first).await.unwrap().turn;
        let turn = timeline.turn(key).await.unwrap();
        assert!(turn.iter().all(|entry| entry.turn == Some(key)));
        assert_eq!((turn.len(), turn[5].text().as_deref()), (7, Some("First.")));
        let call = timeline.call(id.to_string().parse().unwrap()).await.unwrap();
        assert_eq!((call.turn, call.request.arguments), (key, json!({"seconds": 5})));
        assert_eq!(call.result.unwrap().text, "done");

        for missing in [0, key.0.0 + 1, 999] {
            assert_fails(timeline.turn(TurnKey(Seq(missing))).await, ErrorKind::NotFound, "no turn");
        }
        let other = runtime.session("other", "agent").await.unwrap();
        assert_fails(other.timeline().call(id).await, ErrorKind::NotFound, "no call");
    });
}

#[test]
fn entries_of_the_same_moment_keep_their_order() {
    simulate(async |world| {
        let first = world.start(profile()).await;
        for text in ["c", "a", "b"] {
            first.session.send(text).await.unwrap();
        }
        let all = entries(&first.session).await;
        assert!(all.iter().all(|entry| entry.at == all[0].at));
        first.crash();

        world.start(profile()).await.session.send("d").await.unwrap();

        let asked = dialogue(&world.last_request());
        assert_eq!(asked.iter().step_by(2).collect::<Vec<_>>(), ["user: c", "user: a", "user: b", "user: d"]);
    });
}

#[test]
fn a_reply_is_kept_with_its_reasoning_and_usage() {
    simulate(async |world| {
        let mut reply = ModelReply::new(vec![Block::reasoning("Hmm."), Block::text("Yes\0.")]);
        reply.usage = Usage::new(7, 3);
        world.script([Step::reply(reply.clone())]);
        let Process { session, .. } = world.start(profile()).await;
        let answer = session.send("Well?").await.unwrap();

        let entry = session.timeline().turn(answer.turn).await.unwrap().remove(2);
        assert!(matches!(&entry.body, Body::Reply(stored) if stored.blocks == reply.blocks));
        let flat = serde_json::to_value(&entry).unwrap();
        assert_eq!((&flat["kind"], &flat["turn"]), (&json!("reply"), &json!(answer.turn)));
        assert_eq!((&flat["text"], &flat["usage"]["input_tokens"]), (&json!(answer.text), &json!(7)));
    });
}

#[test]
fn large_texts_are_stored_apart_and_come_back_whole() {
    simulate(async |world| {
        let (text, arguments) = ("é".repeat(Message::MAX_BYTES / 2), json!({"a/b~": ["ü".repeat(50_000)]}));
        world.script([Step::call("work", arguments.clone()), Step::say("One."), Step::say("Two.")]);
        let first = world.start(profile().tool(world.tool("work"))).await;
        first.session.send(&text).await.unwrap();
        first.crash();
        let Process { session, .. } = world.start(profile().tool(world.tool("work"))).await;
        session.send("Again.").await.unwrap();

        assert!(world.last_request().messages[0] == ModelMessage::user(text));
        assert!(session.timeline().call(world.runs("work")[0].id()).await.unwrap().request.arguments == arguments);
        let records = world.store.read(Read::new(session.id().clone(), Seq::FIRST, 100)).await.unwrap();
        assert!(records.iter().all(|record| record.body.len() < 4096));
    });
}

fn printing(text: String) -> FnTool {
    FnTool::new("print", "Prints.", move |_: Map<String, Value>| std::future::ready(Ok::<_, ToolError>(text.clone())))
}

#[test]
fn a_large_result_is_shown_as_head_and_tail_and_read_in_pages() {
    simulate(async |world| {
        let whole: String = (0..2000).map(|line| format!("行{line} ")).collect();
        let mut handle = Value::Null;
        world.respond(move |request| {
            let Some(ModelMessage::Result(last)) = request.messages.last() else {
                return Step::call("print", json!({}));
            };
            if let Some((_, note)) = last.text.split_once("call read_result with ") {
                handle = serde_json::from_str(note.split_once(']').unwrap().0).unwrap();
            } else if let Some((_, offset)) = last.text.split_once("continue at offset ") {
                handle["offset"] = offset.trim_end_matches(']').parse().unwrap();
            } else {
                return Step::say("Read.");
            }
            Step::call("read_result", handle.clone())
        });
        let profile = with_limits(|limits| limits.result_bytes = 2048).tool(printing(whole.clone()));
        let Process { session, .. } = world.start(profile).await;
        session.send("Print.").await.unwrap();

        let results = results(&session).await;
        assert!(results.iter().all(|result| result.text.len() <= 2048 && result.status == CallStatus::Succeeded));
        assert!(results[0].text.ends_with("行1999 "));
        let seen: String = results.iter().map(|result| result.text.rsplit_once("\n[").unwrap().0).collect();
        assert_eq!(seen, whole);
        assert_eq!(session.timeline().output(&results[0]).await.unwrap(), whole);
    });
}

#[test]
fn read_result_says_what_is_wrong_with_a_handle() {
    simulate(async |world| {
        world.script([Step::call("work", json!({})), Step::say("One.")]);
        let Process { session, .. } = world.start(profile().tool(world.tool("work"))).await;
        session.send("One.").await.unwrap();
        let handles = [
            json!({"call": "nonsense"}),
            json!({"call": "99-0-0123456789abcdef"}),
            json!({"call": world.runs("work")[0].id(), "offset": 4}),
        ];
        world.script([Step::calls(handles.map(|handle| ("read_result", handle))), Step::say("Two.")]);
        session.send("Two.").await.unwrap();

        let results = results(&session).await;
        assert_has(&results[1].text, "not a call id");
        assert_has(&results[2].text, "has no call");
        assert_has(&results[3].text, "only 4 bytes");
    });
}

#[test]
fn without_read_result_a_large_result_offers_no_handle() {
    simulate(async |world| {
        world.script([Step::call("print", json!({})), Step::say("Seen.")]);
        let huge = format!("start{}end", "x".repeat(Limits::MAX_OUTPUT_BYTES));
        let Process { session, .. } = world.start(profile().tool(printing(huge)).without(Builtin::Results)).await;
        session.send("Print.").await.unwrap();

        let result = results(&session).await.remove(0);
        assert!(result.text.contains("left out") && !result.text.contains("read_result"));
        assert_eq!(world.last_request().tools.len(), 1);
        let kept = session.timeline().output(&result).await.unwrap();
        assert!(kept.starts_with("start") && kept.ends_with("end") && kept.contains("too many to keep"));
    });
}
