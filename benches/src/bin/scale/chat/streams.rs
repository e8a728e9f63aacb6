//! The memory of open streams, each in the middle of a reply of its own session.

use std::{net::SocketAddr, time::Duration};

use benches::{
    Outcome, prose, resident_memory,
    workload::{self, PROFILE},
};
use buffaly_core::{
    Message, Result, Runtime, async_trait,
    model::{Deltas, ModelReply, ModelRequest, Provider},
};
use buffaly_sqlite::SqliteStore;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::watch;

use super::{Protocol, read_until, send, serve};
use crate::{
    number,
    process::{Process, barrier, report},
};

pub(crate) const HOST: &str = "chat-host";
const AT_ONCE: usize = 64;

/// It says 2 KB, and the rest when it is let.
struct Pausing {
    paused: watch::Sender<usize>,
    may_end: watch::Receiver<bool>,
}

#[async_trait]
impl Provider for Pausing {
    fn name(&self) -> &str {
        "bench"
    }

    async fn respond(&self, _: ModelRequest, deltas: Deltas) -> Result<ModelReply> {
        let start = format!("{} PAUSE", prose(2000));
        deltas.text(&start);
        self.paused.send_modify(|count| *count += 1);
        let _ = self.may_end.clone().wait_for(|may_end| *may_end).await;
        deltas.text(" END");
        Ok(ModelReply::text(start + " END"))
    }
}

fn streams() -> Outcome<usize> {
    number("--streams", 5000)
}

pub(super) async fn run() -> Outcome {
    let count = streams()?;
    println!("{count} open streams, each in a reply of 2 KB");
    for protocol in [Protocol::AiSdk, Protocol::AgUi] {
        let mut host = Process::of_role(HOST, &[])?;
        let (address, [idle, before]): (SocketAddr, [u64; 2]) = host.read()?;
        // The message has been sent already, so this joins its turn.
        let open = async |user: usize| -> Outcome<_> {
            let mut response = send(address, protocol, &user.to_string(), "m").await?;
            read_until(&mut response, "PAUSE").await.map(|()| response)
        };
        let mut responses: Vec<_> = stream::iter(0..count).map(open).buffer_unordered(AT_ONCE).try_collect().await?;
        host.read::<()>()?;
        host.release()?;
        let after: u64 = host.read()?;
        for response in &mut responses {
            read_until(response, " END").await?;
        }
        let each = |more: u64, less: u64| (more as f64 - less as f64) / count as f64 / 1e3;
        println!(
            "  {protocol:?}: {:.1} KB a stream, beside {:.1} KB for its turn; all answered",
            each(after, before),
            each(before, idle)
        );
    }
    Ok(())
}

pub(crate) async fn host() -> Outcome {
    let (folder, count) = (tempfile::tempdir()?, streams()?);
    let ((paused, mut pauses), (ending, may_end)) = (watch::channel(0), watch::channel(false));
    let builder = Runtime::builder(SqliteStore::open(folder.path().join("agents.db")).await?);
    let runtime = builder.provider(Pausing { paused, may_end }).profile(workload::profile()).start().await?;
    let (address, idle) = (serve(runtime.clone()).await?, resident_memory()?);
    let begin = async |user: usize| {
        runtime.session(format!("user:{user}:chat"), PROFILE).await?.submit(Message::new("Hello.").key("m")).await
    };
    stream::iter(0..count).map(begin).buffer_unordered(AT_ONCE).try_for_each(async |_| Ok(())).await?;
    pauses.wait_for(|paused| *paused == count).await?;
    report(&(address, [idle, resident_memory()?]))?;
    barrier()?;
    tokio::time::sleep(Duration::from_secs(1)).await;
    report(&resident_memory()?)?;
    ending.send(true)?;
    barrier()
}
