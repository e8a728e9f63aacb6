//! The critic that reviews the commits of a turn.

mod commits;
mod tools;

use std::sync::Arc;

use buffaly_core::{
    Profile, Result, async_trait,
    companion::{CompanionSpec, Critic, Handling, TurnEvidence},
    entry::Body,
    repository::Repository,
};
use futures::TryStreamExt;

use crate::{
    level2::{self, digest::Digest},
    setup::{Setup, settings},
    text::{list, quote},
};

const LABEL: &str = "Code review";
const ROUNDS: u32 = 40;
const CRITERIA_BYTES: usize = 3000;

/// A read-only critic that judges a turn's commits against its request and its tasks' criteria.
///
/// It declines a turn without commits, with no model request. It sends its source findings, and nothing
/// else.
#[derive(Clone, derive_more::Debug)]
#[debug("CodeReview {{ setup: {:?}, .. }}", self.setup)]
pub struct CodeReview {
    setup: Setup,
    repository: Arc<dyn Repository>,
}

settings!(CodeReview);

impl CodeReview {
    /// Its agent name, by which a host [attaches](buffaly_core::Session::attach_companion) it.
    pub const NAME: &str = "code-review";

    /// A critic on the model of its source's profile.
    pub fn new(repository: impl Repository) -> Self {
        let repository: Arc<dyn Repository> = Arc::new(repository);
        let profile = Profile::new(Self::NAME)
            .tools([
                tools::read_commit(Arc::clone(&repository)),
                tools::read_file(Arc::clone(&repository)),
                level2::tools::read_call(),
                tools::report(),
            ])
            .discoverable([tools::send()]);
        Self { setup: Setup::new(profile, include_str!("instructions.md"), ROUNDS), repository }
    }
}

#[async_trait]
impl Critic for CodeReview {
    fn spec(&self) -> CompanionSpec {
        CompanionSpec::new(self.setup.profile()).label(LABEL).handler("ToDispatchCodeReviewEvent").lasting_guidance()
    }

    async fn review(&self, turn: &TurnEvidence) -> Result<Handling> {
        let hashes = commits::made_in(turn, &*self.repository).await?;
        if hashes.is_empty() {
            return Ok(Handling::decline("the turn made no commit"));
        } else if has_sent_findings(turn).await? {
            return Ok(Handling::decline("an earlier review has sent its findings"));
        }
        let digest = Digest::of(turn.source(), turn.key(), turn.outcome(), turn.scope(), LABEL).await?;
        Ok(Handling::ask(format!("{digest}{}{}", criteria(turn).await?, commits::section(&hashes))))
    }
}

async fn has_sent_findings(turn: &TurnEvidence) -> Result<bool> {
    let mut entries = turn.scope().timeline().stream(..);
    while let Some(entry) = entries.try_next().await? {
        if matches!(entry.body, Body::ReviewRecorded(record) if record.guided && record.source_turn == Some(turn.key()))
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Those of the tasks that are open, and of those that the turn closed.
async fn criteria(turn: &TurnEvidence) -> Result<String> {
    let (layers, mut lines) = (turn.source().layers(), Vec::new());
    for task in layers.tasks().await? {
        let is_its_write = |body: &Body| matches!(body, Body::TaskWritten(written) if written.task.id == task.id);
        if task.status.is_live() || turn.entries().iter().any(|entry| is_its_write(&entry.body)) {
            let criteria = layers.task(task.id).read().await?.value.criteria;
            let binding = criteria.iter().filter(|criterion| criterion.waiver.is_none());
            lines.extend(
                binding.map(|one| format!("{} {}: {}", task.id, quote(&task.title, 80), quote(&one.text, 400))),
            );
        }
    }
    Ok(if lines.is_empty() { String::new() } else { format!("\nCriteria:\n{}", list(&lines, CRITERIA_BYTES)) })
}
