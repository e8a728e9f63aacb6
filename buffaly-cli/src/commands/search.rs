//! `buffaly search` and `buffaly index`, and the index's part in other commands.

use std::{collections::HashSet, io, time::Duration};

use buffaly_core::store::{List, StoreReader};
use buffaly_semdb::{Caveat, Hit, Progress, Query, SemDb, Sessions, Times};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::{
    args::{Among, Search},
    failure::{Failure, Result},
    host,
    progress::Meter,
    report::report,
    settings::Settings,
    terminal::{self, note},
};

/// Search that waits as long as it takes, and the sessions that were asked for.
async fn open(settings: &Settings, among: Among) -> Result<(SemDb, Sessions)> {
    if let Some(file) = settings.store.missing_file() {
        return Err(Failure::Failed(format!("there is no store at {}", file.display())));
    }
    let store = settings.store.open().await?;
    for id in among.session.iter().map(|key| settings.session(key.clone())) {
        if StoreReader::new(store.clone()).list(List::one(id.clone())).await?.is_empty() {
            return Err(Failure::Failed(format!("session {id} does not exist")));
        }
    }
    let sessions = match among.session.is_empty() {
        true => Sessions::prefixed(&settings.tenant, among.prefix.unwrap_or_default()),
        false => Sessions::named(&settings.tenant, among.session).with_children(),
    };
    Ok((host::search::builder(settings, store)?.patience(Duration::MAX).on_progress(reporter()).build(), sessions))
}

fn reporter() -> impl Fn(Progress) {
    let meter = Meter::new();
    move |progress| match progress {
        Progress::Reading { done, total, .. } => meter.report(|| format!("Indexed {done} of {total} entries.")),
        Progress::Embedding { done, total, .. } => meter.report(|| format!("Embedded {done} of {total} passages.")),
        _ => {}
    }
}

pub(super) async fn search(settings: &Settings, search: Search) -> Result<()> {
    let times = Times::parse(search.since.as_deref(), search.until.as_deref()).map_err(Failure::usage)?;
    let (semdb, sessions) = open(settings, search.among).await?;
    let (sessions, mut told) = (if search.all { sessions.with_hidden() } else { sessions }, HashSet::new());
    let mut answer = async |text: &str| -> Result<()> {
        let query = Query::new(text).kinds(search.kind.iter().copied()).during(times).limit(search.limit.into());
        let found = semdb.search(&sessions, &query).await?;
        // Whoever turned the embedder off knows it.
        let news = found.caveats.iter().filter(|caveat| !matches!(caveat, Caveat::NoEmbedder)).map(ToString::to_string);
        news.filter(|caveat| told.insert(caveat.clone())).for_each(|caveat| note(&caveat));
        Ok(if search.json {
            terminal::json(&json!({"hits": found.hits, "caveats": found.caveats}))
        } else {
            show(&found.hits)
        }?)
    };
    if search.query != "-" {
        return answer(&search.query).await;
    }
    let mut lines = BufReader::new(tokio::io::stdin()).split(b'\n');
    while let Some(line) = lines.next_segment().await? {
        answer(&String::from_utf8_lossy(&line)).await?;
    }
    Ok(())
}

fn show(hits: &[Hit]) -> io::Result<()> {
    if hits.is_empty() {
        note("Nothing matches.");
    }
    hits.iter().try_for_each(|Hit { session, seq, turn, at, kind, label, text, .. }| {
        let turn = turn.map(|turn| format!(", turn {turn}")).unwrap_or_default();
        let heading = format!("{session}, entry {seq}{turn}, {at}, {kind} {label}");
        terminal::line(&format!("{}\n    {}\n", heading.trim_end(), text.trim().replace('\n', "\n    ")))
    })
}

pub(super) async fn index(settings: &Settings, among: Among, start: Start) -> Result<()> {
    let (semdb, sessions) = open(settings, among).await?;
    let sessions = sessions.with_hidden();
    let caveats = match start {
        Start::Afresh => semdb.rebuild(&sessions).await?,
        Start::WhereItWas => semdb.update(&sessions).await?,
    };
    caveats.iter().for_each(|caveat| note(&caveat.to_string()));
    if caveats.is_empty() { Ok(()) } else { Err(Failure::Failed("the index is not complete".into())) }
}

pub(super) enum Start {
    Afresh,
    WhereItWas,
}

/// The import has succeeded whatever happens here, and the next search tries again.
pub(super) async fn after_import(settings: &Settings, among: Among) {
    let update = async {
        let (semdb, sessions) = open(settings, among).await?;
        Ok::<_, Failure>(semdb.update(&sessions).await?)
    };
    match update.await {
        Ok(caveats) => caveats.iter().for_each(|caveat| note(&caveat.to_string())),
        Err(failure) => _ = report(failure),
    }
}

/// Takes what was redacted or purged out of the index, if there is one.
pub(super) async fn after_erasure(settings: &Settings, sessions: &Sessions) -> Result<()> {
    if settings.index_file().is_none_or(|file| file.exists()) {
        let semdb = host::search::builder(settings, settings.store.open().await?)?.on_progress(reporter()).build();
        let kept = |error| Failure::Failed(format!("it is erased from the store, but not yet from the index: {error}"));
        semdb.update_keywords(&sessions.clone().with_hidden()).await.map_err(kept)?;
    }
    Ok(())
}
