//! Whole sessions in SQLite: moving them in and out, and erasing them from the files.

use std::sync::Arc;

use buffaly_core::{
    Message, Profile, Runtime, Seq, Session,
    entry::Redaction,
    store::{MemoryStore, Store},
    testing::{ScriptedProvider, Step},
};

use crate::support::*;

async fn start(store: impl Store) -> Runtime {
    let (model, profile) =
        (ScriptedProvider::from_fn(|_| Step::say("OK.")), Profile::new("agent").model("scripted:any"));
    Runtime::builder(store).provider(model).profile(profile).start().await.unwrap()
}

async fn export(runtime: &Runtime) -> String {
    let mut export = Vec::new();
    runtime.export("s", &mut export).await.unwrap();
    String::from_utf8(export).unwrap()
}

/// The files that hold a text. Reading them drops this process's locks, which is harmless with no other process.
fn traces(place: &Place, text: &str) -> Vec<std::ffi::OsString> {
    let files = place.snapshot().into_iter();
    files.filter(|(_, bytes)| String::from_utf8_lossy(bytes).contains(text)).map(|(name, _)| name).collect()
}

fn card(number: usize) -> String {
    format!("<card {number}>")
}

/// Sends messages that fit in a page, overflow one, or become a value, all at once so that pages split and merge.
async fn send_cards(session: &Arc<dyn Session>, count: usize) {
    let sends = (0..count).map(|number| {
        let text = card(number).repeat([1, 30, 150, 700, 9000][number % 5]);
        session.send(Message::new(text).key(number.to_string()))
    });
    futures::future::try_join_all(sends).await.unwrap();
}

#[tokio::test]
async fn a_session_moves_from_memory_to_sqlite_and_back_without_loss() {
    let (place, memory) = (Place::new(), start(MemoryStore::new()).await);
    let session = memory.session("s", "agent").await.unwrap();
    session.layers().save_artifact("bytes", &(0..=255).collect::<Vec<_>>(), Seq(0)).await.unwrap();
    session.send("NUL \0, \u{1f9ac} and \r\n").await.unwrap();
    send_cards(&session, 5).await;
    memory.shutdown().await;
    let pending = session.submit("Pending.").await.unwrap();
    let original = export(&memory).await;

    let sqlite = Runtime::builder(place.open().await).serve(buffaly_core::Serve::Nothing).start().await.unwrap();
    sqlite.restore(original.as_bytes(), |id| id).await.unwrap();
    let moved = export(&sqlite).await;
    // The header has the time of the last change. The pending message has become an entry, before the halt.
    let contents = |export: &str| {
        export
            .lines()
            .skip(1)
            .filter(|line| !line.starts_with("{\"end\"") && !line.starts_with("{\"mail\""))
            .collect::<String>()
    };
    assert!(contents(&moved).starts_with(&contents(&original)));

    let back = start(MemoryStore::new()).await.restore(moved.as_bytes(), |id| id).await.unwrap();
    back.resume().await.unwrap();
    assert_eq!(back.wait(&pending).await.unwrap().text, "OK.");
    assert!(back.timeline().range(..).await.unwrap().starts_with(&session.timeline().range(..).await.unwrap()));
}

#[tokio::test]
async fn redacted_text_is_in_neither_the_database_nor_its_log_once_the_call_returns() {
    let place = Place::new();
    let session = start(place.open().await).await.session("s", "agent").await.unwrap();
    send_cards(&session, 40).await;
    let entries = session.timeline().range(..).await.unwrap();
    for number in (0..40).map(|number| number * 7 % 40) {
        let card = card(number);
        let entry = entries.iter().find(|entry| entry.text().is_some_and(|text| text.starts_with(&card))).unwrap();
        assert!(!traces(&place, &card).is_empty());
        session.redact(Redaction::new(entry.seq, "Ann", "A card number.")).await.unwrap();
        assert_eq!(traces(&place, &card), [""; 0], "{card}");
    }
}

#[tokio::test]
async fn a_purged_session_is_in_neither_file_and_its_neighbour_is_whole() {
    let place = Place::new();
    let runtime = start(place.open().await).await;
    let (doomed, neighbour) =
        (runtime.session("Doomed", "agent").await.unwrap(), runtime.session("s", "agent").await.unwrap());
    let chat = futures::future::try_join_all((0..40).map(|number| neighbour.send("Stay. ".repeat(1 + number * 9))));
    tokio::join!(send_cards(&doomed, 40), chat).1.unwrap();
    let before = neighbour.timeline().range(..).await.unwrap();

    runtime.purge("Doomed").await.unwrap();
    assert_eq!(traces(&place, "<card "), [""; 0]);
    assert_eq!(neighbour.timeline().range(..).await.unwrap(), before);
    // The ledger has its key until the tenant goes.
    runtime.purge_tenant("default").await.unwrap();
    assert_eq!([traces(&place, "Stay. "), traces(&place, "Doomed")], [[""; 0]; 2]);
}

#[tokio::test]
async fn a_purge_beside_a_reader_fails_until_it_can_be_finished() {
    let place = Place::new();
    let runtime = start(place.open().await).await;
    runtime.session("s", "agent").await.unwrap().send(card(1)).await.unwrap();
    let reader = place.sql();
    reader.execute_batch("BEGIN; SELECT count(*) FROM timeline").unwrap();
    assert!(runtime.purge("s").await.unwrap_err().to_string().contains("keeps the old text"));
    drop(reader);
    runtime.purge("s").await.unwrap();
    assert_eq!(traces(&place, &card(1)), [""; 0]);
}
