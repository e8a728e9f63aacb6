//! The command for a session's entities, and its tenant's.

use buffaly_companions::memory::{Entity, Ontology};

use super::inspect::Format;
use crate::{
    args::{MemoryCommand, Whose},
    failure::{Failure, Result},
    host,
    settings::Settings,
    terminal::{self, brief, note},
};

pub(super) async fn run(settings: &Settings, command: MemoryCommand) -> Result<()> {
    match command {
        MemoryCommand::List { whose, json } => {
            let entities = open(settings, whose).await?.list().await?;
            entities.iter().try_for_each(|entity| Format::from(json).print(entity, |_| line(entity)))
        }
        MemoryCommand::Show { whose, name: Some(name), json } if json || name != Ontology::FILE => {
            let entity = open(settings, whose).await?.get(&name).await?;
            Format::from(json).print(&entity, |_| entity.to_string())
        }
        MemoryCommand::Show { whose, .. } => Ok(terminal::write(&open(settings, whose).await?.render().await?)?),
        MemoryCommand::Forget { whose, name } => {
            let ontology = open(settings, whose).await?;
            ontology.forget(&name).await?;
            let remains = ontology.get(&name).await.is_ok();
            note(&format!("Forgot {name}.{}", if remains { " The promoted one remains: see --promoted." } else { "" }));
            Ok(())
        }
        MemoryCommand::Promote { session, names, replace } => {
            let ontology = open(settings, Whose { session, promoted: false }).await?;
            match if replace { ontology.promote_replacing(&names).await } else { ontology.promote(&names).await } {
                Err(error) if error.kind() == buffaly_core::ErrorKind::Conflict && !replace => {
                    return Err(Failure::Failed(format!("{error}\nTo replace it, add --replace.")));
                }
                promoted => promoted?,
            }
            note(&format!("All sessions of the tenant now find {}.", names.join(", ")));
            Ok(())
        }
    }
}

async fn open(settings: &Settings, Whose { session, promoted }: Whose) -> Result<Ontology> {
    host::require_store(settings, &session)?;
    let runtime = host::client(settings).await?;
    Ok(match promoted {
        true => Ontology::promoted(&runtime, &settings.tenant)?,
        false => Ontology::of(&runtime, &*runtime.find(settings.session(session)).await?)?,
    })
}

fn line(Entity { name, base, phrases, .. }: &Entity) -> String {
    format!("{name} : {}  {}", base.as_deref().unwrap_or("Entity"), brief(&phrases.join("; ")))
}
