//! What the runtime asks of a workspace: its rules and, for recovery, a target's files and what git knows of them.

mod blob;
mod commits;
mod git;
mod history;

use std::sync::Arc;

use buffaly_core::{
    CommitQuery, Error, ErrorKind, Inspection, Inspector, Result, Topic, async_trait,
    context::{ContextItem, ContextRequest, ContextSource},
    tool::ToolError,
};

#[cfg(target_os = "linux")]
pub(crate) use git::Git;

use crate::{Workspace, confine::Scope, files, line::one_line};

/// What cannot be inspected is a finding too, so the report says why and is not an error.
#[async_trait]
impl Inspector for Workspace {
    async fn inspect(&self, request: &Inspection) -> Result<Option<String>> {
        let target = request.target.clone().unwrap_or_default();
        let interrupted = match request.topic {
            Topic::TargetFiles | Topic::Git => confined(self, files::patch::recover).await.err(),
            _ => return Ok(None),
        };
        let report = match request.topic {
            Topic::Git => history::report(self, target).await,
            _ => target_files(self, target).await,
        };
        let report = report.unwrap_or_else(|why| format!("Not inspected: {}", one_line(&why.to_string(), 1000)));
        let interrupted = interrupted.map(|left| one_line(&left.to_string(), 1000) + "\n").unwrap_or_default();
        Ok(Some(interrupted + report.trim_end()))
    }

    async fn has_commit(&self, request: &CommitQuery) -> Result<bool> {
        Ok(self.find_commit(&request.hash).await?.is_some())
    }
}

/// Gives the model the workspace's `AGENTS.md`, and gives it again whenever it has changed or left the context.
/// Also points out the files that a message names.
#[async_trait]
impl ContextSource for Workspace {
    async fn gather(&self, request: &ContextRequest) -> Result<Vec<ContextItem>> {
        let message = request.message.clone();
        let look = move |scope: &Scope| {
            let interrupted = files::patch::recover(scope).err().map(|left| ContextItem::reminder(left.to_string()));
            Ok(interrupted.into_iter().chain(files::named(scope, &message)).chain([files::rules(scope)]).collect())
        };
        confined(self, look)
            .await
            .map_err(|cause| Error::new(ErrorKind::Other, format!("cannot look for AGENTS.md: {cause}")))
    }
}

async fn target_files(workspace: &Workspace, target: String) -> Result<String, ToolError> {
    let root = workspace.root.clone();
    confined(workspace, move |scope| {
        let place = scope.locate(&target)?;
        let absolute: std::path::PathBuf = root.iter().chain(place.path()).collect();
        let files = files::newest(scope, &place).unwrap_or_else(|why| one_line(&why.to_string(), 1000));
        Ok(format!("Target: {}\n{files}", one_line(&absolute.to_string_lossy(), 1000)))
    })
    .await
}

/// Does blocking work within the bounds of the file tools. Dropping the future cancels it.
pub(crate) async fn confined<T: Send + 'static>(
    workspace: &Workspace,
    work: impl FnOnce(&Scope) -> Result<T, ToolError> + Send + 'static,
) -> Result<T, ToolError> {
    let workspace = workspace.clone();
    let waiting = Arc::new(());
    let waiter = Arc::downgrade(&waiting);
    tokio::task::spawn_blocking(move || work(&Scope::new(&workspace, move || waiter.strong_count() == 0)?)).await?
}
