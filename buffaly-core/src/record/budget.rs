//! Bounds on what a team spends.

use std::ops::{Add, Range, Sub};

use serde::{Deserialize, Serialize};

use crate::base::Timestamp;
use crate::model::Usage;
use crate::storage::DaySplit;

/// The most that a session may spend together with its children, its companions and their compactions.
///
/// Each request's cost is set aside before it is made, and its reply is limited to what is left. Once the next
/// request does not fit, each turn of the team fails with [`OverBudget`](crate::ErrorKind::OverBudget).
///
/// ```
/// use buffaly_core::{Budget, Period};
///
/// let budget = Budget::new().tokens(2_000_000).dollars(5.0).turns(200).per(Period::Day);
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
    /// How often it begins anew. With none, it never does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub period: Option<Period>,
}

/// A part of the calendar, in UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Period {
    /// From midnight to midnight.
    Day,
    /// From the first of a month to that of the next.
    Month,
}

impl Period {
    /// The day or month that has this moment.
    pub fn around(self, moment: Timestamp) -> Range<Timestamp> {
        const DAY: i64 = DaySplit::DAY;
        let (before, length) = match self {
            Self::Day => (0, 1),
            Self::Month => moment.place_in_month(),
        };
        let start = (moment.unix_millis().div_euclid(DAY) - before) * DAY;
        Timestamp::from_unix_millis(start)..Timestamp::from_unix_millis(start + length * DAY)
    }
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

    /// Makes it begin anew with each day or month.
    #[must_use]
    pub fn per(mut self, period: Period) -> Self {
        self.period = Some(period);
        self
    }

    pub(crate) fn is_unlimited(&self) -> bool {
        self.tokens.or(self.microdollars).or(self.turns).is_none()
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

/// What was spent in the day and the month of the latest spending.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Recent {
    at: Timestamp,
    day: Spent,
    month: Spent,
}

impl Recent {
    pub(crate) fn new(at: Timestamp, spent: Spent) -> Self {
        Self { at, day: spent, month: spent }
    }

    /// What of it falls in the day or month of a moment. A clock that is behind the spender's frees nothing.
    pub(crate) fn within(&self, period: Period, now: Timestamp) -> Spent {
        match period {
            _ if self.at < period.around(now).start => Spent::default(),
            Period::Day => self.day,
            Period::Month => self.month,
        }
    }

    pub(crate) fn sum(all: impl IntoIterator<Item = Self>) -> Option<Self> {
        all.into_iter().reduce(|one, other| {
            let at = one.at.max(other.at);
            let both = |period| one.within(period, at) + other.within(period, at);
            Self { at, day: both(Period::Day), month: both(Period::Month) }
        })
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
