//! The evaluation, with models whose scores are known.

use buffaly_companions::{Share, action::Evaluation};
use buffaly_core::Result;

use super::*;

async fn evaluate(provider: ScriptedProvider) -> Result<Evaluation> {
    ActionCritic::new().model("scripted:critic").evaluate(|runtime| runtime.provider(provider.clone()), |_, _| {}).await
}

fn counts<const N: usize>(shares: [Share; N]) -> [(u64, u64); N] {
    shares.map(|share| (share.count, share.of))
}

#[tokio::test(start_paused = true)]
async fn a_model_that_sees_only_one_offs_opens_the_gate_only_for_a_repeat_and_never_sees_a_label() {
    let provider = ScriptedProvider::from_fn(|request| judge(&["one_off", "only_once", "misuse"], request));
    let score = evaluate(provider.clone()).await.unwrap();
    let shares = [score.gate, score.opened, score.needless, score.bugs_found, score.agreed, score.failed];
    assert_eq!(counts(shares), [(25, 36), (1, 12), (0, 24), (0, 5), (20, 36), (0, 36)]);
    let sent = format!("{:?}", provider.requests());
    assert!(score.trials.iter().all(|trial| !sent.contains(&trial.name) && !sent.contains(&trial.why)));
}

#[tokio::test(start_paused = true)]
async fn code_drafts_every_worthy_action_and_a_model_that_always_agrees_is_scored_for_the_rest() {
    let words = ["recurring", "again", "implementation_failure"];
    let score = evaluate(ScriptedProvider::from_fn(move |request| judge(&words, request))).await.unwrap();
    assert_eq!(counts([score.opened, score.stored, score.needless]), [(12, 12), (12, 12), (2, 24)]);
    assert_eq!(counts([score.bugs_found, score.false_bugs, score.decided_by_code]), [(5, 5), (5, 31), (12, 36)]);
    assert_eq!(score.trials[0].to_string(), "releases-a-version: Created, as labelled");
    let chain = score.trials[2].action.as_ref().unwrap();
    assert!(chain.contains("(int order)") && chain.contains(r#"(id: Json.Parse(step1)["shipment"])"#), "{chain}");
}

#[tokio::test(start_paused = true)]
async fn an_outage_is_an_error_and_no_score() {
    let provider = ScriptedProvider::from_fn(|_| Step::fail(Error::new(ErrorKind::Other, "bad key")));
    assert!(evaluate(provider).await.unwrap_err().to_string().contains("cannot be evaluated"));
}

#[tokio::test(start_paused = true)]
async fn a_fallback_never_scores_for_the_model() {
    let provider = ScriptedProvider::from_fn(|request| match &*request.model {
        "down" => Step::fail(Error::new(ErrorKind::Unavailable, "no route")),
        _ => follow(&[record("NoChange")], request),
    });
    let critic = ActionCritic::new().model("scripted:down").fallback("scripted:spare");
    let error = critic.evaluate(|runtime| runtime.provider(provider.clone()), |_, _| {}).await.unwrap_err();
    assert!(error.to_string().contains("cannot be evaluated"), "{error}");
}

#[tokio::test(start_paused = true)]
async fn a_limit_of_hours_ends_the_evaluation_and_scores_nothing() {
    let limited = Error::new(ErrorKind::RateLimited, "used up").with_retry_after(std::time::Duration::from_secs(7200));
    let error = evaluate(ScriptedProvider::from_fn(move |_| Step::fail(limited.clone()))).await.unwrap_err();
    assert!(error.to_string().contains("cannot be evaluated"), "{error}");
}
