//! What a session did while the user had no chat open.

use std::{fs, path::PathBuf};

use buffaly_core::{
    Seq, Session,
    chat::{Content, End, Item},
    entry::Outcome,
};

use crate::{
    activity::{self, team},
    failure::Result,
    follow::{ReplyWriter, set_in},
    hint, project,
    settings::Settings,
    terminal::note,
};

/// The most turns that are shown, and the items of the transcript in which they are looked for.
const TURNS: usize = 10;
const ITEMS: usize = 200;

/// How far this user has read a session. That is no fact about the session, so it is kept with the project's data.
/// If it is lost or cannot be written, the next chat only shows some turns again.
pub(super) struct Bookmark<'a> {
    session: &'a dyn Session,
    folder: PathBuf,
}

impl<'a> Bookmark<'a> {
    pub(super) fn of(session: &'a dyn Session, settings: &Settings) -> Self {
        Self { session, folder: settings.project.data.join("seen") }
    }

    pub(super) async fn read(&self) -> Option<Seq> {
        fs::read_to_string(self.file().await?).ok()?.parse().ok().map(Seq)
    }

    pub(super) async fn move_to(&self, seen: Seq) {
        if let Some(file) = self.file().await {
            let _ = project::create_private(&self.folder).and_then(|()| fs::write(file, seen.0.to_string()));
        }
    }

    /// Another store, or a session made after a purge, may have the same key. A new session has no entry yet.
    async fn file(&self) -> Option<PathBuf> {
        let created = self.session.timeline().page(Seq::FIRST, 1).await.ok()?.first()?.at;
        Some(self.folder.join(project::digest(format!("{}\n{created}", self.session.id()))))
    }
}

/// Shows the messages and replies of the latest turns after `seen`, up to `head`.
pub(super) async fn catch_up(session: &dyn Session, seen: Option<Seq>, head: Seq) -> Result<()> {
    let from = seen.map_or(Seq::FIRST, Seq::next);
    let page = session.transcript(Some(head.next()), ITEMS).await?;
    let missed: Vec<_> = page.items.iter().rev().filter(|item| item.seq >= from && item.turn.is_some()).collect();
    let turns: Vec<_> = missed.chunk_by(|one, next| one.turn == next.turn).collect();
    if turns.is_empty() {
        return Ok(());
    }
    note(if seen.is_some() { "While you were away:" } else { "So far:" });
    if turns.len() > TURNS || page.older.is_some_and(|older| older > from) {
        let timeline = hint::command(&format!("timeline --from {from}"), &[session.id().key.as_str()]);
        note(&format!("Only the latest turns follow. `{timeline}` has all."));
    }
    turns[turns.len().saturating_sub(TURNS)..].iter().try_for_each(|turn| show(turn))
}

fn show(turn: &[&Item]) -> Result<()> {
    let calls = match turn.iter().filter(|item| matches!(item.content, Content::Call(_))).count() {
        0 => String::new(),
        1 => ", with 1 call".to_owned(),
        count => format!(", with {count} calls"),
    };
    turn.first().inspect(|first| note(&format!("\n── {}{calls}", first.at)));
    for item in turn {
        match &item.content {
            Content::Message { origin, text, .. } if !text.is_empty() => note(&set_in(&team::heard(origin, text))),
            Content::Reply { text, .. } => ReplyWriter::default().complete(text)?,
            Content::End(End::Stopped) => show_ending(&Outcome::Stopped),
            Content::End(End::Failed { failure, .. }) => show_ending(&Outcome::Failed(failure.clone())),
            _ => {}
        }
    }
    Ok(())
}

fn show_ending(outcome: &Outcome) {
    activity::ending(outcome).inspect(|line| note(&set_in(line)));
}
