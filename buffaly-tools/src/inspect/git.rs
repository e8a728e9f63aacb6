//! Runs git so that it only reads.
//!
//! Whoever can write a repository's configuration can name programs for git to run, and an inspection
//! needs no approval. So each setting by which `status`, `log` or `rev-parse` could start one is overridden.

use std::{collections::BTreeSet, env, ffi::OsStr, io, path::PathBuf, process::Stdio, time::Duration};

use tokio::{
    io::{AsyncRead, AsyncReadExt},
    process::Command,
};

use crate::{Workspace, command::withheld, confine::passes_through, line::one_line};

const TIMEOUT: Duration = Duration::from_secs(10);
const LARGEST_OUTPUT: usize = 1 << 20;
/// `core.fsmonitor` is left empty because git before 2.36 would take `false` for a program's name.
const OVERRIDES: [&str; 5] = [
    "core.useReplaceRefs=false",
    "core.fsmonitor=",
    "core.hooksPath=/dev/null",
    "log.showSignature=false",
    "log.follow=false",
];
/// The host's other `GIT_*` variables, such as a hook's `GIT_DIR`, could lead to another repository.
const INHERITED: [&str; 4] =
    ["GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM", "GIT_CEILING_DIRECTORIES"];

pub(crate) struct Git<'a> {
    folder: PathBuf,
    workspace: &'a Workspace,
    overrides: Vec<String>,
}

pub(crate) struct Output {
    pub(crate) bytes: Vec<u8>,
    pub(super) is_cut: bool,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error("git is not installed, or not on the host's PATH.")]
    NotInstalled,
    #[error("the target is not in a git repository's working tree.")]
    NoRepository,
    /// Status 1, by which a query says that it found nothing.
    #[error("git failed with status 1.")]
    NoMatch,
    #[error("git took more than {} seconds and was stopped.", TIMEOUT.as_secs())]
    TimedOut,
    #[error("git cannot read the repository: {0}")]
    Other(String),
}

impl<'a> Git<'a> {
    pub(crate) fn new(folder: PathBuf, workspace: &'a Workspace) -> Self {
        Self { folder, workspace, overrides: OVERRIDES.map(String::from).into() }
    }

    /// `status` passes changed files through their filters. No option turns them all off, so each is emptied by name.
    pub(super) async fn disable_filters(&mut self) -> Result<(), Failure> {
        let keys = match self.run(["config", "--null", "--name-only", "--get-regexp", r"^filter\."]).await {
            Err(Failure::NoMatch) => return Ok(()),
            keys => keys?,
        };
        let Some(keys) = str::from_utf8(&keys.bytes).ok().filter(|text| !keys.is_cut && !text.contains('=')) else {
            return Err(Failure::Other(
                "it has a filter that cannot be turned off. Rename that in its configuration".into(),
            ));
        };
        let filters: BTreeSet<_> = keys.split('\0').filter_map(|key| Some(key.rsplit_once('.')?.0)).collect();
        for filter in filters {
            self.overrides
                .extend(["clean=", "smudge=", "process=", "required=false"].map(|off| format!("{filter}.{off}")));
        }
        Ok(())
    }

    pub(crate) async fn run(&self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Result<Output, Failure> {
        let mut child = self.command().args(arguments).spawn().map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => Failure::NotInstalled,
            _ => error.into(),
        })?;
        let (stdout, stderr) = (child.stdout.take(), child.stderr.take());
        let finish = async {
            let (output, complaint) = tokio::try_join!(read(stdout), read(stderr))?;
            if output.is_cut {
                return Ok(output);
            }
            let complaint = String::from_utf8_lossy(&complaint.bytes);
            match child.wait().await?.code() {
                Some(0) => Ok(output),
                Some(1) => Err(Failure::NoMatch),
                _ if complaint.contains("not a git repository") => Err(Failure::NoRepository),
                _ => Err(Failure::Other(one_line(complaint.trim(), 400))),
            }
        };
        tokio::time::timeout(TIMEOUT, finish).await.unwrap_or(Err(Failure::TimedOut))
    }

    fn command(&self) -> Command {
        let mut git = Command::new("git");
        git.arg("-C").arg(&self.folder).args(["--no-pager", "--no-optional-locks", "--literal-pathspecs"]);
        git.args(self.overrides.iter().flat_map(|setting| ["-c", setting]));
        let redirecting = env::vars_os().map(|(name, _)| name).filter(|name| {
            let name = name.to_string_lossy().to_ascii_uppercase();
            name.starts_with("GIT_") && !INHERITED.contains(&name.as_str())
        });
        for name in redirecting.chain(withheld(&self.workspace.hidden_variables)) {
            git.env_remove(name);
        }
        // An active virtual environment, or `cargo run`, puts folders of the workspace on these.
        for (name, folders) in ["PATH", "LD_LIBRARY_PATH"].iter().filter_map(|name| Some((name, env::var_os(name)?))) {
            let root = std::slice::from_ref(&self.workspace.root);
            let outside = env::split_paths(&folders).filter(|folder| !passes_through(folder, root));
            git.env(name, env::join_paths(outside).unwrap_or_default());
        }
        // A partial clone fetches what it lacks, through programs that it names. Older git knows only the second guard.
        git.env("GIT_NO_LAZY_FETCH", "1").env("GIT_ALLOW_PROTOCOL", "").env("LC_ALL", "C");
        git.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        git
    }
}

/// Closes the pipe at the limit, which ends git.
async fn read(pipe: Option<impl AsyncRead + Unpin>) -> io::Result<Output> {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe {
        pipe.take(LARGEST_OUTPUT as u64).read_to_end(&mut bytes).await?;
    }
    Ok(Output { is_cut: bytes.len() == LARGEST_OUTPUT, bytes })
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Other(error.to_string())
    }
}
