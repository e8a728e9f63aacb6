//! Recurring times.

use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use jiff::tz::{TimeZone, TimeZoneDatabase};
use serde::{Deserialize, Serialize};

use crate::base::{Error, Result, Timestamp, check_name};

/// Recurring times, as a cron expression in a time zone.
///
/// When the clocks go forward, a time of day that is skipped comes as the gap ends. When they go
/// back, one that repeats comes once. Expressions with `*` or a step in the minute or the hour
/// follow the clock as it runs.
///
/// ```
/// let weekdays = buffaly_core::Cron::new("30 9 * * MON-FRI", "Europe/Paris")?;
/// # Ok::<_, buffaly_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, derive_more::Display)]
#[display("{} ({})", self.expression, self.zone)]
pub struct Cron {
    expression: String,
    zone: String,
}

impl Cron {
    /// Takes the five fields of a crontab, or a nickname such as `@daily`, and an IANA zone such as `UTC`.
    pub fn new(expression: &str, zone: &str) -> Result<Self> {
        check_name("cron expression", expression.trim(), 256)?;
        let cron = Self { expression: expression.trim().to_owned(), zone: zone.trim().to_owned() };
        cron.parse().map(drop).map(|()| cron)
    }

    /// The expression.
    pub fn expression(&self) -> &str {
        &self.expression
    }

    /// The name of the time zone.
    pub fn zone(&self) -> &str {
        &self.zone
    }

    /// The first of its times after this one, if there is any.
    pub fn next_after(&self, time: Timestamp) -> Option<Timestamp> {
        let (pattern, zone) = self.parse().ok()?;
        let from = jiff::Timestamp::from_second(time.unix_millis().div_euclid(1000)).ok()?.to_zoned_datetime(zone);
        let next = pattern.find_next_occurrence(&from, false).ok()?;
        Some(Timestamp::from_unix_millis(next.timestamp().as_millisecond())).filter(|next| *next > time)
    }

    fn parse(&self) -> Result<(croner::Cron, TimeZone)> {
        let Self { expression, zone } = self;
        let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed);
        let pattern = parser.fixed_time_rule(FixedTimeRule::NoWildcard).build().parse(expression).map_err(|cause| {
            Error::invalid(format!(
                "{expression:?} is not a cron expression ({cause}); one looks like 30 9 * * MON-FRI"
            ))
        })?;
        let unknown = |_| Error::invalid(format!("{zone:?} is not a time zone; one looks like Europe/Paris or UTC"));
        Ok((pattern, TimeZoneDatabase::bundled().get(zone).map_err(unknown)?))
    }
}
