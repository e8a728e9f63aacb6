//! Carrying streamed text between processes.

use std::{pin::Pin, sync::Arc};

use futures::{Stream, StreamExt, stream};
use serde::{Deserialize, Serialize};
use tokio::sync::broadcast::{self, error::RecvError};

use super::attempt::Piece;
use super::subscribers::{Item, Subscribers};
use crate::base::{CallId, InputId, Seq, SessionId, json, text};

/// What a [`Relay`] receives.
pub type Packets = Pin<Box<dyn Stream<Item = String> + Send>>;

/// A host's publish-and-subscribe channel, over which [deltas](crate::Event::Delta) and calls' output reach a
/// session's subscribers in other processes. Entries come through the store, and a relay only
/// spares them the wait for the next poll.
///
/// # Contract
///
/// - A packet is a line of JSON, of under 8,000 bytes, that holds a model's or a tool's text, so keep the channel private.
/// - Packets may be lost, and may come back to their sender. Those of one sender stay in order. A subscriber that
///   finds a gap asks for the rest again.
#[auto_impl::auto_impl(Arc)]
pub trait Relay: Send + Sync + 'static {
    /// Sends a packet to every process, without blocking. Drop it if the channel is behind.
    fn publish(&self, packet: String);

    /// Every process's packets from now on. It is called once, so the stream outlasts lost connections.
    fn subscribe(&self) -> Packets;
}

/// A relay between the runtimes of one process. Clones are ends of the same channel.
#[derive(Clone, Debug)]
pub struct LocalRelay(broadcast::Sender<String>);

impl Default for LocalRelay {
    fn default() -> Self {
        Self(broadcast::Sender::new(4096))
    }
}

impl Relay for LocalRelay {
    fn publish(&self, packet: String) {
        let _ = self.0.send(packet);
    }

    fn subscribe(&self) -> Packets {
        Box::pin(stream::unfold(self.0.subscribe(), |mut packets| async {
            loop {
                match packets.recv().await {
                    Ok(packet) => return Some((packet, packets)),
                    Err(RecvError::Lagged(_)) => {}
                    Err(RecvError::Closed) => return None,
                }
            }
        }))
    }
}

/// The most text in one packet. With the longest names, and six bytes of JSON for each byte, that is under 8,000.
const PACKET_TEXT_BYTES: usize = 960;

/// Processes of different releases share a relay, so these forms only ever gain fields.
#[derive(Serialize, Deserialize)]
struct Packet {
    sender: InputId,
    session: SessionId,
    #[serde(flatten)]
    news: News,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum News {
    Delta(Piece),
    /// The session has entries up to here.
    Committed {
        head: Seq,
    },
    /// A subscriber lacks the running attempt, or all of this one from a position on.
    Wanted {
        wanted: (Seq, u64),
    },
    /// The answer to that. It has a form of its own, since a release without positions would show it twice.
    Repeated {
        repeated: Piece,
    },
    Output {
        call: CallId,
        output: String,
    },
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

    pub(super) fn delta(&self, session: &SessionId, piece: &Piece) {
        self.send_in_parts(session, piece, News::Delta);
    }

    pub(crate) fn output(&self, session: &SessionId, call: CallId, mut rest: &str) {
        while !rest.is_empty() {
            let part = text::head(rest, PACKET_TEXT_BYTES);
            self.send(session, News::Output { call, output: part.to_owned() });
            rest = &rest[part.len()..];
        }
    }

    pub(crate) fn committed(&self, session: &SessionId, head: Seq) {
        self.send(session, News::Committed { head });
    }

    pub(super) fn ask_for_reply(&self, session: &SessionId, attempt: Seq, position: u64) {
        self.send(session, News::Wanted { wanted: (attempt, position) });
    }

    fn send_in_parts(&self, session: &SessionId, piece: &Piece, news: fn(Piece) -> News) {
        let (mut rest, mut position) = (piece.delta.content(), piece.position);
        while !rest.is_empty() {
            let part = text::head(rest, PACKET_TEXT_BYTES);
            self.send(session, news(Piece { position, delta: piece.delta.with_content(part), ..*piece }));
            (rest, position) = (&rest[part.len()..], position + part.len() as u64);
        }
    }

    fn send(&self, session: &SessionId, news: News) {
        self.relay.publish(json::to_text(&Packet { sender: self.name.clone(), session: session.clone(), news }));
    }

    /// Subscribes now, and gives the task that passes other runtimes' news to the bus and answers their subscribers.
    pub(crate) fn receive(&self, subscribers: Subscribers) -> impl Future<Output = ()> + use<> {
        let (mut packets, end) = (self.relay.subscribe(), self.clone());
        async move {
            while let Some(packet) = packets.next().await {
                if let Ok(Packet { sender, session, news }) = serde_json::from_str(&packet)
                    && sender != end.name
                {
                    end.take(&subscribers, &session, news);
                }
            }
        }
    }

    fn take(&self, subscribers: &Subscribers, session: &SessionId, news: News) {
        match news {
            News::Delta(piece) | News::Repeated { repeated: piece } => {
                subscribers.relayed(session, Item::Delta(session.clone(), piece))
            }
            News::Output { call, output } => {
                subscribers.relayed(session, Item::Output(session.clone(), call, output.into()))
            }
            News::Committed { head } => subscribers.relayed(session, Item::Missed(session.clone(), head, head)),
            News::Wanted { wanted: (attempt, position) } => {
                for piece in subscribers.reply_so_far(session).into_iter().flatten() {
                    let from = if piece.after == attempt { position.max(piece.position) } else { piece.position };
                    if let Some(lacking) = piece.from(from) {
                        self.send_in_parts(session, &lacking, |repeated| News::Repeated { repeated });
                    }
                }
            }
        }
    }
}
