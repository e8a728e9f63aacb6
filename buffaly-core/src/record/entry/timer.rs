//! Entries about schedules and budgets.

use serde::{Deserialize, Serialize};

use super::{Author, Input};
use crate::base::{Timestamp, is_default};
use crate::record::{Budget, Cron, Spent};

/// A message recurs from here on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ScheduleSet {
    /// The schedule's name in the session.
    pub name: String,
    /// When it fires.
    pub cron: Cron,
    /// The message. Each firing gives it an id of its own.
    pub input: Input,
    /// The first time.
    pub next: Timestamp,
}

/// A schedule's time came. Its message follows, unless the last one still waits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ScheduleFired {
    /// The schedule.
    pub name: String,
    /// The earliest of the times that this firing stands for.
    pub due: Timestamp,
    /// The next time. With none, the schedule has ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next: Option<Timestamp>,
}

/// A schedule was ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ScheduleRemoved {
    /// The schedule.
    pub name: String,
}

/// The session's budget was set or lifted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct BudgetSet {
    /// The budget. One with no limit lifts the last.
    pub budget: Budget,
    /// What had been spent before, and does not count.
    #[serde(default, skip_serializing_if = "is_default")]
    pub before: Spent,
    /// The host, or with none the profile.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<Author>,
}
