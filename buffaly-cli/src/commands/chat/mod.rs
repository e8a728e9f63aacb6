//! `buffaly chat`.

mod away;
mod line;

use away::Bookmark;
use buffaly_core::{Session, SessionKey, SessionState, entry::Selection};
use line::{Line, Slash};

use super::{
    context,
    inspect::{self, Format},
    tasks,
};
use crate::{
    failure::{Failure, Result},
    follow::{Follower, Replies, Until},
    host::{Host, Purpose},
    progress,
    prompt::Typed,
    settings::Settings,
    signals::{Signal, Signals},
    terminal::{self, note},
};

pub(super) async fn run(settings: &Settings, key: SessionKey) -> Result<()> {
    let host = Host::start(settings, Purpose::RunOne(&key)).await?;
    let talked = converse(&host, settings, key).await;
    host.leave(talked).await
}

async fn converse(host: &Host, settings: &Settings, key: SessionKey) -> Result<()> {
    let session = host.session(settings, key).await?;
    let status = session.status().await?;
    let mut follower = Follower::new(&host.runtime, &session, status.head, Replies::Streamed, Signals::listen()?);
    if !terminal::is_attended() {
        talk(&mut follower, &*session, settings, None).await?;
        // A person has seen each failure, and a script has only the exit status.
        if follower.has_failed || session.status().await?.halted.is_some() {
            return Err(Failure::Failed("not every message was answered".into()));
        }
        return Ok(());
    }
    note(&format!("Session {}, with {} turns so far. /help lists the commands.", session.id(), status.turns));
    let bookmark = Bookmark::of(&*session, settings);
    away::catch_up(&*session, bookmark.read().await, status.head).await?;
    let talked = talk(&mut follower, &*session, settings, Some(&bookmark)).await;
    if !matches!(talked, Err(Failure::Stuck(_))) {
        bookmark.move_to(follower.seen()).await;
    }
    talked
}

async fn talk(
    follower: &mut Follower,
    session: &dyn Session,
    settings: &Settings,
    bookmark: Option<&Bookmark<'_>>,
) -> Result<()> {
    loop {
        follower.follow(Until::Rest).await?;
        if let Some(bookmark) = bookmark {
            bookmark.move_to(follower.seen()).await;
        }
        let status = session.status().await?;
        if let Some(reason) = &status.halted {
            note(&format!("The session is halted: {}. Messages are queued until you type /resume.", reason.message));
        } else if status.state == SessionState::Stopped && status.queued > 0 {
            note(&format!("{} queued messages wait. Type a correction to go first, or /resume.", status.queued));
        }
        let typed = match follower.read_line().await? {
            Typed::Line(typed) => typed,
            Typed::Interrupted => continue,
            Typed::Ended => return Ok(()),
        };
        follower.prompt.remember(&typed);
        let done = match Line::read(&typed) {
            Line::Blank => Ok(()),
            Line::Message(text) => follower.submit(text).await,
            Line::Command(Slash::Exit, _) => return Ok(()),
            Line::Command(command, argument) => tokio::select! {
                done = obey(command, argument, session, settings) => done,
                signal = follower.signals.next() => match signal {
                    Signal::Interrupt => Ok(()),
                    Signal::Terminate => return Err(Failure::Interrupted),
                },
            },
            Line::Mistake(advice) => Err(Failure::Usage(advice)),
        };
        match done {
            Ok(()) => {}
            Err(Failure::OutputClosed) => return done,
            Err(failure) => {
                follower.has_failed = true;
                note(&format!("error: {failure}"));
            }
        }
    }
}

async fn obey(command: Slash, argument: &str, session: &dyn Session, settings: &Settings) -> Result<()> {
    let layers = session.layers();
    match (command, argument) {
        (Slash::Exit, _) => {}
        (Slash::Help, _) => note(&line::help()),
        (Slash::Status, _) => inspect::status(session, Format::Text).await?,
        (Slash::Plan, _) => terminal::line(layers.markdown("Plan.md").await?.trim_end())?,
        (Slash::Scratch, _) => terminal::line(layers.markdown("Scratch.md").await?.trim_end())?,
        (Slash::Tasks, "") => match &layers.tasks().await?[..] {
            [] => note("There are no tasks."),
            all => all.iter().try_for_each(|task| terminal::line(&tasks::line(task)))?,
        },
        (Slash::Tasks, id) => tasks::print(&*layers.task(id.parse().map_err(Failure::usage)?), Format::Text).await?,
        (Slash::Model, "") => terminal::line(&context::next_model(session).await?)?,
        (Slash::Model, "reset") => {
            session.select_model(None).await?;
            note(&format!("Session {} uses the model of its settings from its next step.", session.id()));
        }
        (Slash::Model, model) => swap_model(session, settings, model).await?,
        // The new epoch is shown with the session's other activity.
        (Slash::Compact, _) => {
            if progress::during(session.compact(), || "Compacting".to_owned()).await?.is_none() {
                note("The session is compacted before its next step.");
            }
        }
        (Slash::Resume, _) => session.resume().await?,
    }
    Ok(())
}

/// The argument is a model, and perhaps its window.
async fn swap_model(session: &dyn Session, settings: &Settings, argument: &str) -> Result<()> {
    const USAGE: &str = "Write /model PROVIDER:NAME, with the window in tokens after it if that is not known.";
    let selection = match argument.split_once(char::is_whitespace) {
        Some((model, window)) => {
            let unreadable = |_| Failure::Usage(format!("{window:?} is not a number. {USAGE}"));
            Selection::new(model).context_tokens(window.trim().parse().map_err(unreadable)?)
        }
        None => context::selection(settings, argument),
    };
    context::swap(session, selection).await.map_err(|failure| Failure::Failed(format!("{failure}\n{USAGE}")))
}
