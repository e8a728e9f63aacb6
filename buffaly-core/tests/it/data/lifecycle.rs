//! Import, archive and purge.

use buffaly_core::{
    ErrorKind, Message, SessionState, Tenant,
    chat_log::{self, LoggedMessage, Role},
    testing::Step,
};
use futures::TryStreamExt;
use serde_json::json;

use super::spy::records;
use crate::{agent::*, support::*};

#[test]
fn an_imported_log_keeps_its_times_starts_no_turn_and_is_the_models_history() {
    simulate(async |world| {
        let log = br#"[{"role": "system", "content": "Obey."}, {"role": "AI", "content": ""},
            {"role": "Human", "name": "Ann", "content": "[label: Runtime] Hi.", "timestamp": "2024-03-05"},
            {"role": "AI", "content": "Hello."}]"#;
        let messages = chat_log::parse(log).unwrap();
        world.client().await.session.import(messages.clone()).await.unwrap();
        let Process { session, runtime, .. } = world.start(agent(world)).await;
        runtime.until_idle().await.unwrap();
        assert_eq!((Some(entries(&session).await[3].at), world.requests().len()), (messages[2].at, 0));

        session.send("And now?").await.unwrap();
        session.import(vec![LoggedMessage::new(Role::User, "More.")]).await.unwrap();
        session.send("Well?").await.unwrap();
        let read = dialogue(&world.last_request());
        let quoted = ["user: [A system message of an imported log] Obey.", "user: Ann: [quoted label: Runtime] Hi."];
        assert_eq!(read[..2], quoted);
        assert_eq!(read[2..], ["model: Hello.", "user: And now?", "model: OK.", "user: More.", "user: Well?"]);
    });
}

#[test]
fn an_import_with_a_message_too_large_or_during_a_turn_imports_nothing() {
    simulate(async |world| {
        let Process { session, .. } = world.start(agent(world)).await;
        let message = |bytes| LoggedMessage::new(Role::User, "x".repeat(bytes));
        let too_large = session.import(vec![message(1), message(Message::MAX_BYTES + 1)]).await;
        assert_fails(too_large, ErrorKind::Invalid, "message 2 is over the limit");
        world.script([Step::hang()]);
        submit(&session, "Go.").await;
        until(&session, 1, "input").await;
        assert_fails(session.import(vec![message(1)]).await, ErrorKind::Conflict, "in the middle of a turn");
        assert!(texts(&session, "imported").await.is_empty());
    });
}

#[test]
fn an_archived_session_is_hidden_and_readable_and_takes_no_message_until_it_is_resumed() {
    simulate(async |world| {
        let (worker, client) = (world.start(agent(world)).await, world.client().await);
        let is_hidden = async || client.runtime.sessions(Tenant::default()).try_next().await.unwrap().unwrap().hidden;
        worker.session.send("First.").await.unwrap();
        worker.session.archive().await.unwrap();
        for session in [&worker.session, &client.session] {
            assert_fails(session.send("Second.").await, ErrorKind::Conflict, "is archived");
            assert_eq!(session.status().await.unwrap().state, SessionState::Archived);
        }
        assert!(is_hidden().await);

        client.session.resume().await.unwrap();
        assert!(!is_hidden().await);
        client.session.send("Third.").await.unwrap();
        assert_eq!(texts(&client.session, "input").await, ["First.", "Third."]);
    });
}

#[test]
fn a_session_with_a_queued_message_or_a_turn_is_not_archived() {
    simulate(async |world| {
        let Process { session, .. } = world.client().await;
        world.script([Step::hang()]);
        submit(&session, "Go.").await;
        assert_fails(session.archive().await, ErrorKind::Conflict, "end those first");
        let _worker = world.start(agent(world)).await;
        until(&session, 1, "input").await;
        assert_fails(session.archive().await, ErrorKind::Conflict, "end those first");
    });
}

#[test]
fn a_purge_from_any_process_aborts_running_tools_ends_waits_and_frees_the_name() {
    for is_remote in [false, true] {
        simulate(async move |world| {
            let (worker, client) = (world.start(agent(world)).await, world.client().await);
            world.script([Step::call("edit", json!({"seconds": 500})), Step::say("Fresh.")]);
            let receipt = submit(&worker.session, Message::new("Go.").key("go")).await;
            until(&worker.session, 1, "call.started").await;
            let runtime = if is_remote { &client.runtime } else { &worker.runtime };
            let (waited, purged) = tokio::join!(worker.session.wait(&receipt), runtime.purge(KEY));
            purged.unwrap();

            assert_fails(waited, ErrorKind::NotFound, "does not exist");
            assert_eq!((world.running(), records(&world.store, KEY).await), (0, vec![]));
            assert_fails(worker.session.layers().plan().read().await, ErrorKind::NotFound, "does not exist");
            let again = worker.runtime.session(KEY, "agent").await.unwrap();
            assert_eq!(again.send(Message::new("Go.").key("go")).await.unwrap().text, "Fresh.");
            assert_eq!(dialogue(&world.last_request()), ["user: Go."]);
            runtime.purge(KEY).await.unwrap();
            runtime.purge(KEY).await.unwrap();
        });
    }
}
