//! The course of a run: processes come and go under the host's requests, and then faults stop.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use buffaly_core::{
    ErrorKind, Profile, Runtime, Seq, Serve, SessionId, SessionState,
    store::{List, StoreReader},
};
use tokio::{
    task::JoinSet,
    time::{Instant, sleep, timeout},
};

use super::{
    agents::{self, LEAD},
    checks,
    connection::Connection,
    host::{Host, SCHEDULE, roots, tolerate},
    model,
    witness::{self, Witness},
    world::{LEASE, POLL, World, at_once},
};
use crate::support::MINUTE;

const REQUESTS: usize = 40;
/// How long work may go on once faults have stopped.
const PATIENCE: Duration = MINUTE.saturating_mul(10);

/// Dropping it is a crash.
struct Process {
    connection: Connection,
    host: Host,
    serve: Serve,
    requests: JoinSet<()>,
    /// Its subscriber to the first root, and the position that this has reached.
    _subscriber: JoinSet<()>,
    seen: Arc<AtomicU64>,
}

impl Process {
    async fn start(world: &Arc<World>, profiles: &[Profile; 2], serve: Serve) -> Self {
        let connection = Connection::new(world);
        let mut builder = Runtime::builder(connection.clone()).serve(serve).lease(LEASE).poll_interval(POLL);
        if serve != Serve::Nothing {
            builder = profiles.iter().cloned().fold(builder, |builder, profile| builder.profile(profile));
        }
        if world.weather.is_customized {
            let world = Arc::clone(world);
            builder = builder.customize(move |_, profile| {
                let (delay, fails) = (world.dice.pick(&[0, 0, 10, 200]), world.strikes(8));
                async move {
                    tokio::time::sleep(Duration::from_millis(delay)).await;
                    let down = buffaly_core::Error::new(buffaly_core::ErrorKind::Unavailable, "the settings are down");
                    if fails { Err(down) } else { Ok(profile) }
                }
            });
        }
        builder = builder.provider(model::provider(world)).hook(Witness(connection.clone()));
        builder = builder.clock(world.clock(world.dice.up_to(POLL)));
        let runtime = builder.concurrency(world.dice.pick(&[1, 2, 100, 100])).start().await.unwrap();

        let [root, _] = roots();
        let seen = Arc::new(AtomicU64::new(world.head(&root).0.saturating_sub(world.dice.below(20))));
        let (mut subscriber, own) = (JoinSet::new(), (connection.clone(), runtime.clone(), Arc::clone(&seen)));
        subscriber.spawn(async move {
            let (connection, runtime, seen) = own;
            let session = loop {
                match tolerate(runtime.session(root.clone(), LEAD).await) {
                    Some(session) => break session,
                    None => sleep(POLL).await,
                }
            };
            let from = Seq(seen.load(Ordering::Relaxed)).next();
            witness::subscribe(connection, session, from, |seq| seen.store(seq.0, Ordering::Relaxed)).await;
        });
        let host = Host { world: Arc::clone(world), runtime };
        Self { connection, host, serve, requests: JoinSet::new(), _subscriber: subscriber, seen }
    }

    /// Some callers lose patience, and drop their future wherever it is.
    fn request(&mut self) {
        let (host, world) = (self.host.clone(), &self.host.world);
        let patience = world.strikes(8).then(|| world.dice.up_to(world.weather.latency * 20));
        patience.inspect(|patience| _ = world.trouble_for(*patience));
        self.requests.spawn(async move {
            match timeout(patience.unwrap_or(Duration::MAX), host.improvise()).await {
                Ok(result) => _ = tolerate(result),
                Err(_) => host.world.count("request dropped"),
            }
        });
    }

    fn shut_down(&mut self) {
        let (connection, runtime) = (self.connection.clone(), self.host.runtime.clone());
        let grace = connection.world.dice.up_to(LEASE);
        connection.world.count("shutdown");
        // It has two seconds more to let go of its leases.
        connection.world.trouble_for(grace + Duration::from_secs(2));
        self.requests.spawn(async move {
            runtime.shutdown_within(grace).await;
            connection.die();
        });
    }

    fn is_busy(&mut self) -> bool {
        while self.requests.try_join_next().is_some() {}
        !self.requests.is_empty()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.connection.die();
    }
}

struct Cluster {
    world: Arc<World>,
    profiles: [Profile; 2],
    processes: Vec<Process>,
}

pub(super) async fn play(world: &Arc<World>) {
    let mut cluster = Cluster { world: Arc::clone(world), profiles: agents::profiles(&world.dice), processes: vec![] };
    for serve in [Serve::All, Serve::All, world.dice.pick(&[Serve::All, Serve::Opened, Serve::Nothing])] {
        cluster.processes.push(Process::start(world, &cluster.profiles, serve).await);
    }
    cluster.storm().await;
    world.calm_down();
    cluster.come_to_rest().await;
    cluster.let_subscribers_catch_up().await;
    checks::at_rest(world).await;
}

impl Cluster {
    async fn storm(&mut self) {
        let world = Arc::clone(&self.world);
        let (dice, weather) = (&world.dice, &world.weather);
        for _ in 0..REQUESTS {
            self.restart_the_dead().await;
            self.processes[dice.index(3)].request();
            sleep(dice.up_to(dice.pick(&[weather.latency, POLL / 2, LEASE]))).await;

            let victim = &mut self.processes[dice.index(3)];
            if world.strikes(weather.crashes / 3) {
                world.count("crash");
                victim.connection.die();
            } else if world.strikes(weather.crashes / 3) {
                victim.shut_down();
            } else if world.strikes(weather.stalls / 3) {
                victim.connection.freeze();
            } else if world.strikes(weather.outages) {
                let (kind, time) =
                    (dice.pick(&[ErrorKind::Unavailable, ErrorKind::StorageFull]), dice.up_to(2 * LEASE));
                // The store is down, or only the way there from some processes.
                self.processes[dice.index(3)..].iter().for_each(|process| process.connection.break_down(kind, time));
            }
            if dice.one_in(REQUESTS as u64) {
                checks::snapshots(&world).await;
            }
        }
    }

    async fn restart_the_dead(&mut self) {
        for process in self.processes.iter_mut().filter(|process| process.connection.is_dead()) {
            *process = Process::start(&self.world, &self.profiles, process.serve).await;
        }
    }

    /// The host does only what a session says that it waits for, since any mail would wake one that is stranded.
    async fn come_to_rest(&mut self) {
        let (world, deadline) = (Arc::clone(&self.world), Instant::now() + PATIENCE);
        loop {
            sleep(POLL).await;
            self.restart_the_dead().await;
            let (states, active) = (self.states(false), self.states(true));
            let is_busy = self.processes.iter_mut().any(Process::is_busy);
            if Instant::now() > deadline {
                let is_held = active.iter().any(|(_, state)| *state == SessionState::Waiting);
                let check = if is_held { "waiting holds no lease" } else { "all work ends" };
                let requests = if is_busy { "a request has not returned" } else { "every request has returned" };
                panic!("[{check}] of {states:?}, {active:?} are held or due; {requests}");
            }
            let process = &mut self.processes[world.dice.index(3)];
            if !world.is_untroubled() || !active.is_empty() {
                continue;
            }
            let host = process.host.clone();
            if states.iter().any(|(_, state)| *state != SessionState::Idle) {
                process.requests.spawn(async move { _ = tolerate(unblock(&host, states).await) });
            } else if let Some(root) = roots().into_iter().find(|root| world.stored(root, checks::has_a_schedule)) {
                process.requests.spawn(async move {
                    tolerate(async { host.runtime.find(root).await?.unschedule(SCHEDULE).await }.await);
                });
            } else if !is_busy {
                return;
            }
        }
    }

    /// Of all sessions, or of those that are held or due.
    fn states(&self, active: bool) -> Vec<(SessionId, SessionState)> {
        let mut request = List::new(usize::MAX);
        request.active = active;
        let listed = at_once(StoreReader::new(self.world.memory.clone()).list(request)).unwrap();
        listed.into_iter().map(|listed| (listed.session, listed.info.unwrap().state)).collect()
    }

    async fn let_subscribers_catch_up(&self) {
        sleep(4 * POLL).await;
        let head = self.world.head(&roots()[0]).0;
        for process in &self.processes {
            assert_eq!(process.seen.load(Ordering::Relaxed), head, "[events once and in order] a subscriber is behind");
        }
    }
}

async fn unblock(host: &Host, states: Vec<(SessionId, SessionState)>) -> buffaly_core::Result<()> {
    for (id, state) in states {
        let session = host.runtime.find(id.clone()).await?;
        if roots().contains(&id) {
            host.decide_calls(&session).await?;
        }
        match state {
            SessionState::Stopped | SessionState::Halted | SessionState::Archived => session.resume().await?,
            SessionState::Waiting => host.complete_calls(&session).await?,
            _ => {}
        }
    }
    Ok(())
}
