//! The arguments of `import`.

use std::path::PathBuf;

use buffaly_core::SessionKey;

#[derive(Debug, clap::Args)]
pub(crate) struct ImportArgs {
    /// The session, which is created if need be
    pub(crate) session: SessionKey,
    /// The log, an export's zip archive or folder, or - for standard input
    pub(crate) file: PathBuf,
    /// Imports the conversation with this number, id or title
    #[arg(long, value_name = "WHICH", group = "choice")]
    pub(crate) conversation: Option<String>,
    /// Imports each conversation into a session of its own, SESSION-ID, unless that already has messages
    #[arg(long, group = "choice")]
    pub(crate) each: bool,
    /// Lists the conversations, and imports nothing
    #[arg(long, group = "choice")]
    pub(crate) list: bool,
}
