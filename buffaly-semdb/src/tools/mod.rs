//! The agent's tools, and how far they reach.

mod page;
mod read;
mod report;
mod search;

use std::sync::Arc;

use buffaly_core::{
    Scope, SessionInfo,
    store::{List, Listed},
    tool::{Effect, FnTool, ToolCall, ToolError},
};

use crate::{SemDb, Sessions, semdb::Parts};

pub(crate) const NAMES: [&str; 3] = ["search_history", "read_history", "read_activity"];

const SEARCH_CUES: [&str; 6] = ["history", "earlier", "last time", "last week", "we discussed", "did we"];

macro_rules! tool {
    ($semdb:expr, $name:expr, $module:ident) => {{
        let semdb = Arc::new($semdb.clone());
        let run = move |arguments: $module::Arguments, call: ToolCall| {
            let semdb = Arc::clone(&semdb);
            async move { $module::run(&semdb.parts, arguments, call.scope()).await }
        };
        FnTool::new($name, $module::DESCRIPTION, run).effect(Effect::ReadOnly)
    }};
}

impl SemDb {
    /// `search_history` and `read_history`. They reach the caller's session, its children, and what
    /// its profile is [granted](crate::SemDbBuilder::grant).
    pub fn tools(&self) -> Vec<FnTool> {
        vec![tool!(self, NAMES[0], search).cues(SEARCH_CUES), tool!(self, NAMES[1], read)]
    }

    /// `read_activity`, which pages through the whole [account](Self::activity) of the same sessions.
    pub fn activity_tool(&self) -> FnTool {
        tool!(self, NAMES[2], report)
    }
}

impl Parts {
    /// The sessions that a caller reaches, in order of key: one, or those with a prefix, or all.
    async fn reach(&self, scope: &Scope, only: Option<&str>, prefix: Option<&str>) -> Result<Vec<Listed>, ToolError> {
        let own = self.source.list(List::one(scope.session().clone())).await?.pop().ok_or("this session is gone")?;
        let sessions = Sessions::one(scope.session()).with_children().or_prefixed(self.granted(&own.info?));
        let mut reached = sessions.list(&self.source).await?;
        let (only, prefix) = (only.filter(|key| !key.is_empty()), prefix.unwrap_or_default());
        reached.retain(|listed| {
            let key = listed.session.key.as_str();
            key.starts_with(prefix) && only.is_none_or(|only| key == only)
        });
        if reached.is_empty() {
            // The same words whether or not it exists.
            let wanted = only.map_or_else(|| format!("starts with {prefix:?}"), |key| format!("is {key:?}"));
            return Err(format!("the key of no session that you may read {wanted}").into());
        }
        Ok(reached)
    }

    /// The prefix that a session's profile and those of all its ancestors are granted.
    fn granted(&self, info: &SessionInfo) -> Option<String> {
        let own = self.grants.get(&info.profile)?;
        let narrowest = info.lineage.ancestors.iter().try_fold(own, |narrowest, ancestor| {
            let theirs = self.grants.get(&ancestor.profile)?;
            [(narrowest, theirs), (theirs, narrowest)].into_iter().find(|(a, b)| a.starts_with(*b)).map(|(a, _)| a)
        });
        narrowest.cloned()
    }
}
