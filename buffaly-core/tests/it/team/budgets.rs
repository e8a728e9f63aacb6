//! What a team may spend.

use buffaly_core::{
    Budget, ErrorKind, Hook, NextModel, Scope,
    model::{Catalogue, ModelInfo, Prices},
};

use super::*;

fn rounds(count: u32) -> Value {
    (0..count).map(|n| json!([work(json!({"n": n}))])).collect()
}

#[test]
fn children_at_work_share_the_roots_tokens() {
    simulate(async |world| {
        let Process { session, .. } = world.start(lead(world).budget(Budget::new().tokens(6000))).await;
        let calls = json!([[delegate("a", rounds(50)), delegate("b", json!([[delegate("c", rounds(50))]]))]]);
        assert_fails(
            session.send(play(calls)).await,
            ErrorKind::OverBudget,
            "the budget of session \"Client B\" is spent",
        );
        let status = session.status().await.unwrap();
        assert!((4000..=6000).contains(&status.spent.tokens), "{:?}", status.spent);
        assert_eq!(status.budget.unwrap().spent.tokens, 100 * world.requests().len() as u64);
        assert_eq!(status.children[0].deliverable.clone().unwrap().failure.unwrap().kind, ErrorKind::OverBudget);
    });
}

#[test]
fn one_child_may_use_what_its_siblings_leave() {
    simulate(async |world| {
        let Process { session, .. } = world.start(lead(world).budget(Budget::new().tokens(2500))).await;
        session.send(play(json!([[delegate("a", rounds(14)), delegate("b", json!([]))]]))).await.unwrap();
        assert_eq!(session.status().await.unwrap().spent.tokens, 1800);
    });
}

#[test]
fn children_that_ask_at_once_cannot_pass_a_budget_together() {
    simulate(async |world| {
        let Process { session, .. } = world.start(lead(world).budget(Budget::new().tokens(8000))).await;
        world.respond(|request| {
            if !dialogue(request)[0].contains("[label: Parent]") {
                return obedient(request);
            }
            let mut reply = ModelReply::text("A long report.");
            reply.usage = Usage::new(90, request.options.max_output_tokens.map_or(3000, u64::from).min(3000));
            Step::reply(reply).after(SECOND)
        });
        let children: Value = (0..12).map(|n| delegate(&format!("c{n}"), json!([]))).collect();
        assert_fails(session.send(play(json!([children]))).await, ErrorKind::OverBudget, "tokens of 8000");
        let spent = session.status().await.unwrap().spent.tokens;
        assert!((6000..=8000).contains(&spent), "{spent}");
    });
}

#[test]
fn a_reply_with_no_limit_gets_one_under_a_budget_that_it_could_pass() {
    for (budget, limit) in [(Budget::new().tokens(100_000), Some(8192)), (Budget::new().turns(5), None)] {
        simulate(async move |world| {
            let Process { session, .. } = world.start(lead(world).budget(budget)).await;
            session.send(play(json!([]))).await.unwrap();
            assert_eq!(world.requests()[0].options.max_output_tokens, limit);
        });
    }
}

fn priced(models: &[(&str, f64)]) -> Catalogue {
    models.iter().fold(Catalogue::new(), |catalogue, (model, dollars)| {
        let mut info = ModelInfo::default();
        info.prices = Some(Prices::new(*dollars, *dollars));
        catalogue.with(*model, info)
    })
}

#[test]
fn a_reply_with_no_usage_and_one_that_breaks_off_are_priced_by_the_estimate() {
    simulate(async |world| {
        let catalogue = priced(&[("scripted:any", 1.0)]);
        let Process { session, .. } = world.start_with(|builder| builder.profile(profile()).catalogue(catalogue)).await;
        let broken = buffaly_core::Error::new(ErrorKind::Protocol, "the stream broke off").with_output_tokens(7000);
        world.script([Step::say(numbers(5000)), Step::fail(broken)]);
        session.send("One.").await.unwrap();
        let first = session.status().await.unwrap().spent.microdollars;
        assert!(first > 1000, "{first}");
        session.send("Two.").await.unwrap_err();
        assert!(session.status().await.unwrap().spent.microdollars > first + 7000);
    });
}

struct Upgrade(&'static str);

#[async_trait]
impl Hook for Upgrade {
    async fn around_model(&self, _: &Scope, mut request: ModelRequest, next: NextModel<'_>) -> Result<ModelReply> {
        request.model = self.0.to_owned();
        next.run(request).await
    }
}

#[test]
fn a_model_that_a_hook_chose_is_billed_at_its_own_price_and_needs_one() {
    for model in ["dear", "unlisted"] {
        simulate(async move |world| {
            let catalogue = priced(&[("scripted:any", 1.0), ("scripted:dear", 50.0)]);
            let lead = lead(world).hook(Upgrade(model)).budget(Budget::new().dollars(1.0));
            let Process { session, .. } = world.start_with(|builder| builder.profile(lead).catalogue(catalogue)).await;
            match session.send("Hello.").await {
                Ok(answer) => assert_eq!((model, answer.usage.microdollars), ("dear", Some(5000))),
                failed => assert_fails(failed, ErrorKind::Invalid, "the prices of scripted:unlisted are unknown"),
            }
        });
    }
}

#[test]
fn companions_specialists_and_compaction_count_and_a_new_budget_counts_from_then() {
    simulate(async |world| {
        let lead = lead(world).companion(always(Handling::ask("Look.")));
        let Process { session, runtime, .. } = with_db(world, lead, db(world)).await;
        session.send("Before.").await.unwrap();
        runtime.until_idle().await.unwrap();
        session.set_budget(Budget::new().tokens(5000)).await.unwrap();
        session.send(play(json!([[ask_db("Hi.", true)]]))).await.unwrap();
        runtime.until_idle().await.unwrap();
        world.respond(|_| {
            let mut reply = ModelReply::text("A summary.");
            reply.usage = Usage::new(90, 4510);
            Step::reply(reply)
        });
        session.compact().await.unwrap();
        assert_fails(session.send("More.").await, ErrorKind::OverBudget, "5000 tokens of 5000");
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
        let lead = lead(world).budget(Budget::new().dollars(0.15)).specialist("db", "Knows.");
        let catalogue = priced(&[("scripted:any", 100.0)]);
        let Process { session, .. } =
            world.start_with(|builder| builder.profile(lead).profile(db(world)).catalogue(catalogue)).await;
        let answer = session.send(play(json!([[ask_db("Hi.", true)]]))).await.unwrap();
        assert_has(&answer.text, "the prices of scripted:db are unknown");
        assert_eq!(answer.usage.microdollars, Some(20_000));
        assert_fails(session.send(play(rounds(20))).await, ErrorKind::OverBudget, "of $0.15");
        assert!(session.status().await.unwrap().spent.microdollars <= 150_000);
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
