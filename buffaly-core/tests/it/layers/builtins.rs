//! What the built-in groups put in a request, and how the model reaches the tools that it leaves out.

use buffaly_core::{
    Builtin, Profile, Rules,
    entry::CallStatus,
    layers::{PlanChange, StepChange, StepStatus, TaskId, TaskStatus},
    model::ModelRequest,
    testing::Step,
};
use serde_json::json;

use crate::{agent::*, support::*};

async fn first_request(world: &World, profile: Profile) -> ModelRequest {
    let Process { session, runtime, .. } = world.start(profile).await;
    session.send("Hello.").await.unwrap();
    runtime.shutdown().await;
    world.last_request()
}

fn tools(request: &ModelRequest) -> Vec<&str> {
    request.tools.iter().map(|tool| tool.name.as_str()).collect()
}

fn last_message(world: &World) -> String {
    world.last_request().messages.last().unwrap().text().into_owned()
}

#[test]
fn a_profile_with_one_tool_of_its_own_sends_under_2500_bytes() {
    simulate(async |world| {
        let request = first_request(world, Profile::new("agent").model("scripted:any").tool(world.tool("work"))).await;
        let listed: Vec<_> = request.tools.iter().map(|tool| json!({"type": "function", "function": tool})).collect();
        let body = json!([{"role": "system", "content": request.instructions}, last_message(world), listed]);
        assert!(body.to_string().len() < 2500 - 200, "{body}");
        assert_eq!(tools(&request), ["find_actions", "run_action", "work", "write_plan"]);
    });
}

#[test]
fn a_few_built_in_tools_are_simply_listed() {
    simulate(async |world| {
        let request = first_request(world, profile().builtins(&[Builtin::Scratch, Builtin::Results])).await;
        assert_eq!(tools(&request), ["read_result", "read_state", "write_scratch"]);
    });
}

#[test]
fn each_group_can_be_left_out_and_takes_only_its_own_tools_along() {
    simulate(async |world| {
        let equipped = async |profile: Profile| {
            let Process { session, runtime, .. } = world.start(profile).await;
            session.send("Hello.").await.unwrap();
            let names: Vec<_> = session.tools().await.unwrap().iter().map(|spec| spec.name().to_owned()).collect();
            runtime.shutdown().await;
            (names, world.last_request().instructions)
        };
        let (all, instructions) = equipped(profile().builtins(Builtin::ALL)).await;
        for (group, missing) in [
            (Builtin::Results, &["read_result"][..]),
            (Builtin::Plan, &["write_plan"]),
            (Builtin::Scratch, &["write_scratch"]),
            (Builtin::Tasks, &["write_task"]),
            (Builtin::Files, &["write_drawer"]),
            (Builtin::Artifacts, &["save_artifact"]),
            (Builtin::Recovery, &["compact_context", "read_status", "recover"]),
            (Builtin::Delegation, &["delegate"]),
            (Builtin::Sleep, &["sleep"]),
            (Builtin::Practice, &[]),
        ] {
            let (left, own) = equipped(profile().builtins(Builtin::ALL).without(group)).await;
            assert_eq!(all.iter().filter(|tool| !left.contains(tool)).collect::<Vec<_>>(), missing);
            assert_eq!(own == instructions, group != Builtin::Practice);
        }
        let bare = first_request(world, profile().builtins(&[]).instructions("Be brief.\n")).await;
        assert_eq!((&*bare.instructions, bare.tools.len()), ("Be brief.\n", 0));
    });
}

#[test]
fn a_profiles_instructions_come_first_and_its_tool_replaces_a_built_in() {
    simulate(async |world| {
        let Process { session, .. } =
            world.start(agent(world).instructions("Be brief.").tool(world.tool("recover"))).await;
        assert_eq!(call(world, &session, "recover", json!({})).await, "done");
        assert!(world.last_request().instructions.starts_with("Be brief.\n\nOlder messages"));
    });
}

#[test]
fn an_unlisted_tool_is_offered_once_when_a_message_calls_for_it_and_found_by_a_phrase() {
    simulate(async |world| {
        let refund = world.tool("pay_back").cues(["Refund"]);
        let Process { session, .. } = world.start(profile().builtins(Builtin::ALL).discoverable([refund])).await;
        for (message, offers) in
            [("Hello.", 0), ("Prefunded.", 0), ("Any REFUNDS? Delegate that.", 2), ("Refund it.", 0)]
        {
            session.send(message).await.unwrap();
            assert_eq!(last_message(world).matches("call run_action with").count(), offers, "{message}");
        }
        assert!(
            call(world, &session, "find_actions", json!({"query": "wait until Monday"})).await.starts_with("sleep {")
        );
        assert_eq!(epochs(&session).await.len(), 1);
    });
}

#[test]
fn a_tool_run_through_run_action_is_that_tools_call_and_is_sent_back_as_it_was_made() {
    simulate(async |world| {
        let hidden = [world.tool("ship"), world.tool("pay")];
        let Process { session, .. } =
            world.start(profile().discoverable(hidden).policy(Rules::new().deny("pay"))).await;
        let run = |name| ("run_action", json!({"name": name, "arguments": {"seconds": "1"}}));
        world.script([Step::calls([run("ship"), run("pay"), run("fly"), ("ship", json!({}))]), Step::say("Done.")]);
        session.send("Go.").await.unwrap();

        use CallStatus::{Denied, Failed, Succeeded};
        assert_eq!(statuses(&session).await, [Succeeded, Denied, Failed, Succeeded]);
        assert_eq!(results(&session).await[0].tool, "ship");
        assert_eq!(dialogue(&world.last_request())[1], "model: run_action() run_action() run_action() ship()");
    });
}

#[test]
fn a_plan_is_a_list_of_strings_and_its_next_step_comes_with_a_message() {
    simulate(async |world| {
        let Process { session, .. } = world.start(agent(world)).await;
        let first = json!({"steps": ["Back up", "Migrate", "Verify"], "done": [0]});
        assert_has(&call(world, &session, "write_plan", first).await, "[todo] 1. Back up");
        call(world, &session, "write_plan", json!({"done": [1]})).await;
        assert_has(&call(world, &session, "write_plan", json!({"done": [7]})).await, "no step 7");
        assert_has(
            &call(world, &session, "write_plan", json!({"done": [2]})).await,
            "[done] 1. Back up\n- [done] 2. Migrate",
        );

        let plan = session.layers().plan();
        let steps = [StepChange::keep(3).status(StepStatus::Skipped), StepChange::new("Tell Ann")];
        plan.write(PlanChange::new().steps(steps), plan.read().await.unwrap().revision).await.unwrap();
        world.script([Step::say("Told.")]);
        session.send("Continue.").await.unwrap();
        assert_has(&last_message(world), "do this now: Tell Ann");
    });
}

#[test]
fn a_task_opens_and_closes_on_flat_arguments_and_each_result_says_what_comes_next() {
    simulate(async |world| {
        let Process { session, .. } = world.start(agent(world).tool(world.tool("bake"))).await;
        let write = async |arguments| call(world, &session, "write_task", arguments).await;
        assert_has(
            &write(json!({"id": "task-123", "title": "Bread", "criteria": ["It is baked"]})).await,
            "close task-01",
        );
        assert_has(&write(json!({"status": "closed", "evidence": "bake"})).await, "do the work first");
        call(world, &session, "bake", json!({})).await;
        assert_has(&write(json!({"status": "closed"})).await, r#""evidence": ["bake"]"#);
        write(json!({"title": "Bread", "criteria": ["It is baked"], "status": "closed", "evidence": "bake"})).await;

        let task = session.layers().task(TaskId(1)).read().await.unwrap().value;
        assert_eq!((task.status, task.criteria.len()), (TaskStatus::Closed, 1));
    });
}
