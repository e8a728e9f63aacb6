//! Commands for a session's companions, schedules and budget.

use std::sync::Arc;

use buffaly_companions::{ActionCritic, Level2};
use buffaly_core::{Budget, Cron, ErrorKind, Message, Session, SessionKey};

use super::{
    critics,
    inspect::{Format, indent},
    names,
};
use crate::{
    activity::team as words,
    args::{Allowance, CompanionCommand, NamedCompanion, ScheduleCommand, Show},
    failure::{Failure, Result},
    hint,
    host::{self, companions},
    input,
    settings::Settings,
    terminal::note,
};

async fn created(settings: &Settings, key: SessionKey) -> Result<Arc<dyn Session>> {
    host::open(&host::client(settings).await?, settings, key).await
}

pub(super) async fn companions(settings: &Settings, command: CompanionCommand) -> Result<()> {
    match command {
        CompanionCommand::List(show) => {
            let listed = host::existing(settings, show.session.clone()).await?.status().await?.companions;
            listed.iter().try_for_each(|one| show.format().print(one, |one| indent(&words::companion(one), 2)))
        }
        CompanionCommand::Attach { companion: NamedCompanion { session, name }, choice, turn } => {
            critics::attach(settings, session, &name, choice, turn).await
        }
        CompanionCommand::Detach(NamedCompanion { session, name }) => {
            let session = host::existing(settings, session).await?;
            session.detach_companion(&name).await?;
            note(&format!("Session {} no longer has the companion {name}.", session.id()));
            Ok(())
        }
        CompanionCommand::Ledger { companion, json } => ledger(settings, companion, json.into()).await,
        CompanionCommand::Replay { companion: NamedCompanion { session, name }, turn } => {
            critics::replay(settings, session, &name, turn).await
        }
        CompanionCommand::Reset { companion: NamedCompanion { session, name }, archive, yes } => {
            let confirmation = if yes { critics::Confirmation::Given } else { critics::Confirmation::Ask };
            critics::reset(settings, session, &name, &archive, confirmation).await
        }
        CompanionCommand::Figures(Show { session, json }) => {
            host::require_store(settings, &session)?;
            let runtime = host::client(settings).await?;
            let source = runtime.find(settings.session(session)).await?;
            Format::from(json).print(&Level2::figures(&runtime, &*source).await?, ToString::to_string)
        }
    }
}

async fn ledger(settings: &Settings, NamedCompanion { session, name }: NamedCompanion, format: Format) -> Result<()> {
    if name == ActionCritic::NAME {
        let reviews = critics::action_ledger(settings, session).await?.turns;
        return reviews
            .iter()
            .try_for_each(|review| format.print(&names::action_review(review), |_| review.to_string()));
    }
    let records = session_of(settings, session, &name).await?.timeline().ledger().await?;
    records.iter().try_for_each(|record| format.print(&names::review(record), |_| indent(&words::review(record), 2)))
}

/// A companion's own session, which outlasts a detachment.
async fn session_of(settings: &Settings, source: SessionKey, name: &str) -> Result<Arc<dyn Session>> {
    host::require_store(settings, &source)?;
    let (runtime, id) = (host::client(settings).await?, settings.session(source));
    let attached = runtime.find(id.clone()).await?.status().await?.companions;
    let key = match attached.into_iter().find(|companion| companion.name == name) {
        Some(companion) => companion.key,
        None => companions::named(settings, name)?.spec().key(&id.key)?,
    };
    match runtime.find(settings.session(key)).await {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            Err(Failure::Failed(format!("the companion {name} has not followed session {id}")))
        }
        found => Ok(found?),
    }
}

pub(super) async fn schedules(settings: &Settings, command: ScheduleCommand) -> Result<()> {
    let (session, only, json) = match command {
        ScheduleCommand::List(show) => (host::existing(settings, show.session).await?, None, show.json),
        ScheduleCommand::Remove { session, name } => {
            return Ok(host::existing(settings, session).await?.unschedule(&name).await?);
        }
        ScheduleCommand::Set { show, name, cron, text, zone } => {
            let cron = Cron::new(&cron, &zone).map_err(Failure::usage)?;
            let message = Message::new(input::text_or_input(text)?);
            message.check().map_err(Failure::usage)?;
            if cron.next_after(buffaly_core::Timestamp::now()).is_none() {
                return Err(Failure::Usage(format!("the time {cron} never comes")));
            }
            let session = created(settings, show.session).await?;
            session.schedule(&name, cron, message).await?;
            let worker = hint::worker(session.status().await?.pool.as_deref());
            note(&format!("It fires while a worker runs, such as `{worker}`."));
            (session, Some(name), show.json)
        }
    };
    let all = session.status().await?.schedules;
    let mut wanted = all.iter().filter(|schedule| only.as_ref().is_none_or(|name| *name == schedule.name));
    wanted.try_for_each(|schedule| Format::from(json).print(schedule, words::schedule))
}

/// With an allowance, sets it first. An empty one lifts the budget.
pub(super) async fn budget(settings: &Settings, show: Show, allowance: Option<Allowance>) -> Result<()> {
    let session = match allowance.map(Budget::from) {
        // It would lift the budget that the user means to renew.
        Some(budget) if budget.period.is_some_and(|period| budget == Budget::new().per(period)) => {
            return Err(Failure::usage("--per needs a limit: give --tokens, --dollars or --turns too"));
        }
        Some(budget) if budget != Budget::new() => created(settings, show.session).await?,
        _ => host::existing(settings, show.session).await?,
    };
    if let Some(allowance) = allowance {
        session.set_budget(allowance.into()).await?;
    }
    let status = session.status().await?;
    Format::from(show.json).print(&serde_json::json!({"budget": status.budget, "spent": status.spent}), |_| {
        let budget = status.budget.as_ref().map_or_else(|| "none".to_owned(), words::budget);
        format!("budget    {budget}\nspent     {}", words::spent(status.spent))
    })
}
