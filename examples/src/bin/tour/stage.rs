//! The tour's session: sending to it, and showing its timeline as that grows.

use std::{pin::pin, sync::Arc};

use buffaly_core::{Decision, Event, Runtime, Seq, Serve, Session, Status, entry::Entry};

use crate::{
    Result,
    agent::{Agent, PROFILE},
    screen,
    script::{Line, Script},
};

const KEY: &str = "release day";

pub(crate) struct Stage {
    pub(crate) agent: Agent,
    pub(crate) script: Script,
    pub(crate) session: Arc<dyn Session>,
    runtime: Runtime,
    /// The first entry that has not been shown.
    next: Seq,
}

impl Stage {
    /// At first this process only sends and watches.
    pub(crate) async fn open(agent: Agent, script: Script) -> Result<Self> {
        let runtime = agent.start(Serve::Nothing).await?;
        Ok(Self { session: runtime.session(KEY, PROFILE).await?, runtime, agent, script, next: Seq::FIRST })
    }

    /// From now on it also runs the session.
    pub(crate) async fn take_over(&mut self) -> Result {
        self.runtime.shutdown().await;
        self.runtime = self.agent.start(Serve::All).await?;
        self.session = self.runtime.session(KEY, PROFILE).await?;
        Ok(())
    }

    /// Sends a message, and shows all that comes of it. A real model has no use for the lines.
    pub(crate) async fn say(&mut self, message: &str, lines: Vec<Line>) -> Result<Vec<Entry>> {
        self.script.cue(lines);
        self.session.submit(message).await?;
        self.settle().await
    }

    /// Shows the timeline until the session and its companions are idle, and denies what asks for approval.
    pub(crate) async fn settle(&mut self) -> Result<Vec<Entry>> {
        let (runtime, mut entries) = (self.runtime.clone(), Vec::new());
        loop {
            let (idle, shown) = self.show(runtime.until_idle()).await?;
            idle?;
            entries.extend(shown);
            let Some(call) = self.session.status().await?.approvals.pop() else { return Ok(entries) };
            self.session.decide(call.id, Decision::deny().by("you").because("See first whether it worked.")).await?;
        }
    }

    /// Shows the timeline until some work ends. Gives its result, and the entries that were shown.
    pub(crate) async fn show<T>(&mut self, work: impl Future<Output = T>) -> Result<(T, Vec<Entry>)> {
        let (mut work, mut events, first) = (pin!(work), self.session.events(self.next), self.next);
        let result = loop {
            tokio::select! {
                result = &mut work => break result,
                Some(event) = events.next() => if let Event::Entry { entry, .. } = event? {
                    self.print(&entry).await;
                },
            }
        };
        let entries = self.session.timeline().range(first..).await?;
        for entry in &entries {
            self.print(entry).await;
        }
        Ok((result, entries))
    }

    async fn print(&mut self, entry: &Entry) {
        if entry.seq == self.next {
            self.next = entry.seq.next();
            screen::entry(entry).await;
        }
    }

    pub(crate) async fn close(self) -> Result<Status> {
        self.runtime.shutdown().await;
        Ok(self.session.status().await?)
    }
}
