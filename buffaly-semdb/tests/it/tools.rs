//! `search_history` and `read_history`.

use buffaly_core::{
    Limits, Profile, Runtime, Timestamp,
    chat_log::{LoggedMessage, Role},
    compaction::Digest,
    model::ModelMessage,
    testing::{ScriptedProvider, Step},
};
use serde_json::{Value, json};

use crate::support::{World, call, lines, produce, relayed};

fn texts(result: &str) -> Vec<String> {
    lines(result).iter().map(|line| line["text"].as_str().unwrap().to_owned()).collect()
}

#[tokio::test]
async fn an_agent_recovers_a_detail_from_a_result_fifty_compactions_back() {
    let world = World::new().await;
    let log = "INFO nothing to see\n".repeat(200);
    produce(&world.session("s").await, &format!("{log}the rollback token of billing is RB-7741\n{log}")).await;
    world.runtime.shutdown().await;

    let model = ScriptedProvider::from_fn(|request| match request.messages.last() {
        Some(ModelMessage::User(user)) if user.text.ends_with("Which rollback token did billing get?") => {
            assert!(!format!("{request:?}").contains("7741"), "the context still has it");
            Step::call("search_history", json!({"query": "billing rollback token"}))
        }
        Some(ModelMessage::Result(result)) => {
            Step::say(result.text.split_once("RB-").map_or("lost", |(_, rest)| &rest[..4]))
        }
        _ => Step::say("done"),
    });
    let profile = Profile::new("agent").model("scripted:any").compactor(Digest::new()).tools(world.semdb.tools());
    let runtime = Runtime::builder(world.store.clone()).provider(model).profile(profile).start().await.unwrap();
    let session = runtime.find("s").await.unwrap();
    for number in 0..50 {
        session.send(format!("Chore {number}: check the billing queue.")).await.unwrap();
        session.compact().await.unwrap().unwrap();
    }
    assert_eq!(session.send("Which rollback token did billing get?").await.unwrap().text, "7741");
    assert!(session.status().await.unwrap().epoch > 50);
}

#[tokio::test]
async fn a_search_leaves_out_the_message_that_prompted_it() {
    let world = World::new().await;
    let session = world.import("s", &["The kettle is in the attic.".to_owned()]).await;
    let found = call(&session, "search_history", json!({"query": "kettle", "limit": 1})).await;
    assert_eq!(texts(&found), ["The kettle is in the attic."]);
    let found = call(&session, "search_history", json!({"query": "kettle"})).await;
    let turn = json!(session.status().await.unwrap().latest_turn.unwrap().key);
    assert!(lines(&found).iter().all(|hit| hit["turn"] != turn), "{found}");
}

#[tokio::test]
async fn history_is_read_around_an_entry_and_by_turn_call_and_date() {
    let world = World::new().await;
    let session = world.import("s", &(0..20).map(|number| format!("m{number}")).collect::<Vec<_>>()).await;
    produce(&session, "the result").await;
    let read = async |arguments| call(&session, "read_history", arguments).await;
    assert_eq!(texts(&read(json!({"seq": 12})).await), (6..15).map(|number| format!("m{number}")).collect::<Vec<_>>());

    let hit = lines(&call(&session, "search_history", json!({"query": "result", "kind": "result"})).await).remove(0);
    let call_and_result = ["reverse\ntext: tluser eht", "the result"];
    assert_eq!(texts(&read(json!({"turn": hit["turn"]})).await)[1..], [call_and_result[0], call_and_result[1], "ok"]);
    let entry = session.timeline().range(buffaly_core::Seq(hit["seq"].as_u64().unwrap())..).await.unwrap().remove(0);
    assert_eq!(texts(&read(json!({"call": json!(entry)["call"]})).await), call_and_result);
    assert!(texts(&read(json!({"date": entry.at.to_string()[..10]})).await).contains(&"the result".to_owned()));

    for (arguments, complaint) in [
        (json!({}), "exactly one"),
        (json!({"call": "x"}), "not a call id"),
        (json!({"date": "soon"}), "not a day"),
        (json!({"seq": 2, "offset": 99}), "only 2 bytes"),
        (json!({"seq": u64::MAX}), "no such text"),
        (json!({"turn": 3}), "no such text"),
        (json!({"date": "2001-01-01"}), "no such text"),
    ] {
        let result = read(arguments).await;
        assert!(result.contains(complaint), "{result}");
    }
}

#[tokio::test]
async fn small_pages_give_all_of_a_long_entry_and_of_a_long_day() {
    let mut limits = Limits::default();
    limits.result_bytes = 1500;
    let world = World::with(|builder| builder, |profile| profile.limits(limits.clone())).await;
    let whole = "a \"quoted\" line\twith é\u{1}\n".repeat(200);
    let session = world.import("s", &[&whole]).await;
    let (mut read, mut offset) = (String::new(), json!(0));
    while offset != Value::Null {
        let line = lines(&call(&session, "read_history", json!({"seq": 2, "offset": offset})).await).remove(0);
        read += line["text"].as_str().unwrap();
        offset = line["more_at_offset"].clone();
    }
    assert_eq!(read, whole);

    let at = Some(Timestamp::try_from("2020-02-02T12:00:00Z".to_owned()).unwrap());
    let mut day: Vec<_> = (0..40).map(|n| LoggedMessage::new(Role::User, format!("m{n}"))).collect();
    day.iter_mut().for_each(|message| message.at = at);
    session.import(day.clone()).await.unwrap();
    let (mut read, mut from) = (Vec::new(), Some(0));
    while let Some(start) = from {
        let page = call(&session, "read_history", json!({"date": "2020-02-02", "from": start})).await;
        read.extend(texts(&page));
        from = page.split_once("with from ").map(|(_, seq)| seq.trim_end_matches('.').parse::<u64>().unwrap());
    }
    assert_eq!(read, day.into_iter().map(|message| message.text).collect::<Vec<_>>());
}

#[tokio::test]
async fn a_nested_call_is_found_and_read() {
    let world = World::new().await;
    let session = world.session("s").await;
    call(&session, "relay", relayed("reverse", &json!({"text": "quokka"}))).await;
    assert_eq!(world.find("quokka").await[0], "reverse\ntext: quokka");
    assert_eq!(world.find("relayed").await[0], "relayed akkouq");
    let entries = session.timeline().range(..).await.unwrap();
    let nested = json!(entries.iter().find(|entry| entry.kind() == "call.nested").unwrap());
    let read = call(&session, "read_history", json!({"call": nested["call"]})).await;
    assert_eq!(texts(&read), ["reverse\ntext: quokka", "akkouq"]);
}

#[tokio::test]
async fn a_search_that_comes_through_other_tools_is_not_found_again() {
    let world = World::new().await;
    let session = world.import("s", &["the quokka sleeps"]).await;
    let search = relayed("search_history", &json!({"query": "quokka"}));
    call(&session, "relay", relayed("relay", &search)).await;
    call(&session, "relay", search).await;
    let entries = session.timeline().range(..).await.unwrap();
    let quotes = |text: &str| text.starts_with("relayed") && text.contains("the quokka sleeps");
    assert_eq!(entries.iter().filter(|entry| entry.text().is_some_and(|text| quotes(&text))).count(), 3);
    let found = world.find("sleeps").await;
    assert_eq!(found.iter().filter(|text| text.contains("sleeps")).collect::<Vec<_>>(), ["the quokka sleeps"]);
}

#[tokio::test]
async fn a_search_says_how_many_hits_did_not_fit() {
    let mut limits = Limits::default();
    limits.result_bytes = 1500;
    let world = World::with(|builder| builder, |profile| profile.limits(limits.clone())).await;
    let session = world.import("s", &vec![format!("walrus {}", "pad ".repeat(100)); 12]).await;
    let result = call(&session, "search_history", json!({"query": "walrus"})).await;
    assert!(result.contains(&format!("Hits that did not fit: {}.", 10 - lines(&result).len())), "{result}");
    assert!(!call(&session, "search_history", json!({"query": "walrus", "limit": 1})).await.contains("did not fit"));
}
