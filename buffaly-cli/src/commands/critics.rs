//! Attaching a companion, replaying a turn for it and starting it afresh; and the action critic's ledger.

use std::path::Path;

use buffaly_companions::{
    action::Ledger,
    lifecycle::{self, Attach},
};
use buffaly_core::{Seq, Session, SessionKey, TurnKey};

use super::{context, inspect::Format};
use crate::{
    failure::{Failure, Result},
    hint,
    host::{self, Host, Purpose, companions},
    prompt,
    settings::Settings,
    terminal::{self, note},
};

pub(super) enum Confirmation {
    Given,
    Ask,
}

pub(super) async fn attach(
    settings: &Settings,
    key: SessionKey,
    name: &str,
    model: Option<String>,
    turn: Option<u64>,
) -> Result<()> {
    let (spec, turn) = (companions::named(settings, name)?.spec(), turn.map(|turn| TurnKey(Seq(turn))));
    if turn.is_some() {
        host::existing(settings, key.clone()).await?;
    }
    // Only a model's validation needs the providers.
    let runtime = match &model {
        Some(model) => Host::start(settings, Purpose::Inspect(Some(model))).await?.runtime,
        None => host::client(settings).await?,
    };
    let session = host::open(&runtime, settings, key).await?;
    let options = model.iter().map(|model| context::selection(settings, model)).fold(Attach::new(), Attach::model);
    lifecycle::attach(&runtime, &*session, &spec, turn.into_iter().fold(options, Attach::replay)).await?;
    let on = model.map(|model| format!(", on {model}")).unwrap_or_default();
    note(&format!("Session {} has the companion {name}{on}.", session.id()));
    if let Some(turn) = turn {
        say_queued(&*session, name, turn).await?;
    }
    Ok(())
}

pub(super) async fn replay(settings: &Settings, key: SessionKey, name: &str, turn: Option<u64>) -> Result<()> {
    let session = host::existing(settings, key).await?;
    let latest = session.status().await?.latest_turn.map(|turn| turn.key);
    let turn = turn.map(|turn| TurnKey(Seq(turn))).or(latest);
    let turn = turn.ok_or_else(|| Failure::Failed(format!("session {} has no turn yet", session.id())))?;
    session.replay_to_companion(name, turn).await?;
    say_queued(&*session, name, turn).await
}

async fn say_queued(session: &dyn Session, name: &str, turn: TurnKey) -> Result<()> {
    let work = hint::work(session.status().await?.pool.as_deref());
    note(&format!("Turn {turn} is queued for {name}. `{work}` reviews it."));
    Ok(())
}

pub(super) async fn reset(
    settings: &Settings,
    key: SessionKey,
    name: &str,
    archive: &Path,
    confirmation: Confirmation,
) -> Result<()> {
    host::require_store(settings, &key)?;
    let (spec, runtime) = (companions::named(settings, name)?.spec(), host::client(settings).await?);
    let source = runtime.find(settings.session(key)).await?;
    let id = lifecycle::session(&runtime, &*source, &spec).await?.id().clone();
    let typed = match confirmation {
        Confirmation::Given => id.key.to_string(),
        Confirmation::Ask if !terminal::is_attended() => {
            return Err(Failure::usage("reset empties a companion's ledger; add --yes to do that without a terminal"));
        }
        Confirmation::Ask => {
            note(&format!("This archives session \"{}\", and starts it afresh with an empty ledger.", id.key));
            match prompt::Prompt::default().read("Type its key to go on: ").await? {
                prompt::Typed::Line(line) => line,
                _ => String::new(),
            }
        }
    };
    lifecycle::start_fresh(&runtime, &*source, &spec, &typed, archive).await?;
    note(&format!("{name} starts afresh. Its old session is in {}.", archive.display()));
    super::search::after_erasure(settings, &buffaly_semdb::Sessions::one(&id).with_children()).await
}

pub(super) async fn action_ledger(settings: &Settings, key: SessionKey) -> Result<Ledger> {
    host::require_store(settings, &key)?;
    let runtime = host::client(settings).await?;
    Ok(Ledger::read(&runtime, &*runtime.find(settings.session(key)).await?).await?)
}

pub(super) fn is_ledger(artifact: &str) -> bool {
    artifact.strip_prefix("artifacts/").unwrap_or(artifact) == Ledger::ARTIFACT
}

/// The ledger's line among a session's artifacts, once it has a review.
pub(super) async fn list_ledger(settings: &Settings, key: SessionKey, format: Format) -> Result<()> {
    let ledger = action_ledger(settings, key).await?;
    if ledger.turns.is_empty() {
        return Ok(());
    }
    let (name, bytes) = (Ledger::ARTIFACT, ledger.to_string().len());
    format.print(&serde_json::json!({"name": name, "bytes": bytes, "derived": true}), |_| format!("{bytes:>9}  {name}"))
}
