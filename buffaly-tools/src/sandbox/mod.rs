//! Confining commands with bubblewrap.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(not(target_os = "linux"))]
mod elsewhere {
    use buffaly_core::{Error, ErrorKind, Result};

    use super::{Launch, RunRequest, Sandbox};

    pub(super) fn check(_: &Sandbox) -> Result<()> {
        let remedy =
            "Run the host in a Linux machine or container, give it a runner of its own, or turn the sandbox off.";
        Err(Error::new(ErrorKind::Invalid, format!("the sandbox runs only on Linux. {remedy}")))
    }

    pub(super) async fn prepare(sandbox: &Sandbox, _: &RunRequest) -> Result<Launch> {
        check(sandbox).map(|()| Launch::new(std::process::Command::new("")))
    }
}

use std::path::{Path, PathBuf};

use buffaly_core::{Error, ErrorKind, Result, async_trait};
#[cfg(not(target_os = "linux"))]
use elsewhere as system;
#[cfg(target_os = "linux")]
use linux as system;

use crate::{Launch, RunRequest, Runner};

/// Confines commands with [bubblewrap](https://github.com/containers/bubblewrap), on Linux.
///
/// ```no_run
/// use buffaly_tools::{Sandbox, Workspace};
///
/// let sandbox = Sandbox::new().readable("/srv/fixtures")?.writable("/var/cache/builds")?;
/// sandbox.check()?;
/// let tools = Workspace::open("project")?.sandbox(sandbox).tools();
/// # Ok::<(), buffaly_core::Error>(())
/// ```
///
/// A command sees the workspace, the system's programs, the user's toolchains and the folders that are named here. It can
/// change only the workspace, the writable folders and a `/tmp` of its own, and none of their [guarded](crate::Guards)
/// files. It has no network, sees no other process, and leaves none behind.
///
/// Where the sandbox cannot be set up, no command runs.
#[derive(Clone, Debug, Default)]
pub struct Sandbox {
    readable: Vec<PathBuf>,
    writable: Vec<PathBuf>,
    has_network: bool,
    has_unix_sockets: bool,
    #[cfg(target_os = "linux")]
    tracked: linux::Tracked,
}

impl Sandbox {
    /// A sandbox that grants nothing beyond the workspace.
    pub fn new() -> Self {
        Self::default()
    }

    /// Lets commands read a folder, which must exist.
    pub fn readable(mut self, folder: impl AsRef<Path>) -> Result<Self> {
        self.readable.push(existing(folder.as_ref())?);
        Ok(self)
    }

    /// Lets commands read and change a folder, which must exist.
    pub fn writable(mut self, folder: impl AsRef<Path>) -> Result<Self> {
        self.writable.push(existing(folder.as_ref())?);
        Ok(self)
    }

    /// Gives commands the host's whole network, with its loopback and whatever listens there.
    #[must_use]
    pub fn network(mut self) -> Self {
        self.has_network = true;
        self
    }

    /// Lets commands use Unix sockets: their own, those in the folders that they see and, with the
    /// [network](Self::network), the host's abstract ones.
    #[must_use]
    pub fn unix_sockets(mut self) -> Self {
        self.has_unix_sockets = true;
        self
    }

    /// Tries the sandbox, which blocks for a few milliseconds. Call it as the host starts, so that a person reads the
    /// remedy, and not only the model.
    pub fn check(&self) -> Result<()> {
        system::check(self)
    }
}

fn existing(folder: &Path) -> Result<PathBuf> {
    dunce::canonicalize(folder).and_then(|real| real.read_dir().map(|_| real)).map_err(|error| {
        let message = format!("the sandbox cannot be given `{}`: {error}. Name a readable folder.", folder.display());
        Error::new(ErrorKind::Invalid, message).with_source(error)
    })
}

#[async_trait]
impl Runner for Sandbox {
    fn describe(&self) -> String {
        let network = if self.has_network { "" } else { " with no network" };
        format!("It runs in a sandbox{network}, and only what it writes in the workspace lasts.")
    }

    async fn prepare(&self, request: &RunRequest) -> Result<Launch> {
        system::prepare(self, request).await
    }
}
