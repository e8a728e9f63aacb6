//! `buffaly import`.

use std::{collections::HashSet, path::Path};

use buffaly_core::{
    Runtime, SessionKey,
    chat_log::{Conversation, LeftOut, Log},
};

use super::search::after_import;
use crate::{
    args::{Among, ImportArgs},
    failure::{Failure, Result},
    host, input,
    progress::{self, Meter},
    settings::Settings,
    terminal::{self, note},
};

const CHOICES: &str =
    "Import one with --conversation NUMBER, or each into its own session with --each. --list shows all.";

pub(super) async fn run(settings: &Settings, args: ImportArgs) -> Result<()> {
    let ImportArgs { session: key, file, conversation: which, each, list } = args;
    let refused = |cause: String| Failure::Failed(format!("nothing was imported from {}: {cause}", input::name(&file)));
    let log = read(&file).await?.map_err(|error| refused(error.to_string()))?;
    if list {
        return Ok(log.conversations.iter().try_for_each(|one| terminal::line(&one.to_string()))?);
    } else if each {
        return import_each(settings, &key, log).await;
    }
    let joined = Some(log.conversations.len()).filter(|count| *count > 1 && which.is_none());
    let chosen = match &which {
        Some(which) => log.choose(which),
        None => log.single(),
    };
    let Conversation { messages, left_out, .. } = chosen.map_err(|error| refused(format!("{error}\n{CHOICES}")))?;
    let (count, session) = (messages.len(), host::open(&host::client(settings).await?, settings, key.clone()).await?);
    progress::during(session.import(messages), || format!("Importing {count} messages")).await?;
    note(&format!("Imported {count} messages into session {}.", session.id()));
    if let Some(lists) = joined {
        note(&format!("warning: the file's {lists} lists of messages were joined. --each keeps them apart."));
    }
    account_for(&left_out);
    after_import(settings, Among { session: vec![key], prefix: None }).await;
    Ok(())
}

async fn read(file: &Path) -> Result<buffaly_core::Result<Log>> {
    let piped = input::is_standard(file).then(|| input::read_file(file, Log::MAX_BYTES)).transpose()?;
    let path = file.to_owned();
    let reading =
        tokio::task::spawn_blocking(move || piped.map_or_else(|| Log::open(path), |bytes| Log::parse(&bytes)));
    Ok(progress::during(reading, || format!("Reading {}", input::name(file))).await.map_err(std::io::Error::other)?)
}

fn account_for(left_out: &LeftOut) {
    if !left_out.is_empty() {
        note(&format!("Left out: {left_out}."));
    }
}

/// Running it again, after an interruption or with a later export, adds only the conversations that are missing.
async fn import_each(settings: &Settings, prefix: &SessionKey, log: Log) -> Result<()> {
    let (runtime, meter, total) = (host::client(settings).await?, Meter::new(), log.conversations.len());
    let (mut left_out, mut names) = (log.left_out, HashSet::new());
    let (mut imported, mut present, mut failed) = (0, 0, 0);
    for one in log.conversations {
        meter.report(|| format!("Importing conversation {} of {total}.", one.number));
        let id = one.id.clone().filter(|id| names.insert(id.clone()));
        // A number would name another conversation in the next file.
        let by_content = || {
            let texts: Vec<_> = one.messages.iter().map(|message| &message.text).collect();
            crate::project::digest(format!("{texts:?}"))[..12].to_owned()
        };
        let (key, line) = (format!("{prefix}-{}", id.unwrap_or_else(by_content)), one.to_string());
        match import_unless_present(settings, &runtime, &key, one).await {
            Ok(Some(lacking)) => {
                imported += 1;
                left_out.merge(&lacking);
                // Whoever has seen enough of the list still wants every conversation imported.
                let _ = terminal::line(&format!("{key}  {line}"));
            }
            Ok(None) => present += 1,
            Err(failure) => {
                failed += 1;
                note(&format!("error: {key} was not imported: {failure}"));
            }
        }
    }
    note(&format!("Imported {imported} of {total} conversations, each into a session of its own."));
    if present > 0 {
        note(&format!("The sessions of {present} already had messages, and are unchanged."));
    }
    account_for(&left_out);
    after_import(settings, Among { session: Vec::new(), prefix: Some(format!("{prefix}-")) }).await;
    if failed > 0 {
        Err(Failure::Failed(format!("{failed} of the conversations could not be imported")))
    } else {
        Ok(())
    }
}

async fn import_unless_present(
    settings: &Settings,
    runtime: &Runtime,
    key: &str,
    conversation: Conversation,
) -> Result<Option<LeftOut>> {
    let session = host::open(runtime, settings, SessionKey::new(key)?).await?;
    if !session.transcript(None, 1).await?.items.is_empty() {
        return Ok(None);
    }
    session.import(conversation.messages).await?;
    Ok(Some(conversation.left_out))
}
