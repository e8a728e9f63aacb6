//! `buffaly tasks`.

use buffaly_core::layers::{Task, TaskChange, TaskInfo, TaskStatus, Waiver};

use super::{
    inspect::Format,
    layers::{created, existing},
};
use crate::{
    activity,
    args::{NamedTask, TaskCommand, TaskReason},
    failure::{Failure, Result},
    host,
    settings::Settings,
    terminal::brief,
};

pub(super) async fn run(settings: &Settings, command: TaskCommand) -> Result<()> {
    let to = |status| TaskChange::new().status(status);
    let (NamedTask { layer, id }, change) = match command {
        TaskCommand::List(show) => {
            let tasks = existing(settings, &show.session).await?.tasks().await?;
            return tasks.iter().try_for_each(|task| show.format().print(task, line));
        }
        TaskCommand::Show { show, id } => {
            return print(&*existing(settings, &show.session).await?.task(id), show.format()).await;
        }
        TaskCommand::Open { show, title, scope, criterion, check } => {
            let task = scope.into_iter().fold(TaskChange::new().title(title), TaskChange::scope);
            let task = criterion.into_iter().fold(task, TaskChange::criterion);
            let task = check
                .into_iter()
                .fold(task, |task, command| task.checked_criterion(format!("`{command}` passes"), command));
            if task.criteria.is_empty() {
                return Err(Failure::usage("a task needs at least one --criterion or --check"));
            }
            return print(&*created(settings, &show.session).await?.open_task(task).await?, show.format()).await;
        }
        TaskCommand::Cite { task: NamedTask { layer, id }, criterion, evidence } => {
            let task = host::equipped(settings, layer.show.session.clone()).await?.layers().task(id);
            task.write(TaskChange::new().cite(criterion, evidence), layer.seen.or(task.read().await?.revision)).await?;
            return print(&*task, layer.show.format()).await;
        }
        TaskCommand::Waive { task: NamedTask { layer, id }, criterion, audit } => {
            let task = existing(settings, &layer.show.session).await?.task(id);
            let waiver = Waiver::new(audit.who(), audit.reason);
            task.waive(criterion, waiver, layer.seen.or(task.read().await?.revision)).await?;
            return print(&*task, layer.show.format()).await;
        }
        TaskCommand::Close(task) => (task, to(TaskStatus::Closed)),
        TaskCommand::Unblock(task) => (task, to(TaskStatus::Open)),
        TaskCommand::Block(TaskReason { task, reason }) => (task, to(TaskStatus::Blocked).because(reason)),
        TaskCommand::Supersede(TaskReason { task, reason }) => (task, to(TaskStatus::Superseded).because(reason)),
    };
    let task = existing(settings, &layer.show.session).await?.task(id);
    task.write(change, layer.seen.or(task.read().await?.revision)).await?;
    print(&*task, layer.show.format()).await
}

pub(super) fn line(task: &TaskInfo) -> String {
    format!("{}  {:<10}  {}", task.id, activity::name(&task.status), brief(&task.title))
}

pub(super) async fn print(task: &dyn Task, format: Format) -> Result<()> {
    format.print(&task.read().await?, |task| task.value.to_string())
}
