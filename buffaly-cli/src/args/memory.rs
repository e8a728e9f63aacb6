//! The arguments of `memory`.

use buffaly_core::SessionKey;
use clap::Subcommand;

#[derive(Debug, Subcommand)]
pub(crate) enum MemoryCommand {
    /// Lists the entities with their phrases
    List {
        #[command(flatten)]
        whose: Whose,
        /// Prints one JSON object a line
        #[arg(long)]
        json: bool,
    },
    /// Shows an entity with its evidence or, with no name, SessionMemory.pts
    Show {
        #[command(flatten)]
        whose: Whose,
        /// The entity, as `memory list` names it
        name: Option<String>,
        /// Prints one JSON object
        #[arg(long, requires = "name")]
        json: bool,
    },
    /// Removes an entity. Its revisions stay on the timeline
    Forget {
        #[command(flatten)]
        whose: Whose,
        /// The entity, as `memory list` names it
        name: String,
    },
    /// Copies entities to where all the tenant's sessions find them, in place of any of the same names
    Promote {
        /// The session
        session: SessionKey,
        /// Their names, with those of their bases and links that are not promoted yet
        #[arg(required = true)]
        names: Vec<String>,
        /// Replaces promoted entities of the same names
        #[arg(long)]
        replace: bool,
    },
}

#[derive(Debug, clap::Args)]
pub(crate) struct Whose {
    /// The session
    pub(crate) session: SessionKey,
    /// Works on the entities that all the tenant's sessions share, in place of the session's own
    #[arg(long)]
    pub(crate) promoted: bool,
}
