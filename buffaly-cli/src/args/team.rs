//! The arguments of `companions` and `schedules`.

use std::path::PathBuf;

use buffaly_core::SessionKey;
use clap::Subcommand;

use super::{Show, text};

const COMPANION: &str = "The companion: level-2, online-action-critic, online-memory-critic or code-review";

#[derive(Debug, Subcommand)]
pub(crate) enum CompanionCommand {
    /// Lists a session's companions, and how far each has followed it
    List(Show),
    /// Gives a session a companion from its next turn on. Creates the session if need be
    Attach {
        #[command(flatten)]
        companion: NamedCompanion,
        /// A model to store for this one companion [default: the setting companion-model]
        #[arg(value_name = "PROVIDER:NAME")]
        choice: Option<String>,
        /// Then queues this past turn for it, by the number of its turn.started entry
        #[arg(long, value_name = "SEQ")]
        turn: Option<u64>,
    },
    /// Tells a companion nothing more, even one that the setting `with` names. Its ledger stays
    Detach(NamedCompanion),
    /// Shows what a companion made of each turn
    Ledger {
        #[command(flatten)]
        companion: NamedCompanion,
        /// Prints one JSON object a line
        #[arg(long)]
        json: bool,
    },
    /// Queues a past turn for a companion to review, even one that it has reviewed
    Replay {
        #[command(flatten)]
        companion: NamedCompanion,
        /// The turn, by the number of its turn.started entry [default: the latest]
        #[arg(long, value_name = "SEQ")]
        turn: Option<u64>,
    },
    /// Exports a companion's own session, and starts it afresh with an empty ledger. What it taught stays
    Reset {
        #[command(flatten)]
        companion: NamedCompanion,
        /// The new file that gets the old session, as `export` writes it
        #[arg(value_name = "FILE")]
        archive: PathBuf,
        /// Does not ask first
        #[arg(long)]
        yes: bool,
    },
    /// Shows how often the watcher level-2 has stepped in, and what that cost
    Figures(Show),
}

#[derive(Debug, clap::Args)]
pub(crate) struct NamedCompanion {
    /// The session that it follows
    pub(crate) session: SessionKey,
    #[arg(help = COMPANION)]
    pub(crate) name: String,
}

#[derive(Debug, Subcommand)]
pub(crate) enum ScheduleCommand {
    /// Lists a session's schedules, and when each fires next
    List(Show),
    /// Sends a message at recurring times, while a worker runs. Creates the session if need be
    Set {
        #[command(flatten)]
        show: Show,
        /// What it is called. It replaces a schedule of this name
        name: String,
        /// The five fields of a crontab, such as "30 9 * * MON-FRI", or a nickname such as @daily
        cron: String,
        /// The message, or - to read it from standard input
        #[arg(allow_hyphen_values = true, value_parser = text)]
        text: String,
        /// The time zone, such as Europe/Paris
        #[arg(long, default_value = "UTC")]
        zone: String,
    },
    /// Ends a schedule
    Remove {
        /// The session
        session: SessionKey,
        /// What it is called
        name: String,
    },
}
