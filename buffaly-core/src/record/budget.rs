//! Bounds on what a team spends.

use std::ops::{Add, Sub};

use serde::{Deserialize, Serialize};

use crate::base::is_default;
use crate::model::Usage;

/// The most that a session may spend together with its children, its companions and their compactions.
///
/// Each request's cost is set aside before it is made, and its reply is limited to what is left. Once the next
/// request does not fit, each turn of the team fails with [`OverBudget`](crate::ErrorKind::OverBudget).
///
/// ```
/// let budget = buffaly_core::Budget::new().tokens(2_000_000).dollars(5.0).turns(200);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Budget {
    /// Tokens read and written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tokens: Option<u64>,
    /// Millionths of a US dollar.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub microdollars: Option<u64>,
    /// Turns.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub turns: Option<u64>,
}

impl Budget {
    /// No limit.
    pub fn new() -> Self {
        Self::default()
    }

    /// Limits the tokens read and written. Where a server does not count them, the runtime's estimate does.
    #[must_use]
    pub fn tokens(mut self, tokens: u64) -> Self {
        self.tokens = Some(tokens);
        self
    }

    /// Limits the cost in US dollars. A model whose [prices](crate::model::ModelInfo::prices) are
    /// unknown is then refused. An amount that is negative or not a number allows nothing.
    #[must_use]
    pub fn dollars(mut self, dollars: f64) -> Self {
        self.microdollars = Some((dollars * 1e6).round() as u64);
        self
    }

    /// Limits the turns.
    #[must_use]
    pub fn turns(mut self, turns: u64) -> Self {
        self.turns = Some(turns);
        self
    }

    pub(crate) fn is_unlimited(&self) -> bool {
        is_default(self)
    }

    /// Whether a longer reply uses more of it.
    pub(crate) fn counts_output(&self) -> bool {
        self.tokens.or(self.microdollars).is_some()
    }

    /// Why it has no room for this much more, if so.
    pub(crate) fn shortfall(&self, spent: Spent, more: Spent) -> Option<String> {
        let (dollars, total) = (|micro: u64| micro as f64 / 1e6, spent + more);
        if let Some(limit) = self.tokens.filter(|limit| total.tokens > *limit) {
            Some(format!("{} tokens of {limit}, and the next request needs {}", spent.tokens, more.tokens))
        } else if let Some(limit) = self.microdollars.filter(|limit| total.microdollars > *limit || *limit == 0) {
            let [spent, limit, more] = [spent.microdollars, limit, more.microdollars].map(dollars);
            Some(format!("${spent} of ${limit}, and the next request needs ${more}"))
        } else {
            self.turns.filter(|limit| more.turns > 0 && total.turns > *limit).map(|limit| format!("all {limit} turns"))
        }
    }
}

/// What a [`Budget`] counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Spent {
    /// Tokens read and written.
    pub tokens: u64,
    /// Millionths of a US dollar, for the models whose prices are known.
    pub microdollars: u64,
    /// Turns in which a model has replied.
    pub turns: u64,
}

impl Spent {
    /// `guess` stands in for the counts that the server left out.
    pub(crate) fn on(usage: Usage, guess: Usage) -> Self {
        let count = |told: Option<u64>, guess: Option<u64>| told.or(guess).unwrap_or(0);
        let tokens = count(usage.input_tokens, guess.input_tokens)
            .saturating_add(count(usage.output_tokens, guess.output_tokens));
        Self { tokens, microdollars: usage.microdollars.unwrap_or(0), turns: 0 }
    }

    /// The lesser of each count.
    pub(crate) fn min(self, other: Self) -> Self {
        self.each(other, u64::min)
    }

    fn each(self, other: Self, combine: fn(u64, u64) -> u64) -> Self {
        Self {
            tokens: combine(self.tokens, other.tokens),
            microdollars: combine(self.microdollars, other.microdollars),
            turns: combine(self.turns, other.turns),
        }
    }
}

/// It saturates.
impl Add for Spent {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        self.each(other, u64::saturating_add)
    }
}

/// It stops at zero.
impl Sub for Spent {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        self.each(other, u64::saturating_sub)
    }
}
