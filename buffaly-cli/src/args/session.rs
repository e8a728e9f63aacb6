//! The arguments of the commands that speak to one session.

use std::path::PathBuf;

use buffaly_core::{InputId, SessionKey};
use clap::ValueEnum;

use super::{By, text};

#[derive(Debug, clap::Args)]
pub(crate) struct Send {
    /// The session, which is created if need be
    pub(crate) session: SessionKey,
    /// The message, or - to read it from standard input
    #[arg(allow_hyphen_values = true, value_parser = text)]
    pub(crate) text: String,
    /// An image or a PDF to send with it; may be repeated
    #[arg(long, value_name = "FILE")]
    pub(crate) attach: Vec<PathBuf>,
    /// An idempotency key, which becomes the message's id: sending it again gives the first reply
    #[arg(long)]
    pub(crate) key: Option<InputId>,
    /// Joins the running turn rather than waiting for one of its own
    #[arg(long)]
    pub(crate) steer: bool,
    /// Only queues the message for a worker, and prints its id
    #[arg(long)]
    pub(crate) no_wait: bool,
    /// Prints one JSON object, with the message's id and the reply
    #[arg(long)]
    pub(crate) json: bool,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Named {
    /// The session
    pub(crate) session: SessionKey,
}

#[derive(Debug, clap::Args)]
// Its group would share a name with that of a verb `show`.
#[group(skip)]
pub(crate) struct Show {
    /// The session
    pub(crate) session: SessionKey,
    /// Prints one JSON object a line
    #[arg(long)]
    pub(crate) json: bool,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Decide {
    /// The session
    pub(crate) session: SessionKey,
    /// The call, as `status` shows it
    pub(crate) id: buffaly_core::CallId,
    /// Why. The model reads this after a denial
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, value_parser = text)]
    pub(crate) reason: Option<String>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(crate) enum Order {
    /// No other tool runs until Scratch or the Plan is written
    PlanFirst,
    /// Nothing with effects runs until a person approves
    DiagnoseFirst,
    /// The agent reports the actual state, from tools
    ShowProof,
    /// The agent reads its Plan, Scratch and tasks again
    RereadState,
}

/// What the timeline records about a person's decision.
#[derive(Debug, clap::Args)]
pub(crate) struct Audit {
    /// Why
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, value_parser = text)]
    pub(crate) reason: String,
    #[command(flatten)]
    by: By,
}

impl Audit {
    pub(crate) fn who(&self) -> String {
        self.by.who()
    }
}
