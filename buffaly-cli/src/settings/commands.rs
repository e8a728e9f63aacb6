//! How a profile's commands run: in which sandbox, and with which secrets.

use std::path::{Path, PathBuf};

use buffaly_tools::Sandbox;
use serde::Deserialize;

use super::file::Table;
use crate::{
    args::{Flags, SandboxMode},
    failure::{Failure, Result},
    paths,
};

/// What `sandbox-connect` can grant.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Connection {
    Network,
    UnixSockets,
}

#[derive(Clone, Debug)]
pub(crate) struct CommandSettings {
    mode: SandboxMode,
    readable: Vec<PathBuf>,
    writable: Vec<PathBuf>,
    connections: Vec<Connection>,
    /// The variables that a command may ask for by name.
    pub(crate) secrets: Vec<String>,
}

impl CommandSettings {
    pub(super) fn merge(flags: &Flags, own: &Table, top: &Table, folder: &Path) -> Result<Self> {
        let folders = |own: &Option<Vec<PathBuf>>, top: &Option<Vec<PathBuf>>| {
            own.as_ref()
                .or(top.as_ref())
                .into_iter()
                .flatten()
                .map(|path| paths::resolve(folder, path))
                .collect::<Result<_>>()
        };
        Ok(Self {
            mode: flags.sandbox.or(own.sandbox).or(top.sandbox).unwrap_or_default(),
            readable: folders(&own.sandbox_read, &top.sandbox_read)?,
            writable: folders(&own.sandbox_write, &top.sandbox_write)?,
            connections: own.sandbox_connect.clone().or(top.sandbox_connect.clone()).unwrap_or_default(),
            secrets: own
                .command_secrets
                .clone()
                .or(top.command_secrets.clone())
                .map(|names| names.0)
                .unwrap_or_default(),
        })
    }

    pub(crate) fn sandbox(&self) -> Result<Option<Sandbox>> {
        if self.mode == SandboxMode::Off {
            return Ok(None);
        }
        let sandbox = self.connections.iter().fold(Sandbox::new(), |sandbox, connection| match connection {
            Connection::Network => sandbox.network(),
            Connection::UnixSockets => sandbox.unix_sockets(),
        });
        let sandbox = self.readable.iter().try_fold(sandbox, Sandbox::readable).map_err(Failure::usage)?;
        self.writable.iter().try_fold(sandbox, Sandbox::writable).map(Some).map_err(Failure::usage)
    }
}
