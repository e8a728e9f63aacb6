//! Odd replies of a model, which must leave the history sendable.

use std::collections::HashSet;

use buffaly_core::{
    ErrorKind, Limits,
    entry::CallStatus::{Invalid, Succeeded},
    model::{Block, CallBlock, Finish, ModelMessage, ModelReply, ModelRequest, Usage},
    testing::Step,
};
use serde_json::{Value, json};

use crate::support::*;

fn call(wire_id: &str, arguments: Value) -> Block {
    Block::Call(CallBlock::new(wire_id, "work", arguments))
}

/// The wire id and text of each result.
fn pairs(request: &ModelRequest) -> Vec<(&str, &str)> {
    let results = request.messages.iter().filter_map(|message| match message {
        ModelMessage::Result(result) => Some((result.wire_id.as_str(), result.text.as_str())),
        _ => None,
    });
    results.collect()
}

#[test]
fn an_empty_wire_id_is_minted_once_and_kept() {
    simulate(async |world| {
        let reply =
            ModelReply::new(vec![call("", json!({"n": 1})), call(" ", json!({"n": 2})), call("own", json!({}))]);
        world.script([Step::reply(reply), Step::say("One."), Step::say("Two.")]);
        let first = world.start(profile().tool(world.tool("work"))).await;
        first.session.send("One.").await.unwrap();
        first.crash();
        world.start(profile().tool(world.tool("work"))).await.session.send("Two.").await.unwrap();

        let requests = world.requests();
        let [(first, _), (second, _), ("own", _)] = pairs(&requests[1])[..] else { panic!("{requests:?}") };
        assert!(first.len() == 9 && second.len() == 9 && first != second);
        assert_eq!(pairs(&requests[2]), pairs(&requests[1]));
    });
}

#[test]
fn a_reused_wire_id_cannot_mix_up_results() {
    simulate(async |world| {
        let saying = |texts: &[&str]| {
            Step::reply(ModelReply::new(texts.iter().map(|text| call("call_0", json!({"say": text}))).collect()))
        };
        world.script([saying(&["a", "b"]), saying(&["c"]), Step::say("One."), saying(&["d"]), Step::say("Two.")]);
        for _ in 0..2 {
            let process = world.start(profile().tool(world.tool("work"))).await;
            process.session.send("Work.").await.unwrap();
            process.crash();
        }

        let request = world.last_request();
        let (wire_ids, texts): (HashSet<_>, Vec<_>) = pairs(&request).into_iter().unzip();
        assert_eq!((wire_ids.len(), texts), (4, vec!["a", "b", "c", "d"]));
        assert_eq!(world.runs("work").iter().map(|call| call.id()).collect::<HashSet<_>>().len(), 4);
    });
}

#[test]
fn a_call_cut_off_by_the_output_limit_is_not_run() {
    for cut in [json!("{\"say\": \"hal"), json!("")] {
        simulate(async |world| {
            let mut reply = ModelReply::new(vec![call("a", json!({"say": "whole"})), call("b", cut)]);
            (reply.finish, reply.usage) = (Finish::Length, Usage::new(50, 100));
            world.script([Step::reply(reply), Step::say("Shorter.")]);
            let Process { session, .. } = world.start(profile().tool(world.tool("work"))).await;

            assert_eq!(session.send("Work.").await.unwrap().usage, Usage::new(50, 100));
            assert_eq!((statuses(&session).await, world.runs("work").len()), (vec![Succeeded, Invalid], 1));
            assert_has(&results(&session).await[1].text, "truncated at the output limit");
        });
    }
}

#[test]
fn an_answer_that_was_cut_short_fails_its_turn_and_stays_on_the_timeline() {
    simulate(async |world| {
        let Process { session, .. } = world.start(profile()).await;
        for (finish, cause) in [(Finish::Length, "output limit"), (Finish::Filtered, "content filter")] {
            let mut reply = ModelReply::text("Once upon");
            reply.finish = finish;
            world.script([Step::reply(reply)]);
            assert_fails(session.send("A story.").await, buffaly_core::ErrorKind::AnswerCutOff, cause);
        }
        assert_eq!(texts(&session, "reply").await, ["Once upon"; 2]);
    });
}

#[test]
fn wild_names_and_arguments_are_stored_readably_and_not_run() {
    simulate(async |world| {
        let deep = (0..200).fold(json!(1), |inner, _| json!({"a": inner}));
        world.script([Step::calls([("", json!({})), ("a.b <c>", json!({})), ("work", deep)]), Step::say("Sorry.")]);
        let Process { session, .. } = world.start(profile().tool(world.tool("work"))).await;
        session.send("Work.").await.unwrap();

        assert_eq!(statuses(&session).await, [Invalid; 3]);
        assert_eq!(dialogue(&world.last_request())[1], "model: unnamed() a_b__c_() work()");
    });
}

#[test]
fn arguments_that_some_builds_of_serde_json_could_not_read_back_are_stored_as_text() {
    simulate(async |world| {
        let arguments = json!({"a": [{"$serde_json::private::RawValue": 1}]});
        world.script([Step::call("work", arguments), Step::say("Sorry.")]);
        let Process { session, .. } = world.start(profile().tool(world.tool("work"))).await;
        session.send("Work.").await.unwrap();

        assert_eq!(statuses(&session).await, [Invalid]);
        assert_eq!(dialogue(&world.last_request())[1], "model: work()");
    });
}

#[test]
fn an_oversized_reply_fails_its_turn_and_not_the_session() {
    simulate(async |world| {
        world.script([Step::reply(ModelReply::text("x".repeat(Limits::MAX_OUTPUT_BYTES))), Step::say("Short.")]);
        let Process { session, .. } = world.start(profile()).await;

        assert_fails(session.send("One.").await, ErrorKind::Protocol, "the limit is");
        assert_eq!(session.send("Two.").await.unwrap().text, "Short.");
    });
}

#[test]
fn a_server_that_counts_far_too_few_input_tokens_draws_one_warning() {
    for (counted, warnings) in [(Some(2048), 1), (Some(9000), 0), (Some(0), 0), (None, 0)] {
        simulate(async move |world| {
            let mut reply = ModelReply::text("OK.");
            reply.usage.input_tokens = counted;
            world.respond(move |_| Step::reply(reply.clone()));
            let Process { session, .. } = world.start(profile()).await;
            session.send("word ".repeat(8000)).await.unwrap();
            session.send("More.").await.unwrap();

            let notices = texts(&session, "notice").await;
            assert_eq!(notices.len(), warnings, "for {counted:?}");
            notices.iter().for_each(|notice| assert_has(notice, "counted 2048 input tokens"));
        });
    }
}
