//! Export and restore.

use std::sync::Arc;

use buffaly_core::{
    ErrorKind, Message, Result, Runtime, Seq, Serve, Session, SessionState, Tenant,
    chat_log::{LoggedMessage, Role},
    entry::CallStatus,
    store::{List, MemoryStore, Store},
    testing::{Fault, FaultyStore, ScriptedProvider, Step},
};
use futures::TryStreamExt;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::spy::records;
use crate::{agent::*, support::*};

async fn export(runtime: &Runtime) -> String {
    let mut export = Vec::new();
    runtime.export(KEY, &mut export).await.unwrap();
    String::from_utf8(export).unwrap()
}

async fn restore(runtime: &Runtime, export: &str) -> Result<Arc<dyn Session>> {
    runtime.restore(export.as_bytes(), |id| id).await
}

async fn reader(world: &World, store: impl Store) -> Runtime {
    world.builder(store).serve(Serve::Nothing).start().await.unwrap()
}

/// A session with one turn, a large result and a binary artifact, in a process that has shut down.
async fn history(world: &World) -> Process {
    let worker = world.start(agent(world)).await;
    worker.session.layers().save_artifact("dot", &[0, 255, 10], Seq(0)).await.unwrap();
    world.script([Step::call("look", json!({"say": "long ".repeat(20_000)})), Step::say("First answer.")]);
    worker.session.send(Message::new("Zoë's \"first\".\r\n").key("first")).await.unwrap();
    worker.runtime.shutdown().await;
    world.respond(|_| Step::say("OK."));
    worker
}

#[test]
fn a_restored_session_has_every_record_value_key_and_pending_message_and_goes_on() {
    simulate(async |world| {
        let source = history(world).await;
        let pending = submit(&source.session, "Pending.").await;
        let (exported, store) = (export(&source.runtime).await, MemoryStore::new());
        let target = reader(world, store.clone()).await;
        let copy = restore(&target, &exported).await.unwrap();

        assert!(records(&store, KEY).await.starts_with(&records(&world.store, KEY).await));
        let (status, original) = (copy.status().await.unwrap(), source.session.status().await.unwrap());
        assert_eq!((status.state, status.queued, status.spent), (SessionState::Halted, 1, original.spent));
        assert_eq!(copy.layers().artifact("dot").await.unwrap().value, [0, 255, 10]);
        assert_eq!(copy.timeline().output(&results(&copy).await[0]).await.unwrap().len(), 100_000);

        let _worker = world.builder(store).profile(agent(world)).start().await.unwrap();
        copy.resume().await.unwrap();
        assert_eq!(copy.wait(&pending).await.unwrap().text, "OK.");
        assert_eq!(copy.send(Message::new("Zoë's \"first\".\r\n").key("first")).await.unwrap().text, "First answer.");
        assert_eq!((texts(&copy, "input").await.len(), copy.status().await.unwrap().epoch), (2, 1));
    });
}

#[test]
fn an_unfinished_turn_and_its_queue_go_on_in_a_resumed_copy_without_repeating_an_unsafe_call() {
    simulate(async |world| {
        let source = world.start(agent(world)).await;
        world.script([Step::calls([("edit", json!({"seconds": 60})), ("look", json!({"park": true}))])]);
        let turn = submit(&source.session, "Go.").await;
        until(&source.session, 1, "call.started").await;
        submit(&source.session, Message::new("Queued.").key("queued")).await;
        until(&source.session, 1, "input.queued").await;
        let exported = export(&source.runtime).await;
        source.crash();

        world.respond(|_| Step::say("OK."));
        let target = world.builder(MemoryStore::new()).profile(agent(world)).start().await.unwrap();
        let copy = restore(&target, &exported).await.unwrap();
        target.until_idle().await.unwrap();
        assert_has(&copy.status().await.unwrap().halted.unwrap().message, "its original may be doing");
        assert_eq!(statuses(&copy).await, []);
        copy.resume().await.unwrap();
        let again = submit(&copy, Message::new("Queued.").key("queued")).await;
        let parked = until_state(&copy, SessionState::Waiting).await.parked.remove(0);
        copy.complete(parked.id, Ok("Arrived.".into())).await.unwrap();
        copy.wait(&turn).await.unwrap();
        copy.wait(&again).await.unwrap();
        target.until_idle().await.unwrap();
        assert_eq!(statuses(&copy).await, [CallStatus::Unknown, CallStatus::Succeeded]);
        assert_eq!((texts(&copy, "input").await, world.runs("edit").len()), (vec!["Go.".into(), "Queued.".into()], 1));
    });
}

#[test]
fn a_session_that_no_worker_has_seen_is_restored_under_a_new_name_but_not_over_another() {
    simulate(async |world| {
        let source = world.client().await;
        let (pending, exported) = (submit(&source.session, "Hello.").await, export(&source.runtime).await);
        assert_fails(restore(&source.runtime, &exported).await, ErrorKind::Conflict, "already exists");
        assert_fails(source.runtime.export("Nobody", Vec::new()).await, ErrorKind::NotFound, "does not exist");

        let worker = world.start(agent(world)).await;
        let copy = worker.runtime.restore(exported.as_bytes(), |_| ("acme", "Copy").try_into().unwrap()).await.unwrap();
        copy.resume().await.unwrap();
        assert_eq!(copy.wait(&pending).await.unwrap().text, "OK.");
        assert_eq!(copy.id().tenant.as_str(), "acme");
    });
}

#[test]
fn an_export_that_is_cut_altered_or_newer_restores_nothing_and_one_with_other_line_endings_restores() {
    simulate(async |world| {
        let (exported, store) = (export(&history(world).await.runtime).await, MemoryStore::new());
        let (target, lines) = (reader(world, store.clone()).await, exported.lines().collect::<Vec<_>>());
        let mut broken = vec![
            (exported.replace("First answer", "Other answer"), ErrorKind::Invalid, "was changed"),
            (exported[..exported.len() - 10].into(), ErrorKind::Invalid, "is incomplete: the export is cut short"),
            (exported.repeat(2), ErrorKind::Invalid, "comes after its end"),
            ("{\"role\": \"user\"}".into(), ErrorKind::Invalid, "line 1 of the export is not a line"),
            (exported.replacen("\"version\":1", "\"version\":2", 1), ErrorKind::Incompatible, "newer release"),
            (exported.replacen("reader_version\":", "reader_version\":9", 1), ErrorKind::Incompatible, "newer release"),
        ];
        for line in 0..lines.len() {
            broken.push((lines[..line].join("\n"), ErrorKind::Invalid, "nothing was restored"));
            broken.push(([&lines[..line], &lines[line + 1..]].concat().join("\n"), ErrorKind::Invalid, "line "));
        }
        for (export, kind, words) in broken {
            assert_fails(restore(&target, &export).await, kind, words);
            assert_eq!(store.list(List::new(9)).await.unwrap(), []);
        }

        restore(&target, &format!("\u{feff}{}", lines.join("\r\n\r\n"))).await.unwrap();
        assert_eq!(records(&store, KEY).await, records(&world.store, KEY).await);
    });
}

/// An export of entries that no runtime wrote, with a true digest.
fn forged(header: &str, entries: &[(&str, Option<u64>, Value)]) -> String {
    let mut lines = format!("{header}\n");
    for (seq, (kind, turn, body)) in (1..).zip(entries) {
        let (turn, at, body) = (json!(turn), json!("2026-01-01T00:00:00.000Z"), json!(body.to_string()));
        lines += &format!(r#"{{"record":{{"seq":{seq},"turn":{turn},"kind":"{kind}","at":{at},"body":{body}}}}}"#);
        lines.push('\n');
    }
    format!("{lines}{}", json!({"end": {"sha256": format!("{:x}", Sha256::digest(&lines))}}))
}

async fn header(world: &World) -> String {
    export(&world.client().await.runtime).await.lines().next().unwrap().to_owned()
}

#[test]
fn an_export_that_does_not_create_its_session_restores_nothing() {
    simulate(async |world| {
        let (header, notice) = (header(world).await, ("notice", None, json!({"text": "Hello."})));
        for export in [forged(&header.replace("profile", "other"), &[]), forged(&header, &[notice])] {
            let store = MemoryStore::new();
            let restored = restore(&reader(world, store.clone()).await, &export).await;
            assert_fails(restored, ErrorKind::Invalid, "how its session was created");
            assert_eq!(store.list(List::new(9)).await.unwrap(), []);
        }
    });
}

#[test]
fn an_export_whose_calls_share_an_id_or_are_out_of_order_is_refused() {
    simulate(async |world| {
        let (first, second) = ("2-0-0000000000000001", "2-1-0000000000000002");
        for call_ids in [[first, first], [second, first]] {
            let reply = json!({"blocks": [], "call_ids": call_ids, "finish": "complete"});
            let entries = [("session.created", None, json!({"profile": "agent"})), ("reply", None, reply)];
            let restored =
                restore(&reader(world, MemoryStore::new()).await, &forged(&header(world).await, &entries)).await;
            assert_fails(restored, ErrorKind::Invalid, "does not number its calls in order");
        }
    });
}

#[test]
fn an_export_that_gives_a_child_no_profile_is_refused() {
    simulate(async |world| {
        let input = json!({"id": "i", "text": "Look.", "origin": "parent"});
        let call = "1-0-0000000000000001";
        let assigned = json!({"child": "s/c", "profile": "", "relation": "bounded", "call": call, "input": input});
        let entries = [("session.created", None, json!({"profile": "agent"})), ("child.assigned", None, assigned)];
        let restored = restore(&reader(world, MemoryStore::new()).await, &forged(&header(world).await, &entries)).await;
        assert_fails(restored, ErrorKind::Invalid, "gives a child no profile");
    });
}

#[test]
fn a_restored_session_answers_despite_a_spent_epoch_count_or_a_compaction_that_no_turn_asked_for() {
    simulate(async |world| {
        let epoch = json!({
            "number": u32::MAX, "reason": "first", "from": 1, "model": "scripted:any", "instructions": "Older.",
            "tools": [], "scratch_tokens": 9,
        });
        let due = |trigger| ("compaction.due", None, json!({"trigger": trigger}));
        for odd in [("epoch.started", None, epoch), due("overflow"), due("threshold")] {
            let export = forged(&header(world).await, &[("session.created", None, json!({"profile": "agent"})), odd]);
            let worker = Runtime::builder(MemoryStore::new()).provider(ScriptedProvider::new([Step::say("OK.")]));
            let copy = restore(&worker.profile(profile()).start().await.unwrap(), &export).await.unwrap();
            assert_eq!(copy.send("Hello.").await.unwrap().text, "OK.");
        }
    });
}

#[test]
fn a_restore_that_is_interrupted_at_any_write_shows_all_or_nothing_and_can_be_repeated() {
    simulate(async |world| {
        let source = world.client().await;
        source.session.import(vec![LoggedMessage::new(Role::User, "Old."); 600]).await.unwrap();
        submit(&source.session, "Pending.").await;
        let (exported, original) = (export(&source.runtime).await, records(&world.store, KEY).await);
        let counter = FaultyStore::new(MemoryStore::new());
        restore(&reader(world, counter.clone()).await, &exported).await.unwrap();
        assert_eq!(counter.writes(), 8);

        let (lost, full) = (Fault::FailAfter(ErrorKind::Unavailable), Fault::FailBefore(ErrorKind::StorageFull));
        for (write, fault) in (1..=8).flat_map(|n| [Fault::CrashBefore, Fault::CrashAfter, lost, full].map(|f| (n, f)))
        {
            let store = MemoryStore::new();
            let doomed = FaultyStore::new(store.clone());
            doomed.inject(write, fault);
            let first = reader(world, doomed.clone()).await;
            tokio::select! {
                () = doomed.crashed() => {}
                restored = restore(&first, &exported) => assert!(restored.is_err() || write > 6),
            }

            let worker = world.builder(store.clone()).profile(agent(world)).start().await.unwrap();
            tokio::time::sleep(MINUTE).await;
            let listed: Vec<_> = worker.sessions(Tenant::default()).try_collect().await.unwrap();
            assert_eq!(listed.len() == 1, write > 6 || write == 6 && [Fault::CrashAfter, lost].contains(&fault));
            if listed.is_empty() {
                assert!(worker.find(KEY).await.is_err());
                restore(&worker, &exported).await.unwrap();
            }
            let copy = worker.find(KEY).await.unwrap();
            assert_eq!(texts(&copy, "input").await, [""; 0], "{fault:?} at write {write}");
            copy.resume().await.unwrap();
            worker.until_idle().await.unwrap();
            assert!(records(&store, KEY).await.starts_with(&original), "{fault:?} at write {write}");
            assert_eq!(texts(&copy, "input").await, ["Pending."]);
        }
    });
}
