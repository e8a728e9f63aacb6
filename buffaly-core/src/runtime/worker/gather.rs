//! Asking a profile's sources, and keeping what is new and fits the budget.

use std::{collections::HashSet, sync::Arc};

use futures::future::join_all;
use tokio::time::timeout;

use crate::base::{Result, Seq, catch_panic, json, text};
use crate::builtin;
use crate::machine::{Hidden, InView};
use crate::plugin::Profile;
use crate::plugin::context::{ContextRequest, ContextSource};
use crate::record::entry::Body;
use crate::record::{ContextItem, tool_names};

/// The most tokens of each kind of item for one message, and the largest share of the window that they may take.
const INSTRUCTIONS: (usize, u32) = (8000, 8);
const EVIDENCE: (usize, u32) = (600, 16);
const ACTIONS: (usize, u32) = (600, 16);

/// All that choosing the items for one message depends on.
pub(crate) struct Gathering {
    pub(crate) request: ContextRequest,
    /// The names of the tools that the session's state calls for.
    pub(crate) state: String,
    pub(crate) reminder: Option<ContextItem>,
    pub(crate) in_view: Arc<InView>,
    pub(crate) hidden: Hidden,
    pub(crate) window: Option<u32>,
}

impl Gathering {
    /// In a replay, the `recorded` items take the place of the sources.
    pub(crate) async fn run(self, profile: &Profile, recorded: Option<Vec<ContextItem>>) -> Vec<ContextItem> {
        let cued = builtin::cued_by(profile, &[&self.request.message, &self.state]);
        let found = match recorded {
            Some(items) => vec![items],
            None => join_all(profile.context_sources.iter().map(|source| self.ask(&**source, profile))).await,
        };
        let mut items = in_turns([self.reminder.iter().cloned().collect(), cued].into_iter().chain(found).collect());
        if items.is_empty() {
            return items;
        }
        let mut withheld = Vec::new();
        for source in
            items.iter().filter_map(ContextItem::source).filter(|_| !self.hidden.is_empty()).collect::<Vec<_>>()
        {
            withheld.extend(self.is_excluded(source).await.unwrap_or(true).then_some(source));
        }
        let room = |(most, share): (usize, u32)| self.window.map_or(most, |window| most.min((window / share) as usize));
        let (mut for_rules, mut for_evidence, mut for_actions) = (room(INSTRUCTIONS), room(EVIDENCE), room(ACTIONS));
        let (mut in_view, mut offered) = (InView::clone(&self.in_view), HashSet::new());
        let can_run_actions = profile.offered(tool_names::RUN_ACTION).is_some();
        items.retain_mut(|item| {
            // As it will be stored, or it would never be recognised as seen.
            self.request.scope.secrets().scrub_all(item);
            if item.source().is_some_and(|source| withheld.contains(&source)) {
                return false;
            }
            let size = text::tokens(&json::to_text(item));
            let room = match item {
                ContextItem::Instructions { name, text } => {
                    *text = shortened(name, text, &mut for_rules);
                    return in_view.add(item);
                }
                ContextItem::Evidence { .. } | ContextItem::Reminder { .. } => &mut for_evidence,
                ContextItem::Action { name, .. } if can_run_actions && offered.insert(name.clone()) => &mut for_actions,
                ContextItem::Action { .. } => return false,
            };
            let is_kept = size <= *room && in_view.add(item);
            *room -= if is_kept { size } else { 0 };
            is_kept
        });
        items
    }

    /// A reply is excluded with the results of its calls, at any depth.
    async fn is_excluded(&self, entry: Seq) -> Result<bool> {
        let (timeline, mut origins) = (self.request.scope.timeline(), vec![entry]);
        if let Some(Body::CallFinished(result)) = timeline.page(entry, 1).await?.pop().map(|entry| entry.body) {
            let mut call = timeline.call(result.call).await?;
            while let Some(outer) = call.outer {
                call = timeline.call(outer).await?;
            }
            origins.push(call.id.reply());
        }
        Ok(origins.iter().any(|origin| self.hidden.contains(*origin)))
    }

    async fn ask(&self, source: &dyn ContextSource, profile: &Profile) -> Vec<ContextItem> {
        let limit = profile.limits.context_timeout;
        let fault = match timeout(limit, catch_panic(async { source.gather(&self.request).await })).await {
            Ok(Ok(Ok(items))) => return items,
            Ok(Ok(Err(error))) => error.to_string(),
            Ok(Err(panic)) => format!("it panicked: {panic}"),
            Err(_) => format!("it did not answer within {limit:?}"),
        };
        tracing::warn!(fault, "a message goes to the model without what a context source has for it");
        Vec::new()
    }
}

/// Each list's first item, then each one's second, and so on, so that no source can crowd out another.
fn in_turns(lists: Vec<Vec<ContextItem>>) -> Vec<ContextItem> {
    let mut ranked: Vec<_> = lists.into_iter().flat_map(|list| list.into_iter().enumerate()).collect();
    ranked.sort_by_key(|(rank, _)| *rank);
    ranked.into_iter().map(|(_, item)| item).collect()
}

/// Rules are never left out: past their room, the model gets their start and is told where the rest is.
fn shortened(name: &str, rules: &str, room: &mut usize) -> String {
    let (rules, limit) = (rules.trim(), *room);
    *room = limit.saturating_sub(text::tokens(rules));
    if text::tokens(rules) <= limit {
        return rules.to_owned();
    }
    format!("{}\n[These rules go on. Read the rest in {name}.]", text::head(rules, limit * 3))
}
