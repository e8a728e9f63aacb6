//! What a tool shows the person who approves its call.

use buffaly_core::{
    Builtin, Rules, Secrets,
    SessionState::Waiting,
    chat::{Call, CallState, Content},
    entry::{CallStatus, Redaction},
    testing::Step,
    tool::{FnTool, NoArguments, ToolCall, ToolError},
};
use serde_json::json;

use crate::support::*;

/// Its preview is its argument `shown`, in capitals and as often as `times` says.
fn edit(tool: FnTool) -> FnTool {
    tool.with_preview(|call| {
        let times = call.arguments()["times"].as_u64().unwrap_or(1);
        Some(call.arguments()["shown"].as_str().expect("this preview panics").to_uppercase().repeat(times as usize))
    })
}

#[test]
fn a_preview_outlasts_its_worker_and_is_scrubbed_before_it_is_cut() {
    on_threads(async |world| {
        let calls = [json!({"shown": "+a"}), json!({"shown": "hunter2-key", "times": 50_000}), json!({})];
        world.script([Step::calls(calls.map(|arguments| ("edit", arguments)))]);
        let secrets = Secrets::new();
        secrets.add_for_results("HUNTER2-KEY").unwrap();
        let profile = profile().tool(edit(world.tool("edit")).needs_approval());
        let first = world.start_with(|builder| builder.profile(profile).secrets(secrets)).await;
        submit(&first.session, "Edit.").await;
        until_state(&first.session, Waiting).await;
        first.crash();

        let Process { session, .. } = world.client().await;
        let previews: Vec<_> = session.status().await.unwrap().approvals.into_iter().map(|call| call.preview).collect();
        assert_eq!((previews[0].as_deref(), &previews[2]), (Some("+A"), &None));
        let long = previews[1].as_ref().unwrap();
        assert!(long.len() < 33 << 10 && long.contains("bytes left out") && !long.contains(['H', 'K']));
        let is_first = |content: &Content| matches!(content, Content::Call(Call { state: CallState::NeedsApproval { preview, .. }, .. }) if *preview == previews[0]);
        assert!(session.transcript(None, 10).await.unwrap().items.iter().any(|item| is_first(&item.content)));
        assert_eq!(world.row().await.reader_version, 5);
    });
}

#[test]
fn a_call_that_policy_approves_has_a_preview_when_its_tool_asks_or_it_repeats_an_unknown_outcome() {
    on_threads(async |world| {
        let tool = FnTool::new("edit", "Edits.", async |_: NoArguments, call: ToolCall| {
            match call.arguments()["shown"] == "asks" {
                true => Err::<(), _>(ToolError::needs_approval("it is obeyed")),
                false => Err(ToolError::uncertain("no answer came")),
            }
        });
        world.script(["asks", "lost", "lost"].map(|shown| Step::call("edit", json!({"shown": shown}))));
        let profile = profile().tool(edit(tool).needs_approval()).policy(Rules::new().approve("edit"));
        let Process { session, .. } = world.start(profile).await;
        submit(&session, "Edit.").await;

        let call = session.next_approval().await.unwrap();
        assert_eq!(call.preview.as_deref(), Some("ASKS"));
        session.deny(call.id, "no").await.unwrap();
        assert_eq!(session.next_approval().await.unwrap().preview.as_deref(), Some("LOST"));
        assert_eq!(statuses(&session).await, [CallStatus::Denied, CallStatus::Unknown]);
    });
}

#[test]
fn no_model_is_given_a_preview_and_it_is_erased_with_its_call() {
    on_threads(async |world| {
        let read_status = ("read_status", json!({}));
        world.script([Step::calls([("edit", json!({"shown": "my-card"})), read_status]), Step::say("Done.")]);
        let tool = edit(world.tool("edit")).needs_approval().independent();
        let profile = profile().builtins(&[Builtin::Recovery]).tool(tool).policy(Rules::new().ask("read_status"));
        let Process { session, .. } = world.start(profile).await;
        let receipt = submit(&session, "Edit.").await;
        let calls = until_state(&session, Waiting).await.approvals;
        session.approve(calls[1].id).await.unwrap();
        until(&session, 1, "call.finished").await;
        session.approve(calls[0].id).await.unwrap();
        session.wait(&receipt).await.unwrap();
        assert_has(&results(&session).await[1].text, "this tool needs approval");
        assert!(!format!("{:?}", world.requests()).contains("MY-CARD"));

        let is_stored = async || format!("{:?}", entries(&session).await).contains("MY-CARD");
        assert!(is_stored().await);
        session.redact(Redaction::new(calls[0].id.reply(), "Ann", "A card.")).await.unwrap();
        assert!(!is_stored().await);
    });
}

#[test]
fn a_preview_is_erased_with_an_earlier_result_that_it_quotes() {
    on_threads(async |world| {
        let (read, edited) = (json!({"say": "card 4111-1111-1111-1111"}), json!({"shown": "-4111-1111-1111-1111"}));
        world.script([Step::call("read", read), Step::call("edit", edited), Step::say("Done.")]);
        let tools = [world.tool("read"), edit(world.tool("edit")).needs_approval()];
        let Process { session, .. } = world.start(profile().tools(tools)).await;
        let receipt = submit(&session, "Edit.").await;
        session.approve(session.next_approval().await.unwrap().id).await.unwrap();
        session.wait(&receipt).await.unwrap();

        let first = async |kind| entries(&session).await.into_iter().find(|entry| entry.kind() == kind).unwrap();
        assert!(json!(first("approval.requested").await)["preview"].is_string());
        session.redact(Redaction::new(first("call.finished").await.seq, "Ann", "A card.")).await.unwrap();
        assert!(json!(first("approval.requested").await)["preview"].is_null());
    });
}
