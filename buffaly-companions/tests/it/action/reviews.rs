//! The instruction, the verdicts and the ledger.

use super::*;

#[tokio::test(start_paused = true)]
async fn a_routine_is_tried_without_effects_stored_with_its_provenance_and_run_by_its_source_alone() {
    let shop = Shop::new().await;
    shop.turn(release(), learn()).await;
    assert_eq!(*shop.world.effects.lock().unwrap(), ["build api", "ship api"]);
    let (action, turn) = (shop.actions.read("ToRelease").await.unwrap().unwrap(), shop.first_turn().await);
    let Provenance { by, rationale, turn: from, validation, limits, .. } = &action.provenance;
    assert_eq!([by, rationale, limits], [ActionCritic::NAME, "Each release.", "No undo."]);
    assert!(*from == Some(turn) && validation.contains("2 recorded calls, and gave \"build ok, ship ok\""));
    let shown = shop.ledger().await.to_string();
    let revision = format!("- Created ToRelease, revision {}", action.revision);
    for part in [&format!("## Turn {turn}: Created"), &revision, validation, "match 1. Read back: yes."] {
        assert!(shown.contains(part), "{part:?} is not in {shown}");
    }
    assert!(shop.notices().await.is_empty());

    let run = vec![("run_action", json!({"name": "ToRelease", "arguments": {"service": "web"}}))];
    shop.turn(vec![run], vec![record("NoChange")]).await;
    shop.runtime.session("other", "ops").await.unwrap().send("Release the web.").await.unwrap();
    assert_eq!(shop.world.effects.lock().unwrap()[2..], ["build 'web'", "ship 'web'"]);
    let run = vec![("run_action", json!({"name": "ToRelease", "arguments": {"service": "db"}}))];
    shop.turn(vec![run, command("announce db")], vec![record("NoChange")]).await;
    let instruction = inputs(&*shop.critic().await).await.pop().unwrap();
    assert!(instruction.contains("command=ship 'db'"), "inner calls are evidence too: {instruction}");
}

#[tokio::test(start_paused = true)]
async fn the_critic_is_a_hidden_child_with_its_own_handler() {
    let shop = Shop::new().await;
    shop.turn(Vec::new(), vec![record("NoChange")]).await;
    let companion = shop.session.status().await.unwrap().companions.remove(0);
    assert_eq!([companion.key.as_str(), &companion.handler], [CRITIC, "ToDispatchOnlineActionCriticEvent"]);
    assert_eq!(companion.subscriptions, ["turn.completed"]);
    assert_eq!(shop.critic().await.status().await.unwrap().profile, "online-action-critic");
}

#[tokio::test(start_paused = true)]
async fn the_instruction_is_bounded_and_exact_evidence_is_fetched_by_reference() {
    let shop = Shop::new().await;
    let long = |number| format!("echo {number} {}MIDDLE{}", "a".repeat(3000), "z".repeat(3000));
    let mut worker: Vec<Calls> =
        (0..8).map(|reply| (0..10).flat_map(|call| command(&long(reply * 10 + call))).collect()).collect();
    worker.push(command(&format!("crash {}", long(0))));
    let results = shop.turn(worker, vec![fetch(), with(fetch(), "ResultMessageKey", json!(1))]).await;
    assert_results(&results, &["MIDDLE", "!is not the ResultMessageKey"]);
    let (instruction, turn) = (inputs(&*shop.critic().await).await.remove(0), shop.first_turn().await);
    assert!(instruction.starts_with(&format!("SourceSessionKey: \"s\"\nTurnKey: {turn}\nCorrelationId: \"s:{turn}\"")));
    assert!(instruction.len() < 17 << 10 && !instruction.contains("MIDDLE"), "{instruction}");
}

#[tokio::test(start_paused = true)]
async fn a_verdict_must_agree_with_the_record() {
    let shop = Shop::new().await;
    let claims = ["Created", "Refined", "NonBugFailure", "SuspectedBug"].map(record).to_vec();
    let critic = [claims, vec![searches(), write(RELEASE), record("NoChange"), record("Created")]].concat();
    let none = "!no action was written";
    let expected = [none, none, "!no call", "!needs a call", "", "", "", "!the verdict is Created", "Recorded"];
    assert_results(&shop.turn(release(), critic).await, &expected);
}

#[tokio::test(start_paused = true)]
async fn the_ledger_keeps_what_a_failed_review_wrote() {
    let shop = Shop::new().await;
    shop.turn(release(), vec![searches(), write(RELEASE)]).await;
    let review = shop.ledger().await.turns.remove(0);
    assert_eq!((review.verdict, review.learned.unwrap().action.as_str()), (None, "ToRelease"));
    assert!(review.note.contains("the script has ended"));
}

#[tokio::test(start_paused = true)]
async fn a_replay_duplicates_no_definition_revision_or_review_and_undoes_no_removal() {
    let shop = Shop::new().await;
    // A failed call has the model asked again.
    let (write, record) =
        (|source: &str| classed(write(source), "misuse", ""), classed(record("Created"), "misuse", ""));
    let learn = || vec![searches(), write(RELEASE), record.clone()];
    shop.turn([release(), vec![command("crash")]].concat(), learn()).await;
    let ledger = shop.ledger().await;
    assert_results(&shop.replay(learn()).await, &["", "", "ToRelease", "Recorded"]);
    let renamed = RELEASE.replace("ToRelease", "ToShip").replace("to release", "to ship");
    let critic = vec![searches(), read("ToRelease"), write(&renamed), write(&RELEASE.replace("Builds", "Makes"))];
    assert_results(&shop.replay(critic).await, &["", "", "", "!its one action", "!its one action"]);
    assert_eq!((shop.revisions().await, &shop.ledger().await), (1, &ledger));

    shop.actions.remove("ToRelease").await.unwrap();
    assert_results(&shop.replay(learn()).await, &["", "", "!has since been removed", "Recorded"]);
    assert_eq!((shop.actions.list().await.unwrap(), shop.ledger().await), (Vec::new(), ledger));
}

#[tokio::test(start_paused = true)]
async fn a_models_words_forge_no_section_of_the_ledger() {
    let shop = Shop::new().await;
    shop.turn(release(), vec![with(record("NoChange"), "reason", json!("None.\n## Turn 9: Created"))]).await;
    assert_eq!(shop.ledger().await.to_string().lines().filter(|line| line.starts_with("## ")).count(), 1);
}

#[tokio::test(start_paused = true)]
async fn the_example_in_the_critics_instructions_can_be_learned() {
    let shop = Shop::new().await;
    let instructions = include_str!("../../../src/action/writing.md");
    let example = with(write(instructions.split("```").nth(1).unwrap()), "arguments", json!({"branch": "fix"}));
    let worker = vec![command("git fetch origin fix"), command("git diff --name-only main FETCH_HEAD")];
    assert_results(&shop.turn(worker, vec![searches(), example]).await, &["", "", "2 recorded calls"]);
}

#[tokio::test(start_paused = true)]
async fn an_action_can_end_in_instructions() {
    let shop = Shop::new().await;
    let source = RELEASE
        .replace("OpsAction", "PromptAction")
        .replace("function", "Instructions = \"Announce {service}: {result}\"; function");
    let results = shop.turn(release(), vec![searches(), write(&source)]).await;
    assert_results(&results, &["", "", "Announce api: build ok, ship ok"]);
}

#[tokio::test(start_paused = true)]
async fn a_source_that_never_had_a_critic_has_an_empty_ledger_however_long_its_key() {
    let shop = Shop::new().await;
    let longest = (1..1000).map(|length| "k".repeat(length)).rfind(|key| buffaly_core::SessionKey::new(key).is_ok());
    for key in ["new", &longest.unwrap()] {
        let source = shop.runtime.session(key, "ops").await.unwrap();
        assert_eq!(Ledger::read(&shop.runtime, &*source).await.unwrap(), Ledger::default());
    }
}
