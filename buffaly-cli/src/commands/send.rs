//! `buffaly send`.

use buffaly_core::{Answer, Attachment, ErrorKind, Message, Receipt, Session, SessionKey};
use serde_json::json;

use super::inspect::Format;
use crate::{
    args::Send,
    failure::{Failure, Result},
    follow::{Follower, Replies, Until},
    host::{self, Host, Purpose},
    input,
    settings::Settings,
    signals::Signals,
    terminal,
};

pub(super) async fn run(settings: &Settings, send: Send) -> Result<()> {
    let mut message = Message::new(input::text_or_input(send.text)?);
    for file in &send.attach {
        let attachment = Attachment::new(input::read_file(file, Attachment::MAX_BYTES)?);
        let attachment =
            attachment.map_err(|error| Failure::Usage(format!("cannot attach {}: {error}", file.display())))?;
        message = message.attach(attachment.named(file.file_name().unwrap_or_default().to_string_lossy()));
    }
    // With a key, a message whose fate is unknown can be sent again.
    message = message.key(send.key.map_or_else(new_key, |key| key.to_string()));
    if send.steer {
        message = message.steer();
    }
    message.check().map_err(Failure::usage)?;
    let format = Format::from(send.json);
    if send.no_wait {
        let session = host::open(&host::client(settings).await?, settings, send.session).await?;
        host::sessions::rebind(&*session, settings).await?;
        let id = submit(&*session, message).await?.id;
        return format.print(&json!({"id": id}), |_| id.to_string());
    }
    let host = Host::start(settings, Purpose::RunOne(&send.session)).await?;
    let answered = converse(&host, settings, send.session, message, format).await;
    host.leave(answered).await
}

fn new_key() -> String {
    use std::hash::{BuildHasher, RandomState};
    [0, 1].map(|half| format!("{:016x}", RandomState::new().hash_one(half))).concat()
}

/// Outlasts a short outage of the store.
async fn submit(session: &dyn Session, message: Message) -> Result<Receipt> {
    let given_up = tokio::time::Instant::now() + crate::follow::OUTAGE_PATIENCE;
    loop {
        match session.submit(message.clone()).await {
            Err(error) if error.kind().is_transient() && tokio::time::Instant::now() < given_up => {
                tokio::time::sleep(std::time::Duration::from_millis(250)).await;
            }
            submitted => return Ok(submitted?),
        }
    }
}

async fn converse(host: &Host, settings: &Settings, key: SessionKey, message: Message, format: Format) -> Result<()> {
    let session = host.session(settings, key).await?;
    let signals = Signals::listen()?;
    let receipt = submit(&*session, message).await?;
    let mut follower = Follower::new(&host.runtime, &session, receipt.after, Replies::Hidden, signals);
    follower.follow(Until::Answered(&receipt.id)).await?;
    let answered = match session.wait(&receipt).await {
        Ok(Answer { text, finish, turn, usage, citations, .. }) if format == Format::Json => {
            let mut answer = json!({"id": receipt.id, "text": text, "finish": finish, "turn": turn, "usage": usage});
            if !citations.is_empty() {
                answer["citations"] = json!(citations);
            }
            terminal::json(&answer).map_err(Failure::from)
        }
        Ok(answer) => terminal::write(&(answer.text + "\n")).map_err(Failure::from),
        Err(error) if matches!(error.kind(), ErrorKind::Stopped | ErrorKind::Halted | ErrorKind::Withdrawn) => {
            return Err(error.into());
        }
        Err(error) => Err(error.into()),
    };
    follower.replies = Replies::Noted;
    answered.and(follower.finish_team().await)
}
