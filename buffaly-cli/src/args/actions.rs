//! The arguments of `actions`.

use std::path::PathBuf;

use buffaly_core::SessionKey;
use clap::Subcommand;

use super::text;

#[derive(Debug, Subcommand)]
pub(crate) enum ActionCommand {
    /// Lists a session's own actions and the promoted ones, with their uses and failures
    List {
        /// The session
        session: SessionKey,
        /// Prints one JSON object a line
        #[arg(long)]
        json: bool,
    },
    /// Shows an action and its revisions or, with no name, SessionActions.pts
    Show {
        /// The session
        session: SessionKey,
        /// The action
        name: Option<String>,
        /// An earlier revision of the session's own action
        #[arg(long, value_name = "SEQ", requires = "name")]
        revision: Option<u64>,
        /// Prints one JSON object
        #[arg(long, requires = "name")]
        json: bool,
    },
    /// Checks and stores one ProtoScript action
    Add {
        /// The session, which is created if need be
        session: SessionKey,
        /// The source, or - for standard input
        file: PathBuf,
        /// Why it is worth having
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true, value_parser = text)]
        rationale: Option<String>,
        /// Prints one JSON object
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        by: By,
    },
    /// Undoes an action's last change, or goes back to a revision
    Rollback {
        #[command(flatten)]
        action: NamedAction,
        /// The revision, as `actions show` lists it
        #[arg(long, value_name = "SEQ")]
        revision: Option<u64>,
        /// Prints one JSON object
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        by: By,
    },
    /// Removes a session's own action. Its revisions stay
    Remove {
        #[command(flatten)]
        action: NamedAction,
        /// Removes the promoted action of this name from the whole tenant instead
        #[arg(long)]
        promoted: bool,
    },
    /// Shows an action's review, and asks whether to give it to every session of the tenant
    Promote {
        #[command(flatten)]
        action: NamedAction,
        /// Promotes it without asking, if it is still at this revision, which you have reviewed
        #[arg(long, value_name = "SEQ")]
        if_revision: Option<u64>,
        /// Prints the review as one JSON object
        #[arg(long, conflicts_with = "if_revision")]
        json: bool,
        #[command(flatten)]
        by: By,
    },
}

#[derive(Debug, clap::Args)]
pub(crate) struct NamedAction {
    /// The session
    pub(crate) session: SessionKey,
    /// The action
    pub(crate) name: String,
}

/// The person whom the timeline names.
#[derive(Debug, clap::Args)]
pub(crate) struct By {
    /// Who decides [default: the user who is logged in]
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
}

impl By {
    pub(crate) fn who(&self) -> String {
        let logged_in = || ["USER", "USERNAME"].into_iter().find_map(|name| std::env::var(name).ok());
        self.by.clone().or_else(logged_in).unwrap_or_else(|| "the command's user".to_owned())
    }
}
