//! Each session's `tracing` output, in rotating files of its own.

mod disk;
mod layer;
mod tail;
mod writer;

use std::{
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use buffaly_core::{
    Error, ErrorKind, Inspection, Inspector, Result, Secrets, SessionId, Topic, async_trait,
    store::OwnFiles,
    tool::{Effect, FnTool, ToolCall, ToolError},
};
use disk::{Log, Rotation};
use schemars::JsonSchema;
use serde::Deserialize;
use tail::Query;
use tracing::Subscriber;
use tracing_subscriber::{Layer, registry::LookupSpan};
use writer::Writer;

/// How long a read or a flush waits for the disk.
const PATIENCE: Duration = Duration::from_secs(5);

/// A folder of logs, with separate rotating files for each session.
///
/// Its [layer](Self::layer) writes them, and its [tool](Self::tool) lets an agent read its own. As an
/// [`Inspector`] it gives recovery the latest lines.
///
/// ```
/// use buffaly_core::{Profile, Secrets};
/// use buffaly_tools::SessionLogs;
/// use tracing_subscriber::{filter::LevelFilter, prelude::*};
///
/// # let folder = tempfile::tempdir()?;
/// let secrets = Secrets::new();
/// let logs = SessionLogs::open(&folder)?.secrets(secrets.clone());
/// tracing_subscriber::registry().with(logs.layer().with_filter(LevelFilter::INFO)).init();
/// let profile = Profile::new("ops").tool(logs.tool());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// One thread does all writing. When the disk is full or falls behind, lines are dropped and the log
/// says how many: a turn never waits for it. Clones share that thread. A layer or a tool keeps the
/// settings that were in force when it was made.
#[derive(Clone, Debug)]
pub struct SessionLogs {
    folder: PathBuf,
    rotation: Rotation,
    secrets: Secrets,
    writer: Writer,
    _own_files: OwnFiles,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(transform = crate::schema::compact)]
struct Arguments {
    /// Default 50.
    lines: Option<usize>,
    /// Only lines with this text.
    contains: Option<String>,
}

impl SessionLogs {
    /// The logs in this folder, which is made if it is missing.
    ///
    /// # Errors
    ///
    /// [`Invalid`](ErrorKind::Invalid) if the folder cannot be made.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self> {
        let path = folder.as_ref();
        let open = || -> io::Result<Self> {
            disk::create_folder(path)?;
            let folder = dunce::canonicalize(path)?;
            Ok(Self {
                _own_files: OwnFiles::declare([folder.clone()]),
                folder,
                rotation: Rotation::default(),
                secrets: Secrets::new(),
                writer: Writer::start()?,
            })
        };
        open().map_err(|error| {
            let message = format!("cannot keep logs in `{}`: {error}. Name a writable folder.", path.display());
            Error::new(ErrorKind::Invalid, message).with_source(error)
        })
    }

    /// Scrubs these values from what is written and read. Pass a clone of the runtime's list.
    #[must_use]
    pub fn secrets(mut self, secrets: Secrets) -> Self {
        self.secrets = secrets;
        self
    }

    /// Sets the size at which a file is rotated. The default is 1 MiB. A file holds at least one line.
    #[must_use]
    pub fn file_bytes(mut self, bytes: u64) -> Self {
        self.rotation.file_bytes = bytes;
        self
    }

    /// Sets how many rotated files a session keeps besides the current one. The default is 3.
    #[must_use]
    pub fn rotated_files(mut self, count: usize) -> Self {
        self.rotation.rotated_files = count;
        self
    }

    /// A layer that writes each event inside a runtime's `session` span, and so from the session's
    /// tools and hooks too, as one line of that session's log.
    ///
    /// It takes every level unless you filter it. A filter must let the `session` span through,
    /// which has the level `INFO` and a target under `buffaly_core`.
    ///
    /// This is the one place where Buffaly exposes a type of a crate before 1.0: the layer is for
    /// `tracing-subscriber` 0.3, and will stay so. A later version will get a feature and a method of its own.
    pub fn layer<S>(&self) -> impl Layer<S> + Send + Sync + use<S>
    where
        S: Subscriber + for<'a> LookupSpan<'a>,
    {
        layer::SessionLayer(self.clone())
    }

    /// `read_logs {lines?, contains?}`: the latest lines of the calling session's log, and of no other.
    pub fn tool(&self) -> FnTool {
        let logs = self.clone();
        let read = move |Arguments { lines, contains }, call: ToolCall| {
            let logs = logs.clone();
            // Small models fill optional numbers with 0.
            let query = Query::new(lines.filter(|&lines| lines > 0).unwrap_or(50), &contains.unwrap_or_default());
            async move { logs.read(call.scope().session(), query).await.map_err(ToolError::from) }
        };
        FnTool::new("read_logs", "Reads this session's latest log lines.", read)
            .effect(Effect::ReadOnly)
            .cues(["your log", "session log"])
    }

    /// Waits until the lines logged so far are in their files. Call it before the process exits.
    ///
    /// # Errors
    ///
    /// [`Unavailable`](ErrorKind::Unavailable) if that takes more than five seconds.
    pub async fn flush(&self) -> Result<()> {
        patiently(self.writer.run(|_| Ok(()))).await.map_err(|error| self.failure("write the logs", error))
    }

    /// Deletes a session's logs, if it has any. The [layer](Self::layer) does that by itself when its process purges the
    /// session or redacts one of its entries.
    ///
    /// # Errors
    ///
    /// [`Unavailable`](ErrorKind::Unavailable) if a file cannot be deleted.
    pub async fn purge(&self, session: &SessionId) -> Result<()> {
        let log = self.log_of(session);
        let purged = self.writer.run(move |losses| {
            losses.take(&log);
            log.delete()
        });
        purged.await.map_err(|error| self.failure(&format!("delete the logs of session {session}"), error))
    }

    async fn read(&self, session: &SessionId, query: Query) -> Result<String> {
        let (log, secrets) = (self.log_of(session), self.secrets.clone());
        let lines = patiently(self.writer.run(move |losses| query.answer(&log, &secrets, losses.count(&log))));
        lines.await.map_err(|error| self.failure(&format!("read the logs of session {session}"), error))
    }

    fn log_of(&self, session: &SessionId) -> Log {
        Log::new(&self.folder, session, self.rotation)
    }

    fn failure(&self, action: &str, error: io::Error) -> Error {
        let message =
            format!("cannot {action} in `{}`: {error}. Check that folder and its disk.", self.folder.display());
        Error::new(ErrorKind::Unavailable, message).with_source(error)
    }
}

#[async_trait]
impl Inspector for SessionLogs {
    async fn inspect(&self, request: &Inspection) -> Result<Option<String>> {
        if request.topic != Topic::Logs {
            return Ok(None);
        }
        Ok(Some(self.read(&request.session, Query::brief()).await?.trim_end().to_owned()))
    }
}

async fn patiently<T>(work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    let late = |_| io::Error::new(io::ErrorKind::TimedOut, format!("no answer within {} seconds", PATIENCE.as_secs()));
    tokio::time::timeout(PATIENCE, work).await.map_err(late)?
}
