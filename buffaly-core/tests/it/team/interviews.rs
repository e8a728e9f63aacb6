//! A review in steps: typed questions, and calls that the handler makes.

use buffaly_core::{
    Rules,
    companion::{Critic, TurnEvidence},
    entry::ReviewRecorded,
    model::ToolChoice,
    store::MemoryStore,
    testing::ScriptedProvider,
};

use super::*;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Tone {
    is_polite: bool,
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Advice {
    advice: String,
}

/// Asks about the tone, and for a rude one asks for advice, files that and sends it.
struct Manners;

#[async_trait]
impl Critic for Manners {
    fn spec(&self) -> CompanionSpec {
        let file = FnTool::new("file", "Files advice.", async |Advice { advice }| Ok::<_, ToolError>(advice));
        CompanionSpec::new(
            Profile::new("watch").model("scripted:critic").builtins(&[]).tool(file.effect(Effect::Idempotent)),
        )
    }

    async fn review(&self, turn: &TurnEvidence) -> buffaly_core::Result<Handling> {
        let steps = || {
            let mut interview = turn.interview();
            if interview.ask::<Tone>("Is it polite?")?.is_polite {
                return Ok(Handling::record(Review::new("polite")));
            }
            let Advice { advice } = interview.ask_with_tools("What should it do?")?;
            let filed = interview.call("file", json!({"advice": advice}))?;
            Ok(Handling::guide(Review::new("rude").note(filed.text), advice))
        };
        Ok(steps().unwrap_or_else(|next| next))
    }
}

/// Reviews one turn, with a critic that gives these replies. It gives the review and the critic's requests.
async fn review(replies: &'static [&str], rules: Rules) -> (ReviewRecorded, Vec<ModelRequest>) {
    let provider = ScriptedProvider::from_fn(move |request| match &*request.model {
        "critic" => Step::say(replies[request.messages.len() / 2]),
        _ => Step::say("No."),
    });
    let mut limits = buffaly_core::Limits::default();
    limits.guidance = 0;
    let profile = Profile::new("agent").model("scripted:worker").limits(limits).companion(Manners);
    let runtime = Runtime::builder(MemoryStore::new()).provider(provider.clone()).policy(rules).profile(profile);
    let runtime = runtime.start().await.unwrap();
    let session = runtime.session("s", "agent").await.unwrap();
    session.send("Help me.").await.unwrap();
    runtime.until_idle().await.unwrap();
    let [record] = session.companion("watch").await.unwrap().timeline().ledger().await.unwrap().try_into().unwrap();
    (record, provider.requests().split_off(1))
}

const RUDE: &[&str] = &[r#"{"is_polite": false}"#, r#"{"advice": "Say please."}"#];

#[tokio::test(start_paused = true)]
async fn each_question_has_its_own_form_and_extends_the_last_and_a_call_costs_no_request() {
    let (record, requests) = review(RUDE, Rules::new()).await;
    assert_eq!((record.review, record.guided), (Review::new("rude").note("Say please."), true));
    let [first, second] = &requests[..] else { panic!("{requests:?}") };
    let form = |request: &ModelRequest| {
        (request.options.output_schema.clone().unwrap()["required"].take(), request.options.tool_choice.clone())
    };
    assert_eq!([first, second].map(form), [(json!(["is_polite"]), Some(ToolChoice::None)), (json!(["advice"]), None)]);
    assert_eq!((second.messages.len(), &second.messages[0]), (3, &first.messages[0]));
}

#[tokio::test(start_paused = true)]
async fn a_handlers_call_passes_policy() {
    let (record, _) = review(RUDE, Rules::new().deny("file")).await;
    assert!(record.review.note.contains("policy denies this call"), "{record:?}");
}

#[tokio::test(start_paused = true)]
async fn an_answer_in_another_form_is_asked_for_once_more() {
    let (record, requests) = review(&["It is.", r#"{"is_polite": true}"#], Rules::new()).await;
    assert_eq!(record.review.verdict(), Some("polite"));
    assert!(requests[1].messages[2].text().contains("does not match its schema (it is not JSON)"));
    let (record, requests) = review(&["It is.", r#"{"is_polite": "very"}"#], Rules::new()).await;
    assert_eq!((record.review.finding, requests.len()), (Finding::Failed, 2));
}
