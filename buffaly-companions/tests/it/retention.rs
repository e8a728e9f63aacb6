//! The evaluation of summaries, with writers whose scores are known.

use buffaly_companions::{
    EvaluationOptions,
    retention::{Evaluation, evaluate},
};
use buffaly_core::{
    Error, ErrorKind, Result,
    compaction::Handoff,
    model::{Finish, ModelReply, ModelRequest, Usage},
    testing::{ScriptedProvider, Step},
};

async fn score(writer: impl Fn(&ModelRequest) -> Step + Send + Sync + 'static) -> Result<Evaluation> {
    let (provider, compactor) = (ScriptedProvider::from_fn(writer), Handoff::new().model("scripted:writer"));
    let equip = |runtime: buffaly_core::RuntimeBuilder| runtime.provider(provider.clone());
    evaluate("scripted:writer", compactor, &EvaluationOptions::new(), equip, |_, _| {}).await
}

#[tokio::test(start_paused = true)]
async fn a_fact_counts_in_any_of_its_spellings_and_must_outlast_a_second_compaction() {
    let is_second = |request: &ModelRequest| request.messages[0].text().contains("<earlier_note>");
    let score =
        score(move |request| Step::say(if is_second(request) { "1,500 words." } else { "Hartwell, on MAY 16." }));
    let score = score.await.unwrap();
    let retained: Vec<_> = score.trials.iter().flat_map(|trial| &trial.retained).collect();
    assert_eq!(
        (retained, score.retained.count, score.retained.of),
        (vec![&"16 May|May 16".into(), &"1500".into()], 2, 26)
    );
}

#[tokio::test(start_paused = true)]
async fn the_fallback_never_scores_for_the_model_and_an_outage_is_no_score() {
    let mut cut = ModelReply::text("It began");
    (cut.finish, cut.usage) = (Finish::Length, Usage::new(500, 300));
    let cut = score(move |_| Step::reply(cut.clone())).await.unwrap();
    assert!(cut.trials.iter().all(|trial| !trial.retained.is_empty()));
    assert_eq!((cut.retained.count, cut.failed.count), (0, 4));
    let error = score(|_| Step::fail(Error::new(ErrorKind::Unauthorized, "no key"))).await.unwrap_err();
    assert!(error.to_string().contains("cannot be evaluated"), "{error}");
}
