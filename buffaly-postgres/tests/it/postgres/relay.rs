//! Streamed text between processes.

use buffaly_core::Relay;
use futures::StreamExt;

use super::support::*;

#[tokio::test]
#[ignore = "needs BUFFALY_TEST_POSTGRES"]
async fn packets_reach_this_schemas_relays_alone_and_in_order_also_after_a_lost_connection() {
    let ((store, place), (neighbour, _elsewhere)) = (fresh().await, fresh().await);
    let other = place.open().await;
    let (sender, receiver) = tokio::try_join!(store.relay(), other.relay()).unwrap();
    let (stranger, mut packets) = (neighbour.relay().await.unwrap(), receiver.subscribe());
    until_listening(&place, &mut packets).await;
    place.disconnect().await;
    until_listening(&place, &mut packets).await;

    stranger.publish("theirs".into());
    let sent: Vec<_> = (0..2000).map(|number| format!("{number} 'é{}", "x".repeat(number % 500 * 15))).collect();
    for batch in sent.chunks(500) {
        batch.iter().for_each(|packet| sender.publish(packet.clone()));
        assert_eq!(packets.by_ref().take(batch.len()).collect::<Vec<_>>().await, batch);
    }
}

#[tokio::test]
#[ignore = "needs BUFFALY_TEST_POSTGRES"]
async fn the_channel_has_a_name_that_only_the_stores_tables_tell() {
    let ((one, first), (two, second)) = (fresh().await, fresh().await);
    for (store, place) in [(one, &first), (two, &second)] {
        until_listening(place, &mut store.relay().await.unwrap().subscribe()).await;
    }
    let both =
        format!("@.session_values a, {}.session_values b WHERE a.value <> b.value AND length(a.value) = 16", second.0);
    assert_eq!(first.count(&both).await, 1);
}
