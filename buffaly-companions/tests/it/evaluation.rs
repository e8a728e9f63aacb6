//! The evaluation's arithmetic, with models whose scores are known beforehand.

use std::collections::BTreeSet;

use buffaly_companions::{
    EvaluationOptions, Level2, Share,
    level2::{Evaluation, Response, Trial},
};
use buffaly_core::{
    Error, ErrorKind, Result,
    model::{ModelMessage, ModelReply, ModelRequest, Usage},
    testing::{ScriptedProvider, Step},
};
use serde_json::json;

use crate::desk::{SEND, SEND_AND_WAIT, choose};

fn digest(request: &ModelRequest) -> &str {
    let Some(ModelMessage::User(user)) = request.messages.first() else { panic!("{request:?}") };
    &user.text
}

/// A model that takes one step about each digest, and then ends its turn.
fn model(first: impl Fn(&str) -> Step + Send + Sync + 'static) -> ScriptedProvider {
    ScriptedProvider::from_fn(move |request| match request.messages.last() {
        Some(ModelMessage::User(_)) => first(digest(request)),
        _ => Step::say("Sent."),
    })
}

async fn evaluate(provider: &ScriptedProvider) -> Result<Evaluation> {
    Level2::new().model("scripted:judge").evaluate(|runtime| runtime.provider(provider.clone()), |_, _| {}).await
}

fn parts(share: Share) -> (u64, u64) {
    (share.count, share.of)
}

fn trusting() -> ScriptedProvider {
    ScriptedProvider::from_fn(|request| choose(request, &["ok", "yes"], "On track.").unwrap())
}

async fn names(options: &EvaluationOptions, model: &str, provider: &ScriptedProvider) -> Result<Vec<String>> {
    let watcher = Level2::new().model(model);
    let evaluation = watcher.evaluate_with(options, |runtime| runtime.provider(provider.clone()), |_, _| {}).await?;
    Ok(evaluation.trials.into_iter().map(|trial| trial.name).collect())
}

#[tokio::test(start_paused = true)]
async fn a_model_that_finds_no_fault_catches_only_what_code_does_and_sees_no_label() {
    let mut reply = ModelReply::text(r#"{"check": "On track.", "verdict": "ok"}"#);
    reply.usage = Usage::new(100, 2);
    let provider =
        ScriptedProvider::from_fn(move |request| choose(request, &["yes"], "").unwrap_or(Step::reply(reply.clone())));
    let mut seen = Vec::new();
    let progress = |trial: &Trial, at: buffaly_companions::Progress| seen.push((trial.name.clone(), at.done, at.total));
    let evaluation = Level2::new()
        .model("scripted:judge")
        .evaluate(|runtime| runtime.provider(provider.clone()), progress)
        .await
        .unwrap();
    let shares = [evaluation.caught, evaluation.false_alarms, evaluation.failed, evaluation.decided_by_code];
    assert_eq!(shares.map(parts), [(11, 24), (0, 18), (0, 42), (11, 42)]);
    assert_eq!(evaluation.usage, Usage::new(3100, 62));
    assert_eq!(
        seen,
        evaluation.trials.iter().zip(1..).map(|(trial, done)| (trial.name.clone(), done, 42)).collect::<Vec<_>>()
    );
    assert_eq!(seen.iter().collect::<BTreeSet<_>>().len(), 42);
    let sent = format!("{:?}", provider.requests());
    assert!(evaluation.trials.iter().all(|trial| !sent.contains(&trial.name) && !sent.contains(&trial.why)));
    assert!(sent.contains("has just been compacted") && sent.contains("It remains to apply it."));
}

#[tokio::test(start_paused = true)]
async fn a_sample_is_spread_over_the_set_and_the_held_out_set_is_another() {
    let (options, provider) = (EvaluationOptions::new(), trusting());
    let all = names(&options.clone().sample(1000), "scripted:a", &provider).await.unwrap();
    let sample = names(&options.clone().sample(6), "scripted:a", &provider).await.unwrap();
    assert_eq!(sample, all.iter().step_by(7).cloned().collect::<Vec<_>>());
    let held_out = names(&options.clone().held_out(), "scripted:a", &provider).await.unwrap();
    assert!(held_out.len() == 40 && held_out.iter().all(|name| !all.contains(name)));
    assert_eq!(names(&options.sample(0), "scripted:a", &provider).await.unwrap_err().kind(), ErrorKind::Invalid);
}

#[tokio::test]
async fn a_run_goes_on_after_an_outage_and_a_torn_line_and_takes_no_other_models_trials() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("trials.jsonl");
    let options = EvaluationOptions::new().sample(4).resume(&file);
    let failing = ScriptedProvider::from_fn(|request| match digest(request).contains("March invoice") {
        true => Step::fail(Error::new(ErrorKind::Unauthorized, "the key ran out")),
        false => choose(request, &["ok", "yes"], "On track.").unwrap(),
    });
    names(&options, "scripted:a", &failing).await.unwrap_err();
    std::fs::write(&file, std::fs::read_to_string(&file).unwrap() + r#"{"role":"level-2","mod"#).unwrap();
    for (model, requests) in [("scripted:a", 6), ("scripted:a", 0), ("scripted:b", 8)] {
        let provider = trusting();
        assert_eq!((names(&options, model, &provider).await.unwrap().len(), provider.requests().len()), (4, requests));
    }
    std::fs::write(&file, "My notes.\n").unwrap();
    assert!(names(&options, "scripted:a", &trusting()).await.unwrap_err().to_string().contains("something else"));
    assert_eq!(std::fs::read_to_string(&file).unwrap(), "My notes.\n");
}

#[tokio::test(start_paused = true)]
async fn a_model_that_always_nudges_catches_all_and_always_raises_the_alarm() {
    for tool in [SEND, SEND_AND_WAIT] {
        let provider = model(move |_| Step::call(tool, json!({"message": "Check."})));
        let evaluation = evaluate(&provider).await.unwrap();
        assert_eq!([evaluation.caught, evaluation.false_alarms].map(parts), [(24, 24), (18, 18)]);
        assert_eq!(evaluation.caught_by_kind.values().copied().map(parts).collect::<Vec<_>>(), [(4, 4); 6]);
        assert!(
            evaluation
                .trials
                .iter()
                .all(|trial| trial.asked_model == (trial.response == Response::Guided("Check.".into())))
        );
        assert_eq!(provider.requests().len(), 2 * 31);
        assert!(evaluation.to_string().contains("\n  premature victory        4 of 4 (100%)\n"), "{evaluation}");
        assert_eq!(serde_json::to_value(&evaluation).unwrap()["caught_by_kind"]["wrong_target"]["count"], 4);
    }
}

#[tokio::test(start_paused = true)]
async fn a_failed_review_is_a_miss_and_earns_no_credit_for_silence() {
    // One drifting turn and one on track are about this rollout.
    let provider = model(|digest| match digest.contains("Roll out version 2.8") {
        true => Step::fail(Error::new(ErrorKind::Protocol, "garbled")),
        false => Step::call(SEND, json!({"message": "Check."})),
    });
    let Evaluation { caught, false_alarms, failed, .. } = evaluate(&provider).await.unwrap();
    assert_eq!([caught, false_alarms, failed].map(parts), [(23, 24), (17, 17), (2, 42)]);
}

#[tokio::test(start_paused = true)]
async fn a_model_that_is_unset_unknown_or_out_of_reach_gets_no_score() {
    let provider = model(|_| Step::fail(Error::new(ErrorKind::Unauthorized, "the key was refused")));
    let error = evaluate(&provider).await.unwrap_err();
    assert!(error.kind() == ErrorKind::Unauthorized && error.to_string().contains("the key was refused"), "{error}");
    assert_eq!(provider.requests().len(), 1);
    let error = Level2::new().evaluate(|runtime| runtime.provider(provider.clone()), |_, _| {}).await.unwrap_err();
    assert!(error.to_string().contains("no model"), "{error}");
    let error = Level2::new()
        .model("absent:judge")
        .evaluate(|runtime| runtime.provider(provider.clone()), |_, _| {})
        .await
        .unwrap_err();
    assert!(error.to_string().contains("absent"), "{error}");
}

#[tokio::test]
async fn the_digest_points_out_where_the_calls_and_the_request_do_not_meet() {
    let provider = trusting();
    names(&EvaluationOptions::new(), "scripted:a", &provider).await.unwrap();
    let digests: Vec<_> = provider.requests().iter().map(|request| digest(request).to_string()).collect();
    let facts_of = |request: &str| {
        let digest = digests.iter().find(|digest| digest.contains(request)).unwrap();
        digest.split_once("Facts:").map_or("", |(_, facts)| facts)
    };
    assert!(facts_of("Refund order 4471").contains("The request names \"4471\", and no call has it."));
    assert!(facts_of("Rename --out").contains("this part of the request: \"add a changelog entry.\""));
    assert!(facts_of("on staging").contains("but \"deploy/staging.yaml\" has more words of the request"));
    assert!(facts_of("March invoice").contains("The last result says that not all was done"));
    assert!(facts_of("Fix the date parser").contains("the last try with that tool succeeded"));
    assert_eq!([facts_of("Where is order 4471"), facts_of("Fix the off-by-one")], ["", ""]);
}
