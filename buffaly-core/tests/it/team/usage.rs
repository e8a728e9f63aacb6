//! The ledger, and budgets that renew or bind a whole tenant.

use std::time::Duration;

use buffaly_core::{
    Budget, ErrorKind, Message, MessageContext, Period, Serve, Timestamp, count_usage,
    store::{MemoryStore, Total, copy},
    testing::Clock,
};
use futures::future::join_all;

use super::*;

fn from(user: &str, text: impl Into<String>) -> Message {
    Message::new(text).context(MessageContext::new().user(user))
}

/// Each total's one label, with its tokens.
fn tokens(totals: Result<Vec<Total>>) -> Vec<String> {
    let line = |Total { labels, counts, .. }| {
        format!("{}{}{}{} {}", labels.team, labels.session, labels.user, labels.model, counts.tokens())
    };
    totals.unwrap().into_iter().map(line).collect()
}

#[test]
fn every_request_of_a_team_counts_once_and_outlives_purges_forks_and_copies() {
    simulate(async |world| {
        let embed = async || Ok::<_, ToolError>(format!("{:?}", count_usage("tiny:embed", Usage::new(7, 0))));
        let lead = lead(world).tool(FnTool::new("embed", "Embeds.", embed)).companion(always(Handling::ask("Look.")));
        let Process { session, runtime, .. } = with_db(world, lead, db(world)).await;
        session.send(from("ann", play(json!([[ask_db("Hi.", true), ["embed", {}]]])))).await.unwrap();
        runtime.until_idle().await.unwrap();
        let turn = session.send(from("bob", play(json!([[delegate("a", json!([]))]])))).await.unwrap().turn;
        session.compact().await.unwrap().unwrap();
        runtime.until_idle().await.unwrap();
        runtime.session(("other", KEY), "db").await.unwrap().send("Hi.").await.unwrap();
        let spent = session.status().await.unwrap().spent;
        runtime.fork(KEY, turn, "fork").await.unwrap();
        runtime.purge(KEY).await.unwrap();

        let usage = || runtime.usage("default");
        let sum = usage().sum().await.unwrap();
        assert_eq!((sum.tokens(), sum.turns, sum.requests), (spent.tokens + 7, spent.turns, 10));
        assert_eq!((sum.unpriced_requests, sum.estimated_requests), (10, 0));
        assert_eq!(tokens(usage().by_team().await), ["Client B 907"]);
        assert_eq!(tokens(usage().by_session().await)[..2], ["Client B 507", "Client B-watch 200"]);
        assert_eq!(tokens(usage().by_user().await), [" 100", "ann 407", "bob 400"]);
        assert_eq!(tokens(usage().by_model().await), ["scripted:any 800", "scripted:db 100", "tiny:embed 7"]);
        let new = MemoryStore::new();
        for _ in 0..2 {
            copy(world.store.clone(), new.clone(), |_| {}).await.unwrap();
        }
        let moved = Runtime::builder(new).serve(Serve::Nothing).start().await.unwrap();
        assert_eq!(tokens(moved.all_usage().await), [" 907", " 100"]);
    });
}

#[test]
fn a_reply_that_is_stopped_is_charged_by_estimate_and_a_range_is_exact() {
    simulate(async |world| {
        world.script([Step::hang().streaming("So far so good")]);
        let Process { session, runtime, .. } = world.start(profile()).await;
        submit(&session, from(&"é".repeat(500), "Go.")).await;
        tokio::time::sleep(SECOND).await;
        session.stop().await.unwrap();
        until(&session, 1, "turn.completed").await;

        let (at, usage) = (entries(&session).await.pop().unwrap().at, || runtime.usage("default"));
        let total = usage().since(at).by_user().await.unwrap().remove(0);
        assert_eq!(
            (total.counts.estimated_requests, total.counts.tokens()),
            (1, session.status().await.unwrap().spent.tokens)
        );
        assert!(total.labels.user.len() <= 256 && usage().until(at).await.unwrap().is_empty());
        let earlier = Timestamp::from_unix_millis(0);
        assert_fails(usage().during(at..earlier).await, ErrorKind::Invalid, "the tenant \"default\": the range ends");
    });
}

/// A runtime whose clock reads half an hour before a new month.
async fn before_a_new_month(world: &World, lead: Profile) -> Process {
    let clock = Clock::simulated_from("2028-02-29T23:30:00Z".parse().unwrap());
    world.start_with(|builder| builder.clock(clock).profile(lead.specialist("db", "Knows.")).profile(db(world))).await
}

#[test]
fn a_teams_budget_renews_and_a_dismissal_frees_none_of_it() {
    for period in [Period::Day, Period::Month] {
        simulate(async move |world| {
            let lead = lead(world).budget(Budget::new().turns(2).per(period));
            let Process { session, runtime, .. } = before_a_new_month(world, lead).await;
            session.send(play(json!([[ask_db("Hi.", true)]]))).await.unwrap();
            session.dismiss(&"Client B/db".parse().unwrap()).await.unwrap();
            runtime.until_idle().await.unwrap();
            assert_fails(session.send("More.").await, ErrorKind::OverBudget, "renews at 2028-03-01T00:00:00.000Z");

            tokio::time::sleep(Duration::from_secs(1800)).await;
            session.send("More.").await.unwrap();

            let status = session.status().await.unwrap();
            assert_eq!((status.budget.unwrap().spent.turns, status.spent.turns), (1, 3));
        });
    }
}

#[test]
fn a_tenants_budget_holds_across_sessions_workers_and_purges_and_renews() {
    simulate(async |world| {
        let lead = || lead(world).tenant_budget(Budget::new().turns(5).per(Period::Month));
        let workers = [before_a_new_month(world, lead()).await, before_a_new_month(world, lead()).await];
        let send = async |tenant: &str, number: usize| {
            let session = workers[number % 2].runtime.session((tenant, format!("s{number}")), "agent").await.unwrap();
            session.send("Hi.").await
        };

        let answers = join_all((0..12).map(|number| send("acme", number))).await;

        assert_eq!(answers.iter().flatten().count(), 5);
        workers[0].runtime.purge(("acme", "s0")).await.unwrap();
        assert_fails(send("acme", 0).await, ErrorKind::OverBudget, "the budget of the tenant \"acme\" is spent");
        send("other", 0).await.unwrap();
        tokio::time::sleep(Duration::from_secs(1800)).await;
        send("acme", 0).await.unwrap();
    });
}

#[test]
fn a_specialist_that_is_dismissed_in_the_middle_of_a_reply_stays_in_the_budget() {
    simulate(async |world| {
        let Process { session, runtime, .. } = with_db(world, lead(world), db(world)).await;
        world.respond(|request| match request.model.as_str() {
            "db" => Step::hang().streaming("So far so good"),
            _ => obedient(request),
        });
        let dismissal = json!(["ask_specialist", {"specialist": "db", "message": "", "dismiss": true}]);

        session.send(play(json!([[ask_db("Hi.", false)], [dismissal]]))).await.unwrap();
        runtime.until_idle().await.unwrap();

        let ledger = runtime.usage("default").sum().await.unwrap();
        assert_eq!((ledger.estimated_requests, texts(&session, "child.dismissed").await.len()), (1, 1));
        assert!(kinds(&entries(&session).await).contains(&"child.removed"));
        assert_eq!(session.status().await.unwrap().spent.tokens, ledger.tokens());
    });
}
