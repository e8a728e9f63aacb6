//! Added items as the model reads them.

use super::ContextItem;
use crate::base::{UtcOffset, json};
use crate::record::unlabelled;

/// Each kind of item is a paragraph. Evidence is in order of time, so that the newest is read last.
pub(crate) fn render<'a>(items: impl IntoIterator<Item = &'a ContextItem>, offset: UtcOffset) -> String {
    let (mut rules, mut evidence, mut actions) = (Vec::new(), Vec::new(), Vec::new());
    let mut is_stale = false;
    for item in items {
        match item {
            ContextItem::Instructions { name, text } if text.is_empty() => {
                rules.push(format!("The rules of {name} no longer apply."));
            }
            ContextItem::Instructions { name, text } => {
                rules.push(format!(include_str!("rules.md"), name = name, text = text).trim_end().to_owned());
            }
            ContextItem::Reminder { text, .. } => rules.push(text.clone()),
            ContextItem::Evidence { from, text, may_be_stale, at, entry } => {
                is_stale |= may_be_stale;
                let date = at.map(|at| format!("{}, ", offset.date(at))).unwrap_or_default();
                evidence.push((at, entry, format!("\n- {date}{from}: {}", json::to_text(text))));
            }
            ContextItem::Action { name, description, arguments, .. } => actions.push(format!(
                "For this request you can call run_action with {{\"name\": {}, \"arguments\": {arguments}}}: {description}",
                json::to_text(name)
            )),
        }
    }
    evidence.sort();
    let quotations: String = evidence.into_iter().map(|(.., line)| line).collect();
    let advice = if is_stale { include_str!("stale.md") } else { include_str!("settled.md") }.trim_end();
    let heading = include_str!("evidence.md").trim_end();
    let recalled = (!quotations.is_empty()).then(|| format!("{heading}{quotations}\n{advice}"));
    let offered = (!actions.is_empty()).then(|| actions.join("\n"));
    unlabelled(&rules.into_iter().chain(recalled).chain(offered).collect::<Vec<_>>().join("\n\n"))
}
