//! How a store answers [`SumUsage`] from running sums: which of them to read, and what they leave to single charges.

use std::ops::Range;

use super::{Labels, SumUsage};

/// The labels that a running sum tells apart. Our stores add each charge to one sum of each level for its UTC day.
///
/// Stores keep the numbers, so they never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SumLevel {
    /// The model.
    Model = 0,
    /// The user and the model.
    User = 1,
    /// All labels.
    Session = 2,
}

/// A range of time, as whole UTC days and what is left at its ends. Any of the three may be empty.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DaySplit {
    /// The whole days, counted from 1 January 1970.
    pub days: Range<i64>,
    /// The rest, in Unix milliseconds. Each lies within one day.
    pub edges: [Range<i64>; 2],
}

impl DaySplit {
    /// The milliseconds in a day.
    pub const DAY: i64 = 86_400_000;

    /// Splits a range of Unix milliseconds.
    pub fn new(Range { start, end }: Range<i64>) -> Self {
        let end = end.max(start);
        let first = Self::day_of(start) + i64::from(start.rem_euclid(Self::DAY) != 0);
        let last = Self::day_of(end);
        if first > last {
            return Self { days: last..last, edges: [start..end, end..end] };
        }
        Self { days: first..last, edges: [start..first * Self::DAY, last * Self::DAY..end] }
    }

    /// The day of a time in Unix milliseconds. Days before 1970 are negative.
    pub fn day_of(millis: i64) -> i64 {
        millis.div_euclid(Self::DAY)
    }
}

impl SumUsage {
    /// Its range, as whole days and their edges.
    pub fn split(&self) -> DaySplit {
        DaySplit::new(self.from.unix_millis()..self.until.unix_millis())
    }

    /// The coarsest sums that answer it.
    pub fn level(&self) -> SumLevel {
        if self.by_team || self.by_session {
            SumLevel::Session
        } else if self.by_user {
            SumLevel::User
        } else {
            SumLevel::Model
        }
    }

    /// Whether it groups by each label, in the order of their [names](Labels::NAMES).
    pub fn grouping(&self) -> [bool; 4] {
        [self.by_team, self.by_session, self.by_user, self.by_model]
    }

    /// The labels of the total that a charge with these labels belongs to.
    pub fn group_of(&self, labels: &Labels) -> Labels {
        let (labels, asked) = (labels.to_array(), self.grouping());
        Labels::from_array(std::array::from_fn(|index| if asked[index] { labels[index].into() } else { String::new() }))
    }
}
