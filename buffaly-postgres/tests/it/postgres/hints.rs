//! The stream of changes.

use buffaly_core::{
    Seq,
    store::{Commit, Store, Then},
};
use futures::StreamExt;

use super::support::*;

#[tokio::test]
#[ignore = "needs BUFFALY_TEST_POSTGRES"]
async fn mail_and_handovers_of_this_schema_alone_are_hinted_at() {
    let ((store, place), (neighbour, _elsewhere)) = (fresh().await, fresh().await);
    let mut changes = place.open().await.changes().unwrap();
    until_listening(&place, &mut changes).await;
    neighbour.enqueue(mail("theirs", "k")).await.unwrap();
    place.run("NOTIFY @, 'no session'").await;
    let mut release = Commit::new(&leased(&store, "Client/B é").await, Seq(0));
    assert_eq!(changes.next().await, Some(id("Client/B é")));
    release.then = Then::Release;
    store.commit(release).await.unwrap();
    assert_eq!(changes.next().await, Some(id("Client/B é")));
}

#[tokio::test]
#[ignore = "needs BUFFALY_TEST_POSTGRES"]
async fn hints_outlast_a_lost_connection_and_end_with_their_stream() {
    let (store, place) = fresh().await;
    let mut changes = store.changes().unwrap();
    until_listening(&place, &mut changes).await;
    place.disconnect().await;
    until_listening(&place, &mut changes).await;
    store.enqueue(mail("s", "k")).await.unwrap();
    assert_eq!(changes.next().await, Some(id("s")));
    drop(changes);
    place.until_connections(0, "query LIKE 'LISTEN%'").await;
}
