//! What is known about hosted models without asking their servers.

pub(crate) mod listing;

use std::{collections::BTreeMap, sync::LazyLock, time::Duration};

use buffaly_core::model::{Catalogue, Effort, ModelInfo};
use serde::Deserialize;

/// How long a server may take to describe a model.
pub(crate) const PATIENCE: Duration = Duration::from_secs(3);
/// The source of what a server told.
pub(crate) const SERVER: &str = "the server";
/// Every vendor's levels of effort, from the least.
const LEVELS: [&str; 5] = ["none", "minimal", "low", "medium", "high"];
/// Dollars for a thousand searches of the web, by how a model's name starts, as of January 2027.
const SEARCH_PRICES: [(&str, f64); 4] =
    [("anthropic:", 10.0), ("openai:", 10.0), ("gemini:gemini-2.", 35.0), ("gemini:", 14.0)];

static ENTRIES: LazyLock<BTreeMap<String, Entry>> = LazyLock::new(|| {
    let mut entries: BTreeMap<String, Entry> = serde_json::from_str(include_str!("models.json")).unwrap_or_default();
    for (model, entry) in &mut entries {
        if let Some(prices) = &mut entry.info.prices {
            prices.web_searches =
                SEARCH_PRICES.iter().find(|(start, _)| model.starts_with(start)).map(|(_, price)| *price);
        }
    }
    entries
});

/// The facts about one model, with those that only shape its requests.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Entry {
    #[serde(flatten)]
    pub(crate) info: ModelInfo,
    /// The levels of effort that it takes, if it has levels.
    pub(crate) efforts: Vec<String>,
    /// The fewest tokens that it can think with, if it takes a budget in place of a level.
    pub(crate) min_budget: Option<u32>,
    /// Whether it can be held to a schema.
    pub(crate) schemas: bool,
}

impl Entry {
    /// The model's nearest level to this effort, or nothing if there is nothing to turn off.
    pub(crate) fn level(&self, effort: Effort) -> Option<&'static str> {
        if effort == Effort::None && self.info.reasoning == Some(false) {
            return None;
        }
        let rank = |level: &str| LEVELS.iter().position(|known| *known == level).unwrap_or_default();
        // Whoever asks for some reasoning must get some.
        let offered = LEVELS.into_iter().skip(usize::from(effort != Effort::None));
        let offered = offered.filter(|level| self.efforts.iter().any(|listed| listed == level));
        offered.rev().min_by_key(|offer| rank(offer).abs_diff(rank(level(effort)))).or(Some(level(effort)))
    }
}

/// The built-in facts about hosted models, by `provider:name`, each with its source and date.
///
/// Providers consult it by themselves. To correct or extend it, give the runtime a catalogue of your own.
///
/// ```
/// let model = buffaly_providers::catalogue().get("anthropic:claude-haiku-4-5");
/// assert_eq!(model.and_then(|model| model.context_tokens), Some(200_000));
/// ```
pub fn catalogue() -> &'static Catalogue {
    static CATALOGUE: LazyLock<Catalogue> = LazyLock::new(|| {
        ENTRIES.iter().fold(Catalogue::new(), |catalogue, (model, entry)| catalogue.with(model, entry.info.clone()))
    });
    &CATALOGUE
}

/// The entry of a model or else of its family. An unlisted model has an empty one.
pub(crate) fn entry(vendor: &str, model: &str) -> &'static Entry {
    static UNLISTED: LazyLock<Entry> = LazyLock::new(Entry::default);
    let named = |model: &str| ENTRIES.get(&format!("{vendor}:{model}"));
    named(model).or_else(|| named(family(model)?)).unwrap_or(&UNLISTED)
}

/// Fills in what a server did not tell.
pub(crate) fn complete(mut told: ModelInfo, vendor: &str, model: &str) -> ModelInfo {
    let listed = entry(vendor, model).info.clone();
    if told != ModelInfo::default() {
        told.source = Some(listed.source.as_ref().map_or(SERVER.into(), |source| format!("{SERVER}; {source}")));
    }
    told.or(listed)
}

/// The name of a dated snapshot without its date.
fn family(model: &str) -> Option<&str> {
    ["-0000-00-00", "-00000000", "@00000000"].into_iter().find_map(|form| {
        let (family, date) = model.split_at_checked(model.len().checked_sub(form.len())?)?;
        let digits_as_zero = date.bytes().map(|byte| if byte.is_ascii_digit() { b'0' } else { byte });
        digits_as_zero.eq(form.bytes()).then_some(family)
    })
}

/// The usual name of an effort.
pub(crate) fn level(effort: Effort) -> &'static str {
    match effort {
        Effort::None => "none",
        Effort::Low => "low",
        Effort::Medium => "medium",
        _ => "high",
    }
}

/// The tokens of reasoning that stand for an effort.
pub(crate) fn budget(effort: Effort) -> u32 {
    match effort {
        Effort::None => 0,
        Effort::Low => 2048,
        Effort::Medium => 8192,
        _ => 24_576,
    }
}
