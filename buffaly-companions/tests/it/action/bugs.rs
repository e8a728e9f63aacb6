//! Failed calls, and the one notice of a defect.

use super::*;

fn crashing() -> Vec<Calls> {
    [release(), vec![command("crash")]].concat()
}

fn bug(evidence: &str) -> Calls {
    classed(record("SuspectedBug"), "implementation_failure", evidence)
}

#[tokio::test(start_paused = true)]
async fn each_failed_call_needs_a_class_and_six_of_the_seven_send_nothing() {
    let shop = Shop::new().await;
    let classes = [
        "misuse",
        "malformed_arguments",
        "wrong_routing",
        "expected_rejection",
        "transient_infrastructure",
        "missing_orchestration",
    ];
    for class in classes {
        let critic = vec![
            record("NoChange"),
            classed(record("SuspectedBug"), class, DEFECT),
            classed(record("NonBugFailure"), class, ""),
        ];
        assert_results(&shop.turn(crashing(), critic).await, &["!has none for", "!needs a call", "Recorded"]);
    }
    let kept: Vec<_> = shop.ledger().await.turns.iter().map(|review| json!(review.failures[0].class)).collect();
    assert_eq!(kept, classes);
    assert!(shop.notices().await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_class_that_does_not_exist_is_refused() {
    let shop = Shop::new().await;
    let critic = ["unknown", "bad_luck"].map(|class| classed(record("NonBugFailure"), class, ""));
    assert_results(&shop.turn(crashing(), critic.into()).await, &["!one of the classes", "!one of the classes"]);
}

#[tokio::test(start_paused = true)]
async fn a_defect_needs_its_call_read_and_quoted() {
    let shop = Shop::new().await;
    let hushed = classed(record("NonBugFailure"), "implementation_failure", DEFECT);
    let critic = vec![bug(DEFECT), fetch(), bug("a segmentation fault"), bug("Null"), hushed];
    let expected =
        ["!before you call it a defect", DEFECT, "!must quote", "!must quote", "!the verdict is SuspectedBug"];
    assert_results(&shop.turn(crashing(), critic).await, &expected);
    assert!(shop.notices().await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_call_that_was_denied_was_invalid_or_succeeded_is_no_defect() {
    let shop = Shop::new().await;
    // Code classes the first two, so a turn needs a failure for the model as well.
    for (tool, words) in [("forbidden", "!as denied"), ("absent", "!as invalid"), ("run_command", "!not among")] {
        let worker = vec![vec![(tool, json!({"command": "ls"}))], command("crash")];
        shop.turn(worker, Vec::new()).await;
        let calls = results(&*shop.session).await;
        let claim = json!([{"ToolCallId": calls[calls.len() - 2].call, "class": "implementation_failure"}]);
        shop.world.script(Vec::new(), vec![with(record("SuspectedBug"), "failures", claim)]);
        let turn = shop.session.status().await.unwrap().latest_turn.unwrap().key;
        shop.session.replay_to_companion(ActionCritic::NAME, turn).await.unwrap();
        assert_results(&shop.results().await, &[words]);
    }
    assert!(shop.notices().await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_defect_is_told_once_through_a_second_verdict_a_replay_and_a_recurrence() {
    let shop = Shop::new().await;
    let results = shop.turn(crashing(), [report(), vec![bug(DEFECT)]].concat()).await;
    assert_results(&results, &[DEFECT, "Sent", "Recorded", "!has its review"]);
    assert_results(&shop.replay(report()).await, &[DEFECT, "Recorded"]);
    assert_results(&shop.turn(crashing(), report()).await, &[DEFECT, "Recorded"]);
    let (notices, ledger) = (shop.notices().await, shop.ledger().await);
    assert!(notices.len() == 1 && notices[0].contains(DEFECT), "{notices:?}");
    let bugs = ledger.turns.iter().filter(|review| review.verdict == Some(Verdict::SuspectedBug));
    assert_eq!(bugs.map(|review| review.notified).collect::<Vec<_>>(), [true, false]);
    assert!(ledger.to_string().contains(&format!("SuspectedProductBug: \"{DEFECT}\"")));
}

#[tokio::test(start_paused = true)]
async fn a_defect_gets_no_workaround_in_its_review_or_in_a_replay() {
    let shop = Shop::new().await;
    let attempts = vec![searches(), write(RELEASE), classed(write(RELEASE), "implementation_failure", DEFECT)];
    let results = shop.turn(crashing(), [attempts, report()].concat()).await;
    assert_results(&results[2..4], &["!has none for", "!an action would hide"]);
    let results = shop.replay(vec![searches(), classed(write(RELEASE), "misuse", "")]).await;
    assert_results(&results, &["", "", "!an action would hide"]);
    assert_eq!(shop.revisions().await, 0);
}

#[tokio::test(start_paused = true)]
async fn what_a_review_wrote_before_it_found_a_defect_is_withdrawn() {
    for owned in [None, Some(RELEASE.replace("Builds", "Makes"))] {
        let shop = Shop::new().await;
        if let Some(source) = &owned {
            shop.add(source).await;
        }
        let first = vec![searches(), read("ToRelease"), classed(write(RELEASE), "misuse", "")];
        shop.turn(crashing(), [first, report()].concat()).await;
        assert!(shop.ledger().await.turns.remove(0).learned.unwrap().withdrawn);
        assert_eq!(shop.actions.read("ToRelease").await.unwrap().map(|action| action.source), owned);
    }
}

#[tokio::test(start_paused = true)]
async fn a_quotation_that_fits_many_errors_silences_no_other_defect() {
    let shop = Shop::new().await;
    for (failing, notices) in [("exit alpha broke at 10", 1), ("exit beta broke", 2), ("exit alpha broke at 11", 2)] {
        shop.turn(vec![command(failing)], vec![fetch(), bug("Exit status 1")]).await;
        assert_eq!(shop.notices().await.len(), notices, "{failing}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_replay_that_finds_a_defect_withdraws_the_earlier_workaround_unless_another_action_needs_it() {
    for is_needed in [false, true] {
        let shop = Shop::new().await;
        shop.turn(crashing(), vec![searches(), classed(write(RELEASE), "misuse", "")]).await;
        if is_needed {
            let caller = RELEASE.replace("ToRelease", "ToShip").replace("ToRunCommand", "ToRelease");
            shop.add(&caller).await;
        }
        shop.replay(report()).await;
        let review = shop.ledger().await.turns.remove(0);
        assert_eq!((review.verdict, review.learned.unwrap().withdrawn), (Some(Verdict::SuspectedBug), !is_needed));
        assert_eq!(shop.actions.read("ToRelease").await.unwrap().is_some(), is_needed);
    }
}

#[tokio::test(start_paused = true)]
async fn a_defect_that_was_told_outlasts_a_replay_with_another_verdict() {
    let shop = Shop::new().await;
    shop.turn(crashing(), report()).await;
    shop.replay(vec![classed(record("NonBugFailure"), "misuse", "")]).await;
    assert_eq!(shop.verdicts().await[0], Some(Verdict::SuspectedBug));
    shop.turn(crashing(), report()).await;
    assert_eq!(shop.notices().await.len(), 1);
}
