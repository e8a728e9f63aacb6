//! Commands about what the model sees, and which model that is.

use buffaly_core::{
    Intervention, Session, SessionKey, SessionState, Status, Timestamp,
    entry::{Body, Selection},
    model::{AssistantMessage, Block, ModelMessage},
};

use super::inspect::{Format, indent};
use crate::{
    activity,
    args::{Order, Show},
    failure::{Failure, Result},
    hint,
    host::{self, Host, Purpose},
    progress,
    settings::Settings,
    signals::Signals,
    terminal::{self, note},
};

pub(super) async fn compact(settings: &Settings, Show { session: key, json }: Show) -> Result<()> {
    let session = host::existing(settings, key.clone()).await?;
    // A process that runs a session runs all that is due in it, so then the compaction is left to a worker.
    if has_work(&session.status().await?) {
        return await_compaction(&*session, json.into()).await;
    }
    let host = Host::start(settings, Purpose::RunOne(&key)).await?;
    let compacted =
        async { await_compaction(&*host.runtime.find(settings.session(key.clone())).await?, json.into()).await };
    let compacted = compacted.await;
    host.leave(compacted).await
}

/// Whether running the session could start or continue a turn, of its own or of its team.
fn has_work(status: &Status) -> bool {
    let members = status.children.iter().map(|child| child.state).chain(status.companions.iter().map(|one| one.state));
    !matches!(status.state, SessionState::Idle | SessionState::Stopped)
        || status.schedules.iter().any(|schedule| schedule.next <= Timestamp::now())
        || members.flatten().any(|state| matches!(state, SessionState::Pending | SessionState::Running))
}

async fn await_compaction(session: &dyn Session, format: Format) -> Result<()> {
    let mut signals = Signals::listen()?;
    let snapshot = tokio::select! {
        snapshot = progress::during(session.compact(), || "Compacting".to_owned()) => snapshot?,
        _ = signals.next() => return Err(Failure::Interrupted),
    };
    let Some(snapshot) = snapshot else {
        let Status { state, pool, .. } = session.status().await?;
        let advice = match state {
            SessionState::Pending => format!(" If no worker runs, `{}` does both.", hint::work(pool.as_deref())),
            _ => String::new(),
        };
        note(&format!("Session {} is {state}; it is compacted before its next step.{advice}", session.id()));
        return format.print_if_json(&serde_json::json!({"compaction_due": true}));
    };
    format.print(&snapshot, activity::compaction)
}

pub(super) async fn epochs(session: &dyn Session, format: Format) -> Result<()> {
    session.epochs().await?.iter().try_for_each(|entry| {
        format.print(entry, |entry| format!("{:>5}  {}  {}", entry.seq, entry.at, activity::detail(entry)))
    })
}

/// One epoch as the model saw it.
pub(super) async fn epoch(session: &dyn Session, number: u32) -> Result<()> {
    let messages = session.messages(number).await?;
    let show = |role: &str, text: &str| terminal::line(&format!("{role:<10} {}", indent(text, 11)));
    for entry in session.epochs().await? {
        if let Body::EpochStarted(epoch) = entry.body
            && epoch.number == number
        {
            show("system", &epoch.instructions)?;
        }
    }
    for message in &messages {
        match message {
            ModelMessage::User(user) => show("user", &user.text)?,
            ModelMessage::Result(result) => show("result", &result.text)?,
            ModelMessage::Assistant(AssistantMessage { blocks, .. }) => {
                blocks.iter().try_for_each(|block| match block {
                    Block::Text(said) => show("assistant", &said.text),
                    Block::Reasoning(thought) => show("reasoning", &thought.text),
                    Block::Call(call) => show("call", &format!("{} {}", call.name, call.arguments)),
                    _ => Ok(()),
                })?
            }
        }
        message.attachments().iter().try_for_each(|attachment| show("attached", &attachment.to_string()))?;
    }
    Ok(())
}

/// A model, with the window that the settings state for it.
pub(super) fn selection(settings: &Settings, model: &str) -> Selection {
    let beside = settings.profiles.iter().find(|profile| profile.model.as_deref() == Some(model));
    let stated = settings.context_tokens.or(beside.and_then(|profile| profile.context_tokens));
    stated.into_iter().fold(Selection::new(model), Selection::context_tokens)
}

pub(super) async fn select(settings: &Settings, key: SessionKey, model: String) -> Result<()> {
    host::require_store(settings, &key)?;
    let session =
        Host::start(settings, Purpose::Inspect(Some(&model))).await?.runtime.find(settings.session(key)).await?;
    swap(&*session, selection(settings, &model)).await?;
    host::sessions::rebind(&*session, settings).await
}

pub(super) async fn swap(session: &dyn Session, selection: Selection) -> Result<()> {
    let done = format!("Session {} uses {} from its next step.", session.id(), selection.model);
    session.select_model(Some(selection)).await?;
    note(&done);
    Ok(())
}

/// The model that a session which this process runs will ask next, though it may have asked none yet.
pub(super) async fn next_model(session: &dyn Session) -> Result<String> {
    let status = session.status().await?;
    let bound = status.binding.get(host::binding::MODEL).filter(|_| status.lineage.parent().is_none());
    let model = status.selection.map(|selection| selection.model).or(bound.map(str::to_owned)).or(status.model);
    model.ok_or_else(|| unused(session))
}

fn unused(session: &dyn Session) -> Failure {
    Failure::Failed(format!("session {} has not used a model yet", session.id()))
}

/// Ties a session to this command's model and address, and to its workspace if that is named or the old one is gone.
pub(super) async fn bind(settings: &Settings, key: SessionKey, clear: bool) -> Result<()> {
    use host::binding::{self, Chooser, FOLDER};
    let session = host::existing(settings, key).await?;
    let mut status = session.status().await?;
    let old = std::mem::take(&mut status.binding);
    let mut new = buffaly_core::Binding::new();
    if !clear {
        let lacking = || Failure::Usage(format!("the settings lack the profile of session {}", session.id()));
        let profile = host::sessions::root_profile(settings, &status).ok_or_else(lacking)?;
        let is_usable = old
            .get(FOLDER)
            .is_some_and(|folder| settings.project.knows(folder) && std::path::Path::new(folder).is_dir());
        let kept = binding::only(&old, |fact| is_usable && fact.starts_with(FOLDER));
        let selected = status.selection.as_ref().map(|selection| selection.model.as_str());
        new = binding::choose(settings, profile, &kept, Chooser::Runner, (old.get(binding::MODEL), selected))?;
    }
    let place = if new.is_empty() {
        "with the settings of whichever worker runs it".to_owned()
    } else {
        binding::describe(&new)
    };
    session.rebind(old, new).await?;
    note(&format!("Session {} now works {place}.", session.id()));
    Ok(())
}

pub(super) async fn model(session: &dyn Session, format: Format) -> Result<()> {
    let status = session.status().await?;
    let selected = status.selection.is_some();
    let model = status.selection.map(|selection| selection.model).or(status.model).ok_or_else(|| unused(session))?;
    format.print(&serde_json::json!({"model": model, "selected": selected}), |_| model.clone())
}

pub(super) fn models(settings: &Settings, format: Format) -> Result<()> {
    let built_in = buffaly_providers::catalogue().iter().filter(|(model, _)| settings.catalogue.get(model).is_none());
    for (model, info) in settings.catalogue.iter().chain(built_in) {
        let mut row = serde_json::json!(info);
        row["model"] = model.into();
        format.print(&row, |_| {
            let window = info.context_tokens.map_or_else(|| "?".to_owned(), |tokens| tokens.to_string());
            let able =
                [("tools", info.tools), ("images", info.images), ("PDFs", info.pdfs), ("reasoning", info.reasoning)];
            let able: Vec<_> = able.iter().filter(|(_, has)| *has == Some(true)).map(|(what, _)| *what).collect();
            let prices = info
                .prices
                .as_ref()
                .map(|prices| format!("${} in, ${} out", prices.input, prices.output))
                .unwrap_or_default();
            format!("{model:<38} {window:>8}  {:<31} {prices}", able.join(", "))
        })?;
    }
    Ok(())
}

pub(super) async fn intervene(session: &dyn Session, order: Order) -> Result<()> {
    let order = match order {
        Order::PlanFirst => Intervention::PlanFirst,
        Order::DiagnoseFirst => Intervention::DiagnoseFirst,
        Order::ShowProof => Intervention::ShowProof,
        Order::RereadState => Intervention::RereadState,
    };
    session.intervene(order).await?;
    super::control::say_what_follows(session).await
}
