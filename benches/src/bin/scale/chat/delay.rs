//! The time from a provider's delta to its reader.

use std::{
    net::SocketAddr,
    sync::LazyLock,
    time::{Duration, Instant},
};

use benches::{
    Outcome, POSTGRES_VARIABLE,
    workload::{self, PROFILE},
};
use buffaly_core::{
    Result, Runtime, RuntimeBuilder, Serve, async_trait,
    chat::Update,
    model::{Deltas, ModelReply, ModelRequest, Provider},
    store::Store,
};
use buffaly_postgres::PostgresStore;
use buffaly_sqlite::SqliteStore;
use futures::future::try_join_all;

use super::{Protocol, send, serve};
use crate::number;

/// A reply has this many deltas, this far apart.
const DELTAS: usize = 200;
const PACE: Duration = Duration::from_millis(10);
const ROUNDS: usize = 3;

static START: LazyLock<Instant> = LazyLock::new(Instant::now);

/// Each of its deltas says when it was sent, as `@microseconds`.
struct Stamping;

#[async_trait]
impl Provider for Stamping {
    fn name(&self) -> &str {
        "bench"
    }

    async fn respond(&self, _: ModelRequest, deltas: Deltas) -> Result<ModelReply> {
        // The reader connects meanwhile, and the replies fall out of step.
        tokio::time::sleep(Duration::from_micros(fastrand::u64(300_000..400_000))).await;
        let mut text = String::new();
        for _ in 0..DELTAS {
            let stamp = format!("@{} ", START.elapsed().as_micros());
            deltas.text(&stamp);
            text += &stamp;
            tokio::time::sleep(PACE).await;
        }
        Ok(ModelReply::text(text))
    }
}

/// In milliseconds.
fn delays_in(text: &str) -> impl Iterator<Item = f64> {
    let now = START.elapsed().as_secs_f64() * 1e3;
    text.split('@').skip(1).filter_map(move |rest| Some(now - rest.split(' ').next()?.parse::<f64>().ok()? / 1e3))
}

fn worker(store: impl Store) -> RuntimeBuilder {
    Runtime::builder(store).provider(Stamping).profile(workload::profile())
}

pub(super) async fn run() -> Outcome {
    let (folder, replies) = (tempfile::tempdir()?, number("--replies", 50)?);
    let runtime = worker(SqliteStore::open(folder.path().join("agents.db")).await?).start().await?;
    let address = serve(runtime.clone()).await?;
    let mut cases = vec![
        ("the library".to_owned(), None, Vec::new()),
        ("AI SDK".to_owned(), Some((address, Protocol::AiSdk)), Vec::new()),
        ("AG-UI".to_owned(), Some((address, Protocol::AgUi)), Vec::new()),
    ];
    let (mut workers, schema) = (vec![runtime.clone()], format!("bench_{:016x}", fastrand::u64(..)));
    let database = std::env::var(POSTGRES_VARIABLE).ok();
    if let Some(database) = &database {
        let connect = || PostgresStore::builder(database).schema(&schema).connect();
        let (near, far) = (connect().await?, connect().await?);
        workers.push(worker(far.clone()).relay(far.relay().await?).start().await?);
        let front = Runtime::builder(near.clone()).serve(Serve::Nothing).relay(near.relay().await?).start().await?;
        cases.push((
            "AI SDK, over PostgreSQL's relay".to_owned(),
            Some((serve(front).await?, Protocol::AiSdk)),
            Vec::new(),
        ));
    }
    for round in 0..ROUNDS {
        for (case, (_, way, delays)) in cases.iter_mut().enumerate() {
            let readers =
                (0..replies).map(|reply| tokio::spawn(read(runtime.clone(), *way, format!("{round}-{case}-{reply}"))));
            for read in try_join_all(readers).await? {
                delays.extend(read?);
            }
        }
    }
    println!("a delta's delay in ms, with {replies} replies at once of {DELTAS} deltas each, {ROUNDS} times by turns");
    let mut library = None;
    for (name, _, mut delays) in cases {
        delays.sort_by(f64::total_cmp);
        let [median, p99] = [50, 99].map(|percent| delays[delays.len() * percent / 100]);
        println!("  {name}: median {median:.3}, p99 {p99:.3}; {:+.3} at p99", p99 - *library.get_or_insert(p99));
    }
    for worker in workers {
        worker.shutdown().await;
    }
    if let Some(database) = database {
        let (client, connection) = tokio_postgres::connect(&database, tokio_postgres::NoTls).await?;
        tokio::spawn(connection);
        client.batch_execute(&format!("DROP SCHEMA {schema} CASCADE")).await?;
    }
    Ok(())
}

async fn read(runtime: Runtime, way: Option<(SocketAddr, Protocol)>, user: String) -> Outcome<Vec<f64>> {
    let mut delays = Vec::new();
    if let Some((address, protocol)) = way {
        let mut response = send(address, protocol, &user, "m").await?;
        while let Some(line) = response.next_line().await? {
            delays.extend(delays_in(&line));
        }
    } else {
        let session = runtime.session(user, PROFILE).await?;
        let mut updates = session.follow(&session.submit("Hello.").await?).await?;
        while let Some(update) = updates.next().await.transpose()? {
            if let Update::Delta { delta, .. } = update {
                delays.extend(delays_in(delta.content()));
            }
        }
    }
    if delays.len() == DELTAS {
        Ok(delays)
    } else {
        Err(format!("a reader got {} of {DELTAS} deltas", delays.len()).into())
    }
}
