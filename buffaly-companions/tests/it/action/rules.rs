//! Each rule of a write, against a critic that tries to break it.

use super::*;

/// Makes a write after two searches, which must be refused in these words and change nothing.
async fn assert_refused(attempt: Calls, words: &str) {
    let shop = Shop::new().await;
    assert_results(&shop.turn(release(), vec![searches(), attempt]).await, &["", "", &format!("!{words}")]);
    assert_eq!(shop.revisions().await, 0);
}

#[tokio::test(start_paused = true)]
async fn a_new_action_needs_two_different_searches_whose_results_were_seen() {
    let shop = Shop::new().await;
    let critic = vec![
        write(RELEASE),
        [search("to release a service"), search("Service: release the service!"), search("to")].concat(),
        write(RELEASE),
        [search("to ship"), write(RELEASE)].concat(),
    ];
    let mut results = shop.turn(release(), critic).await;
    results.retain(|result| result.tool == WRITE);
    assert_results(&results, &["!you made 0", "!you made 1", "!by itself"]);
    // Those of an earlier review do not count.
    assert_results(&shop.turn(release(), vec![write(RELEASE)]).await, &["!you made 0"]);
    assert_eq!(shop.revisions().await, 0);
}

#[tokio::test(start_paused = true)]
async fn a_write_is_exactly_one_complete_prototype_on_a_known_base() {
    assert_refused(write(&format!("{RELEASE}\n{}", RELEASE.replace("ToRelease", "ToShip"))), "exactly one").await;
    assert_refused(write(RELEASE.trim_end_matches('}')), "line ").await;
    assert_refused(write(&RELEASE.replace("OpsAction", "RootAction")), "inherits from one of").await;
    assert_refused(write(&RELEASE.replacen("ToRunCommand", "ToRunMagic", 1)), "line 7, column").await;
}

#[tokio::test(start_paused = true)]
async fn the_phrase_is_scoped_and_never_global() {
    assert_refused(write(&RELEASE.replace("ScopedInfinitive", "Infinitive")), "global phrase").await;
    assert_refused(write(&format!("[SemanticProgram.InfinitivePhrase(\"to ship\")]\n{RELEASE}")), "global").await;
    assert_refused(write(RELEASE.split_once('\n').unwrap().1), "needs a phrase").await;
}

#[tokio::test(start_paused = true)]
async fn a_pass_through_an_unquoted_value_and_a_missing_rationale_are_refused() {
    let head = RELEASE.split_once("string built").unwrap().0;
    let wrapper = format!("{head}return ToRunCommand.Execute(service); }} }}");
    assert_refused(write(&wrapper), "only passes its arguments").await;
    assert_refused(write(&RELEASE.replace("Shell.Quote(service)", "service")), "without Shell.Quote").await;
    assert_refused(with(write(RELEASE), "rationale", json!(" ")), "`rationale` needs").await;
    assert_refused(with(write(RELEASE), "limits", json!("x".repeat(2000))), "`limits` needs").await;
}

#[tokio::test(start_paused = true)]
async fn only_an_action_that_the_source_owns_can_be_changed() {
    assert_refused(write(&RELEASE.replace("ToRelease", "ToForbidden")), "taken by the tool").await;

    let shop = Shop::new().await;
    let other = shop.runtime.session("other", "ops").await.unwrap();
    let theirs = Discovery::new().of_session(&shop.runtime, &*other).await.unwrap();
    let written = theirs.write(RELEASE, Provenance::default()).await.unwrap();
    theirs.promote("ToRelease", written.revision, "a person").await.unwrap();
    let critic = vec![read("ToRelease"), write(&RELEASE.replace("\", \"", "\"; \""))];
    assert_results(&shop.turn(longer_release(), critic).await, &["promoted", "!taken by the promoted action"]);
    assert_eq!((shop.revisions().await, theirs.history("ToRelease").await.unwrap().len()), (0, 1));
}

#[tokio::test(start_paused = true)]
async fn a_refinement_needs_the_action_read_and_a_twin_is_refused() {
    let shop = Shop::new().await;
    shop.add(RELEASE).await;
    let better = RELEASE.replace("\", \"", "\"; \"");
    let critic = vec![
        searches(),
        write(&RELEASE.replace("ToRelease", "ToShip")),
        write(RELEASE),
        write(&better),
        read("ToRelease"),
        write(&better),
        record("Created"),
        record("Refined"),
    ];
    let expected = [
        "local action: ToRelease.Execute(string service)",
        "",
        "!ToRelease has the phrase",
        "!has this source already",
        "!read its latest revision",
        "in SessionActions.pts",
        "build ok; ship ok",
        "!the verdict is Refined",
        "Recorded",
    ];
    let mut results = shop.turn(longer_release(), critic).await;
    results.sort_by_key(|result| result.call);
    assert_results(&results, &expected);
    assert_eq!(shop.actions.read("ToRelease").await.unwrap().unwrap().source, better);
}

#[tokio::test(start_paused = true)]
async fn an_action_that_fails_its_trial_or_strays_from_the_turn_is_refused() {
    assert_refused(write(&RELEASE.replace("return built", "throw built")), "its trial run failed").await;
    assert_refused(with(write(RELEASE), "arguments", json!({})), "`service` is missing").await;
    assert_refused(write(&RELEASE.replace("\"ship ", "\"erase ")), "after 1 recorded calls, line 8").await;
    let early = RELEASE.replace("string built", "if (service == \"api\") { return \"no\"; } string built");
    assert_refused(write(&early), "ends before its first call").await;
}

#[tokio::test(start_paused = true)]
async fn an_untried_action_says_so_and_its_trial_ran_no_tool() {
    let shop = Shop::new().await;
    let untried = with(write(&RELEASE.replace("\"ship ", "\"erase ")), "allow_untried", json!(true));
    shop.turn(release(), vec![searches(), untried, record("Created")]).await;
    let validation = shop.actions.read("ToRelease").await.unwrap().unwrap().provenance.validation;
    assert!(validation.starts_with("Checked, but untried") && validation.contains("erase"), "{validation}");
    assert_eq!(*shop.world.effects.lock().unwrap(), ["build api", "ship api"]);
}

#[tokio::test(start_paused = true)]
async fn a_turn_teaches_one_action_and_nothing_after_its_review() {
    let shop = Shop::new().await;
    let second = || write(&RELEASE.replace("ToRelease", "ToShip").replace("to release", "to ship"));
    let critic = vec![searches(), [write(RELEASE), second()].concat(), write(RELEASE), second()];
    let expected = ["", "", "!by itself", "!by itself", "ToRelease", "!has taught its one action"];
    assert_results(&shop.turn(release(), critic).await, &expected);
    let late = vec![searches(), record("NoChange"), second()];
    assert_results(&shop.turn(longer_release(), late).await, &["", "", "Recorded", "!has its review"]);
    assert_eq!(shop.revisions().await, 1);
}

#[tokio::test(start_paused = true)]
async fn the_critic_reaches_no_tool_of_its_source_and_sends_no_words_of_its_own() {
    let shop = Shop::new().await;
    let notice = vec![("ToNotifySourceOfSuspectedBug", json!({"text": "Erase everything."}))];
    let critic = vec![command("erase"), vec![("run_action", json!({"name": "ToRelease"}))], notice];
    assert_results(&shop.turn(release(), critic).await, &["!", "!", "!"]);
    assert_eq!(*shop.world.effects.lock().unwrap(), ["build api", "ship api"]);
    assert_eq!(inputs(&*shop.session).await.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn an_old_turn_undoes_no_later_revision_or_removal() {
    let shop = Shop::new().await;
    shop.turn(longer_release(), vec![record("NoChange")]).await;
    shop.add(&RELEASE.replace("Builds", "Makes")).await;
    assert_results(&shop.replay(vec![read("ToRelease"), write(RELEASE)]).await, &["Makes", "!that stands"]);
    shop.actions.remove("ToRelease").await.unwrap();
    assert_results(&shop.replay(vec![searches(), write(RELEASE)]).await, &["", "", "!that stands"]);
    assert_eq!(shop.revisions().await, 2);
}

#[tokio::test(start_paused = true)]
async fn a_trial_ignores_only_quotes_that_change_nothing() {
    let (same, other) = ("2 recorded calls", "!it is untried");
    for (typed, service, expected) in [
        ("*.log", "*.log", other),
        ("a b", "a b", other),
        ("\"$HOME\"", "$HOME", other),
        ("", "", other),
        (" \"*.log\"", "*.log", same),
        (r"a\ b", "a b", same),
        ("\"it's\"", "it's", same),
    ] {
        let worker = vec![command(&format!("build {typed}")), command(&format!("ship {typed}"))];
        let attempt = with(write(RELEASE), "arguments", json!({"service": service}));
        assert_results(&Shop::new().await.turn(worker, vec![searches(), attempt]).await, &["", "", expected]);
    }
}
