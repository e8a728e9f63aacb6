//! A turn's latency with the watcher, both critics and the indexer, against that with none.
//!
//! Two sessions take turns with no pause, so each turn runs beside the reviews of the one before.

use std::{
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use benches::{
    Outcome, Timings,
    corpus::Clustered,
    workload::{self, Model, PROFILE, call},
};
use buffaly_companions::{ActionCritic, Level2, Memory};
use buffaly_core::{
    Profile, Runtime, Session,
    companion::Finding,
    model::{ModelReply, ModelRequest},
};
use buffaly_semdb::{Progress, SemDb, SqliteIndex};
use buffaly_sqlite::SqliteStore;
use serde_json::json;

use crate::number;

const MODEL_TIME: Duration = Duration::from_millis(50);
/// The two setups alternate, so that a change in the machine's load falls on both.
const ROUNDS: usize = 2;

pub(crate) async fn run() -> Outcome {
    let turns_each = number("--turns", 100)?.div_ceil(2 * ROUNDS);
    let ([mut alone, mut attended], mut reviews) = (<[Timings; 2]>::default(), 0);
    for _ in 0..ROUNDS {
        let folder = tempfile::tempdir()?;
        let runtime = start(SqliteStore::open(folder.path().join("alone.db")).await?, workload::profile()).await?;
        converse(&runtime, turns_each, &mut alone).await?;
        runtime.shutdown().await;
        reviews += with_companions(folder.path(), turns_each, &mut attended).await?;
    }
    println!("{} turns each way, of two requests of {MODEL_TIME:?}; {reviews} reviews", 2 * ROUNDS * turns_each);
    for (name, percent) in [("median", 50), ("p95", 95)] {
        let [alone, attended] = [&alone, &attended].map(|timings| timings.clock(percent));
        println!("latency, {name}: alone {alone:.1} ms, with all four {attended:.1} ms; {:.3} times", attended / alone);
    }
    println!(
        "processor, median for a turn: alone {:.2} ms, with all four {:.2} ms",
        alone.processor(50),
        attended.processor(50)
    );
    Ok(())
}

/// Each agent's part. The companions find nothing wrong, and nothing to learn.
fn reply(request: &ModelRequest) -> ModelReply {
    let answer = match request.options.output_schema.as_ref().map(|schema| &schema["properties"]) {
        Some(fields) if fields["facts"].is_object() => json!({"facts": []}),
        Some(fields) if fields["check"].is_object() => json!({"check": "As asked.", "verdict": "ok"}),
        Some(_) => json!({"verdict": "yes"}),
        None if workload::has_result(request) => return ModelReply::text(benches::prose(200)),
        None => return call("lookup", json!({"key": benches::prose(8)})),
    };
    ModelReply::text(answer.to_string())
}

async fn start(store: SqliteStore, profile: Profile) -> Outcome<Runtime> {
    Ok(Runtime::builder(store).provider(Model::new(reply).taking(MODEL_TIME)).profile(profile).start().await?)
}

/// Gives the number of reviews, and fails unless every companion judged every turn.
async fn with_companions(folder: &Path, turns_each: usize, timings: &mut Timings) -> Outcome<usize> {
    let (store, has_embedded) =
        (SqliteStore::open(folder.join("attended.db")).await?, Arc::new(AtomicBool::new(false)));
    let note = {
        let has_embedded = Arc::clone(&has_embedded);
        move |progress| _ = has_embedded.fetch_or(matches!(progress, Progress::Embedding { done: 1.., .. }), Relaxed)
    };
    let index = SqliteIndex::new(folder.join("search.db"));
    let _indexer = SemDb::builder(store.clone(), index).embedder(Clustered).on_progress(note).start();
    let profile =
        workload::profile().companion(Level2::new()).companion(ActionCritic::new()).companion(Memory::new().critic());
    let runtime = start(store, profile).await?;
    let sessions = converse(&runtime, turns_each, timings).await?;
    if !has_embedded.load(Relaxed) {
        return Err("the indexer did not run during the turns; raise --turns".into());
    }
    runtime.until_idle().await?;
    let mut reviews = 0;
    for session in &sessions {
        for companion in session.status().await?.companions {
            for record in runtime.find(companion.key.as_str()).await?.timeline().ledger().await? {
                if !matches!(record.review.finding, Finding::Seen | Finding::Verdict(_)) {
                    return Err(format!("{} did not review a turn: {:?}", companion.name, record.review).into());
                }
                reviews += 1;
            }
        }
    }
    runtime.shutdown().await;
    match sessions.len() * turns_each * 3 {
        due if due == reviews => Ok(reviews),
        due => Err(format!("{reviews} of {due} reviews were made").into()),
    }
}

async fn converse(runtime: &Runtime, turns_each: usize, timings: &mut Timings) -> Outcome<[Arc<dyn Session>; 2]> {
    let sessions = [runtime.session("a", PROFILE).await?, runtime.session("b", PROFILE).await?];
    for session in sessions.iter().cycle().take(2 * turns_each) {
        // The watcher declines a turn that a newer message has overtaken. Only a busy machine waits here.
        let mut paused = 0;
        while session.status().await?.companions.iter().any(|one| one.name == Level2::NAME && !one.up_to_date) {
            tokio::time::sleep(Duration::from_millis(1)).await;
            paused += 1;
        }
        if paused > 0 {
            println!("a turn was held back for about {paused} ms, untimed, until the watcher had caught up");
        }
        timings.time(workload::turn(&**session)).await?;
    }
    Ok(sessions)
}
