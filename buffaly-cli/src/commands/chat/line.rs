//! What a line that is typed into `chat` asks for.

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Slash {
    Model,
    Plan,
    Tasks,
    Scratch,
    Status,
    Compact,
    Resume,
    Help,
    Exit,
}

/// Each with its name, its argument and what it does.
const COMMANDS: [(Slash, &str, &str, &str); 10] = [
    (Slash::Model, "model", "[MODEL [TOKENS]]", "Shows or swaps the model. /model reset undoes a swap"),
    (Slash::Plan, "plan", "", "Shows the Plan"),
    (Slash::Tasks, "tasks", "[ID]", "Lists the tasks, or shows one"),
    (Slash::Scratch, "scratch", "", "Shows the notes"),
    (Slash::Status, "status", "", "Shows where the session stands"),
    (Slash::Compact, "compact", "", "Compacts the context now"),
    (Slash::Resume, "resume", "", "Goes on after a stop or a halt"),
    (Slash::Help, "help", "", "Shows this list"),
    (Slash::Exit, "exit", "", "Leaves, as Ctrl-D does"),
    (Slash::Exit, "quit", "", "The same"),
];
const ESCAPE: &str = "To send a message that begins like a command, double its slash.";

pub(super) enum Line<'a> {
    Blank,
    Message(&'a str),
    /// With its argument, which may be empty.
    Command(Slash, &'a str),
    /// Meant as a command, and so not for the model. It holds what to tell the user.
    Mistake(String),
}

impl<'a> Line<'a> {
    pub(super) fn read(typed: &'a str) -> Self {
        let line = typed.trim();
        if let Some(escaped) = line.strip_prefix('/').filter(|rest| rest.len() > 1 && as_command(rest).is_some()) {
            return Self::Message(escaped);
        }
        let Some((name, argument)) = as_command(line) else {
            return if line.is_empty() { Self::Blank } else { Self::Message(typed) };
        };
        match COMMANDS.iter().find(|known| known.1.eq_ignore_ascii_case(name)) {
            Some((_, name, "", _)) if !argument.is_empty() => {
                Self::Mistake(format!("/{name} takes nothing after it, and nothing was sent. {ESCAPE}"))
            }
            Some((command, ..)) => Self::Command(*command, argument),
            None => Self::Mistake(unknown(name)),
        }
    }
}

/// The name and the rest of a line that looks like a command. A path such as `/etc/hosts` does not, nor does a comment.
fn as_command(line: &str) -> Option<(&str, &str)> {
    let rest = line.strip_prefix('/')?;
    let (name, argument) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
    let is_name = name.starts_with(|c: char| c.is_alphanumeric() || c == '?') && !name.contains('/');
    (is_name || rest.is_empty()).then_some((name, argument.trim()))
}

fn unknown(name: &str) -> String {
    const LIKENESS: f64 = 0.75;
    let likeness = |known: &&str| strsim::jaro_winkler(&name.to_lowercase(), known);
    let names = COMMANDS.map(|command| command.1);
    let nearest = names.into_iter().max_by(|one, other| likeness(one).total_cmp(&likeness(other)));
    let guess = nearest.filter(|known| likeness(known) >= LIKENESS).map(|known| format!(" Did you mean /{known}?"));
    let (guess, names) = (guess.unwrap_or_default(), names.join(", /"));
    format!("there is no command /{name}, and nothing was sent.{guess}\nThe commands are /{names}.\n{ESCAPE}")
}

pub(super) fn help() -> String {
    let rows = COMMANDS.map(|(_, name, argument, does)| format!("{:<26}{does}\n", format!("/{name} {argument}")));
    format!("{}Ctrl-C stops a turn, and a second one kills it.\n{ESCAPE}", rows.concat())
}
