//! One store and one model, and the processes that come and go on them.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::{Arc, Mutex},
};

use buffaly_core::{
    Builtin, Error, ErrorKind, Hook, Limits, NextModel, Profile, Result, Runtime, RuntimeBuilder, Scope, Seq, Serve,
    Session, SessionId, async_trait,
    entry::Entry,
    model::{ModelReply, ModelRequest},
    store::{List, MemoryStore, SessionRow, Store},
    testing::{Clock, FaultyStore, ScriptedProvider, Step},
};

use super::{entries, invariants, is_for_summary, probe::Probes};

/// The session that a [`Process`] opens.
pub(crate) const KEY: &str = "Client B";
const PROFILE: &str = "agent";

/// The profile of that session, with no tools yet, no built-in group but results, and no times in its messages.
pub(crate) fn profile() -> Profile {
    Profile::new(PROFILE).model("scripted:any").builtins(&[Builtin::Results]).without_times()
}

/// The same with other limits.
pub(crate) fn with_limits(change: impl FnOnce(&mut Limits)) -> Profile {
    let mut limits = Limits::default();
    change(&mut limits);
    profile().limits(limits)
}

type Script = Box<dyn FnMut(&ModelRequest) -> Step + Send>;

/// All that outlives a process.
pub(crate) struct World {
    pub(crate) store: MemoryStore,
    pub(super) probes: Arc<Probes>,
    script: Arc<Mutex<Script>>,
    pub(super) model: ScriptedProvider,
    asked: Asked,
    clock: Clock,
}

/// A runtime with a connection of its own, and its handle on the session [`KEY`].
pub(crate) struct Process {
    pub(crate) runtime: Runtime,
    pub(crate) session: Arc<dyn Session>,
    pub(crate) store: FaultyStore<MemoryStore>,
}

impl Process {
    /// Dies without a word to the store. Clones of its runtime or session must be gone.
    pub(crate) fn crash(self) {
        self.store.crash();
    }
}

impl World {
    /// A world whose model answers every request with `OK.`
    pub(super) fn new() -> Self {
        let script: Arc<Mutex<Script>> = Arc::new(Mutex::new(Box::new(|_| Step::say("OK."))));
        let current = Arc::clone(&script);
        let model = ScriptedProvider::from_fn(move |request| current.lock().unwrap()(request));
        let (store, probes): (MemoryStore, _) = Default::default();
        let asked = Asked { store: store.clone(), requests: Arc::default() };
        Self { store, probes, script, model, asked, clock: Clock::simulated() }
    }

    /// From now on the model plays these steps, and then fails.
    pub(crate) fn script(&self, steps: impl IntoIterator<Item = Step>) {
        let mut steps: VecDeque<_> = steps.into_iter().collect();
        let exhausted = || Step::fail(Error::new(ErrorKind::Other, "the script has no more steps"));
        self.respond(move |_| steps.pop_front().unwrap_or_else(exhausted));
    }

    /// From now on the model chooses each step from the request.
    pub(crate) fn respond(&self, script: impl FnMut(&ModelRequest) -> Step + Send + 'static) {
        *self.script.lock().unwrap() = Box::new(script);
    }

    /// What the model has been asked, by any process.
    pub(crate) fn requests(&self) -> Vec<ModelRequest> {
        self.model.requests()
    }

    pub(crate) fn last_request(&self) -> ModelRequest {
        self.requests().pop().expect("the model was never asked")
    }

    /// The requests of the session [`KEY`] but those for a summary, each with its head at the time.
    pub(crate) fn steps(&self) -> Requests {
        self.asked.requests.lock().unwrap().get(&KEY.try_into().unwrap()).cloned().unwrap_or_default()
    }

    /// A new connection to the store.
    pub(crate) fn connect(&self) -> FaultyStore<MemoryStore> {
        FaultyStore::new(self.store.clone())
    }

    /// A runtime that has this world's model and clock, and no profile yet.
    pub(crate) fn builder(&self, store: impl Store) -> RuntimeBuilder {
        Runtime::builder(store).provider(self.model.clone()).clock(self.clock).hook(self.asked.clone())
    }

    /// Starts a worker.
    pub(crate) async fn start(&self, profile: Profile) -> Process {
        self.start_with(|builder| builder.profile(profile)).await
    }

    /// Starts a process that only reads and sends.
    pub(crate) async fn client(&self) -> Process {
        self.start_with(|builder| builder.serve(Serve::Nothing)).await
    }

    pub(crate) async fn start_with(&self, set_up: impl FnOnce(RuntimeBuilder) -> RuntimeBuilder) -> Process {
        let store = self.connect();
        let runtime = set_up(self.builder(store.clone())).start().await.unwrap();
        Process { session: runtime.session(KEY, PROFILE).await.unwrap(), runtime, store }
    }

    /// The store's row for the session [`KEY`].
    pub(crate) async fn row(&self) -> SessionRow {
        self.store.list(List::one(KEY.try_into().unwrap())).await.unwrap().remove(0)
    }

    /// Removes the session [`KEY`], which a test that damages it must do before it ends.
    pub(crate) async fn purge(&self) {
        self.store.purge(&KEY.try_into().unwrap()).await.unwrap();
    }

    async fn timelines(&self) -> BTreeMap<SessionId, Vec<Entry>> {
        let reader = Runtime::builder(self.store.clone()).serve(Serve::Nothing).start().await.unwrap();
        let mut timelines = BTreeMap::new();
        for row in self.store.list(List::new(usize::MAX)).await.unwrap() {
            timelines.insert(row.session.clone(), entries(&reader.find(row.session).await.unwrap()).await);
        }
        timelines
    }

    /// Each session's kinds of entry, for a failure's message.
    pub(super) async fn outline(&self) -> Vec<String> {
        let kinds = |entries: &[Entry]| entries.iter().take(200).map(Entry::kind).collect::<Vec<_>>().join(" ");
        self.timelines().await.iter().map(|(id, entries)| format!("{id}: {}", kinds(entries))).collect()
    }

    pub(super) async fn check(&self) {
        let asked = self.asked.requests.lock().unwrap().clone();
        for (id, entries) in self.timelines().await {
            super::check_timeline(&entries);
            invariants::check_requests(&entries, asked.get(&id).map_or(&[], Vec::as_slice));
        }
    }
}

/// Keeps each session's requests, as they are before any other hook, except those for a summary.
#[derive(Clone)]
struct Asked {
    store: MemoryStore,
    requests: Arc<Mutex<BTreeMap<SessionId, Requests>>>,
}

/// Each with the session's head at the time.
type Requests = Vec<(Seq, ModelRequest)>;

#[async_trait]
impl Hook for Asked {
    async fn around_model(&self, scope: &Scope, request: ModelRequest, next: NextModel<'_>) -> Result<ModelReply> {
        let row = self.store.list(List::one(scope.session().clone())).await.unwrap().pop();
        if let Some(row) = row.filter(|_| !is_for_summary(&request)) {
            self.requests.lock().unwrap().entry(row.session).or_default().push((row.head, request.clone()));
        }
        next.run(request).await
    }
}
