//! Named values that plugins keep with a session or a tenant.

use buffaly_core::{
    ErrorKind, Profile, Result, Seq, Tenant, async_trait,
    companion::{Companion, CompanionSpec, Finding, Handling, Review, SourceEvent},
    entry::{Author, Redaction},
};
use serde_json::json;

use crate::{agent::*, support::*};

#[test]
fn each_revision_is_kept_and_leads_to_the_one_before() {
    simulate(async |world| {
        let Process { session, .. } = world.start(agent(world)).await;
        let actions = session.layers().definitions("actions");
        let first = actions.write("a", json!({"v": 1}), Seq(0)).await.unwrap();
        assert_fails(actions.write("a", json!(2), Seq(0)).await, ErrorKind::Conflict, "has changed");
        assert_fails(actions.write("b", json!("x".repeat(300_000)), Seq(0)).await, ErrorKind::Invalid, "the limit");
        let removed = actions.remove("a", first).await.unwrap();
        assert!(actions.list().await.unwrap().is_empty());
        assert_eq!(actions.revision(removed).await.unwrap().previous, first);
        let again = actions.write("a", json!("secret"), actions.read("a").await.unwrap().revision).await.unwrap();
        assert_eq!(session.layers().definitions("other").read("a").await.unwrap().value, None);

        session.send("Hello.").await.unwrap();
        assert_eq!(last_read(world), "user: Hello.");
        session.redact(Redaction::new(again, "Ann", "Private.")).await.unwrap();
        assert!(actions.list().await.unwrap().is_empty());
    });
}

#[test]
fn promoted_definitions_are_read_by_the_tenants_tools_and_written_by_the_host_alone() {
    simulate(async |world| {
        let Process { session, runtime, .. } = world.start(agent(world)).await;
        call(world, &session, "look", json!({})).await;
        let seen = world.runs("look")[0].scope().promoted("actions");
        assert!(seen.list().await.unwrap().is_empty());
        runtime
            .promoted(&Tenant::new("other").unwrap(), "actions")
            .unwrap()
            .write("b", json!(2), Seq(0))
            .await
            .unwrap();
        runtime.promoted(&Tenant::default(), "actions").unwrap().write("a", json!(1), Seq(0)).await.unwrap();
        assert_eq!((seen.list().await.unwrap().len(), seen.read("a").await.unwrap().value), (1, Some(json!(1))));
        assert_fails(seen.write("c", json!(3), Seq(0)).await, ErrorKind::Invalid, "not edit");
        for key in ["@buffaly/promoted", "@buffaly/later", "@buffaly"] {
            assert_fails(runtime.session(("third", key), "agent").await, ErrorKind::Invalid, "is kept for");
        }
        runtime.session(("third", "@buffaly fans"), "agent").await.unwrap();
        runtime.until_idle().await.unwrap();
    });
}

struct Learner;

#[async_trait]
impl Companion for Learner {
    fn spec(&self) -> CompanionSpec {
        CompanionSpec::new(Profile::new("learner")).writes("actions")
    }

    async fn handle(&self, event: &SourceEvent) -> Result<Handling> {
        let tools = event.source().tools().await?;
        event.source().definitions("actions").write("a", json!(tools.len()), Seq(0)).await?;
        let refused = event.source().definitions("memory").write("a", json!(1), Seq(0)).await.is_err()
            && event.source().layers().definitions("actions").write("b", json!(1), Seq(0)).await.is_err();
        Ok(Handling::record(Review::new(refused.to_string())))
    }
}

#[test]
fn a_companion_writes_only_the_collection_that_it_declares() {
    simulate(async |world| {
        let process = world.start_with(|builder| builder.profile(agent(world).companion(Learner)).concurrency(1)).await;
        process.session.send("Hello.").await.unwrap();
        process.runtime.until_idle().await.unwrap();
        let ledger = process.runtime.find("Client B-learner").await.unwrap().timeline().ledger().await.unwrap();
        assert_eq!(ledger[0].review.finding, Finding::Verdict("true".into()));
        let actions = process.session.layers().definitions("actions");
        let written = actions.revision(actions.list().await.unwrap()[0].revision).await.unwrap();
        assert_eq!(
            (written.by, written.value),
            (Author::Companion, Some(json!(process.session.tools().await.unwrap().len())))
        );
    });
}
