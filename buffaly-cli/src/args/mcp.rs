//! The arguments of `mcp`.

use clap::Subcommand;

#[derive(Debug, Subcommand)]
pub(crate) enum McpCommand {
    /// Signs the tenant in to a remote server, in a browser
    Login {
        /// The server's name in the settings
        server: String,
        /// The port of http://127.0.0.1:PORT/callback, where the browser comes back; any free one by default
        #[arg(long)]
        port: Option<u16>,
    },
    /// Removes the tenant's tokens for a server
    Logout {
        /// The server's name in the settings
        server: String,
    },
}
