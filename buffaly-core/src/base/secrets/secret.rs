//! A value that must not be shown or stored.

use std::sync::Arc;

/// A key or token. It cannot be serialised, and `Debug` does not show it.
#[derive(Clone, PartialEq, Eq, derive_more::Debug)]
#[debug("Secret(..)")]
pub struct Secret(Arc<str>);

impl Secret {
    /// The text, for the one place that must send it.
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl From<String> for Secret {
    fn from(text: String) -> Self {
        Self(text.into())
    }
}

impl From<&str> for Secret {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}
