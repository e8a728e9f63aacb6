//! `--help` and shell completions.

use clap::{Arg, Command, CommandFactory, FromArgMatches};

use super::Args;
use crate::{failure::Result, terminal};

pub(super) const AFTER_ALL: &str = "\
Examples:
  buffaly chat                             Talk with an agent in this folder
  buffaly send build \"Fix the tests.\"      Run one turn of the session build
  buffaly status build                     See where it stands; `timeline` shows every step
  buffaly tasks list build                 A command with verbs takes the verb, then the session

Each setting is a flag, a variable and, except for --config and --log, a key of buffaly.toml,
in that order of precedence.
Exit status: 0 done, 1 failed or interrupted, 2 wrong usage, 3 waiting for an approval,
4 a replay differs.";

pub(super) const AFTER_COMPLETIONS: &str = "\
To load it:
  bash        eval \"$(buffaly completions bash)\" in ~/.bashrc
  zsh         buffaly completions zsh > DIR/_buffaly, with DIR in fpath
  fish        buffaly completions fish > ~/.config/fish/completions/buffaly.fish
  powershell  buffaly completions powershell | Out-String | Invoke-Expression in $PROFILE";

const AFTER_EACH: &str = "It also takes the settings, such as --model and --store. `buffaly --help` lists them.";

impl Args {
    /// Parses the process's arguments, or ends it with help or a usage error.
    pub(crate) fn read() -> Self {
        let root = Self::command();
        // Listed under every command, the settings would bury its own few options.
        let settings: Vec<_> = root.get_arguments().map(|setting| setting.clone().hide(true)).collect();
        let matches = root.mut_subcommands(|command| with_hidden(command, &settings)).get_matches();
        Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
    }
}

fn with_hidden(command: Command, settings: &[Arg]) -> Command {
    let command = if command.get_after_help().is_some() { command } else { command.after_help(AFTER_EACH) };
    command.args(settings).mut_subcommands(|inner| with_hidden(inner, settings))
}

pub(crate) fn completions(shell: clap_complete::Shell) -> Result<()> {
    // The generator panics if its output is closed.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Args::command(), "buffaly", &mut script);
    Ok(terminal::write(&String::from_utf8_lossy(&script))?)
}
