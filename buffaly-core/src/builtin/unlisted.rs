//! How a model reaches the tools that no request lists: they are offered when a text calls for them, or found by a phrase.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::base::text;
use crate::model::signature;
use crate::plugin::Profile;
use crate::plugin::tool::{FnTool, ToolCall, ToolError, ToolSpec};
use crate::record::{ContextItem, Effect, FIND_ACTIONS, RUN_ACTION};

const MOST_FOUND: usize = 5;

/// Offers of the unlisted tools whose name or one of whose cues is in these texts.
pub(crate) fn cued_by(profile: &Profile, texts: &[&str]) -> Vec<ContextItem> {
    let mut unlisted =
        profile.tools.iter().filter(|offered| !offered.is_listed).map(|offered| &offered.spec).peekable();
    if unlisted.peek().is_none() {
        return Vec::new();
    }
    let text = texts.join("\n").to_lowercase();
    // A name that is an ordinary word calls for its tool only as a cue.
    let is_named = |name: &str| name.contains(['_', '-']) && starts_a_word(&text, name);
    let cued = unlisted.filter(|spec| is_named(spec.name()) || spec.cues.iter().any(|cue| starts_a_word(&text, cue)));
    cued.map(|spec| ContextItem::action(&spec.definition)).collect()
}

fn starts_a_word(text: &str, start: &str) -> bool {
    text.match_indices(start).any(|(at, _)| !text[..at].ends_with(|letter: char| letter.is_ascii_alphanumeric()))
}

#[derive(Deserialize, JsonSchema)]
struct Query {
    query: String,
}

pub(super) fn find_actions() -> FnTool {
    let find = |Query { query }, call: ToolCall| async move {
        let query = query.to_lowercase();
        let words: Vec<_> =
            query.split(|c: char| !c.is_alphanumeric()).filter(|word| word.len() > 2).take(32).collect();
        let fit = |spec: &ToolSpec| {
            let about = format!("{} {}", spec.name(), spec.definition.description).to_lowercase();
            let cues = spec.cues.iter().filter(|cue| starts_a_word(&query, cue)).count();
            2 * cues + words.iter().filter(|word| starts_a_word(&about, word)).count()
        };
        let mut unlisted: Vec<_> = call.scope().own.tools.iter().filter(|offered| !offered.is_listed).collect();
        unlisted.sort_by_cached_key(|offered| std::cmp::Reverse(fit(&offered.spec)));
        let found = unlisted.iter().take(MOST_FOUND).map(|offered| {
            let tool = &offered.spec.definition;
            format!("{} {}: {}\n", tool.name, signature(&tool.parameters), tool.description)
        });
        Ok(format!("{}Nearest first. Run one with {RUN_ACTION}.", found.collect::<String>()))
    };
    FnTool::new(FIND_ACTIONS, "Looks for another tool, when none of these fits.", find).effect(Effect::ReadOnly)
}

#[derive(Deserialize, JsonSchema)]
struct Action {
    name: String,
    #[serde(default)]
    #[expect(dead_code, reason = "the model reads it in the schema")]
    arguments: Map<String, Value>,
}

/// A call that names a tool has become a call of that tool before it is recorded, so only mistakes get here.
pub(super) fn run_action() -> FnTool {
    let refuse = |Action { name, .. }| async move {
        let name = text::shorten(&name, 100);
        Err::<String, _>(ToolError::new(format!("there is no action {name:?}. Take a name from {FIND_ACTIONS}.")))
    };
    FnTool::new(RUN_ACTION, "Runs a tool that you were offered or found.", refuse).effect(Effect::ReadOnly)
}
