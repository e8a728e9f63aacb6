//! The arguments of `files` and `artifacts`.

use std::path::PathBuf;

use buffaly_core::SessionKey;
use clap::Subcommand;

use super::{Layer, Seen, Show};

#[derive(Debug, Subcommand)]
pub(crate) enum FileCommand {
    /// Lists the files in a session's drawer, with their sizes in bytes
    List(Show),
    /// Prints a file
    Show {
        #[command(flatten)]
        show: Show,
        /// Its name in the session
        name: String,
    },
    /// Copies a text file into the drawer. Creates the session if need be
    Put {
        #[command(flatten)]
        source: Source,
        /// Keeps it in the model's context
        #[arg(long)]
        pin: bool,
    },
    /// Keeps a file in the model's context
    Pin(NamedFile),
    /// Leaves a file for the model to read when it wants to
    Unpin(NamedFile),
    /// Takes a file out of the drawer
    Remove(Removal),
}

#[derive(Debug, Subcommand)]
pub(crate) enum ArtifactCommand {
    /// Lists a session's artifacts, with their sizes in bytes
    List(Show),
    /// Writes an artifact to standard output
    Show(Item),
    /// Saves a file as an artifact. Creates the session if need be
    Put(Source),
    /// Takes an artifact off the list
    Remove(Removal),
}

#[derive(Debug, clap::Args)]
pub(crate) struct Item {
    /// The session
    pub(crate) session: SessionKey,
    /// Its name in the session
    pub(crate) name: String,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Removal {
    #[command(flatten)]
    pub(crate) item: Item,
    #[command(flatten)]
    pub(crate) seen: Seen,
}

#[derive(Debug, clap::Args)]
pub(crate) struct NamedFile {
    #[command(flatten)]
    pub(crate) layer: Layer,
    /// Its name in the session
    pub(crate) name: String,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Source {
    #[command(flatten)]
    pub(crate) layer: Layer,
    /// The file to read, or - for standard input
    pub(crate) file: PathBuf,
    /// Its name in the session [default: the file's]
    #[arg(long, required_if_eq("file", "-"))]
    pub(crate) name: Option<String>,
}
