//! What rustdoc's JSON, and so the listings, lack: the methods of `dyn Session` and `dyn Timeline`, and that futures are `Send`.
//!
//! Like a listing, this file freezes nothing: it changes with the API, so that the change shows in review.

use buffaly_core::{
    Answer, CallRecord, Message, Receipt, Result, Seq, Session, Timeline, WaitingCall,
    entry::{Entry, ReviewRecorded},
    store::MemoryStore,
};
use futures::TryStreamExt;

use crate::host::Host;

async fn refund(session: &dyn Session) -> Result<Answer> {
    let receipt: Receipt = session.submit(r#"Call refund {"order": 1} Call refund {"order": 2}"#).await?;
    let first: WaitingCall = session.next_approval().await?;
    let mut events = session.events(Seq::FIRST);
    while session.status().await?.approvals.len() < 2 {
        events.next().await;
    }
    let approvals = session.status().await?.approvals;
    let () = session.approve(first.id).await?;
    let () = session.deny(approvals[1].id, "No.").await?;
    session.wait(&receipt).await
}

async fn read(timeline: &dyn Timeline, answer: Answer) -> Result<()> {
    let all: Vec<Entry> = timeline.range(..).await?;
    assert_eq!(timeline.stream(Seq::FIRST..).try_collect::<Vec<Entry>>().await?, all);
    let turn: Vec<Entry> = timeline.turn(answer.turn).await?;
    let made = turn.iter().find_map(|entry| serde_json::json!(entry)["call"].as_str()?.parse().ok());
    let call: CallRecord = timeline.call(made.unwrap()).await?;
    assert_eq!(call.request.name, "refund");
    let ledger: Vec<ReviewRecorded> = timeline.ledger().await?;
    assert_eq!(
        timeline.reviews(Seq(1)..=Seq(9)).try_collect::<Vec<(Seq, ReviewRecorded)>>().await?.len(),
        ledger.len()
    );
    Ok(())
}

#[tokio::test]
async fn they_keep_their_signatures_and_can_run_on_any_thread() -> Result<()> {
    let runtime = Host::new().runtime(MemoryStore::new()).start().await?;
    let session = runtime.session("Client B", "desk").await?;
    let task = tokio::spawn(async move {
        read(&**session.timeline(), refund(&*session).await?).await?;
        let _: Answer = session.send(Message::new("Hello.")).await?;
        session.ask::<Vec<u32>>(String::from("List them.")).await
    });
    assert_eq!(task.await.unwrap().unwrap_err().kind(), buffaly_core::ErrorKind::InvalidAnswer);
    Ok(())
}

#[tokio::test]
async fn a_runtimes_methods_can_run_on_any_thread() -> Result<()> {
    let task = tokio::spawn(async {
        let (store, mut export) = (MemoryStore::new(), Vec::new());
        let runtime = Host::new().runtime(store.clone()).start().await?;
        let turn = runtime.session("a", "desk").await?.send("Hello.").await?.turn;
        runtime.describe(&Default::default(), "scripted:main").await?;
        runtime.fork("a", turn, "b").await?;
        runtime.export("a", &mut export).await?;
        runtime.purge("a").await?;
        runtime.restore(&export[..], |same| same).await?;
        runtime.find("a").await?;
        runtime.until_idle().await?;
        runtime.shutdown().await;
        buffaly_core::store::copy(store, MemoryStore::new(), |_| {}).await
    });
    assert_eq!(task.await.unwrap()?.sessions, 2);
    Ok(())
}
