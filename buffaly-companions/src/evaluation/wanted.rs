//! Checking by code whether a text holds a fact.

use serde::Deserialize;

/// The words that stand for a fact, with `|` between spellings of which any will do. Case and punctuation do not count.
#[derive(Deserialize)]
pub(crate) struct Wanted(String);

impl Wanted {
    pub(crate) fn present(facts: &[Self], text: &str) -> Vec<String> {
        facts.iter().filter(|fact| fact.is_in(text)).map(|fact| fact.0.clone()).collect()
    }

    pub(crate) fn absent(facts: &[Self], text: &str) -> Vec<String> {
        facts.iter().filter(|fact| !fact.is_in(text)).map(|fact| fact.0.clone()).collect()
    }

    fn is_in(&self, text: &str) -> bool {
        let plain = |text: &str| text.to_lowercase().replace(|next: char| !next.is_alphanumeric(), "");
        let text = plain(text);
        self.0.split('|').any(|spelling| text.contains(&plain(spelling)))
    }
}
