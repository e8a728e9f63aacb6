//! A page of the transcript, and a whole turn, in a young and an old session.

use benches::{
    Outcome, Timings,
    workload::{self, PROFILE},
};
use buffaly_core::Runtime;
use buffaly_sqlite::SqliteStore;

use super::{Protocol, read_until, request, send, serve};
use crate::number;

const YOUNG: usize = 100;
const RUNS: usize = 101;

pub(super) async fn run() -> Outcome {
    let (folder, old) = (tempfile::tempdir()?, number("--turns", 20_000)?);
    let builder = Runtime::builder(SqliteStore::open(folder.path().join("agents.db")).await?);
    let profile = workload::profile().context_tokens(32_000);
    let runtime = builder.provider(workload::Model::new(workload::one_call)).profile(profile).start().await?;
    let (address, mut sessions) = (serve(runtime.clone()).await?, Vec::new());
    for (user, turns) in [("young", YOUNG), ("old", old)] {
        let session = runtime.session(format!("user:{user}:chat"), PROFILE).await?;
        for _ in 0..turns {
            workload::turn(&*session).await?;
        }
        sessions.push((user, session, <[Timings; 6]>::default()));
    }
    for run in 0..RUNS {
        for (user, session, [page, plain, messages, turn, ai_sdk, ag_ui]) in &mut sessions {
            let get = async |path| read_until(&mut request(address, user, path, None).await?, "older").await;
            let say = async |protocol, end| {
                read_until(&mut send(address, protocol, user, &format!("{end}{run}")).await?, end).await
            };
            page.time(session.transcript(None, 100)).await?;
            plain.time(get("/transcript?session=chat")).await?;
            messages.time(get("/ai-sdk/chat/messages")).await?;
            turn.time(workload::turn(&**session)).await?;
            ai_sdk.time(say(Protocol::AiSdk, "finishReason")).await?;
            ag_ui.time(say(Protocol::AgUi, "RUN_FINISHED")).await?;
        }
    }
    println!("median of {RUNS} after {YOUNG} turns, and the same after {old} against that");
    let names = [
        "100 items, library",
        "100 items, /transcript",
        "100 items, AI SDK",
        "a turn, library",
        "a turn, AI SDK",
        "a turn, AG-UI",
    ];
    for ((name, young), old) in names.iter().zip(&sessions[0].2).zip(&sessions[1].2) {
        println!("  {name}: {}; {}", young.show(50), old.over(young, 50));
    }
    runtime.shutdown().await;
    Ok(())
}
