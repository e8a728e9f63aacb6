//! Writing to the user. Text from models and tools stays text: it cannot move the cursor, recolour
//! the screen or reverse what an approval shows.

use std::{
    io::{self, IsTerminal, Write},
    sync::{Mutex, MutexGuard, PoisonError, mpsc::Sender},
};

use anstyle::Style;
use indicatif::ProgressBar;
use serde::Serialize;

/// The line that the next output replaces.
static PASSING: Mutex<Option<ProgressBar>> = Mutex::new(None);

/// While the user edits a line, whatever else is written to the terminal goes through the editor, which shows it above.
static EDITOR: Mutex<Option<Editor>> = Mutex::new(None);

struct Editor {
    lines: Sender<String>,
    /// The start of a reply's line. The editor takes only whole ones.
    unfinished: String,
}

fn editor() -> MutexGuard<'static, Option<Editor>> {
    EDITOR.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn begin_editing(lines: Sender<String>) {
    clear_passing();
    *editor() = Some(Editor { lines, unfinished: String::new() });
}

pub(crate) fn end_editing() {
    let unfinished = editor().take().map(|editor| editor.unfinished);
    let _ = unfinished.map(|text| put(&text));
}

/// Notices, on standard error.
pub(crate) fn note(text: &str) {
    clear_passing();
    let line = inert(text) + "\n";
    let lines = editor().as_ref().filter(|_| io::stderr().is_terminal()).map(|editor| editor.lines.clone());
    match lines {
        Some(lines) => _ = lines.send(line),
        None => _ = io::stderr().write_all(line.as_bytes()),
    }
}

/// A line on standard error, if that is a terminal, until there is anything else to show.
pub(crate) fn passing(text: &str) {
    if editor().is_some() {
        return;
    }
    let mut line = PASSING.lock().unwrap_or_else(PoisonError::into_inner);
    let line = line.get_or_insert_with(ProgressBar::new_spinner);
    line.set_message(inert(text));
    line.tick();
}

pub(crate) fn clear_passing() {
    PASSING.lock().unwrap_or_else(PoisonError::into_inner).take().iter().for_each(ProgressBar::finish_and_clear);
}

/// Content, such as a reply or a file, on standard output. A pipe or a file gets it unchanged.
pub(crate) fn write(text: &str) -> io::Result<()> {
    if io::stdout().is_terminal() { put(&inert(text)) } else { put(text) }
}

/// Whether standard output is a terminal that shows colours, to a user who has not set `NO_COLOR`.
pub(crate) fn has_styles() -> bool {
    console::Term::stdout().features().colors_supported()
}

/// Content for a terminal that [has styles](has_styles). No style outlasts its line.
pub(crate) fn write_styled(runs: &[(Style, String)]) -> io::Result<()> {
    let styled = |(style, text): &(Style, String)| {
        let line = |line: &str| if line.is_empty() { String::new() } else { format!("{style}{line}{style:#}") };
        inert(text).split('\n').map(line).collect::<Vec<_>>().join("\n")
    };
    put(&runs.iter().map(styled).collect::<String>())
}

fn put(text: &str) -> io::Result<()> {
    clear_passing();
    if let Some(Editor { lines, unfinished }) = editor().as_mut().filter(|_| io::stdout().is_terminal()) {
        unfinished.push_str(text);
        if let Some(end) = unfinished.rfind('\n') {
            let _ = lines.send(unfinished.drain(..=end).collect());
        }
        return Ok(());
    }
    let mut out = io::stdout().lock();
    out.write_all(text.as_bytes())?;
    out.flush()
}

/// A line of a report, on standard output. It is inert in a pipe too, since that so often ends on a terminal.
pub(crate) fn line(text: &str) -> io::Result<()> {
    write(&(inert(text) + "\n"))
}

pub(crate) fn json(value: &impl Serialize) -> io::Result<()> {
    line(&serde_json::to_string(value)?)
}

/// Where the runtime's log goes, one event at a time. Its fields can quote a model or a server.
pub(crate) struct Log;

impl Write for Log {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        note(&String::from_utf8_lossy(event).trim_end().replace('\n', "\n  "));
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Whether a person can be asked.
pub(crate) fn is_attended() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// Spells out what acts on a terminal, reorders a line, or can only hide something in it.
fn inert(text: &str) -> String {
    spell_out(&text.replace("\r\n", "\n"), |c| {
        let reorders = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        let is_tag = matches!(c, '\u{e0000}'..='\u{e007f}');
        let has_no_width = matches!(c, '\u{200b}' | '\u{2060}'..='\u{2064}' | '\u{feff}');
        (c.is_control() && c != '\n' && c != '\t') || reorders || is_tag || has_no_width
    })
}

/// For what a person approves: also spells out the joiners, marks and selectors that ordinary writing needs, with the
/// rest of Unicode's default-ignorable characters and its separators of lines.
pub(crate) fn literal(text: &str) -> String {
    spell_out(text, |c| {
        matches!(u32::from(c), 0xad | 0x34f | 0x61c | 0x115f | 0x1160 | 0x17b4 | 0x17b5 | 0x180b..=0x180f)
            || matches!(u32::from(c), 0x200b..=0x200f | 0x2028..=0x202e | 0x2060..=0x206f | 0x3164 | 0xfe00..=0xfe0f)
            || matches!(u32::from(c), 0xfeff | 0xffa0 | 0xfff0..=0xfffb | 0x1bca0..=0x1bca3 | 0x1d173..=0x1d17a)
            || matches!(u32::from(c), 0xe0000..=0xe0fff)
    })
}

/// As JSON does, so that JSON stays valid.
fn spell_out(text: &str, is_unseen: impl Fn(char) -> bool) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if is_unseen(c) {
            c.encode_utf16(&mut [0; 2]).iter().for_each(|unit| shown.push_str(&format!("\\u{unit:04x}")));
        } else {
            shown.push(c);
        }
    }
    shown
}

/// The start of a text, on one line.
pub(crate) fn brief(text: &str) -> String {
    const WIDTH: usize = 120;
    let mut words = text.split_whitespace().flat_map(|word| std::iter::once(' ').chain(word.chars())).skip(1);
    let mut shown: String = words.by_ref().take(WIDTH).collect();
    shown.extend(words.next().map(|_| '…'));
    shown
}

/// A text as one word of a command that the user can paste.
pub(crate) fn quoted(text: &str) -> String {
    if text.chars().all(|c| c.is_alphanumeric() || "-_./:@".contains(c)) {
        text.to_owned()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}
