//! What a team may spend.

use buffaly_core::{
    Budget, ErrorKind,
    model::{Catalogue, ModelInfo, Prices},
};

use super::*;

fn rounds(count: u32) -> Value {
    (0..count).map(|n| json!([work(json!({"n": n}))])).collect()
}

#[test]
fn children_at_work_share_the_roots_tokens() {
    simulate(async |world| {
        let Process { session, .. } = world.start(lead(world).budget(Budget::new().tokens(1000))).await;
        let calls = json!([[delegate("a", rounds(50)), delegate("b", json!([[delegate("c", rounds(50))]]))]]);
        assert_fails(
            session.send(play(calls)).await,
            ErrorKind::OverBudget,
            "the budget of session \"Client B\" is spent",
        );
        let status = session.status().await.unwrap();
        assert!((1000..=1100).contains(&status.spent.tokens), "{:?}", status.spent);
        assert_eq!(status.budget.unwrap().spent.tokens, 100 * world.requests().len() as u64);
        assert_eq!(status.children[0].deliverable.clone().unwrap().failure.unwrap().kind, ErrorKind::OverBudget);
    });
}

#[test]
fn one_child_may_use_what_its_siblings_leave() {
    simulate(async |world| {
        let Process { session, .. } = world.start(lead(world).budget(Budget::new().tokens(1200))).await;
        session.send(play(json!([[delegate("a", rounds(8)), delegate("b", json!([]))]]))).await.unwrap();
        assert_eq!(session.status().await.unwrap().spent.tokens, 1200);
    });
}

#[test]
fn companions_specialists_and_compaction_count_and_a_new_budget_counts_from_then() {
    simulate(async |world| {
        let lead = lead(world).companion(always(Handling::ask("Look.")));
        let Process { session, runtime, .. } = with_db(world, lead, db(world)).await;
        session.send("Before.").await.unwrap();
        runtime.until_idle().await.unwrap();
        session.set_budget(Budget::new().tokens(500)).await.unwrap();
        session.send(play(json!([[ask_db("Hi.", true)]]))).await.unwrap();
        runtime.until_idle().await.unwrap();
        world.respond(|_| {
            let mut reply = ModelReply::text("A summary.");
            reply.usage = Usage::new(90, 10);
            Step::reply(reply)
        });
        session.compact().await.unwrap();
        assert_fails(session.send("More.").await, ErrorKind::OverBudget, "500 tokens of 500");
        runtime.until_idle().await.unwrap();
        assert_eq!(findings(&runtime).await, [Finding::Seen, Finding::Seen, Finding::Failed]);

        session.set_budget(Budget::new()).await.unwrap();
        session.send("Again.").await.unwrap();
        assert_eq!(session.status().await.unwrap().budget, None);
    });
}

#[test]
fn the_turn_past_a_turn_budget_asks_no_model() {
    simulate(async |world| {
        let Process { session, .. } = world.start(lead(world).budget(Budget::new().turns(2))).await;
        let answer = session.send(play(json!([[delegate("a", json!([]))], [delegate("b", json!([]))]]))).await.unwrap();
        assert_has(&answer.text, "all 2 turns");
        assert_fails(session.send("More.").await, ErrorKind::OverBudget, "all 2 turns");
        assert_eq!((world.requests().len(), session.status().await.unwrap().spent.turns), (4, 2));
    });
}

#[test]
fn a_cost_budget_uses_the_catalogues_prices_and_refuses_a_model_without_any() {
    simulate(async |world| {
        let mut info = ModelInfo::default();
        info.prices = Some(Prices::new(100.0, 100.0));
        let lead = lead(world).budget(Budget::new().dollars(0.05)).specialist("db", "Knows.");
        let catalogue = Catalogue::new().with("scripted:any", info);
        let Process { session, .. } =
            world.start_with(|builder| builder.profile(lead).profile(db(world)).catalogue(catalogue)).await;
        let answer = session.send(play(json!([[ask_db("Hi.", true)]]))).await.unwrap();
        assert_has(&answer.text, "the prices of scripted:db are unknown");
        assert_eq!(answer.usage.microdollars, Some(20_000));
        assert_fails(session.send(play(rounds(9))).await, ErrorKind::OverBudget, "$0.05 of $0.05");
    });
}

#[test]
fn a_server_that_counts_no_tokens_is_bound_by_the_estimate() {
    simulate(async |world| {
        let Process { session, .. } = world.start(lead(world).budget(Budget::new().tokens(1000))).await;
        world.respond(|_| Step::say(numbers(5000)));
        session.send("One.").await.unwrap();
        assert_fails(session.send("Two.").await, ErrorKind::OverBudget, "tokens of 1000");
    });
}

#[test]
fn purging_a_member_refunds_nothing() {
    simulate(async |world| {
        let Process { session, runtime, .. } =
            with_db(world, lead(world).companion(always(Handling::ask("Look."))), db(world)).await;
        session.send(play(json!([[ask_db(&play(rounds(3)), true), delegate("a", json!([]))]]))).await.unwrap();
        runtime.until_idle().await.unwrap();
        for key in keys(&runtime).await.into_iter().skip(1) {
            runtime.purge(key).await.unwrap();
        }
        runtime.until_idle().await.unwrap();
        assert_eq!(session.status().await.unwrap().spent.tokens, 800);
    });
}
