//! Which sessions an agent's tools reach.

use std::sync::Arc;

use buffaly_core::{
    Profile, Result, Session, async_trait,
    chat_log::{LoggedMessage, Role},
    companion::{Companion, CompanionSpec, Handling, SourceEvent},
};
use buffaly_semdb::{Query, Sessions};
use serde_json::json;

use crate::support::{World, all, call, lines};

async fn tell(session: &Arc<dyn Session>) {
    session.import(vec![LoggedMessage::new(Role::User, "walrus")]).await.unwrap();
}

/// The sessions that search finds. The other two tools must agree about each of `keys`.
async fn reached(session: &Arc<dyn Session>, keys: &[&str]) -> Vec<String> {
    let hits = lines(&call(session, "search_history", json!({"query": "walrus", "limit": 50})).await);
    let mut found: Vec<_> = hits.iter().map(|hit| hit["session"].as_str().unwrap().to_owned()).collect();
    found.sort();
    found.dedup();
    for key in keys {
        for tool in ["read_history", "read_activity"] {
            let result = call(session, tool, json!({"session": key, "seq": 2})).await;
            assert_eq!(
                !result.contains("no session that you may read"),
                found.iter().any(|found| found == key),
                "{key}"
            );
        }
    }
    found
}

async fn child(world: &World, parent: &Arc<dyn Session>) -> Arc<dyn Session> {
    call(parent, "ask_specialist", json!({"specialist": "aide", "message": "walrus"})).await;
    world.runtime.find(format!("{}/aide", parent.id().key)).await.unwrap()
}

#[tokio::test]
async fn an_agent_reaches_its_descendants_and_no_lookalike() {
    let world = World::new().await;
    let parent = world.import("s", &["walrus"]).await;
    let keys = ["s/impostor", "s2", "other"];
    for key in keys {
        world.import(key, &["walrus"]).await;
    }
    let aide = child(&world, &parent).await;
    let result = call(&aide, "delegate", json!({"name": "deep", "task": "walrus"})).await;
    assert!(result.contains("noted"), "{result}");
    let deep = aide.status().await.unwrap().children.remove(0).key.to_string();
    assert_eq!(reached(&parent, &[&keys[..], &["s/aide", "absent"]].concat()).await, ["s", "s/aide", &deep]);
    assert_eq!(reached(&aide, &["s"]).await, ["s/aide", &deep]);
}

#[tokio::test]
async fn a_grant_ends_at_its_prefix_its_tenant_and_what_the_parent_has() {
    let world = World::with(|builder| builder.grant("boss", "client-").grant("aide", ""), |profile| profile).await;
    let keys = ["client-a", "payroll"];
    for key in keys {
        world.import(key, &["walrus"]).await;
    }
    tell(&world.runtime.session(("rival", "client-z"), "agent").await.unwrap()).await;
    let (boss, plain) = (world.runtime.session("boss", "boss").await.unwrap(), world.session("plain").await);
    tell(&boss).await;
    assert_eq!(reached(&boss, &["client-a", "payroll", "client-z"]).await, ["boss", "client-a"]);
    assert_eq!(reached(&child(&world, &boss).await, &keys).await, ["boss/aide", "client-a"]);
    assert_eq!(reached(&child(&world, &plain).await, &keys).await, ["plain/aide"]);
    let free = reached(&world.runtime.session("free", "aide").await.unwrap(), &["client-z"]).await;
    assert!(free.contains(&"payroll".to_owned()) && !free.contains(&"client-z".to_owned()), "{free:?}");
}

#[tokio::test]
async fn a_hidden_agent_reaches_its_own_children() {
    let world = World::with(|builder| builder, Profile::hidden).await;
    let parent = world.import("s", &["walrus"]).await;
    child(&world, &parent).await;
    assert_eq!(reached(&parent, &["s/aide"]).await, ["s", "s/aide"]);
    assert!(world.find("walrus").await.is_empty());
}

struct Echo;

#[async_trait]
impl Companion for Echo {
    fn spec(&self) -> CompanionSpec {
        CompanionSpec::new(Profile::new("echo").model("scripted:any")).suffix("-echo")
    }

    async fn handle(&self, _: &SourceEvent) -> Result<Handling> {
        Ok(Handling::ask("walrus"))
    }
}

#[tokio::test]
async fn companions_stay_out_unless_asked_for_and_archived_sessions_stay_in() {
    let world = World::with(|builder| builder.grant("agent", ""), |profile| profile.companion(Echo)).await;
    world.import("old", &["walrus"]).await.archive().await.unwrap();
    let session = world.session("s").await;
    session.send("walrus").await.unwrap();
    world.runtime.until_idle().await.unwrap();
    assert_eq!(reached(&session, &["s-echo"]).await, ["old", "s"]);
    let family = Sessions::one(session.id()).with_children();
    for (sessions, is_found) in
        [(all(), false), (family.clone(), false), (all().with_hidden(), true), (family.with_hidden(), true)]
    {
        let hits = world.semdb.search(&sessions, &Query::new("walrus").limit(100)).await.unwrap().hits;
        assert_eq!(hits.iter().any(|hit| hit.session.as_str() == "s-echo"), is_found);
    }
}
