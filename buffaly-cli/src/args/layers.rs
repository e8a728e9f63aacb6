//! The arguments of `plan` and `scratch`, and what the edits of every layer share.

use buffaly_core::Seq;

use super::{Show, text};

#[derive(Debug, clap::Args)]
pub(crate) struct Layer {
    #[command(flatten)]
    pub(crate) show: Show,
    #[command(flatten)]
    pub(crate) seen: Seen,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Seen {
    /// Edits only if it is still at this revision, as --json gives it
    #[arg(long, value_name = "SEQ")]
    pub(crate) if_revision: Option<u64>,
}

impl Seen {
    /// The revision that the user saw, if they say, and otherwise the one just read.
    pub(crate) fn or(&self, current: Seq) -> Seq {
        self.if_revision.map_or(current, Seq)
    }
}

#[derive(Debug, Default, PartialEq, clap::Args)]
pub(crate) struct PlanEdit {
    /// Adds a step; may be repeated
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, value_parser = text)]
    pub(crate) step: Vec<String>,
    /// Marks a step as done, by its number; may be repeated
    #[arg(long, value_name = "ID")]
    pub(crate) done: Vec<u32>,
    /// Removes a step, by its number; may be repeated
    #[arg(long, value_name = "ID")]
    pub(crate) remove: Vec<u32>,
    /// Makes a step the next one, by its number
    #[arg(long, value_name = "ID")]
    pub(crate) next: Option<u32>,
    /// Sets the path that the work is about
    #[arg(long, value_name = "PATH")]
    pub(crate) target: Option<String>,
    /// Sets how the work is checked
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, value_parser = text)]
    pub(crate) validation: Option<String>,
    /// Sets the condition on which the agent is to stop
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, value_parser = text)]
    pub(crate) stop: Option<String>,
}

#[derive(Debug, clap::Args)]
#[group(multiple = false)]
pub(crate) struct ScratchEdit {
    /// Adds a note; - reads standard input
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, value_parser = text)]
    pub(crate) append: Option<String>,
    /// Replaces all the notes; - reads standard input
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, value_parser = text)]
    pub(crate) replace: Option<String>,
}
