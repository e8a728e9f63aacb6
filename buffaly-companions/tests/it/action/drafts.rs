//! Actions that code drafts, with a critic whose model calls no tool.

use super::*;

async fn shop(words: &[&'static str]) -> Shop {
    let shop = Shop::new().await;
    shop.world.words.lock().unwrap().extend(words);
    shop
}

impl Shop {
    async fn work(&self, request: &str, commands: &[&str]) {
        self.world.script(commands.iter().map(|text| command(text)).collect(), Vec::new());
        self.session.send(request).await.unwrap();
        self.runtime.until_idle().await.unwrap();
    }

    /// The commands that the learned action runs for a service.
    async fn commands_for(&self, service: &str) -> Vec<String> {
        self.world.effects.lock().unwrap().clear();
        let run = json!({"name": "ToRelease", "arguments": {"service": service}});
        self.turn(vec![vec![("run_action", run)]], Vec::new()).await;
        self.world.effects.lock().unwrap().clone()
    }

    fn questions(&self) -> usize {
        self.world.provider.requests().iter().filter(|request| request.model == "critic").count()
    }
}

/// SmolLM3 puts the turn's own values into a phrase.
#[tokio::test(start_paused = true)]
async fn two_answers_make_an_action_whose_phrase_and_calls_fit_any_value() {
    let shop = shop(&["recurring"]).await;
    assert_results(&shop.turn(release(), Vec::new()).await, &["", "", "2 recorded calls", "Recorded"]);
    let source = shop.actions.read("ToRelease").await.unwrap().unwrap().source;
    assert!(source.contains("Phrase(\"to release\")") && !source.contains("api"), "{source}");
    assert_eq!(shop.commands_for("web; ls").await, ["build 'web; ls'", "ship 'web; ls'"]);
    assert_eq!((shop.verdicts().await, shop.questions()), (vec![Some(Verdict::Created), Some(Verdict::NoChange)], 2));
}

#[tokio::test(start_paused = true)]
async fn a_value_inside_quotes_varies_and_one_inside_a_longer_number_does_not() {
    let shop = shop(&["recurring"]).await;
    shop.work("Release 2.4, the api.", &["commit -m \"Release 2.4 is out\"", "tag v2.4 12.4 2.4.1"]).await;
    let name = shop.actions.list().await.unwrap().remove(0).name;
    shop.world.effects.lock().unwrap().clear();
    shop.turn(vec![vec![("run_action", json!({"name": name, "arguments": {"service": "3"}}))]], Vec::new()).await;
    assert_eq!(*shop.world.effects.lock().unwrap(), ["commit -m \"Release \"'3'\" is out\"", "tag v'3' 12.4 2.4.1"]);
}

/// Given one parameter for each path, SmolLM3 made the paths up.
#[tokio::test(start_paused = true)]
async fn a_number_that_several_arguments_share_is_the_only_parameter() {
    let shop = shop(&["recurring"]).await;
    let read = |path| vec![("read_file", json!({"path": path}))];
    shop.world.script(vec![read("orders/417.txt"), read("parcels/417.txt")], Vec::new());
    shop.session.send("To check order 417, read orders/417.txt and parcels/417.txt.").await.unwrap();
    shop.runtime.until_idle().await.unwrap();
    let name = shop.actions.list().await.unwrap().remove(0).name;
    // It also put the argument beside the name.
    shop.turn(vec![vec![("run_action", json!({"name": name, "service": "522"}))]], Vec::new()).await;
    assert_eq!(shop.world.effects.lock().unwrap()[2..], ["orders/522.txt", "parcels/522.txt"]);
}

#[tokio::test(start_paused = true)]
async fn a_routine_that_comes_twice_is_learned_whatever_the_model_thinks() {
    let shop = shop(&["one_off"]).await;
    shop.work("Release the web.", &["build web", "ship web"]).await;
    shop.work("Retire the web.", &["drain web", "erase web"]).await;
    shop.work("Release the api.", &["build api", "ship api"]).await;
    assert_eq!(shop.verdicts().await, [Verdict::NoChange, Verdict::NoChange, Verdict::Created].map(Some));
}

#[tokio::test(start_paused = true)]
async fn turns_with_nothing_to_judge_cost_no_request() {
    let shop = shop(&["recurring"]).await;
    shop.add(RELEASE).await;
    for commands in [&[][..], &["build api"], &["build api", "ship api"]] {
        shop.work("Release the api.", commands).await;
    }
    shop.turn(vec![vec![("forbidden", json!({"command": "ls"}))]], Vec::new()).await;
    let expected = [Verdict::NoChange, Verdict::NoChange, Verdict::NoChange, Verdict::NonBugFailure].map(Some);
    assert_eq!((shop.verdicts().await, shop.questions()), (expected.into(), 0));
}

#[tokio::test(start_paused = true)]
async fn an_action_gains_a_step_only_from_a_request_for_it() {
    let shop = shop(&["again", "one_off"]).await;
    shop.add(RELEASE).await;
    shop.work("Retire the api.", &["build api", "ship api", "erase api"]).await;
    shop.turn(longer_release(), Vec::new()).await;
    assert_eq!(shop.verdicts().await, [Verdict::NoChange, Verdict::Refined].map(Some));
    assert_eq!(shop.commands_for("web").await, ["build 'web'", "ship 'web'", "announce 'web'"]);
}

#[tokio::test(start_paused = true)]
async fn the_model_must_write_what_a_draft_would_get_wrong() {
    let guarded = RELEASE.replace("string built", "if (service == \"db\") { throw \"never\"; } string built");
    let (longer, here_document) =
        (["build api", "ship api", "announce api"], ["cat <<E\napi\nE", "build api", "ship api"]);
    for (owned, commands) in [(Some(guarded), longer), (None, here_document)] {
        let shop = shop(&["again", "recurring"]).await;
        if let Some(source) = &owned {
            shop.add(source).await;
        }
        shop.work("Release the api.", &commands).await;
        let last = shop.world.provider.requests().pop().unwrap();
        assert!(last.options.tool_choice.is_none() && last.options.output_schema.is_none());
        assert!(last.messages.last().unwrap().text().contains("Write the action yourself"));
        assert_eq!(shop.actions.read("ToRelease").await.unwrap().map(|action| action.source), owned);
    }
}

#[tokio::test(start_paused = true)]
async fn a_class_alone_reports_a_defect_with_its_words() {
    let shop = shop(&["implementation_failure"]).await;
    shop.turn([release(), vec![command("crash")]].concat(), Vec::new()).await;
    let notices = shop.notices().await;
    assert!(notices.len() == 1 && notices[0].contains(&format!("\"{DEFECT} line 41\"")), "{notices:?}");
    assert_eq!(
        (shop.verdicts().await[0], shop.revisions().await, shop.questions()),
        (Some(Verdict::SuspectedBug), 0, 1)
    );
}

/// SmolLM3 can give an input's type for its name.
#[tokio::test(start_paused = true)]
async fn the_name_of_a_type_does_not_become_a_parameter() {
    let shop = shop(&["recurring", "string"]).await;
    shop.turn(release(), Vec::new()).await;
    let source = shop.actions.read("ToRelease").await.unwrap().unwrap().source;
    assert!(source.contains("Execute(string value1)"), "{source}");
}
