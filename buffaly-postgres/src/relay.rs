//! Streamed text between machines, through `NOTIFY`.

use std::sync::Arc;

use buffaly_core::{Packets, Relay};
use futures::{StreamExt, stream};
use tokio::sync::mpsc;
use tokio_postgres::types::Type;

use crate::{
    connection::Connector,
    error::{Fault, Outcome},
    listen::listen,
    pool::Pool,
    sql::Database,
};

/// The packets that may wait to be sent.
const BACKLOG: usize = 16_384;
/// A notification's payload is shorter than this.
const PAYLOAD_BYTES: usize = 8000;

/// A [`Relay`] that needs nothing but the store's database, from [`PostgresStore::relay`](crate::PostgresStore::relay).
///
/// Any role of a database may listen to any channel whose name it knows. So this one's name is random, and is kept in the
/// store's own tables: only those who can read the sessions can hear their replies.
///
/// Through a pooler it sends, but receives only if the connection string has a `listen_host` or a `listen_port`.
#[derive(Clone, derive_more::Debug)]
#[debug("PostgresRelay({:?})", self.connector.place)]
pub struct PostgresRelay {
    connector: Connector,
    channel: Arc<str>,
    outgoing: mpsc::Sender<String>,
}

impl PostgresRelay {
    pub(crate) async fn open(Database { pool, schema }: &Database) -> Outcome<Self> {
        // No session has the id 0. The idle update gives the first name back to all who race to set it.
        let sql = format!(
            "INSERT INTO {schema}.session_values AS kept (session, name, value)
             VALUES (0, 'relay', uuid_send(gen_random_uuid()))
             ON CONFLICT (session, name) DO UPDATE SET value = kept.value
             RETURNING 'buffaly_' || encode(value, 'hex')"
        );
        let row = pool.query(&sql, &[]).await?.pop().ok_or_else(|| Fault::Damaged("the relay has no name".into()))?;
        let (channel, (outgoing, packets)) = (Arc::from(row.try_get::<_, &str>(0)?), mpsc::channel(BACKLOG));
        tokio::spawn(send_all(Arc::clone(pool), Arc::clone(&channel), packets));
        Ok(Self { connector: pool.connector.clone(), channel, outgoing })
    }
}

impl Relay for PostgresRelay {
    fn publish(&self, packet: String) {
        if packet.len() < PAYLOAD_BYTES {
            let _ = self.outgoing.try_send(packet);
        }
    }

    fn subscribe(&self) -> Packets {
        Box::pin(listen(self.connector.clone(), &self.channel).flat_map(|notification| {
            stream::iter(notification.payload().lines().map(str::to_owned).collect::<Vec<_>>())
        }))
    }
}

/// Transactions that notify commit one at a time, so each statement carries all that has come since the last.
async fn send_all(pool: Arc<Pool>, channel: Arc<str>, mut packets: mpsc::Receiver<String>) {
    const NOTIFY: &str = "SELECT count(pg_notify($1, payload)) FROM unnest($2) AS payload";
    let mut batch = Vec::new();
    while packets.recv_many(&mut batch, BACKLOG).await > 0 {
        let mut payloads: Vec<String> = Vec::new();
        for packet in batch.drain(..) {
            match payloads.last_mut().filter(|last| last.len() + 1 + packet.len() < PAYLOAD_BYTES) {
                Some(last) => last.extend(["\n", &packet]),
                None => payloads.push(packet),
            }
        }
        if let Err(fault) = pool.query(NOTIFY, &[(&&*channel, Type::TEXT), (&payloads, Type::TEXT_ARRAY)]).await {
            tracing::debug!(?fault, "streamed text was not relayed");
        }
    }
}
