//! A rolling upgrade: what this release does when a newer one writes to the same store.

use buffaly_core::{
    ErrorKind, Relation, Seq, SessionState, Tenant,
    entry::{Body, CallStatus},
    model::Finish,
    store::{Enqueue, NewSession, READER_VERSION, ReadInbox, Store},
    testing::Step,
};
use serde_json::{Value, json};

use crate::{
    damage::{converse, id, rewrite},
    data::spy::records,
    support::*,
};

#[test]
fn a_running_worker_leaves_a_newer_releases_mail_and_hands_the_session_over() {
    simulate(async |world| {
        world.script([Step::call("work", json!({"seconds": 60}))]);
        let Process { session, .. } = world.start(profile().tool(world.tool("work"))).await;
        submit(&session, "Work.").await;
        until(&session, 1, "call.started").await;
        let input = |key: &str| {
            Enqueue::new(id(), key, json!({"input": {"id": key, "text": key, "origin": "user"}}).to_string())
        };
        let mut newer = Enqueue::new(id(), "newer", r#"{"sing": "loudly"}"#);
        newer.reader_version = READER_VERSION + 1;

        for mail in [input("earlier"), newer, input("later")] {
            world.store.enqueue(mail).await.unwrap();
        }
        tokio::time::sleep(SECOND).await;
        assert_fails(session.submit("Past the inbox.").await, ErrorKind::Incompatible, "upgrade");
        // The call that is running can still read the layers, but not edit them.
        let layers = session.layers();
        assert_eq!(layers.scratch().read().await.unwrap().value, "");
        assert_fails(layers.scratch().append("Late.", Seq(0)).await, ErrorKind::Incompatible, "upgrade");
        tokio::time::sleep(MINUTE).await;
        assert_fails(layers.scratch().read().await, ErrorKind::Incompatible, "upgrade");

        let pending = world.store.inbox(ReadInbox::new(id(), 10)).await.unwrap();
        assert_eq!(pending.iter().map(|mail| mail.key.as_str()).collect::<Vec<_>>(), ["newer", "later"]);
        assert!(kinds(&entries(&session).await).ends_with(&["call.started", "input.queued", "call.finished"]));
        assert_eq!(statuses(&session).await, [CallStatus::Succeeded]);
        assert_eq!((world.row().await.leased, world.requests().len()), (false, 1));
        world.purge().await;
    });
}

#[test]
fn a_newer_entry_or_summary_calls_for_an_upgrade_and_not_for_a_backup() {
    simulate(async |world| {
        converse(world, 1, "Hello.").await;
        let Process { session, runtime, .. } = world.client().await;
        rewrite(world, |commit| {
            commit.redact.push((Seq(4), r#"{"id": "a", "text": "Hello.", "origin": "telepathy"}"#.into()));
            (commit.summary, commit.reader_version) = (Some("[]".into()), READER_VERSION + 1);
        })
        .await;

        assert_fails(session.timeline().range(..).await, ErrorKind::Incompatible, "upgrade");
        assert_fails(session.events(Seq::FIRST).next().await.unwrap(), ErrorKind::Incompatible, "upgrade");
        assert_fails(runtime.sessions(Tenant::default()).next().await.unwrap(), ErrorKind::Incompatible, "upgrade");
        world.purge().await;
    });
}

#[test]
fn a_session_of_an_unknown_state_and_relation_is_listed_and_purged_with_its_team_but_never_run() {
    simulate(async |world| {
        let Process { runtime, .. } = world.start(profile()).await;
        let mut summary: Value = serde_json::from_str(&world.row().await.summary).unwrap();
        (summary["state"], summary["relation"]) = (json!("dreaming"), json!("apprentice"));
        summary["ancestors"] = json!([{"key": KEY, "profile": "agent"}]);
        summary["budget"] = json!({"budget": {"turns": 1}, "by": "treasurer"});
        let input = json!({"input": {"id": "a", "text": "Hello.", "origin": "parent"}});
        let mut mail = Enqueue::new("Client B/new".try_into().unwrap(), "a", input.to_string());
        mail.create = Some(NewSession::new("agent", summary.to_string()));
        world.store.enqueue(mail).await.unwrap();
        tokio::time::sleep(MINUTE).await;

        let mut listing = runtime.sessions(Tenant::default());
        assert_eq!(listing.next().await.unwrap().unwrap().session, id());
        let newer = listing.next().await.unwrap().unwrap();
        assert_eq!((newer.state, newer.lineage.relation), (SessionState::Other, Some(Relation::Other)));
        assert!(world.requests().is_empty());
        runtime.purge(KEY).await.unwrap();
        assert!(runtime.sessions(Tenant::default()).next().await.is_none());
    });
}

#[test]
fn a_reply_that_ended_for_an_unknown_cause_is_read_and_the_session_goes_on() {
    simulate(async |world| {
        converse(world, 1, "One.").await;
        let reply = records(&world.store, KEY).await.into_iter().find(|record| record.kind == "reply").unwrap();
        let mut body: Value = serde_json::from_str(&reply.body).unwrap();
        body["finish"] = json!("bored");
        rewrite(world, |commit| commit.redact.push((reply.seq, body.to_string()))).await;
        converse(world, 1, "Two.").await;

        let entries = entries(&world.client().await.session).await;
        assert!(entries.iter().any(|entry| matches!(&entry.body, Body::Reply(reply) if reply.finish == Finish::Other)));
        assert_eq!(dialogue(&world.last_request()), ["user: One.", "model: OK.", "user: Two."]);
    });
}
