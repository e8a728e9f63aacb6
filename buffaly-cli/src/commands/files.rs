//! `buffaly files` and `buffaly artifacts`.

use std::io::{IsTerminal, Write};

use buffaly_core::{
    Seq,
    layers::{Layers, Placement},
};

use super::{
    critics,
    inspect::Format,
    layers::{created, existing},
};
use crate::{
    args::{ArtifactCommand, FileCommand, Item, NamedFile, Removal, Source},
    failure::{Failure, Result},
    input,
    settings::Settings,
    terminal,
};

pub(super) async fn files(settings: &Settings, command: FileCommand) -> Result<()> {
    match command {
        FileCommand::List(show) => {
            existing(settings, &show.session).await?.files().await?.iter().try_for_each(|file| {
                show.format().print(file, |file| {
                    format!("{:>8}  {:<6}  {}", file.bytes, if file.pinned { "pinned" } else { "" }, file.name)
                })
            })
        }
        FileCommand::Show { show, name } => {
            let file = existing(settings, &show.session).await?.file(&name).await?;
            Ok(if show.format() == Format::Json { terminal::json(&file) } else { terminal::write(&file.value) }?)
        }
        FileCommand::Put { source, pin } => {
            // Twice the limit leaves room for UTF-16.
            let (name, bytes) = source.read(2 * Layers::MAX_FILE_BYTES + 2)?;
            let text = input::decode(bytes)
                .map_err(|cause| Failure::Failed(format!("cannot use {}: {cause}", source.file.display())))?;
            let layers = created(settings, &source.layer.show.session).await?;
            let old = layers.files().await?.into_iter().find(|file| file.name == name);
            let placement =
                if pin || old.as_ref().is_some_and(|old| old.pinned) { Placement::Pinned } else { Placement::OnDemand };
            let seen = source.layer.seen.or(old.map(|old| old.revision).unwrap_or_default());
            let revision = layers.write_file(&name, &text, placement, seen).await?;
            confirm(&name, revision, source.layer.show.format())
        }
        FileCommand::Pin(file) => place(settings, file, Placement::Pinned).await,
        FileCommand::Unpin(file) => place(settings, file, Placement::OnDemand).await,
        FileCommand::Remove(Removal { item: Item { session, name }, seen }) => {
            let layers = existing(settings, &session).await?;
            Ok(layers.remove_file(&name, seen.or(layers.file(&name).await?.revision)).await?)
        }
    }
}

async fn place(settings: &Settings, NamedFile { layer, name }: NamedFile, placement: Placement) -> Result<()> {
    let layers = existing(settings, &layer.show.session).await?;
    let file = layers.file(&name).await?;
    let revision = layers.write_file(&name, &file.value, placement, layer.seen.or(file.revision)).await?;
    confirm(&name, revision, layer.show.format())
}

/// Gives a script the revision for its next edit.
fn confirm(name: &str, revision: Seq, format: Format) -> Result<()> {
    format.print_if_json(&serde_json::json!({"name": name, "revision": revision}))
}

pub(super) async fn artifacts(settings: &Settings, command: ArtifactCommand) -> Result<()> {
    match command {
        ArtifactCommand::List(show) => {
            for artifact in existing(settings, &show.session).await?.artifacts().await? {
                show.format().print(&artifact, |artifact| format!("{:>9}  {}", artifact.bytes, artifact.name))?;
            }
            critics::list_ledger(settings, show.session.clone(), show.format()).await
        }
        ArtifactCommand::Show(Item { session, name }) if critics::is_ledger(&name) => {
            Ok(terminal::write(&critics::action_ledger(settings, session).await?.to_string())?)
        }
        ArtifactCommand::Show(Item { session, name }) => {
            match String::from_utf8(existing(settings, &session).await?.artifact(&name).await?.value) {
                Ok(text) => Ok(terminal::write(&text)?),
                Err(_) if std::io::stdout().is_terminal() => {
                    Err(Failure::Failed(format!("{name} is not text; redirect the output to a file")))
                }
                Err(binary) => {
                    Ok(std::io::stdout().write_all(binary.as_bytes()).and_then(|()| std::io::stdout().flush())?)
                }
            }
        }
        ArtifactCommand::Put(source) => {
            let (name, data) = source.read(Layers::MAX_ARTIFACT_BYTES)?;
            if critics::is_ledger(&name) {
                return Err(Failure::Usage(format!(
                    "{name} is derived from the critic's records; choose another name"
                )));
            }
            let layers = created(settings, &source.layer.show.session).await?;
            let seen = source.layer.seen.or(artifact_revision(&layers, &name).await?);
            confirm(&name, layers.save_artifact(&name, &data, seen).await?, source.layer.show.format())
        }
        ArtifactCommand::Remove(Removal { item: Item { session, name }, seen }) => {
            let layers = existing(settings, &session).await?;
            Ok(layers.remove_artifact(&name, seen.or(artifact_revision(&layers, &name).await?)).await?)
        }
    }
}

async fn artifact_revision(layers: &Layers, name: &str) -> Result<Seq> {
    let old = layers.artifacts().await?.into_iter().find(|artifact| artifact.name == name);
    Ok(old.map(|old| old.revision).unwrap_or_default())
}

impl Source {
    fn read(&self, limit: usize) -> Result<(String, Vec<u8>)> {
        let own = || self.file.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Ok((self.name.clone().unwrap_or_else(own), input::read_file(&self.file, limit)?))
    }
}
