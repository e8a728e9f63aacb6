//! The complete account.

use std::time::Duration;

use buffaly_core::{
    Limits, Profile, Runtime, Seq, Timestamp,
    chat_log::{LoggedMessage, Role},
    testing::{Clock, ScriptedProvider, Step},
};
use buffaly_semdb::{ActivityKind, ActivityQuery, Times};
use serde_json::{Value, json};

use crate::support::{World, all, call, lines};

#[tokio::test]
async fn pages_of_any_size_give_the_same_whole_account() {
    let mut limits = Limits::default();
    limits.result_bytes = 1024;
    let world = World::with(|builder| builder.grant("boss", "client"), |profile| profile.limits(limits.clone())).await;
    for key in ["client: a", "client: b", "client: c"] {
        let session = world.session(key).await;
        session.layers().save_artifact("a.txt", b"data", Seq(0)).await.unwrap();
        call(&session, "write_task", json!({"title": "t", "criteria": [{"text": "c"}]})).await;
        let cite = json!([{"criterion": 1, "evidence": "artifact:a.txt"}]);
        call(&session, "write_task", json!({"id": "task-01", "cite": cite, "status": "closed"})).await;
    }
    let whole = world.semdb.activity(&all(), &ActivityQuery::new()).await.unwrap();
    let each = [
        ActivityKind::SavedArtifact,
        ActivityKind::Asked,
        ActivityKind::Answered,
        ActivityKind::Asked,
        ActivityKind::ClosedTask,
        ActivityKind::Answered,
    ];
    assert_eq!(whole.iter().map(|activity| activity.kind).collect::<Vec<_>>(), each.repeat(3));
    assert_eq!((whole[0].text.as_str(), whole[2].text.as_str()), ("a.txt", "ok"));
    for (done, last) in whole.iter().enumerate() {
        let place = last.place().to_string().parse().unwrap();
        let page = world.semdb.activity(&all(), &ActivityQuery::new().after(place).limit(2)).await.unwrap();
        assert_eq!(page, whole[done + 1..whole.len().min(done + 3)]);
    }

    let boss = world.runtime.session("boss", "boss").await.unwrap();
    let (mut read, mut after, mut pages) = (Vec::new(), Some(Value::Null), 0);
    while let Some(place) = after {
        let page =
            call(&boss, "read_activity", json!({"since": "yesterday", "key_prefix": "client", "after": place})).await;
        read.extend(lines(&page));
        after = page.split_once("with after ").map(|(_, place)| place.trim_end_matches('.').parse().unwrap());
        pages += 1;
    }
    assert_eq!(json!(read), json!(whole));
    assert!(pages > 3);
}

#[tokio::test(start_paused = true)]
async fn a_range_of_time_holds_just_its_turns_whatever_was_imported_among_them() {
    let world = World::new().await;
    let model = ScriptedProvider::from_fn(|_| Step::say("done"));
    let runtime = Runtime::builder(world.store.clone()).provider(model).clock(Clock::simulated());
    world.runtime.shutdown().await;
    let runtime = runtime.profile(Profile::new("agent").model("scripted:any")).lease(Duration::from_secs(7200));
    let runtime = runtime.poll_interval(Duration::from_secs(600)).start().await.unwrap();
    let (session, mut ancient) = (runtime.session("s", "agent").await.unwrap(), LoggedMessage::new(Role::User, "old"));
    ancient.at = Some(Timestamp::from_unix_millis(0));
    let mut starts = Vec::new();
    for number in 0..20 {
        let turn = session.send(format!("job {number}")).await.unwrap().turn;
        starts.push(session.timeline().page(turn.0, 1).await.unwrap()[0].at);
        session.import(vec![ancient.clone(); 9]).await.unwrap();
        tokio::time::sleep(Duration::from_secs(3 * 3600)).await;
    }
    for first in 0..18 {
        let times = Times::new(Some(starts[first]), Some(starts[first + 2]));
        let account = world.semdb.activity(&all(), &ActivityQuery::new().during(times)).await.unwrap();
        let expected = [format!("job {first}"), "done".into(), format!("job {}", first + 1), "done".into()];
        assert_eq!(account.into_iter().map(|activity| activity.text).collect::<Vec<_>>(), expected);
    }
}

#[tokio::test]
async fn the_account_says_that_it_leaves_imported_messages_out() {
    let world = World::new().await;
    let page = call(&world.import("s", &["from a log"]).await, "read_activity", json!({})).await;
    assert!(!page.contains("from a log") && page.contains("Imported messages are not listed."), "{page}");
}
