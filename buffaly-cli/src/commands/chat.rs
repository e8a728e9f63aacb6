//! `buffaly chat`.

use buffaly_core::{Message, SessionKey, SessionState};

use super::inspect::{self, Format};
use crate::{
    failure::{Failure, Result},
    follow::{Follower, Replies, Until},
    host::{Host, Purpose},
    prompt::Typed,
    settings::Settings,
    signals::Signals,
    terminal::{self, note},
};

const HELP: &str = "Ctrl-C stops a turn, and a second one kills it. /exit or Ctrl-D leaves.\nAlso /status, /plan, /scratch, /compact, /resume and /help.";

pub(super) async fn run(settings: &Settings, key: SessionKey) -> Result<()> {
    let host = Host::start(settings, Purpose::RunOne(&key)).await?;
    let talked = converse(&host, settings, key).await;
    host.leave(talked).await
}

async fn converse(host: &Host, settings: &Settings, key: SessionKey) -> Result<()> {
    let session = host.session(settings, key).await?;
    let status = session.status().await?;
    if terminal::is_attended() {
        note(&format!("Session {}, with {} turns so far.\n{HELP}", session.id(), status.turns));
    }
    let mut follower = Follower::new(&host.runtime, &session, status.head, Replies::Streamed, Signals::listen()?);
    loop {
        follower.follow(Until::Rest).await?;
        let status = session.status().await?;
        if let Some(reason) = &status.halted {
            note(&format!("The session is halted: {}. Messages are queued until you type /resume.", reason.message));
        } else if status.state == SessionState::Stopped && status.queued > 0 {
            note(&format!("{} queued messages wait. Type a correction to go first, or /resume.", status.queued));
        }
        let line = tokio::select! {
            typed = follower.prompt.read("> ") => match typed? {
                Typed::Line(line) => line,
                Typed::Interrupted => continue,
                Typed::Ended => break,
            },
            _ = follower.signals.next() => return Err(Failure::Interrupted),
        };
        follower.prompt.remember(&line);
        match line.trim() {
            "" => {}
            "/exit" | "/quit" => break,
            "/help" => note(HELP),
            "/status" => inspect::status(&*session, Format::Text).await?,
            "/plan" => terminal::line(session.layers().markdown("Plan.md").await?.trim_end())?,
            "/scratch" => terminal::line(session.layers().markdown("Scratch.md").await?.trim_end())?,
            "/compact" => tokio::select! {
                compacted = session.compact() => drop(compacted?),
                _ = follower.signals.next() => {}
            },
            "/resume" => session.resume().await?,
            typed if typed.strip_prefix('/').is_some_and(|word| word.chars().all(char::is_alphabetic)) => {
                note(&format!("There is no command {typed}. {HELP}"));
            }
            _ => {
                if let Err(error) = session.submit(Message::new(line)).await {
                    follower.has_failed = true;
                    note(&format!("error: {error}"));
                }
            }
        }
    }
    // A person has seen each failure, and a script has only the exit status.
    if !terminal::is_attended() && (follower.has_failed || session.status().await?.halted.is_some()) {
        return Err(Failure::Failed("not every message was answered".into()));
    }
    Ok(())
}
