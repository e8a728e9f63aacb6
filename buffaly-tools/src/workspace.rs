//! The folder that tools work in, and the definition of each tool.

use std::{
    ffi::OsString,
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use buffaly_core::{
    Error, ErrorKind, Result,
    tool::{Coverage, Effect, FnTool, IntoToolOutput, ToolCall, ToolError},
};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use crate::{
    Runner, allow,
    command::{self, background},
    confine::Scope,
    examples,
    files::{self, patch},
    guards::Surveys,
};

/// A folder for an agent to work in, and the source of its tools.
///
/// File tools cannot leave the folder by `..`, an absolute path or a symbolic link. Inside it they
/// never reach a store, an index or logs that this process has open, a file named `buffaly.toml`, a `.buffaly` folder,
/// or a [protected](Self::protect) path. Whatever policy says, a person is asked before they use a file of credentials,
/// such as `.env`, or change one that is run or obeyed, such as a Git hook or `AGENTS.md`.
///
/// As an [`Inspector`](buffaly_core::Inspector) it reports on a target's files and their git history,
/// within the same bounds. That needs the Tokio runtime's IO and time drivers.
///
/// As a [`ContextSource`](buffaly_core::context::ContextSource) it gives the model the folder's `AGENTS.md`, and
/// says which of the files that a message names exist.
///
/// A tool keeps the settings that the workspace had when the tool was made.
#[derive(Clone, derive_more::Debug)]
pub struct Workspace {
    pub(crate) root: PathBuf,
    pub(crate) protected: Vec<PathBuf>,
    pub(crate) exposed: Vec<PathBuf>,
    pub(crate) obeyed: Vec<PathBuf>,
    pub(crate) hidden_variables: Vec<OsString>,
    /// The names of the secrets that commands may ask for.
    pub(crate) granted: Vec<String>,
    #[debug(skip)]
    pub(crate) runner: Option<Arc<dyn Runner>>,
    pub(crate) surveys: Surveys,
}

impl Workspace {
    /// The workspace at this path.
    ///
    /// # Errors
    ///
    /// [`NotFound`](ErrorKind::NotFound) if nothing is there, and [`Invalid`](ErrorKind::Invalid) if
    /// it is not a folder that this process can read.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let root = dunce::canonicalize(path).and_then(|root| root.read_dir().map(|_| root)).map_err(|error| {
            let kind = if error.kind() == io::ErrorKind::NotFound { ErrorKind::NotFound } else { ErrorKind::Invalid };
            let message = format!("cannot open the workspace `{}`: {error}. Name a readable folder.", path.display());
            Error::new(kind, message).with_source(error)
        })?;
        let (protected, exposed, obeyed, hidden_variables, granted, runner, surveys) = Default::default();
        Ok(Self { root, protected, exposed, obeyed, hidden_variables, granted, runner, surveys })
    }

    /// Keeps file tools from reading, writing, listing or searching a file or folder, by any name or link.
    ///
    /// It may lie outside the workspace and need not exist yet. A relative path is protected both
    /// under the workspace and under the current folder. SQLite's `-wal`, `-shm` and `-journal` files
    /// are protected with their database. Commands are restricted only by a [sandbox](Self::sandbox).
    #[must_use]
    pub fn protect(mut self, path: impl AsRef<Path>) -> Self {
        self.protected.push(self.root.join(&path));
        self.protected.extend(std::path::absolute(path));
        self.protected.dedup();
        self
    }

    /// Treats a file or folder of the workspace like any other, although it looks as if it holds credentials or is obeyed.
    #[must_use]
    pub fn expose(mut self, path: impl AsRef<Path>) -> Self {
        self.exposed.push(self.root.join(path));
        self
    }

    /// Has a person asked before file tools change this file or folder, such as a folder of skills with an unusual name.
    #[must_use]
    pub fn ask_before_changing(mut self, path: impl AsRef<Path>) -> Self {
        self.obeyed.push(self.root.join(path));
        self
    }

    /// Withholds one more environment variable from commands, whatever the case of its name.
    #[must_use]
    pub fn hide_variable(mut self, name: impl Into<OsString>) -> Self {
        self.hidden_variables.push(name.into());
        self
    }

    /// Lets a command ask for a secret by this name. As the command starts, the tenant's value is looked up in the runtime's
    /// [`Credentials`](buffaly_core::Credentials), and becomes the variable of that name. No other command inherits that variable.
    ///
    /// Results lose the value as it is written. A command that is given it can still encode it, so grant only secrets that
    /// are made for the agent's job.
    #[must_use]
    pub fn grant_secret(mut self, name: impl Into<String>) -> Self {
        let name = name.into();
        self.hidden_variables.push(name.as_str().into());
        self.granted.push(name);
        self
    }

    /// Confines commands, with a [`Sandbox`](crate::Sandbox) or a runner of the host's own. Commands, writes and edits then need
    /// no approval, except for files that need a person, and a command that the model asks to run outside.
    #[must_use]
    pub fn sandbox(mut self, runner: impl Runner) -> Self {
        self.runner = Some(Arc::new(runner));
        self
    }

    /// All its tools.
    pub fn tools(&self) -> Vec<FnTool> {
        let mut tools = vec![
            self.read_file(),
            self.write_file(),
            self.edit_file(),
            self.apply_patch(),
            self.list_files(),
            self.grep(),
            self.run_command(),
        ];
        tools.extend(self.background_tools());
        tools
    }

    /// `read_file {path, start_line?, end_line?}`: reads a text file, a page at a time if it is long.
    /// A PNG, JPEG, GIF, WebP or PDF file comes as an [`Attachment`](buffaly_core::Attachment).
    pub fn read_file(&self) -> FnTool {
        let description = "Reads a text file, image or PDF.";
        self.file_tool("read_file", description, files::read).effect(Effect::ReadOnly).example(examples::read_first())
    }

    /// `write_file {path, content}`: creates or replaces a file atomically. It needs approval.
    pub fn write_file(&self) -> FnTool {
        let description = "Creates or replaces a whole file, making its folders as needed.";
        self.changing(self.file_tool("write_file", description, files::write), files::preview_write)
    }

    /// `edit_file {path, old_text, new_text, replace_all?}`: replaces exact text atomically. It needs approval.
    pub fn edit_file(&self) -> FnTool {
        let description = "Replaces old_text, copied exactly from the file, with new_text.";
        self.changing(self.file_tool("edit_file", description, files::edit), files::preview_edit)
    }

    /// `apply_patch {patch}`: adds, changes, moves and deletes several files, all or nothing. It needs approval.
    ///
    /// It takes the format that starts with `*** Begin Patch`, or a unified diff. If the process dies midway, the
    /// workspace's next use undoes the patch.
    pub fn apply_patch(&self) -> FnTool {
        self.changing(self.file_tool("apply_patch", patch::DESCRIPTION, patch::patch).cues(patch::CUES), patch::preview)
    }

    /// `list_files {path?, glob?}`: lists a folder recursively, leaving out what git ignores.
    pub fn list_files(&self) -> FnTool {
        let description = "Lists files and folders recursively, except those that git ignores.";
        self.file_tool("list_files", description, files::list).effect(Effect::ReadOnly)
    }

    /// `grep {pattern, path?, glob?}`: finds the lines that match a regular expression.
    pub fn grep(&self) -> FnTool {
        let description = "Finds which files have some text. Returns path:line:text.";
        self.file_tool("grep", description, files::grep).effect(Effect::ReadOnly).example(examples::search_everywhere())
    }

    /// `run_command {command, timeout_seconds?, background?, secrets?, outside_sandbox?}`: runs a command with `/bin/sh`,
    /// or `cmd` on Windows.
    ///
    /// **Without a [sandbox](Self::sandbox)** it needs approval, since it can reach whatever the host's user can,
    /// including protected files and the host's own environment.
    ///
    /// - It has no input, and inherits no `BUFFALY_*` or `*_API_KEY` variable or model vendor's token.
    /// - Its processes are killed when the shell exits, when the timeout passes (two minutes unless
    ///   the call asks for up to an hour), when the call is dropped, and when this process dies.
    /// - A timeout or a status other than 0 is a failure that still carries the output, which also
    ///   [streams](buffaly_core::Event::Output) to subscribers.
    /// - With `background` it goes on for up to a day after the call. That needs the
    ///   [tools to read and end it](Self::background_tools).
    ///
    /// The Tokio runtime needs its IO and time drivers.
    pub fn run_command(&self) -> FnTool {
        let tool = FnTool::with_state("run_command", command::describe(self), Arc::new(self.clone()), command::run)
            .edit_schema(|schema| command::fit_schema(self, schema))
            .place(self.root.to_string_lossy())
            .coverage(allow::command_coverage())
            .timeout(command::LONGEST_CALL)
            .example(examples::mend_the_cause());
        self.ask_unless_confined(tool)
    }

    /// `read_command {id, wait_seconds?}` and `end_command {id}`, for the commands that a session has in the background.
    /// The result that starts one explains them, so they can be [unlisted](buffaly_core::Profile::discoverable).
    pub fn background_tools(&self) -> [FnTool; 2] {
        let folder: Arc<Path> = self.root.as_path().into();
        let (reads, ends) = ("Gives a background command's new output.", "Kills a background command.");
        [
            FnTool::with_state(background::READ_COMMAND, reads, Arc::clone(&folder), background::read)
                .effect(Effect::ReadOnly)
                .timeout(command::LONGEST_CALL)
                .polling(),
            FnTool::with_state(background::END_COMMAND, ends, folder, background::end).effect(Effect::Idempotent),
        ]
    }

    /// With a sandbox a command could make the same change unasked.
    fn ask_unless_confined(&self, tool: FnTool) -> FnTool {
        if self.runner.is_some() { tool } else { tool.needs_approval() }
    }

    /// A tool that changes files. Whoever is asked to approve it sees a diff.
    fn changing<A: DeserializeOwned + 'static>(&self, tool: FnTool, diff: fn(&Scope, A) -> Option<String>) -> FnTool {
        let except = "for files that may hold credentials, or that are run or obeyed";
        let workspace = self.clone();
        self.ask_unless_confined(tool).coverage(Coverage::EveryCall { except: Some(except.into()) }).with_preview(
            move |call| {
                let arguments = call.parse().ok()?;
                diff(&Scope::of_call(&workspace, call).ok()?, arguments)
            },
        )
    }

    fn file_tool<A, T>(&self, name: &str, description: &str, run: fn(&Scope, A) -> Result<T, ToolError>) -> FnTool
    where
        A: DeserializeOwned + JsonSchema + Send + 'static,
        T: IntoToolOutput + 'static,
    {
        let workspace = self.clone();
        FnTool::blocking(name, description, move |arguments: A, call: ToolCall| {
            let scope = Scope::of_call(&workspace, call)?;
            patch::recover(&scope)?;
            run(&scope, arguments)
        })
        .place(self.root.to_string_lossy())
    }
}
