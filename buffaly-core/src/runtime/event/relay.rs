//! Carrying streamed text between processes.

use std::{pin::Pin, sync::Arc};

use futures::{Stream, StreamExt};
use serde::{Deserialize, Serialize};

use super::subscribers::Subscribers;
use crate::base::{InputId, Seq, SessionId, TurnKey, json};
use crate::model::Delta;

/// What a [`Relay`] receives.
pub type Packets = Pin<Box<dyn Stream<Item = String> + Send>>;

/// A host's publish-and-subscribe channel, over which [deltas](crate::Event::Delta) reach a
/// session's subscribers in other processes. Entries need none: they come through the store.
///
/// # Contract
///
/// - A packet is a short line of JSON that holds a model's text, so keep the channel private.
/// - Packets may be lost, and may come back to their sender. Those of one sender stay in order.
#[auto_impl::auto_impl(Arc)]
pub trait Relay: Send + Sync + 'static {
    /// Sends a packet to every process, without blocking. Drop it if the channel is behind.
    fn publish(&self, packet: String);

    /// Every process's packets from now on. It is called once, so the stream outlasts lost connections.
    fn subscribe(&self) -> Packets;
}

/// Processes of different releases share a relay, so this form only ever gains fields.
#[derive(Serialize, Deserialize)]
struct Packet {
    sender: InputId,
    session: SessionId,
    turn: TurnKey,
    after: Seq,
    delta: Delta,
}

/// One runtime's end of a relay.
#[derive(Clone)]
pub(crate) struct RelayEnd {
    relay: Arc<dyn Relay>,
    name: InputId,
}

impl RelayEnd {
    pub(crate) fn new(relay: impl Relay) -> Self {
        Self { relay: Arc::new(relay), name: InputId::random() }
    }

    pub(crate) fn send(&self, session: &SessionId, turn: TurnKey, after: Seq, delta: &Delta) {
        let (sender, session, delta) = (self.name.clone(), session.clone(), delta.clone());
        self.relay.publish(json::to_text(&Packet { sender, session, turn, after, delta }));
    }

    /// Subscribes now, and gives the task that passes other runtimes' deltas to the bus.
    pub(crate) fn receive(&self, subscribers: Subscribers) -> impl Future<Output = ()> + use<> {
        let (mut packets, name) = (self.relay.subscribe(), self.name.clone());
        async move {
            while let Some(packet) = packets.next().await {
                if let Ok(Packet { sender, session, turn, after, delta }) = serde_json::from_str(&packet)
                    && sender != name
                {
                    subscribers.relayed(&session, turn, after, delta);
                }
            }
        }
    }
}
