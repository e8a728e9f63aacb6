//! Text that PostgreSQL finds hard, and whole sessions under a real runtime.

use buffaly_core::{
    Profile, Runtime, Seq, Timestamp,
    store::{Claim, Commit, Enqueue, List, NewSession, Read, ReadInbox, Record, Store},
    testing::{ScriptedProvider, Step},
};
use buffaly_sqlite::SqliteStore;

use super::support::*;

async fn start(store: impl Store, answer: &'static str) -> Runtime {
    let (model, profile) =
        (ScriptedProvider::from_fn(move |_| Step::say(answer)), Profile::new("agent").model("scripted:any"));
    Runtime::builder(store).provider(model).profile(profile).start().await.unwrap()
}

#[tokio::test]
#[ignore = "needs BUFFALY_TEST_POSTGRES"]
async fn a_raw_nul_survives_in_every_kind_of_text_and_is_not_taken_for_its_escape() {
    let (store, _place) = fresh().await;
    for (number, text) in ["\0", "\u{1}0", "\u{1}", "\u{1}1", "\u{1}\0\u{1}10"].into_iter().enumerate() {
        let session = id(&number.to_string());
        let mut request = Enqueue::new(session.clone(), text, text);
        request.create = Some(NewSession::new(text, text));
        store.enqueue(request).await.unwrap();
        let lease = store.claim(Claim::new(vec![text.into()], LONG, 9)).await.unwrap().remove(0);
        let mut commit = Commit::new(&lease, Seq(0));
        commit.append = vec![Record::new(Seq(1), None, text, Timestamp::now(), text)];
        commit.values = vec![(text.into(), Some(text.into()))];
        store.commit(commit.clone()).await.unwrap();

        assert_eq!(store.read(Read::new(session.clone(), Seq(1), 9)).await.unwrap(), commit.append);
        assert_eq!(store.get(&session, text).await.unwrap(), Some(text.into()));
        let mail = store.inbox(ReadInbox::new(session.clone(), 9)).await.unwrap().remove(0);
        let row = store.list(List::one(session)).await.unwrap().remove(0);
        assert_eq!([mail.key, mail.body, row.pool, row.summary], [text; 4]);
    }
}

#[tokio::test]
#[ignore = "needs BUFFALY_TEST_POSTGRES"]
async fn a_session_exported_from_sqlite_continues_here() {
    let (folder, (store, place)) = (tempfile::tempdir().unwrap(), fresh().await);
    let sqlite = start(SqliteStore::open(folder.path().join("agents.db")).await.unwrap(), "From SQLite.").await;
    let original = sqlite.session("s", "agent").await.unwrap();
    original.send("NUL \0, \u{1f9ac} and \r\n").await.unwrap();
    original.send("Large enough to be a value. ".repeat(4000)).await.unwrap();
    sqlite.shutdown().await;
    let (pending, mut export) = (original.submit("Pending.").await.unwrap(), Vec::new());
    sqlite.export("s", &mut export).await.unwrap();

    let postgres = start(store, "From \0 PostgreSQL.").await;
    let moved = postgres.restore(export.as_slice(), |id| id).await.unwrap();
    moved.resume().await.unwrap();
    assert_eq!(moved.wait(&pending).await.unwrap().text, "From \0 PostgreSQL.");
    assert_eq!(moved.send("And now?").await.unwrap().text, "From \0 PostgreSQL.");
    assert!(moved.timeline().range(..).await.unwrap().starts_with(&original.timeline().range(..).await.unwrap()));
    postgres.shutdown().await;
    assert_eq!(place.count("@.timeline WHERE session = 's' AND kind = 'turn.completed'").await, 4);
}

#[tokio::test]
#[ignore = "needs BUFFALY_TEST_POSTGRES"]
async fn each_query_of_the_manual_finds_rows() {
    let (store, place) = fresh().await;
    let model = ScriptedProvider::new([Step::call("missing", "{}".parse().unwrap()), Step::say("NUL \0")]);
    let profile = Profile::new("agent").model("scripted:any");
    let runtime = Runtime::builder(store.clone()).provider(model).profile(profile).start().await.unwrap();
    runtime.session("Client B", "agent").await.unwrap().send("Hello.").await.unwrap();
    runtime.shutdown().await;
    store.enqueue(mail("Waiting", "k")).await.unwrap();

    let manual = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/postgres.md")).unwrap();
    let blocks = manual.split("```").filter_map(|block| block.strip_prefix("sql\n"));
    let queries: Vec<_> = blocks.filter(|sql| sql.starts_with("SELECT")).collect();
    assert!(!queries.is_empty());
    for sql in queries {
        let rows = admin().await.query(&sql.replace("buffaly", &place.0), &[]).await.unwrap();
        assert!(!rows.is_empty(), "{sql}");
    }
}
