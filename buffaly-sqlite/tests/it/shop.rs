//! Real work to interrupt: customers' orders, whose turns call safe and unsafe tools, wait for
//! approvals, delegate to children and outgrow their context.

use std::{
    fs::File,
    io::Write,
    path::Path,
    sync::{Arc, Mutex},
    time::Duration,
};

use buffaly_core::{
    Builtin, Error, Limits, Message, Profile, Receipt, Result, Runtime, Session, SessionId, SessionState, async_trait,
    compaction::{Compaction, Compactor, Summary},
    model::{Deltas, ModelMessage, ModelReply, ModelRequest, Provider},
    store::{
        Bytes, Claim, Commit, Enqueue, Enqueued, Lease, List, Mail, Read, ReadInbox, Record, Renew, Renewal,
        SessionRow, Store,
    },
    testing::{ScriptedProvider, Step},
    tool::{Effect, FnTool, ToolCall, ToolError},
};
use buffaly_sqlite::SqliteStore;
use futures::future::{join_all, select_all};
use serde_json::{Map, Value, json};
use tokio::time::sleep;

use crate::child::{is_child, say};

const CUSTOMERS: [&str; 3] = ["north", "south", "west"];
const MOMENT: Duration = Duration::from_millis(2);

pub(crate) struct Shop {
    runtime: Runtime,
    sessions: Vec<Arc<dyn Session>>,
    acknowledged: Mutex<Vec<String>>,
}

impl Shop {
    /// Each run of a tool adds a line to `effects`: the tool, the order and the call.
    pub(crate) async fn open(database: &Path, effects: &Path) -> Self {
        let activity = if database.exists() { "opening the file" } else { "creating the file" };
        let store = during(activity, SqliteStore::open(database)).await.unwrap();
        let effects = Arc::new(File::options().append(true).create(true).open(effects).unwrap());
        let mut limits = Limits::default();
        limits.crashes = u32::MAX;
        let profile = Profile::new("shop")
            .model("scripted:any")
            .without_times()
            .builtins(&[Builtin::Delegation])
            .tool(tool("look", "a safe call", &effects).effect(Effect::ReadOnly))
            .tool(tool("charge", "an unsafe call", &effects))
            .tool(tool("refund", "an unsafe call", &effects).needs_approval())
            .context_tokens(2000)
            .compactor(Forget)
            .limits(limits);
        let builder = Runtime::builder(Observed(store)).provider(Model).profile(profile);
        let runtime = builder.poll_interval(10 * MOMENT).start().await.unwrap();
        let sessions = join_all(CUSTOMERS.map(async |key| runtime.session(key, "shop").await.unwrap())).await;
        Self { runtime, sessions, acknowledged: Mutex::default() }
    }

    /// Keeps every customer ordering, until something fails.
    pub(crate) async fn take_orders(&self, round: u64) -> Error {
        let customers = self.sessions.iter().zip(round..).map(|(session, first)| {
            Box::pin(async move {
                tokio::select! {
                    Err(error) = self.order(session, round, first) => error,
                    error = keep_approving(session) => error,
                }
            })
        });
        select_all(customers).await.0
    }

    /// After the first order, sends two at a time, so that one is queued.
    async fn order(&self, session: &Arc<dyn Session>, round: u64, first: u64) -> Result<()> {
        session.wait(&self.submit(session, round, first).await?).await?;
        for number in (first + 1..).step_by(2) {
            self.submit(session, round, number).await?;
            session.wait(&self.submit(session, round, number + 1).await?).await?;
        }
        Ok(())
    }

    async fn submit(&self, session: &Arc<dyn Session>, round: u64, number: u64) -> Result<Receipt> {
        let order = format!("order-{}-{round}-{number}", session.id().key);
        // A message with a key passes through the inbox, and one without need not.
        let message = if number % 4 < 2 { Message::new(&order) } else { Message::new(&order).key(&order) };
        let receipt = session.submit(message).await?;
        report(&format!("acknowledged {order}"));
        self.acknowledged.lock().unwrap().push(order);
        Ok(receipt)
    }

    pub(crate) fn acknowledged(&self) -> Vec<String> {
        self.acknowledged.lock().unwrap().clone()
    }

    /// Sees every order through, and closes.
    pub(crate) async fn finish(self) {
        for session in &self.sessions {
            // The store's last error is remembered until a retry succeeds. An order whose sender has given up may
            // still be on its way to the disk, which no status shows.
            while self.runtime.until_idle().await.is_err()
                || !approve(session).await.is_ok_and(|state| state == SessionState::Idle)
            {
                sleep(MOMENT).await;
            }
        }
        self.runtime.shutdown().await;
    }

    pub(crate) async fn abandon(self) {
        self.runtime.shutdown_within(Duration::ZERO).await;
    }
}

async fn keep_approving(session: &Arc<dyn Session>) -> Error {
    loop {
        if let Err(error) = approve(session).await {
            return error;
        }
    }
}

/// After a pause, approves whatever waits in a team.
async fn approve(session: &Arc<dyn Session>) -> Result<SessionState> {
    sleep(10 * MOMENT).await;
    let status = session.status().await?;
    for call in status.approvals {
        during("an approval", session.approve(call.id)).await?;
    }
    Ok(status.state)
}

fn report(line: &str) {
    if is_child() {
        say(line);
    }
}

/// Tells the parent process when an activity begins and ends.
async fn during<T>(activity: &str, work: impl Future<Output = T>) -> T {
    report(&format!("begins {activity}"));
    let outcome = work.await;
    report(&format!("ends {activity}"));
    outcome
}

fn tool(name: &'static str, activity: &'static str, effects: &Arc<File>) -> FnTool {
    let effects = Arc::clone(effects);
    FnTool::new(name, "Acts on an order.", move |arguments: Map<String, Value>, call: ToolCall| {
        let effects = Arc::clone(&effects);
        during(activity, async move {
            let order = arguments["order"].as_str().unwrap();
            sleep(MOMENT).await;
            (&*effects).write_all(format!("{name} {order} {}\n", call.id()).as_bytes())?;
            sleep(MOMENT).await;
            // A few results are large enough to be stored apart from their entries.
            Ok::<_, ToolError>(order.repeat(if order.ends_with('7') { 2000 } else { 30 }).replace("order", "paid"))
        })
    })
}

/// Makes an order's calls once, and then answers.
fn next_step(request: &ModelRequest) -> Step {
    let order_in = |message: &ModelMessage| match message {
        ModelMessage::User(user) => {
            user.text.split_whitespace().rfind(|word| word.starts_with("order-")).map(str::to_owned)
        }
        _ => None,
    };
    let order = request.messages.iter().rev().find_map(order_in).expect("the order has left the context");
    let is_new = matches!(request.messages.last(), Some(ModelMessage::User(user)) if user.text.ends_with(&order));
    if !is_new {
        return Step::say(format!("Done with {order}"));
    }
    let on_order = |tool| (tool, json!({"order": order}));
    let third = match order.chars().last() {
        Some('0' | '3' | '6') => None,
        Some('2' | '5' | '8') => Some(("delegate", json!({"name": "helper", "task": format!("{order}-part")}))),
        _ => Some(on_order("refund")),
    };
    Step::calls([on_order("look"), on_order("charge")].into_iter().chain(third))
}

struct Model;

#[async_trait]
impl Provider for Model {
    fn name(&self) -> &str {
        "scripted"
    }

    /// An invalid history fails the turn, as it would on a strict server.
    async fn respond(&self, request: ModelRequest, deltas: Deltas) -> Result<ModelReply> {
        let strict = ScriptedProvider::new([next_step(&request).after(MOMENT)]);
        during("a model request", strict.respond(request, deltas)).await
    }
}

struct Forget;

#[async_trait]
impl Compactor for Forget {
    async fn compact(&self, _: &Compaction) -> Result<Summary> {
        during("a compaction", sleep(MOMENT)).await;
        Ok(Summary::new("forget", "Business as usual."))
    }
}

struct Observed(SqliteStore);

#[async_trait]
impl Store for Observed {
    async fn enqueue(&self, request: Enqueue) -> Result<Enqueued> {
        during("an enqueue", self.0.enqueue(request)).await
    }
    async fn commit(&self, request: Commit) -> Result<()> {
        during("a commit", self.0.commit(request)).await
    }
    async fn claim(&self, request: Claim) -> Result<Vec<Lease>> {
        self.0.claim(request).await
    }
    async fn renew(&self, request: Renew) -> Result<Vec<Renewal>> {
        self.0.renew(request).await
    }
    async fn inbox(&self, request: ReadInbox) -> Result<Vec<Mail>> {
        self.0.inbox(request).await
    }
    async fn read(&self, request: Read) -> Result<Vec<Record>> {
        self.0.read(request).await
    }
    async fn get(&self, session: &SessionId, name: &str) -> Result<Option<Bytes>> {
        self.0.get(session, name).await
    }
    async fn list(&self, request: List) -> Result<Vec<SessionRow>> {
        self.0.list(request).await
    }
    async fn purge(&self, session: &SessionId) -> Result<()> {
        self.0.purge(session).await
    }
}
