//! Gives the code reviewer the repository of each profile's workspace.

use std::collections::BTreeMap;

use buffaly_companions::CodeReview;
use buffaly_core::{
    Error, ErrorKind, Result, async_trait,
    repository::{CommitInfo, ListCommits, Repository, ShowCommit, ShowFile},
};
use buffaly_tools::Workspace;

use crate::settings::Settings;

/// By the profile's name.
struct Workspaces(BTreeMap<String, Workspace>);

pub(super) fn critic(settings: &Settings) -> CodeReview {
    // One that cannot be opened is reported when its profile is given its tools.
    let opened = settings
        .profiles
        .iter()
        .filter_map(|profile| Some((profile.name.clone(), super::agent::workspace(profile, settings).ok()?)));
    CodeReview::new(Workspaces(opened.collect()))
}

impl Workspaces {
    fn of(&self, profile: &str) -> Result<&Workspace> {
        let missing = || Error::new(ErrorKind::NotFound, format!("this process has no workspace for {profile:?}"));
        self.0.get(profile).ok_or_else(missing)
    }
}

#[async_trait]
impl Repository for Workspaces {
    async fn commits(&self, request: ListCommits) -> Result<Vec<CommitInfo>> {
        self.of(&request.profile)?.commits(request).await
    }

    async fn show(&self, request: ShowCommit) -> Result<String> {
        self.of(&request.profile)?.show(request).await
    }

    async fn file(&self, request: ShowFile) -> Result<String> {
        self.of(&request.commit.profile)?.file(request).await
    }
}
