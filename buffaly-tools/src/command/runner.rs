//! What confines commands.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    path::Path,
    pin::Pin,
    process::{Command, ExitStatus},
};

use buffaly_core::{Result, SessionId, async_trait};

use crate::{Guards, Workspace};

/// Confines the commands of a [`Workspace`]. [`Sandbox`](crate::Sandbox) is one, and a host can bring its own, such as a container.
///
/// ```
/// use std::process::Command;
///
/// use buffaly_core::{Result, async_trait};
/// use buffaly_tools::{Launch, RunRequest, Runner};
///
/// /// Runs commands in a container that has the workspace at `/work`.
/// struct Container(String);
///
/// #[async_trait]
/// impl Runner for Container {
///     fn describe(&self) -> String {
///         "It runs in a container with no network.".into()
///     }
///
///     async fn prepare(&self, request: &RunRequest) -> Result<Launch> {
///         let mut docker = Command::new("docker");
///         docker.args(["exec", "--workdir", "/work"]).envs(request.secrets());
///         docker.args(request.secrets().keys().flat_map(|name| ["--env", name]));
///         docker.args([&self.0, "sh", "-c", request.script()]);
///         // Killing `docker exec` leaves the command running.
///         let mut kill = Command::new("docker");
///         kill.args(["exec", &self.0, "sh", "-c", "kill -KILL -1"]);
///         Ok(Launch::new(docker).clean_up(move || kill.output().err().map(|error| error.to_string())))
///     }
/// }
/// ```
///
/// # Contract
///
/// - Its commands run with no approval, so it must keep them from all that the host would not hand to the model.
///   [`RunRequest::guards`] lists the files that the file tools would not let the model use.
/// - If it cannot confine a command, it returns an error. The command then does not run.
/// - The workspace starts the program, reads its output, and kills it with all that it has started on this machine.
#[async_trait]
pub trait Runner: Send + Sync + 'static {
    /// A sentence or two for the tool's description, which tell the model what a command cannot do.
    fn describe(&self) -> String;

    /// Gives the program that runs one command.
    async fn prepare(&self, request: &RunRequest) -> Result<Launch>;
}

/// One command for a [`Runner`].
#[derive(derive_more::Debug)]
#[debug("RunRequest {{ script: {:?}, .. }}", self.script)]
pub struct RunRequest {
    pub(crate) workspace: Workspace,
    pub(crate) session: SessionId,
    pub(crate) script: String,
    pub(crate) secrets: BTreeMap<String, String>,
    pub(crate) is_background: bool,
}

impl RunRequest {
    /// The model's command, for `sh -c`.
    pub fn script(&self) -> &str {
        &self.script
    }

    /// The workspace's folder, where the command starts.
    pub fn folder(&self) -> &Path {
        &self.workspace.root
    }

    /// The session that asks, with its tenant.
    pub fn session(&self) -> &SessionId {
        &self.session
    }

    /// The variables that hold the secrets which the call has named. Keep their values off command lines.
    pub fn secrets(&self) -> &BTreeMap<String, String> {
        &self.secrets
    }

    /// The variables of this process that are fit for a confined command: those that hold no credential and are not hidden.
    pub fn variables(&self) -> BTreeMap<OsString, OsString> {
        super::environment::harmless(&self.workspace.hidden_variables)
    }

    /// Whether the command goes on after its call.
    pub fn is_background(&self) -> bool {
        self.is_background
    }

    /// What the command must not read or change in a folder that it is given, such as the [workspace's](Self::folder).
    pub async fn guards(&self, folder: &Path) -> Result<Guards> {
        let (workspace, folder) = (self.workspace.clone(), folder.to_owned());
        crate::guards::off_thread(move || Guards::find(&workspace, &folder)).await
    }
}

type Explain = dyn Fn(&str, ExitStatus) -> Option<String> + Send + Sync;
pub(super) type Breach = Pin<Box<dyn Future<Output = String> + Send>>;
type CleanUp = dyn FnOnce() -> Option<String> + Send + Sync;

/// A [`Runner`]'s way to run one command.
#[derive(derive_more::Debug)]
#[debug("Launch {{ program: {:?}, .. }}", self.program.get_program())]
pub struct Launch {
    pub(super) program: Command,
    pub(super) breach: Breach,
    pub(super) aftermath: Aftermath,
}

impl Launch {
    /// Runs this program, whose output and exit status stand for the command's.
    pub fn new(program: Command) -> Self {
        Self { program, breach: Box::pin(std::future::pending()), aftermath: Aftermath::default() }
    }

    /// Kills the command if this returns, as when its confinement no longer holds. The model reads the reason.
    #[must_use]
    pub fn kill_when(mut self, breach: impl Future<Output = String> + Send + 'static) -> Self {
        self.breach = Box::pin(breach);
        self
    }

    /// Is given the output and the status of the command, and tells the model if the confinement got in its way.
    #[must_use]
    pub fn explain(mut self, explain: impl Fn(&str, ExitStatus) -> Option<String> + Send + Sync + 'static) -> Self {
        self.aftermath.explain = Some(Box::new(explain));
        self
    }

    /// Runs once the program has ended, also after a timeout or Kill. It may block. The model reads what it returns.
    #[must_use]
    pub fn clean_up(mut self, clean_up: impl FnOnce() -> Option<String> + Send + Sync + 'static) -> Self {
        self.aftermath.clean_up = Some(Box::new(clean_up));
        self
    }
}

/// What a runner does after its command. Dropping it cleans up too.
#[derive(Default)]
pub(super) struct Aftermath {
    explain: Option<Box<Explain>>,
    clean_up: Option<Box<CleanUp>>,
}

impl Aftermath {
    pub(super) fn explain(&self, output: &str, status: ExitStatus) -> Option<String> {
        self.explain.as_ref()?(output, status)
    }

    pub(super) async fn clean_up(&mut self) -> Option<String> {
        tokio::task::spawn_blocking(self.clean_up.take()?).await.ok()?
    }
}

impl Drop for Aftermath {
    fn drop(&mut self) {
        // A thread of its own might not finish before the process exits.
        if let Some(clean_up) = self.clean_up.take() {
            clean_up();
        }
    }
}
