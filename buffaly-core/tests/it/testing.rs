//! The aids that a host tests its own plugins with.

use std::sync::Arc;

use buffaly_core::{
    MessageContext, Policy, Profile, Rules, Ruling, Runtime, Seq, SessionId,
    compaction::{Compaction, Compactor, Handoff},
    companion::{Companion, CompanionSpec, Handling, Review, SourceEvent, TurnEvidence},
    model::{Deltas, ModelMessage, ModelRequest, Provider},
    store::{MemoryStore, Store},
    testing::{ScriptedProvider, Step},
    tool::{FnTool, NoArguments, Tool, ToolCall},
};
use serde_json::json;

#[tokio::test(start_paused = true)]
async fn a_tool_is_tested_alone_with_its_user_and_its_sessions_layers() {
    let sign = FnTool::new("sign", "Signs Scratch.", async |_: NoArguments, call: ToolCall| {
        let user = call.scope().context().user.clone().ok_or("nobody is signed in")?;
        Ok(call.layers().scratch().append(&format!("{user} of {}", call.scope().session().tenant), Seq(0)).await?)
    });
    let call = ToolCall::for_test(json!({}));
    assert_eq!(call.layers().scratch().read().await.unwrap().value, "");
    assert!(sign.call(call.clone()).await.is_err());

    let call =
        call.in_session(SessionId::new("north", "desk").unwrap()).with_context(MessageContext::new().user("u-19"));
    sign.call(call.clone()).await.unwrap();

    assert_eq!(call.layers().scratch().read().await.unwrap().value.trim_end(), "u-19 of north");
}

#[tokio::test]
async fn a_policy_is_tested_alone_on_a_named_call() {
    let policy: Arc<dyn Policy> = Arc::new(Rules::new().approve("refund"));
    let call = ToolCall::for_test(json!({}));
    assert_eq!(Policy::check(&policy, &call).await, Ruling::Allow);
    assert_eq!(Policy::check(&policy, &call.named("refund")).await, Ruling::Approve);
}

#[tokio::test]
async fn a_function_of_nothing_is_a_tool_without_arguments() {
    for tool in [FnTool::new("time", "", async || Ok("Noon.")), FnTool::blocking("time", "", || Ok("Noon."))] {
        assert_eq!(tool.spec().definition.parameters, json!({"type": "object", "properties": {}}));
        let output = tool.call(ToolCall::for_test(json!({"needless": true}))).await.unwrap();
        assert_eq!(output.as_text(), Some("Noon."));
    }
}

#[tokio::test]
async fn a_scripted_provider_can_keep_only_its_latest_requests() {
    let provider = ScriptedProvider::from_fn(|_| Step::say("OK.")).keeping(2);
    for model in ["a", "b", "c"] {
        provider.respond(ModelRequest::new(model, Vec::new()), Deltas::default()).await.unwrap();
    }
    assert_eq!(provider.requests().iter().map(|request| request.model.as_str()).collect::<Vec<_>>(), ["b", "c"]);
}

#[tokio::test]
async fn calls_for_tests_have_ids_of_their_own_and_a_tool_with_state_shares_it()
-> Result<(), Box<dyn std::error::Error>> {
    let seen = Arc::new(std::sync::Mutex::new(std::collections::HashSet::new()));
    let tool = FnTool::with_state("note", "", Arc::clone(&seen), async |seen, _: NoArguments, call: ToolCall| {
        seen.lock().unwrap().insert(call.id());
        Ok(())
    });
    for _ in 0..2 {
        assert_eq!(tool.call(ToolCall::for_test(json!({}))).await?.as_text(), Some("Done."));
    }
    assert_eq!(seen.lock().unwrap().len(), 2);
    Ok(())
}

#[tokio::test]
async fn a_critic_is_tested_alone_on_a_turn_of_plugins_in_boxes() {
    let store: Box<dyn Store> = Box::new(MemoryStore::new());
    let model: Box<dyn Provider> =
        Box::new(ScriptedProvider::new([Step::call("time", json!({})), Step::say("It is noon.")]).named("ollama"));
    let tool: Box<dyn Tool> = Box::new(FnTool::new("time", "", async || Ok("Noon.")));
    let profile = Profile::new("ops").model("ollama:qwen3").tool(tool);
    let runtime = Runtime::builder(store).provider(model).profile(profile).start().await.unwrap();
    let session = runtime.session("desk", "ops").await.unwrap();
    let turn = session.send("What time is it?").await.unwrap().turn;

    let evidence = TurnEvidence::for_test(&*session, turn).await.unwrap();
    assert_eq!((evidence.answer().as_str(), evidence.calls().len()), ("It is noon.", 1));
    assert_eq!(evidence.source().id().key, "desk");
    assert!(evidence.source().layers().scratch().append("Mine.", Seq(0)).await.is_err());

    let (guided, asked) = (Handling::guide(Review::new("curt"), "Be kind."), Handling::ask("Is it kind?"));
    assert_eq!((guided.review().and_then(Review::verdict), guided.guidance()), (Some("curt"), Some("Be kind.")));
    assert_eq!((asked.review(), asked.question(), guided.question()), (None, Some("Is it kind?"), None));
}

#[tokio::test]
async fn a_compactor_is_tested_alone_on_some_messages() {
    let model = ScriptedProvider::new([Step::say("The parcel is in Leeds.")]);
    let compaction = Compaction::for_test(vec![ModelMessage::user("My parcel reached Leeds.")], model.clone());

    let summary = Handoff::default().compact(&compaction).await.unwrap();

    assert!(summary.text.contains("The parcel is in Leeds."), "{summary:?}");
    assert!(model.requests()[0].messages.iter().any(|message| message.text().contains("reached Leeds")));
}

#[tokio::test(start_paused = true)]
async fn a_companion_with_a_script_of_its_own_takes_no_step_of_the_main_one() {
    struct Watcher;

    #[buffaly_core::async_trait]
    impl Companion for Watcher {
        fn spec(&self) -> CompanionSpec {
            CompanionSpec::new(Profile::new("watcher").builtins(&[])).label("Watcher").handler("ToWatch")
        }

        async fn handle(&self, _: &SourceEvent) -> buffaly_core::Result<Handling> {
            Ok(Handling::ask("Is it kind?"))
        }
    }
    let watcher = ScriptedProvider::from_fn(|_| Step::say("Yes."));
    let model = ScriptedProvider::new([Step::say("One."), Step::say("Two.")]).route("watcher", watcher.clone());
    let profile = Profile::new("ops").model("scripted:any").companion(Watcher);
    let runtime = Runtime::builder(MemoryStore::new()).provider(model.clone()).profile(profile).start().await.unwrap();
    let session = runtime.session("desk", "ops").await.unwrap();

    for answer in ["One.", "Two."] {
        assert_eq!(session.send("Count.").await.unwrap().text, answer);
        runtime.until_idle().await.unwrap();
    }

    assert_eq!((model.requests().len(), watcher.requests().len()), (2, 2));
}
