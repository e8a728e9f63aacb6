//! One session's row is damaged, and the others are not.

use buffaly_core::{
    ErrorKind, Profile, Result, Runtime, Tenant,
    store::Store,
    testing::{ScriptedProvider, Step},
};
use futures::StreamExt;

use crate::support::*;

async fn start(place: &Place) -> Runtime {
    let (model, profile) =
        (ScriptedProvider::from_fn(|_| Step::say("OK.")), Profile::new("agent").model("scripted:any"));
    Runtime::builder(place.open().await).provider(model).profile(profile).start().await.unwrap()
}

/// A runtime with the sessions `hurt` and `whole`, after a change to the first one's row.
async fn damaged(place: &Place, change: &str) -> Runtime {
    let runtime = start(place).await;
    for key in ["hurt", "whole"] {
        runtime.session(key, "agent").await.unwrap().send("Hello.").await.unwrap();
    }
    runtime.shutdown().await;
    place.open().await.enqueue(mail("hurt", "due")).await.unwrap();
    place.sql().execute(&format!("UPDATE sessions SET {change} WHERE key = 'hurt'"), []).unwrap();
    start(place).await
}

#[track_caller]
fn assert_named<T>(result: Result<T>) {
    let error = result.err().expect("the damage went unnoticed");
    assert!(error.kind() == ErrorKind::Corrupt && error.to_string().contains("hurt"), "{error}");
}

#[tokio::test]
async fn a_damaged_row_is_named_harms_no_other_session_and_can_be_purged() {
    for change in ["incarnation = 'zz'", "reader_version = -1", "head = -1", "summary = CAST(x'ff' AS TEXT)"] {
        let place = Place::new();
        let runtime = damaged(&place, change).await;

        runtime.find("whole").await.unwrap().send("Again.").await.unwrap();
        runtime.until_idle().await.unwrap();
        assert_named(runtime.find("hurt").await);
        let mut listed: Vec<_> = runtime.sessions(Tenant::default()).collect().await;
        assert_eq!(listed.pop().unwrap().unwrap().session, id("whole"));
        assert_named(listed.pop().unwrap());

        runtime.purge("hurt").await.unwrap();
        assert_eq!(runtime.find("hurt").await.err().unwrap().kind(), ErrorKind::NotFound);
    }
}

#[tokio::test]
async fn a_row_whose_name_is_damaged_is_passed_over() {
    let place = Place::new();
    let runtime = damaged(&place, "key = ' '").await;

    runtime.find("whole").await.unwrap().send("Again.").await.unwrap();
    let listed = runtime.sessions(Tenant::default()).map(|info| info.unwrap().session);
    assert_eq!(listed.collect::<Vec<_>>().await, [id("whole")]);
}

#[tokio::test]
async fn a_head_below_the_stored_entries_is_corrupt() {
    let place = Place::new();
    let runtime = damaged(&place, "head = 2").await;

    assert_named(runtime.until_idle().await);
    let session = runtime.find("hurt").await.unwrap();
    assert_named(session.status().await);
    assert_named(session.send("Again.").await);
}
