//! What a host is told of a server's health.

use std::fmt;

use buffaly_core::{Error, Tenant};

/// A server has been found down, or is back. `Display` says so in a sentence for a person.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct McpNotice {
    /// The server's name.
    pub server: String,
    /// Whose connection it is, where each tenant has one.
    pub tenant: Option<Tenant>,
    /// Why it is down, or `None` if it is back.
    pub fault: Option<Error>,
}

impl fmt::Display for McpNotice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.fault {
            Some(fault) => write!(f, "Going on without {:?}, because {fault}", self.server),
            None => write!(f, "The MCP server {:?} is working now.", self.server),
        }
    }
}
