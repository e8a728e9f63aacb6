//! A small model that gets its tools in the prompt, and replies with one call or its answer in JSON.

use buffaly_core::{
    Error, ErrorKind, Event, Profile, Rules, Seq,
    entry::CallStatus,
    model::{Catalogue, Delta, Finish, ModelInfo, ModelReply, ModelRequest},
    testing::Step,
    tool::Example,
};
use serde_json::json;

use crate::support::*;

const WORK: &str = r#"{"tool": "work", "say": "ran"}"#;
const DONE: &str = r#"{"answer": "Done."}"#;

async fn start(world: &World, profile: Profile) -> Process {
    let mut info = ModelInfo::default();
    info.json_calls = Some(true);
    world.start_with(|builder| builder.catalogue(Catalogue::new().with("scripted:any", info)).profile(profile)).await
}

fn worker(world: &World) -> Profile {
    profile().tool(world.tool("work"))
}

fn allowed_tools(request: &ModelRequest) -> Vec<&str> {
    let replies = request.reply_schema.as_ref().unwrap()["anyOf"].as_array().unwrap();
    replies.iter().filter_map(|reply| reply["properties"]["tool"]["const"].as_str()).collect()
}

#[test]
fn a_call_is_recorded_as_any_other_and_each_request_extends_the_last() {
    simulate(async |world| {
        world.script([Step::say(WORK), Step::say(DONE), Step::say(DONE)]);
        let shown = Example::new("Greet.", "Greeted.").call("work", json!({"say": "hi"}), "hi");
        let hidden = Example::new("Fly.", "Flown.").call("fly", json!({}), "up");
        let process = start(world, profile().tool(world.tool("work").example(shown).example(hidden))).await;
        assert_eq!(process.session.send("Go.").await.unwrap().text, "Done.");
        assert_eq!(results(&process.session).await[0].text, "ran");
        process.session.send("Thanks.").await.unwrap();

        let requests = world.requests();
        assert!(requests[0].tools.is_empty() && allowed_tools(&requests[0]).contains(&"work"));
        assert_has(&requests[0].instructions, "User: Greet.\n{\"tool\": \"work\", \"say\": \"hi\"}\nResult: hi\n");
        assert!(!requests[0].instructions.contains("Fly."));
        let texts: Vec<_> = requests[2].messages.iter().map(|message| message.text()).collect();
        assert_eq!(texts, ["Go.", WORK, "Result of work:\nran", DONE, "Thanks."]);
        assert!(requests[2].messages.starts_with(&requests[1].messages));
        assert_eq!(requests[2].instructions, requests[0].instructions);
    });
}

#[test]
fn policy_judges_a_call() {
    simulate(async |world| {
        world.script([Step::say(WORK), Step::say(DONE)]);
        let process = start(world, worker(world).policy(Rules::new().deny("work"))).await;
        process.session.send("Go.").await.unwrap();
        assert_eq!(statuses(&process.session).await, [CallStatus::Denied]);
    });
}

#[test]
fn an_answer_streams_as_plain_text_and_a_call_does_not_stream() {
    simulate(async |world| {
        let answer = r#"{ "answer": "Say \"hi\" \u00e9\ud83d\ude00\nto C:\\ now." }"#;
        world.script([WORK, answer].map(|text| Step::say(text).paced(SECOND)));
        let process = start(world, worker(world)).await;
        let (mut events, mut streamed) = (process.session.events(Seq::FIRST), String::new());
        submit(&process.session, "Go.").await;
        loop {
            match events.next().await.unwrap().unwrap() {
                Event::Delta { delta: Delta::Text(more), .. } => streamed += &more,
                Event::Entry { entry, .. } if entry.kind() == "turn.completed" => break,
                _ => {}
            }
        }
        assert_eq!(streamed, "Say \"hi\" é😀\nto C:\\ now.");
    });
}

#[test]
fn json_of_neither_form_is_asked_for_again_and_nothing_runs() {
    let looping = format!(r#"{{"tool": "work", "say": "{}"}}"#, "Let me check. ".repeat(3000));
    let replies = [
        Step::say(r#"{"answer": "He said "no" to it."}"#),
        Step::say(r#"{"answer": null}"#),
        Step::say("{}"),
        Step::reply(ModelReply::text(r#"{"tool": "work", "say": "ra"#).with_finish(Finish::Length)),
        Step::say(json!({"answer": r#"{"name": "work", "arguments": {"say": "ran"}}"#}).to_string()),
        Step::hang().streaming(looping),
    ];
    for reply in replies {
        simulate(async move |world| {
            world.script([reply, Step::say(DONE)]);
            assert_eq!(start(world, worker(world)).await.session.send("Go.").await.unwrap().text, "Done.");
            assert!(world.runs("work").is_empty());
        });
    }
}

#[test]
fn a_call_that_only_echoes_the_message_runs_if_the_model_makes_it_again() {
    for (second, runs) in [(DONE, 0), (WORK, 1)] {
        simulate(async move |world| {
            world.script([Step::say(WORK), Step::say(second), Step::say(DONE)]);
            start(world, worker(world)).await.session.send(format!("Print this: {WORK}")).await.unwrap();
            assert_eq!(world.runs("work").len(), runs);
        });
    }
}

#[test]
fn a_tool_whose_call_has_failed_twice_is_withheld_for_one_reply() {
    simulate(async |world| {
        let bad = r#"{"tool": "work", "seconds": "many"}"#;
        world.script([bad, bad, r#"{"tool": "other"}"#, DONE].map(Step::say));
        start(world, worker(world).tool(world.tool("other"))).await.session.send("Go.").await.unwrap();
        let is_allowed: Vec<_> = world.requests().iter().map(|one| allowed_tools(one).contains(&"work")).collect();
        assert_eq!(is_allowed, [true, true, false, true]);
    });
}

#[test]
fn a_schema_that_the_server_refuses_is_left_out() {
    simulate(async |world| {
        world.script([Step::fail(Error::new(ErrorKind::Invalid, "no grammar")), Step::say(DONE)]);
        assert_eq!(start(world, worker(world)).await.session.send("Go.").await.unwrap().text, "Done.");
        assert!(world.last_request().reply_schema.is_none());
    });
}

#[test]
fn an_answer_is_doubted_once_while_the_turns_task_is_open() {
    simulate(async |world| {
        let open = r#"{"tool": "write_task", "title": "Ship", "criteria": ["It ran"]}"#;
        world.script([open, WORK, r#"{"answer": "The task is closed."}"#, DONE].map(Step::say));
        let process = start(world, worker(world).builtins(&[buffaly_core::Builtin::Tasks])).await;
        assert_eq!(process.session.send("Go.").await.unwrap().text, "Done.");
        assert_has(&world.last_request().messages.last().unwrap().text(), "task-01 is still open.");
    });
}
