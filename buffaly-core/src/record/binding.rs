//! What a session needs of the worker that runs it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Named facts that a session is tied to, such as its folder and its model server. They are stored, so they must hold
/// no credential.
///
/// The runtime gives them no meaning. A session runs only in a runtime that [has](crate::RuntimeBuilder::binding) the
/// same binding, and its children and companions inherit it. By default both are empty.
///
/// ```
/// let binding = buffaly_core::Binding::new().with("folder", "/srv/shop");
/// assert_eq!(binding.get("folder"), Some("/srv/shop"));
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Binding(BTreeMap<String, String>);

impl Binding {
    /// No facts.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a fact, or replaces it.
    #[must_use]
    pub fn with(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.0.insert(name.into(), value.into());
        self
    }

    /// One fact.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// Every fact, in order of name.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// Whether it has no facts.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
