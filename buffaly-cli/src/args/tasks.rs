//! The arguments of `tasks`.

use buffaly_core::layers::TaskId;
use clap::Subcommand;

use super::{Audit, Layer, Show, text};

#[derive(Debug, Subcommand)]
pub(crate) enum TaskCommand {
    /// Lists a session's tasks
    List(Show),
    /// Shows one task, with its numbered criteria
    Show {
        #[command(flatten)]
        show: Show,
        /// The task, such as task-01 or 1
        id: TaskId,
    },
    /// Opens a task, which needs a --criterion or a --check. Creates the session if need be
    Open {
        #[command(flatten)]
        show: Show,
        /// What it is called
        #[arg(allow_hyphen_values = true, value_parser = text)]
        title: String,
        /// What it covers, and what it does not
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true, value_parser = text)]
        scope: Option<String>,
        /// Something that must hold for it to close; may be repeated
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true, value_parser = text)]
        criterion: Vec<String>,
        /// A command that must pass after the last edit; may be repeated
        #[arg(long, value_name = "COMMAND")]
        check: Vec<String>,
    },
    /// Cites evidence for a criterion
    Cite {
        #[command(flatten)]
        task: NamedTask,
        /// The criterion's number, as `tasks show` gives it
        criterion: usize,
        /// call:ID, call:TOOL, artifact:NAME or commit:HASH
        evidence: String,
    },
    /// Records that a criterion need not hold
    Waive {
        #[command(flatten)]
        task: NamedTask,
        /// The criterion's number, as `tasks show` gives it
        criterion: usize,
        #[command(flatten)]
        audit: Audit,
    },
    /// Closes a task whose criteria are all proven or waived
    Close(NamedTask),
    /// Marks a task as blocked
    Block(TaskReason),
    /// Marks a blocked task as open again
    Unblock(NamedTask),
    /// Ends a task without meeting its criteria
    Supersede(TaskReason),
}

#[derive(Debug, clap::Args)]
pub(crate) struct NamedTask {
    #[command(flatten)]
    pub(crate) layer: Layer,
    /// The task, such as task-01 or 1
    pub(crate) id: TaskId,
}

#[derive(Debug, clap::Args)]
pub(crate) struct TaskReason {
    #[command(flatten)]
    pub(crate) task: NamedTask,
    /// Why
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, value_parser = text)]
    pub(crate) reason: String,
}
