//! `LISTEN` on a connection of its own, which outlasts lost connections.

use std::time::Duration;

use futures::{Stream, stream};
use tokio::{
    sync::mpsc,
    time::{sleep, timeout},
};
use tokio_postgres::Notification;

use crate::{
    connection::{Connection, Connector, within},
    error::Outcome,
};

const BACKLOG: usize = 1024;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// The notifications of a channel, whose name is safe inside quotes. Connects when first polled, and disconnects when dropped.
/// It ends only if there is nowhere to listen but a pooler.
pub(crate) fn listen(connector: Connector, channel: &str) -> impl Stream<Item = Notification> + Send + use<> {
    let listener = Listener { listen: format!("LISTEN \"{channel}\""), connector, line: None };
    stream::unfold(listener, |mut listener| async { Some((listener.next().await?, listener)) })
}

struct Listener {
    connector: Connector,
    listen: String,
    line: Option<(Connection, mpsc::Receiver<Notification>)>,
}

impl Listener {
    async fn next(&mut self) -> Option<Notification> {
        let mut pause = FIRST_PAUSE;
        loop {
            match self.receive().await {
                Ok(notification) => return notification,
                Err(fault) => tracing::debug!(?fault, "cannot listen to PostgreSQL; trying again"),
            }
            pause = if self.line.take().is_some() { FIRST_PAUSE } else { LONGEST_PAUSE.min(pause * 2) };
            sleep(pause).await;
        }
    }

    async fn receive(&mut self) -> Outcome<Option<Notification>> {
        let patience = self.connector.request_timeout;
        let (connection, hints) = match &mut self.line {
            Some(line) => line,
            line => {
                let (sender, hints) = mpsc::channel(BACKLOG);
                let Some(connection) = self.connector.open_to_listen(&sender).await? else {
                    tracing::info!(
                        "PostgreSQL is behind a pooler, so this process polls and gets no streamed text from others; \
                         to listen, name the server itself in listen_host and listen_port"
                    );
                    return Ok(None);
                };
                within(patience, connection.script(&self.listen)).await?;
                line.insert((connection, hints))
            }
        };
        loop {
            if let Ok(Some(notification)) = timeout(patience, hints.recv()).await {
                return Ok(Some(notification));
            }
            // A dead server is as quiet as an idle one, until it is asked.
            within(patience, connection.script(&self.listen)).await?;
        }
    }
}
