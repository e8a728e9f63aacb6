//! A private network that a session's commands share while one of them is in the background, so that they can reach its server.

use std::{
    collections::BTreeMap,
    fs::File,
    io,
    os::fd::AsRawFd,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::{Arc, Weak},
};

use buffaly_core::SessionId;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    sync::Mutex,
};

use super::bubblewrap::find;
use crate::RunRequest;

static SHARED: Mutex<BTreeMap<(SessionId, PathBuf), Weak<Loopback>>> = Mutex::const_new(BTreeMap::new());

/// The namespaces last as long as these files are open, or a process is in them.
pub(super) struct Loopback {
    user: File,
    network: File,
}

/// The network for a command. With `None` it gets one of its own.
pub(super) async fn of(request: &RunRequest, writable: &[PathBuf]) -> io::Result<Option<Arc<Loopback>>> {
    let (mut shared, owner) = (SHARED.lock().await, (request.session().clone(), request.folder().to_owned()));
    let mut found = shared.get(&owner).and_then(Weak::upgrade);
    if found.is_none() && request.is_background() {
        shared.retain(|_, loopback| loopback.strong_count() > 0);
        shared.insert(owner, Arc::downgrade(found.insert(Arc::new(Loopback::create(writable).await?))));
    }
    Ok(found)
}

impl Loopback {
    /// Bubblewrap makes the namespaces and brings the interface up. Its shell waits until they have been opened.
    async fn create(writable: &[PathBuf]) -> io::Result<Self> {
        let mut bwrap = tokio::process::Command::new(find("bwrap", writable)?);
        bwrap.args(["--unshare-user", "--unshare-net", "--dev-bind", "/", "/", "/bin/sh", "-c", "echo $$; read _"]);
        let mut child =
            bwrap.env_clear().stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let mut process = String::new();
        if let Some(output) = child.stdout.take() {
            BufReader::new(output).read_line(&mut process).await?;
        }
        let open = |kind| File::open(format!("/proc/{}/ns/{kind}", process.trim()));
        let opened = open("user").and_then(|user| Ok(Self { user, network: open("net")? }));
        let complaint = child.wait_with_output().await?.stderr;
        opened.map_err(|error| io::Error::other(format!("{error}: {}", String::from_utf8_lossy(&complaint).trim())))
    }

    /// Bubblewrap cannot join a network, so it is started inside.
    pub(super) fn enter(&self, bwrap: &Path, writable: &[PathBuf]) -> io::Result<Command> {
        let option = |kind, file: &File| format!("--{kind}=/proc/{}/fd/{}", std::process::id(), file.as_raw_fd());
        let mut nsenter = Command::new(find("nsenter", writable)?);
        nsenter
            .args([option("user", &self.user), option("net", &self.network)])
            .arg("--preserve-credentials")
            .arg(bwrap);
        Ok(nsenter)
    }
}
