//! Commands that go on after their call, and the tools that read and end them.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use buffaly_core::{
    CallId, SessionId,
    tool::{ToolCall, ToolError},
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use tokio::{
    sync::{Notify, watch},
    time::timeout,
};

use super::running::{Ending, Output, Running, lines};

pub(crate) const READ_COMMAND: &str = "read_command";
pub(crate) const END_COMMAND: &str = "end_command";
/// How many commands a session may have in the background, and how many that have ended are kept for it to read.
const MOST_RUNNING: usize = 8;
const MOST_ENDED: usize = 8;
/// How long the call waits, so that a command which fails at once is reported at once.
const FIRST_WAIT: Duration = Duration::from_secs(1);
const DEFAULT_WAIT_SECONDS: u64 = 10;
/// How long the ending of a command stays readable.
const KEPT: Duration = Duration::from_secs(24 * 3600);

/// The process has the list, since a host may build a new workspace for each turn.
static JOBS: Mutex<Vec<Arc<Job>>> = Mutex::new(Vec::new());

fn jobs() -> MutexGuard<'static, Vec<Arc<Job>>> {
    JOBS.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Job {
    id: CallId,
    owner: (SessionId, PathBuf),
    command: String,
    unread: watch::Sender<Output>,
    ending: watch::Sender<Option<Ending>>,
    end: Notify,
    forget: Notify,
}

/// Takes a job off the list when its task ends, however that comes.
struct Listed(Arc<Job>);

impl Drop for Listed {
    fn drop(&mut self) {
        jobs().retain(|job| !Arc::ptr_eq(job, &self.0));
    }
}

fn jobs_of(call: &ToolCall, folder: &Path) -> Vec<Arc<Job>> {
    jobs().iter().filter(|job| job.owner.0 == *call.scope().session() && job.owner.1 == folder).cloned().collect()
}

/// Refuses a command that the session could not end, or has no room for.
pub(super) fn make_room(call: &ToolCall, folder: &Path) -> Result<(), ToolError> {
    let tools = call.scope().tools();
    let has = |name| tools.iter().any(|tool| tool.name() == name);
    if has(call.name()) && !(has(READ_COMMAND) && has(END_COMMAND)) {
        return Err("commands cannot run in the background here. Leave `background` out.".into());
    }
    let (running, ended): (Vec<_>, Vec<_>) = jobs_of(call, folder).into_iter().partition(|job| job.is_running());
    if running.len() >= MOST_RUNNING {
        let running = list(&running);
        return Err(
            format!("{MOST_RUNNING} commands are running already. End one with {END_COMMAND}:\n{running}").into()
        );
    }
    ended.iter().rev().skip(MOST_ENDED).for_each(|job| job.forget.notify_one());
    Ok(())
}

pub(super) async fn start(
    running: Running,
    call: ToolCall,
    folder: &Path,
    command: String,
    limit: Duration,
) -> Result<String, ToolError> {
    let (unread, ending, end, forget) = Default::default();
    let owner = (call.scope().session().clone(), folder.to_owned());
    let job = Arc::new(Job { id: call.id(), owner, command, unread, ending, end, forget });
    jobs().push(Arc::clone(&job));
    let task = tokio::spawn(keep(Listed(Arc::clone(&job)), running, call.clone(), limit));
    // A call that is killed before its result leaves nothing behind.
    let task = tokio_util::task::AbortOnDropHandle::new(task);
    let _ = timeout(FIRST_WAIT, job.until_ended()).await;
    task.detach();
    job.read(&call)
}

/// Runs the command, and then keeps its ending for the session to read.
async fn keep(listed: Listed, running: Running, call: ToolCall, limit: Duration) {
    let job = &listed.0;
    let (mut abandoned, mut is_abandoned) = (std::pin::pin!(call.until_abandoned()), false);
    let order = async {
        tokio::select! {
            () = job.end.notified() => "as you asked",
            () = &mut abandoned => {
                is_abandoned = true;
                "with its session"
            }
        }
    };
    let ending = running.supervise(&call, limit, &job.unread, order).await;
    job.ending.send_replace(Some(ending));
    // What a purged session has printed must not stay here for the next one of its name.
    if !is_abandoned {
        tokio::select! {
            _ = timeout(KEPT, abandoned) => {}
            () = job.forget.notified() => {}
        }
    }
}

impl Job {
    fn is_running(&self) -> bool {
        self.ending.borrow().is_none()
    }

    async fn until_ended(&self) {
        let _ = self.ending.subscribe().wait_for(Option::is_some).await;
    }

    /// Takes the output that is new. Once that includes the ending, the job is forgotten.
    fn read(&self, call: &ToolCall) -> Result<String, ToolError> {
        if let Some(ending) = &*self.ending.borrow() {
            self.forget.notify_one();
            return ending.report(self.unread.send_replace(Output::default()));
        }
        let mut new = Output::default();
        self.unread.send_modify(|unread| new = unread.take_lines());
        let [read, end] = [READ_COMMAND, END_COMMAND].map(|tool| call.how_to_call(tool, &json!({"id": self.id})));
        let state = format!("It is running in the background. For more output, {read}. To end it, {end}.");
        Ok(lines([state, new.into_text()]))
    }
}

fn list(jobs: &[Arc<Job>]) -> String {
    lines(jobs.iter().map(|job| format!("{}: {}", job.id, crate::line::one_line(&job.command, 100))))
}

fn find(call: &ToolCall, folder: &Path, id: &str) -> Result<Arc<Job>, ToolError> {
    let own = jobs_of(call, folder);
    own.iter().find(|job| id.parse().ok() == Some(job.id)).cloned().ok_or_else(|| {
        let unknown = "no such command is in the background here. It may have ended with its worker, or with Kill. \
                       Check what it has done before you start it again.";
        let others = if own.is_empty() { String::new() } else { format!("These are here:\n{}", list(&own)) };
        lines([unknown.into(), others]).into()
    })
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(transform = crate::schema::compact)]
pub(crate) struct Read {
    id: String,
    /// The longest wait for a new line, or for the end.
    wait_seconds: Option<u64>,
}

pub(crate) async fn read(
    folder: Arc<Path>,
    Read { id, wait_seconds }: Read,
    call: ToolCall,
) -> Result<String, ToolError> {
    let job = find(&call, &folder, &id)?;
    let patience = Duration::from_secs(wait_seconds.unwrap_or(DEFAULT_WAIT_SECONDS).min(super::MOST_SECONDS));
    let news = async {
        let _ = job.unread.subscribe().wait_for(Output::has_a_line).await;
        // More usually follows, and each read costs a request to the model.
        tokio::time::sleep(FIRST_WAIT).await;
    };
    tokio::select! {
        _ = timeout(patience, news) => {}
        () = job.until_ended() => {}
    }
    job.read(&call)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(transform = crate::schema::compact)]
pub(crate) struct End {
    id: String,
}

pub(crate) async fn end(folder: Arc<Path>, End { id }: End, call: ToolCall) -> Result<String, ToolError> {
    let job = find(&call, &folder, &id)?;
    job.end.notify_one();
    job.until_ended().await;
    job.read(&call)
}
