//! Reading a line on a thread of its own, with editing and history on a terminal.

use std::{
    io::{self, BufRead, IsTerminal},
    sync::mpsc::{self, Sender},
};

use rustyline::{Behavior, Config, DefaultEditor, ExternalPrinter, error::ReadlineError};
use tokio::task::{JoinHandle, spawn_blocking};

use crate::terminal;

#[derive(Default)]
pub(super) struct Editor {
    /// Made when first needed, and lent to the thread that reads.
    idle: Option<DefaultEditor>,
    reading: Option<JoinHandle<(Option<DefaultEditor>, rustyline::Result<String>)>>,
    /// Takes lines to show above the one that is being typed.
    above: Option<Sender<String>>,
}

impl Editor {
    pub(super) fn is_reading(&self) -> bool {
        self.reading.is_some()
    }

    pub(super) async fn read(&mut self, label: &'static str) -> rustyline::Result<String> {
        let reading = match self.reading.take() {
            Some(reading) => reading,
            None if io::stdin().is_terminal() => {
                let mut editor = self.idle.take().map_or_else(|| self.open(), Ok)?;
                self.above.clone().into_iter().for_each(terminal::begin_editing);
                spawn_blocking(move || {
                    let line = editor.readline(label);
                    (Some(editor), line)
                })
            }
            None => spawn_blocking(|| (None, piped_line())),
        };
        let finished = self.reading.insert(reading).await;
        self.reading = None;
        terminal::end_editing();
        let (editor, line) = finished.map_err(io::Error::other)?;
        self.idle = editor;
        line
    }

    pub(super) fn remember(&mut self, line: &str) {
        // A history in memory cannot fail.
        let _ = self.idle.as_mut().map(|editor| editor.add_history_entry(line));
    }

    fn open(&mut self) -> rustyline::Result<DefaultEditor> {
        // The prompt goes to the terminal itself, so that standard output holds only results.
        let mut editor = DefaultEditor::with_config(Config::builder().behavior(Behavior::PreferTerm).build())?;
        // A terminal that is too plain for editing has no printer. Printing waits while the user searches the history.
        if let Ok(mut printer) = editor.create_external_printer() {
            let (above, lines) = mpsc::channel();
            std::thread::spawn(move || lines.into_iter().try_for_each(|lines| printer.print(lines)));
            self.above = Some(above);
        }
        Ok(editor)
    }
}

impl Drop for Editor {
    fn drop(&mut self) {
        if self.is_reading() {
            terminal::end_editing();
        }
    }
}

fn piped_line() -> rustyline::Result<String> {
    Ok(io::stdin().lock().lines().next().ok_or(ReadlineError::Eof)??)
}
