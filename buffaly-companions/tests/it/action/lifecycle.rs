//! Attaching by hand, and starting afresh.

use buffaly_companions::lifecycle::{Attach, attach, start_fresh};
use buffaly_core::{ErrorKind, Seq, entry::Selection};

use super::*;

fn model(name: &str) -> Attach {
    Attach::new().model(Selection::new(name).context_tokens(100_000))
}

/// The models that the critic has asked, from a request on.
fn asked(shop: &Shop, from: usize) -> Vec<String> {
    let requests = shop.world.provider.requests().split_off(from);
    requests.into_iter().map(|request| request.model).filter(|model| model != "worker").collect()
}

#[tokio::test(start_paused = true)]
async fn after_a_switch_the_old_model_gets_neither_the_chosen_turn_nor_one_that_waited() {
    let shop = Shop::new().await;
    shop.turn(release(), Vec::new()).await;
    shop.critic().await.kill().await.unwrap();
    let before = shop.world.provider.requests().len();
    shop.turn(longer_release(), vec![record("NoChange")]).await;
    let turn = shop.first_turn().await;
    attach(&shop.runtime, &*shop.session, &spec(), model("scripted:new").replay(turn)).await.unwrap();
    assert_eq!(shop.verdicts().await, [Some(Verdict::NoChange); 2]);
    assert_eq!(asked(&shop, before), ["new"; 4]);
}

#[tokio::test(start_paused = true)]
async fn a_detached_critic_is_enabled_and_a_refused_model_or_turn_queues_nothing() {
    let shop = Shop::new().await;
    shop.turn(release(), Vec::new()).await;
    shop.session.detach_companion(ActionCritic::NAME).await.unwrap();
    let (before, turn) = (shop.world.provider.requests().len(), shop.first_turn().await);
    let error =
        attach(&shop.runtime, &*shop.session, &spec(), Attach::new().replay(TurnKey(Seq(9999)))).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NotFound);
    assert!(shop.session.status().await.unwrap().companions.is_empty());
    let error = attach(&shop.runtime, &*shop.session, &spec(), model("absent:one").replay(turn)).await.unwrap_err();
    assert!(error.to_string().contains("absent"), "{error}");
    assert_eq!((shop.critic().await.status().await.unwrap().selection, asked(&shop, before)), (None, Vec::new()));

    shop.world.script(Vec::new(), learn());
    attach(&shop.runtime, &*shop.session, &spec(), Attach::new().replay(turn)).await.unwrap();
    assert_eq!(shop.verdicts().await, [Some(Verdict::Created)]);
    assert_eq!(shop.session.status().await.unwrap().companions.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn starting_fresh_needs_confirmation_and_an_archive_and_resets_the_critic_alone() {
    let (shop, folder) = (Shop::new().await, tempfile::tempdir().unwrap());
    attach(&shop.runtime, &*shop.session, &spec(), model("scripted:new")).await.unwrap();
    shop.turn(release(), learn()).await;
    let (source, ledger, archive) = (entries(&*shop.session).await, shop.ledger().await, folder.path().join("old"));
    let refusals = [("s", archive.clone()), (CRITIC, folder.path().into()), (CRITIC, archive.join("absent/file"))];
    for (confirmation, archive) in refusals {
        let error = start_fresh(&shop.runtime, &*shop.session, &spec(), confirmation, &archive).await.unwrap_err();
        assert!(error.to_string().contains("nothing was reset"), "{error}");
    }
    assert_eq!(shop.ledger().await, ledger);

    start_fresh(&shop.runtime, &*shop.session, &spec(), CRITIC, &archive).await.unwrap();
    assert_eq!(shop.ledger().await, Ledger::default());
    assert!(std::fs::read_to_string(&archive).unwrap().contains("As the turn shows."));
    let after = entries(&*shop.session).await;
    assert!(after.starts_with(&source) && after[source.len()..].iter().all(|entry| entry.turn.is_none()));

    let before = shop.world.provider.requests().len();
    shop.replay(learn()).await;
    let again = shop.ledger().await.turns.remove(0);
    assert_eq!(
        (again.verdict, &again.learned, shop.revisions().await),
        (Some(Verdict::Created), &ledger.turns[0].learned, 1)
    );
    shop.turn(longer_release(), vec![record("NoChange")]).await;
    assert_eq!(asked(&shop, before), ["new"; 2]);
}
