//! Reading what the user types.

mod editor;
#[cfg_attr(not(unix), path = "console.rs")]
mod tty;

use std::{collections::VecDeque, io};

use rustyline::error::ReadlineError;

use crate::failure::{Failure, Result};

pub(crate) enum Typed {
    Line(String),
    Interrupted,
    Ended,
}

/// Reads lines, with editing and history on a terminal.
#[derive(Default)]
pub(crate) struct Prompt {
    editor: editor::Editor,
    /// Lines that were typed while nobody was reading. They are messages, never answers.
    ahead: VecDeque<String>,
    tty: tty::Tty,
}

impl Prompt {
    /// If the future is dropped, the user goes on typing, and the next call gives that line.
    pub(crate) async fn read(&mut self, label: &'static str) -> Result<Typed> {
        if !self.editor.is_reading() {
            self.ahead.extend(self.tty.typed_ahead());
            if let Some(line) = self.ahead.pop_front() {
                return Ok(Typed::Line(line));
            }
        }
        match self.editor.read(label).await {
            Ok(line) => Ok(Typed::Line(line)),
            Err(ReadlineError::Interrupted) => Ok(Typed::Interrupted),
            Err(ReadlineError::Eof) => Ok(Typed::Ended),
            Err(error) => Err(Failure::Failed(format!("cannot read standard input: {error}"))),
        }
    }

    /// Shows a question. Nothing that was typed before it can answer it.
    pub(crate) fn ask(&mut self, question: &str) {
        self.ahead.extend(self.tty.typed_ahead());
        self.tty.discard_unfinished();
        let _ = io::Write::write_all(&mut io::stderr(), question.as_bytes());
    }

    /// The answer, or nothing at the end of input. Dropping the future loses no line.
    pub(crate) async fn answer(&mut self) -> Option<String> {
        self.tty.next_line().await
    }

    /// Whether a line can be waited for and the wait given up, with the editor none the worse.
    pub(crate) fn can_listen() -> bool {
        cfg!(unix) && crate::terminal::is_attended()
    }

    /// Makes a line the next that is read.
    pub(crate) fn keep(&mut self, line: String) {
        self.ahead.push_back(line);
    }

    pub(crate) fn has_kept(&self) -> bool {
        !self.ahead.is_empty()
    }

    /// Lets the arrow keys bring a line back.
    pub(crate) fn remember(&mut self, line: &str) {
        self.editor.remember(line);
    }
}
