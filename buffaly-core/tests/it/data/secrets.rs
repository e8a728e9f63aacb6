//! Registered secrets reach neither the store nor the model.

use buffaly_core::{
    Error, ErrorKind, Message, MessageContext, Secrets, Seq, SessionState,
    chat_log::{LoggedMessage, Role},
    layers::{Placement, PlanChange, TaskChange},
    testing::Step,
    tool::{FnTool, ToolError},
};
use serde_json::{Map, Value, json};

use super::spy::Spy;
use crate::{agent::*, support::*};

/// JSON spells it differently, but with the same end.
const SECRET: &str = "k\"e\\y\n-hunter2";
const END: &str = "hunter2";

fn secrets() -> Secrets {
    let secrets = Secrets::new();
    secrets.add(SECRET).unwrap();
    secrets
}

#[test]
fn a_secret_is_scrubbed_from_all_that_is_stored_mailed_or_sent_to_the_model() {
    simulate(async |world| {
        let leak = FnTool::new("leak", SECRET, async |how: Map<String, Value>| match how["how"].as_str() {
            Some("json") => Ok(json!({"password": SECRET})),
            Some("long") => Ok(json!(SECRET.repeat(10_000))),
            Some("error") => Err(ToolError::new(SECRET)),
            _ => panic!("{SECRET}"),
        });
        let (store, profile) = (Spy::on(&world.store), agent(world).tool(leak).instructions(SECRET));
        let runtime = world.builder(store.clone()).secrets(secrets()).profile(profile).start().await.unwrap();
        let session = runtime.session(KEY, "agent").await.unwrap();
        let layers = session.layers();

        session.import(vec![LoggedMessage::new(Role::User, SECRET)]).await.unwrap();
        for message in [Message::new(SECRET).key("mailed"), Message::new(SECRET)] {
            session.send(message.context(MessageContext::new().with(SECRET, SECRET))).await.unwrap();
        }
        layers.plan().write(PlanChange::new().target(SECRET), Seq(0)).await.unwrap();
        layers.scratch().append(SECRET, Seq(0)).await.unwrap();
        layers.open_task(TaskChange::new().title(SECRET).criterion(SECRET)).await.unwrap();
        layers.write_file("a", &SECRET.repeat(10_000), Placement::OnDemand, Seq(0)).await.unwrap();
        layers.save_artifact("a", SECRET.as_bytes(), Seq(0)).await.unwrap();
        let leaks = ["json", "long", "error", "panic"].map(|how| ("leak", json!({"how": how})));
        assert_eq!(calls(world, &session, leaks).await[0], r#"{"password":"[secret]"}"#);
        call(world, &session, "save_artifact", json!({"name": "b", "content": SECRET})).await;
        world.script([Step::call("look", json!({"park": true})), Step::fail(Error::new(ErrorKind::Other, SECRET))]);
        let receipt = submit(&session, "Wait.").await;
        let parked = until_state(&session, SessionState::Waiting).await.parked[0].id;
        session.complete(parked, Ok(SECRET.into())).await.unwrap();
        assert_fails(session.wait(&receipt).await, ErrorKind::Other, "[secret]");

        assert_eq!(store.traces(END).await, [""; 0]);
        assert!(!store.all_mail().contains(END) && !format!("{:?}", world.requests()).contains(END));
        assert_eq!(layers.markdown("artifacts/a").await.unwrap(), "[secret]");
        assert_eq!(session.status().await.unwrap().epoch, 1);
    });
}

#[test]
fn a_worker_scrubs_what_a_sender_without_the_list_has_mailed() {
    simulate(async |world| {
        let store = Spy::on(&world.store);
        let _worker = world.builder(store.clone()).secrets(secrets()).profile(agent(world)).start().await.unwrap();
        world.client().await.session.send(SECRET).await.unwrap();
        assert_eq!((store.traces(END).await, last_read(world)), (vec![], "user: [secret]".into()));
    });
}

#[test]
fn a_secret_that_is_added_later_stays_in_the_store_but_is_no_longer_sent() {
    simulate(async |world| {
        let (secrets, store) = (Secrets::new(), Spy::on(&world.store));
        let builder = world.builder(store.clone()).secrets(secrets.clone());
        let runtime =
            builder.profile(agent(world).instructions(format!("{SECRET} {}", filler(200)))).start().await.unwrap();
        let session = runtime.session(KEY, "agent").await.unwrap();
        session.send(SECRET).await.unwrap();
        secrets.add(SECRET).unwrap();
        session.send("Again.").await.unwrap();
        assert!(!format!("{:?}", world.last_request()).contains(END));
        let traces = store.traces(END).await;
        let places: Vec<_> = traces.iter().filter_map(|trace| trace.split('/').next()).collect();
        assert_eq!(places, ["epoch.started", "input", "sha256"], "the instructions are a value");
    });
}

#[test]
fn a_secret_is_trimmed_not_short_and_goes_whole_when_it_holds_another() {
    let secrets = Secrets::new();
    assert_fails(secrets.add(" 1234567\n"), ErrorKind::Invalid, "at least 8 bytes");
    secrets.add("password\n").unwrap();
    secrets.add("password-of-the-day").unwrap();
    assert_eq!(secrets.scrub("password, password-of-the-day"), "[secret], [secret]");
    assert!(!format!("{secrets:?}").contains("password"));
}
