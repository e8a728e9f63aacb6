//! Commands that move, copy and erase the user's data.

use std::{io::IsTerminal, path::Path};

use buffaly_core::{
    ErrorKind, Runtime, Seq, SessionId, SessionInfo, SessionKey, TurnKey, chat_log, entry::Redaction,
    store::MAX_ITEM_BYTES,
};
use buffaly_tools::SessionLogs;
use futures::StreamExt;
use indicatif::HumanBytes;

use crate::{
    args::Audit,
    failure::{Failure, Result},
    host, input, paths, progress, prompt,
    settings::Settings,
    terminal::{self, note, quoted},
};

fn cannot(verb: &str, path: &Path) -> impl Fn(std::io::Error) -> Failure {
    move |cause| Failure::Failed(format!("cannot {verb} {}: {cause}", path.display()))
}

pub(super) async fn export(settings: &Settings, key: SessionKey, file: &Path) -> Result<()> {
    host::require_store(settings, &key)?;
    let (runtime, id) = (host::client(settings).await?, settings.session(key));
    write_export(&runtime, id.clone(), file).await?;
    name_what_is_left_out(&runtime, &id).await;
    Ok(())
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
    let draft = tempfile::NamedTempFile::new_in(folder).map_err(&failed)?;
    let written = || HumanBytes(draft.as_file().metadata().map_or(0, |metadata| metadata.len()));
    let export = runtime.export(id.clone(), tokio::fs::File::from_std(draft.reopen().map_err(&failed)?));
    progress::during(export, || format!("Exporting: {} written", written())).await?;
    let size = written();
    draft.as_file().sync_all().map_err(&failed)?;
    draft.persist_noclobber(file).map_err(|refused| failed(refused.error))?;
    note(&format!("Exported session {id} to {}: {size}.", file.display()));
    Ok(())
}

/// An export is one session, which a person who moves or backs up a team needs to know.
async fn name_what_is_left_out(runtime: &Runtime, id: &SessionId) {
    const SHOWN: usize = 10;
    let members = members(runtime, id).await;
    if !members.is_empty() {
        let keys: Vec<_> = members.iter().take(SHOWN).map(|member| quoted(member.key.as_str())).collect();
        let rest = members.len() - keys.len();
        let more = if rest > 0 { format!(" and {rest} more, which `sessions --all` lists") } else { String::new() };
        note(&format!(
            "The export leaves out its children and companions. To keep them, export each: {}{more}.",
            keys.join(", ")
        ));
    }
}

/// A session's children and companions, at every depth.
async fn members(runtime: &Runtime, id: &SessionId) -> Vec<SessionId> {
    let below = |info: buffaly_core::Result<SessionInfo>| {
        std::future::ready(info.ok().filter(|info| info.lineage.is_below(&id.key)).map(|info| info.session))
    };
    runtime.sessions(&id.tenant).filter_map(below).collect().await
}

pub(super) async fn import(settings: &Settings, key: SessionKey, file: &Path) -> Result<()> {
    let unusable = |error| Failure::Failed(format!("nothing was imported from {}: {error}", file.display()));
    let messages = chat_log::parse(&input::read_file(file, 8 * MAX_ITEM_BYTES)?).map_err(unusable)?;
    let (count, session) = (messages.len(), host::open(&host::client(settings).await?, settings, key).await?);
    progress::during(session.import(messages), || format!("Importing {count} messages")).await?;
    note(&format!("Imported {count} messages into session {}.", session.id()));
    super::search::after_import(settings, session.id()).await;
    Ok(())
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
    if let Some(missing) = runtime.find(id.clone()).await.err().filter(|error| error.kind() == ErrorKind::NotFound) {
        return Err(missing.into());
    }
    let members = members(&runtime, &id).await;
    progress::during(runtime.purge(id.clone()), || "Deleting".to_owned()).await?;
    paths::prepare(&settings.logs());
    let logs = SessionLogs::open(settings.logs())?;
    for session in members.iter().chain([&id]) {
        logs.purge(session).await?;
    }
    super::search::after_erasure(settings, &id).await
}

pub(super) async fn redact(settings: &Settings, key: SessionKey, seq: u64, audit: Audit) -> Result<()> {
    let session = host::existing(settings, key).await?;
    session.redact(Redaction::new(Seq(seq), audit.who(), audit.reason)).await?;
    super::search::after_erasure(settings, session.id()).await?;
    note(&format!("Entry {seq} is erased. Look in the timeline for other entries that repeat it."));
    Ok(())
}
