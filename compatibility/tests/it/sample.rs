//! A folder of samples, and what must hold of any store that has its sessions.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use buffaly_actions::Discovery;
use buffaly_companions::{
    Level2,
    action::{Ledger, Verdict},
    memory::Ontology,
};
use buffaly_core::{
    Attachment, Message, Result, Runtime, Serve, Session, SessionId, SessionState, Tenant, Timestamp, TurnKey,
    entry::{Body, CallFinished, CallStatus},
    layers::TaskStatus,
    store::{Charge, Counts, Labels, List, Store, SumUsage, Total},
    testing::Clock,
};
use serde::Deserialize;
use serde_json::Value;

use crate::host::{ACTION, FACT, GIF, Host};

pub(crate) const FORMATS: usize = NEW_KINDS.len();
/// The kinds of entry that each format added.
const NEW_KINDS: [&str; 5] = [
    FIRST_KINDS,
    "context.added",
    "call.held session.bound session.paused session.unpaused turn.cancelled",
    "child.dismissed conversation.rewound profile.failed profile.mended session.moved",
    "approval.covered approval.revoked",
];
const FIRST_KINDS: &str = "
    announcement approval.decided approval.raised approval.requested approval.settled artifact.saved budget.set
    call.finished call.nested call.parked call.started child.answered child.assigned child.removed compaction.due
    companion.attached companion.detached definition.written entry.excluded entry.redacted epoch.started event.received
    file.written guidance.escalated guidance.sent guidance.stale imported input input.queued input.withdrawn
    mail.delivered model.selected notice plan.written reply reply.failed review.recorded schedule.fired schedule.removed
    schedule.set scratch.written session.archived session.created session.forked session.halted session.resumed
    session.stopped task.written turn.completed turn.recovered turn.started";

pub(crate) fn kinds_of_format(format: usize) -> BTreeSet<&'static str> {
    NEW_KINDS[..format].iter().flat_map(|kinds| kinds.split_whitespace()).collect()
}

pub(crate) struct Sample {
    folder: PathBuf,
    /// Each holds a session or a team.
    files: Vec<String>,
    /// Read with no help from the library, so they say what its answers must be.
    pub(crate) exports: Vec<Export>,
}

pub(crate) struct Export {
    session: SessionId,
    pub(crate) records: Vec<Record>,
}

#[derive(Deserialize)]
pub(crate) struct Record {
    seq: u64,
    turn: Option<TurnKey>,
    kind: String,
    at: Timestamp,
    body: String,
}

impl Sample {
    pub(crate) fn of_format(format: usize) -> Self {
        Self::in_folder(&Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("format-{format}")))
    }

    pub(crate) fn kinds(&self) -> BTreeSet<&str> {
        self.exports.iter().flat_map(|export| &export.records).map(|record| &*record.kind).collect()
    }

    pub(crate) fn in_folder(folder: &Path) -> Self {
        let read = |file: std::io::Result<fs::DirEntry>| fs::read_to_string(file.unwrap().path()).unwrap();
        let files: Vec<_> = fs::read_dir(folder.join("exports")).unwrap().map(read).collect();
        let mut exports: Vec<Export> = Vec::new();
        for line in files.iter().flat_map(|file| file.lines()).map(|line| serde_json::from_str::<Value>(line).unwrap())
        {
            if let Some(header) = line.get("buffaly_session") {
                exports
                    .push(Export { session: SessionId::deserialize(&header["session"]).unwrap(), records: Vec::new() });
            } else if let Some(record) = line.get("record") {
                exports.last_mut().unwrap().records.push(Record::deserialize(record).unwrap());
            }
        }
        Self { folder: folder.to_owned(), files, exports }
    }

    pub(crate) fn text(&self, name: &str) -> String {
        fs::read_to_string(self.folder.join(name)).unwrap()
    }

    /// A copy of one of its databases, to write to.
    pub(crate) fn copy(&self, name: &str, into: &Path) -> PathBuf {
        let copy = into.join(format!("copy-of-{name}"));
        fs::copy(self.folder.join(name), &copy).unwrap();
        copy
    }

    pub(crate) async fn restore(&self, store: impl Store) -> Result<()> {
        let runtime = Runtime::builder(store).serve(Serve::Nothing).start().await?;
        let mut restored = Vec::new();
        for file in &self.files {
            restored.push(runtime.restore(file.as_bytes(), |same| same).await?);
        }
        for session in restored {
            if session.status().await?.halted.is_some_and(|halt| halt.message.contains("restored")) {
                session.resume().await?;
            }
        }
        runtime.shutdown().await;
        Ok(())
    }

    /// Checks that the store has all of the sample, and then finishes the work that was left in it.
    pub(crate) async fn continues(&self, store: impl Store + Clone) -> Result<()> {
        let exported: BTreeSet<_> = self.exports.iter().map(|export| export.session.clone()).collect();
        assert_eq!(sessions(&store).await?, exported);
        has_a_ledger(&store).await?;
        let host = Host::new();
        // The story ended minutes before this, so no wait for a child has run out.
        let clock = Clock::simulated_from("2026-01-03T12:05:00Z".parse()?);
        let runtime = host.runtime(store.clone()).clock(clock).start().await?;
        for export in &self.exports {
            is_whole(export, &*runtime.find(&export.session).await?).await?;
        }
        has_its_layers(&*runtime.find("Client B").await?).await?;
        has_its_lessons(&runtime).await?;
        finishes_its_work(&runtime, &host).await?;
        if self.kinds().contains("conversation.rewound") {
            finishes_its_chat(&*runtime.find("Page").await?).await?;
        }
        if self.kinds().contains("approval.covered") {
            keeps_its_standing_approval(&*runtime.find("Trusted").await?).await?;
        }
        let limited = exported.iter().find(|session| session.key.as_str() == "Limited");
        if let Some(session) = limited {
            assert!(runtime.find(session).await?.status().await?.retry.is_some_and(|retry| retry.parked));
        }
        runtime.shutdown().await;
        let later = host.runtime(store).start().await?;
        if let Some(session) = limited {
            // The store wakes it by its own clock, so a new message does that here.
            let session = later.find(session).await?;
            session.send("Good day.").await?;
            let parked = buffaly_core::Message::new("Go on.").key("parked").steer();
            assert_eq!(session.send(parked).await?.text, "Done.");
        }
        keeps_its_schedule(&later).await
    }
}

pub(crate) async fn sessions(store: &impl Store) -> Result<BTreeSet<SessionId>> {
    Ok(store.list(List::new(100)).await?.into_iter().map(|row| row.session).collect())
}

/// Samples before format 4 were written without a ledger, which their migration adds.
async fn has_a_ledger(store: &impl Store) -> Result<()> {
    let (tenant, counts) = (Tenant::new("ledger")?, Counts::from_array([1; 10]));
    store.add_charges(vec![Charge::new(tenant.clone(), Timestamp::now(), Labels::default(), counts)]).await?;
    assert_eq!(
        store.usage(SumUsage::new(Some(tenant.clone()))).await?,
        [Total::new(tenant.clone(), Labels::default(), counts)]
    );
    store.purge_charges(&tenant).await
}

async fn is_whole(export: &Export, session: &dyn Session) -> Result<()> {
    let entries = session.timeline().range(..).await?;
    assert!(entries.len() >= export.records.len(), "{} has lost entries", export.session);
    for (entry, record) in entries.iter().zip(&export.records) {
        assert_eq!(
            (entry.seq.0, entry.turn, entry.kind(), entry.at),
            (record.seq, record.turn, &*record.kind, record.at)
        );
        assert!(!matches!(entry.body, Body::Unknown(_)), "{} is no longer known", record.kind);
        let (read, mut stored) = (serde_json::json!(entry), serde_json::from_str::<Value>(&record.body).unwrap());
        for (pointer, _) in
            stored.as_object_mut().unwrap().remove("$values").iter().flat_map(Value::as_object).flatten()
        {
            let (whole, preview) = (read.pointer(pointer).unwrap(), stored.pointer_mut(pointer).unwrap());
            assert!(whole.to_string().len() > preview.to_string().len(), "{pointer} of entry {} is cut", record.seq);
            *preview = whole.clone();
        }
        assert!(holds(&read, &stored), "{}: {stored} was read as {read}", export.session);
    }
    for epoch in 1..=session.status().await?.epoch {
        session.messages(epoch).await?;
    }
    Ok(())
}

/// A later release may add fields, and guidance is shown after its label.
fn holds(read: &Value, stored: &Value) -> bool {
    match (read, stored) {
        (_, Value::Object(fields)) => fields.iter().all(|(name, field)| holds(&read[name], field)),
        (Value::Array(read), Value::Array(items)) => {
            read.len() == items.len() && read.iter().zip(items).all(|(read, item)| holds(read, item))
        }
        (Value::String(read), Value::String(text)) => read == text || read.ends_with(&format!("] {text}")),
        _ => read == stored,
    }
}

async fn results(session: &dyn Session, tool: &str) -> Result<Vec<CallFinished>> {
    let bodies = session.timeline().range(..).await?.into_iter().map(|entry| entry.body);
    let finished = bodies.filter_map(|body| if let Body::CallFinished(result) = body { Some(result) } else { None });
    Ok(finished.filter(|result| result.tool == tool).collect())
}

async fn has_its_layers(session: &dyn Session) -> Result<()> {
    let layers = session.layers();
    assert_eq!(layers.plan().read().await?.value.steps[0].text, "Trace the tea");
    assert_eq!(layers.scratch().read().await?.value.trim(), "The carrier is slow.");
    assert_eq!(layers.file("rules.md").await?.value, "Refund within a week.");
    assert_eq!(layers.artifact("label.gif").await?.value, GIF);
    let tasks: Vec<_> = layers.tasks().await?.iter().map(|task| task.status).collect();
    assert_eq!(tasks, [TaskStatus::Open, TaskStatus::Closed]);
    let manifest = results(session, "manifest").await?.remove(0);
    assert_eq!(session.timeline().output(&manifest).await?, "one crate of tea\n".repeat(4000));
    assert_eq!(manifest.attachments[0].data(), GIF);
    Ok(())
}

async fn has_its_lessons(runtime: &Runtime) -> Result<()> {
    let (lessons, newcomer) = (runtime.find("Lessons").await?, runtime.session("Newcomer", "desk").await?);
    let action = Discovery::new().of_session(runtime, &*lessons).await?.read("ToTraceTwoOrders").await?.unwrap();
    assert_eq!((action.source.trim(), &*action.provenance.rationale), (ACTION, "Orders come in pairs."));
    let verdicts: Vec<_> = Ledger::read(runtime, &*lessons).await?.turns.iter().map(|turn| turn.verdict).collect();
    assert_eq!(verdicts, [Some(Verdict::Created), Some(Verdict::NoChange)]);
    for (session, name) in [(&lessons, "ToTraceTwoOrders"), (&newcomer, "ToTraceAPair")] {
        session
            .send(format!(r#"Call run_action {{"name": "{name}", "arguments": {{"first": 11, "second": 12}}}}"#))
            .await?;
        let result = results(&**session, "run_action").await?.pop().unwrap();
        assert_eq!(result.text, "Order 11 has left. Order 12 has left.");
    }
    assert_eq!(Ontology::of(runtime, &*lessons)?.get("NorthDepot").await?.evidence.unwrap().quote, FACT);
    assert_eq!(Ontology::promoted(runtime, &Default::default())?.list().await?[0].name, "NorthDepot");
    assert_eq!(Level2::figures(runtime, &*runtime.find("Team").await?).await?.interventions.count, 3);
    Ok(())
}

async fn finishes_its_work(runtime: &Runtime, host: &Host) -> Result<()> {
    // A message that is sent again under its key gives the old answer.
    let again = async |session: &dyn Session, key| {
        let message = match key {
            "first" => Message::new(r#"Grüße 🫖 Call look_up {"order": 1042}"#).attach(Attachment::new(GIF)?),
            "queued" => Message::new(r#"Call look_up {"order": 8}"#),
            _ => Message::new("Are you there?"),
        };
        session.send(message.key(key)).await
    };
    let (session, team) = (runtime.find("Client B").await?, runtime.find("Team").await?);
    let status = session.status().await?;
    assert_eq!(
        (status.state, status.queued, status.model.as_deref()),
        (SessionState::Waiting, 1, Some("scripted:other"))
    );
    session.approve(status.approvals[0].id).await?;
    session.complete(status.parked[0].id, Ok("Collected.".into())).await?;
    assert!(again(&*session, "first").await?.turn < again(&*session, "queued").await?.turn);
    assert_eq!(results(&*session, "look_up").await?.pop().unwrap().text, "Order 8 has left.");
    let requests = host.model.requests();
    let seen = format!("{:?}", requests.iter().rfind(|request| request.model == "other").unwrap().messages);
    assert!(
        ["Trace the tea", "Refund within a week.", "Deliver the tea", "Collected."]
            .iter()
            .all(|text| seen.contains(text))
    );
    // The outcome of this call is still unknown.
    session.submit(r#"Call charge {"order": 5}"#).await?;

    team.approve(team.status().await?.approvals[0].id).await?;
    let crashed = runtime.find("Crashed").await?;
    again(&*crashed, "unread").await?;
    runtime.until_idle().await?;

    assert_eq!(session.status().await?.approvals[0].tool, "charge");
    assert_eq!(results(&*team, "delegate").await?.pop().unwrap().status, CallStatus::Succeeded);
    assert_eq!(results(&*crashed, "charge").await?.pop().unwrap().status, CallStatus::Unknown);
    assert_eq!(runtime.find("Client B, again").await?.status().await?.state, SessionState::Archived);
    let mut effects = host.effects.lock().unwrap().clone();
    effects.sort();
    assert_eq!(effects, ["refund 6", "refund 9"]);
    Ok(())
}

/// The edited message's turn waits for the page's tool, and then for an approval with a deadline.
async fn finishes_its_chat(session: &dyn Session) -> Result<()> {
    let page = session.transcript(None, 100).await?;
    let (status, receipt) = (session.status().await?, page.items.last().unwrap().receipt().unwrap());
    assert_eq!((receipt.id.as_str(), page.older), ("asked", None));
    session.complete(status.parked[0].id, Ok("Shown.".into())).await?;
    assert!(status.approvals[0].deadline.is_some());
    session.deny(status.approvals[0].id, "Once is enough.").await?;
    assert_eq!(session.send("Thanks.").await?.text, "Done.");
    Ok(())
}

/// Of two approvals for always, the second was revoked, and its call waits again.
async fn keeps_its_standing_approval(session: &dyn Session) -> Result<()> {
    let status = session.status().await?;
    assert_eq!((status.standing.len(), status.approvals[0].preview.as_deref()), (1, Some("+relabelled")));
    session.decide(status.approvals[0].id, buffaly_core::Decision::approve().always()).await?;
    session.send(r#"Call relabel {"order": 15} Call relabel {"order": 16}"#).await?;
    assert_eq!(results(session, "relabel").await?.len(), 6);
    Ok(())
}

async fn keeps_its_schedule(runtime: &Runtime) -> Result<()> {
    let reports = runtime.find(("acme", "Reports")).await?;
    reports.send("Good day.").await?;
    runtime.until_idle().await?;
    let fired = reports.timeline().range(..).await?.iter().filter(|entry| entry.kind() == "schedule.fired").count();
    assert_eq!(fired, 2, "it fired once in the story, and once for all the days since");
    runtime.shutdown().await;
    Ok(())
}
