//! Commands that move, copy and erase the user's data.

use std::{io::IsTerminal, path::Path};

use buffaly_core::{ErrorKind, Runtime, Seq, SessionId, SessionInfo, SessionKey, TurnKey, entry::Redaction};
use buffaly_semdb::Sessions;
use buffaly_tools::SessionLogs;
use futures::StreamExt;
use indicatif::HumanBytes;

use crate::{
    args::Audit,
    failure::{Failure, Result},
    host, input, progress, prompt,
    settings::Settings,
    signals::Signals,
    terminal::{self, note},
};

fn cannot(verb: &str, path: &Path) -> impl Fn(std::io::Error) -> Failure {
    move |cause| Failure::Failed(format!("cannot {verb} {}: {cause}", path.display()))
}

pub(super) async fn export(settings: &Settings, key: SessionKey, file: &Path) -> Result<()> {
    host::require_store(settings, &key)?;
    let (runtime, id) = (host::client(settings).await?, settings.session(key));
    let mut signals = Signals::listen()?;
    tokio::select! {
        written = write_export(&runtime, id, file) => written,
        // Dropping the export deletes its draft.
        _ = signals.next() => Err(Failure::Failed("interrupted; nothing was exported".into())),
    }
}

async fn write_export(runtime: &Runtime, id: SessionId, file: &Path) -> Result<()> {
    if input::is_standard(file) && std::io::stdout().is_terminal() {
        let mut lines = Vec::new();
        runtime.export(id, &mut lines).await?;
        return Ok(terminal::write(&String::from_utf8_lossy(&lines))?);
    } else if input::is_standard(file) {
        return Ok(runtime.export(id, tokio::io::stdout()).await?);
    } else if file.exists() {
        return Err(Failure::Failed(format!(
            "cannot write {}: it exists, and an export replaces no file",
            file.display()
        )));
    }
    // The file appears whole, private to the user, and never in the place of another.
    let failed = cannot("write", file);
    let folder = file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    // What `kill -9` leaves behind holds the sessions' text, so it must not be hidden.
    let name = format!("{:.100}.", file.file_name().unwrap_or_default().to_string_lossy());
    let draft = tempfile::Builder::new().prefix(&name).suffix(".partial").tempfile_in(folder).map_err(&failed)?;
    let written = || HumanBytes(draft.as_file().metadata().map_or(0, |metadata| metadata.len()));
    let export = runtime.export(id.clone(), tokio::fs::File::from_std(draft.reopen().map_err(&failed)?));
    progress::during(export, || format!("Exporting: {} written", written())).await?;
    let size = written();
    draft.as_file().sync_all().map_err(&failed)?;
    draft.persist_noclobber(file).map_err(|refused| failed(refused.error))?;
    note(&format!("Exported session {id} to {}: {size}.", file.display()));
    Ok(())
}

/// A session's children and companions, at every depth.
async fn members(runtime: &Runtime, id: &SessionId) -> Vec<SessionId> {
    let below = |info: buffaly_core::Result<SessionInfo>| {
        std::future::ready(info.ok().filter(|info| info.lineage.is_below(&id.key)).map(|info| info.session))
    };
    runtime.sessions(&id.tenant).filter_map(below).collect().await
}

pub(super) async fn fork(settings: &Settings, source: SessionKey, copy: SessionKey, turn: Option<u64>) -> Result<()> {
    host::require_store(settings, &source)?;
    let (runtime, source) = (host::client(settings).await?, settings.session(source));
    let latest = runtime.find(source.clone()).await?.status().await?.latest_turn.map(|turn| turn.key);
    let turn = turn.map(|turn| TurnKey(Seq(turn))).or(latest);
    let turn = turn.ok_or_else(|| {
        Failure::Failed(format!("session {source} has no turn yet; export and restore it to copy it"))
    })?;
    let fork = runtime.fork(source.clone(), turn, settings.session(copy));
    let copy = progress::during(fork, || "Copying".to_owned()).await?;
    note(&format!("Session {} is a copy of {source} up to the end of turn {turn}.", copy.id()));
    Ok(())
}

pub(super) async fn confirm_purge(key: &SessionKey) -> Result<()> {
    if !terminal::is_attended() {
        return Err(Failure::usage("purge deletes a session for good; add --yes to do that without a terminal"));
    }
    note(&format!("This deletes session \"{key}\" and its logs for good, with its children and companions."));
    match prompt::Prompt::default().read("Type its key to go on: ").await? {
        prompt::Typed::Line(line) if line == key.as_str() => Ok(()),
        _ => Err(Failure::Failed("nothing was deleted".into())),
    }
}

pub(super) async fn purge(settings: &Settings, key: SessionKey) -> Result<()> {
    host::require_store(settings, &key)?;
    let (runtime, id) = (host::client(settings).await?, settings.session(key));
    // A session that is damaged or half restored cannot be opened, and can still be purged.
    let missing = runtime.find(id.clone()).await.err().filter(|error| error.kind() == ErrorKind::NotFound);
    let members = members(&runtime, &id).await;
    // Even without the session, this finishes a purge that could not reach every file.
    let purged = progress::during(runtime.purge(id.clone()), || "Deleting".to_owned()).await;
    erase_logs(settings, members.iter().chain([&id])).await?;
    super::search::after_erasure(settings, &Sessions::one(&id).with_children()).await?;
    Ok(purged.and(missing.map_or(Ok(()), Err))?)
}

pub(super) async fn redact(settings: &Settings, key: SessionKey, seq: u64, audit: Audit) -> Result<()> {
    host::require_store(settings, &key)?;
    let runtime = host::client(settings).await?;
    let session = runtime.find(settings.session(key)).await?;
    let root = session
        .status()
        .await?
        .lineage
        .ancestors
        .first()
        .map_or_else(|| session.id().clone(), |root| session.id().beside(&root.key));
    let redacted =
        progress::during(session.redact(Redaction::new(Seq(seq), audit.who(), audit.reason)), || "Erasing".to_owned())
            .await;
    if redacted.as_ref().err().is_none_or(|error| error.kind().is_transient()) {
        erase_logs(settings, members(&runtime, &root).await.iter().chain([&root])).await?;
        super::search::after_erasure(settings, &Sessions::all(&settings.tenant)).await?;
    }
    redacted?;
    note(&format!(
        "Entry {seq} is erased, with the runtime's copies and the team's logs. What a model or a tool repeated needs redactions of its own."
    ));
    Ok(())
}

async fn erase_logs(settings: &Settings, sessions: impl Iterator<Item = &SessionId>) -> Result<()> {
    let logs = SessionLogs::open(settings.logs())?;
    for session in sessions {
        logs.purge(session).await?;
    }
    Ok(())
}
