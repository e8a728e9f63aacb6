//! Wall-clock time. It labels entries and sets deadlines, and never orders anything.

use std::str::FromStr;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use super::{Error, Result};

/// A moment in UTC, to the millisecond. It displays, parses and serialises as RFC 3339.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    derive_more::Display,
    schemars::JsonSchema,
)]
#[serde(try_from = "String", into = "String")]
#[display("{:.3}", self.exact())]
pub struct Timestamp(i64);

impl Timestamp {
    /// Years 0000 to 9998, which RFC 3339 can spell in any time zone.
    const RANGE: (i64, i64) = (-62_167_219_200_000, 253_370_764_799_999);

    /// The system's time.
    pub fn now() -> Self {
        Self::from_unix_millis(jiff::Timestamp::now().as_millisecond())
    }

    /// The moment this long after 1970 began, clamped to the years 0 to 9998.
    pub fn from_unix_millis(millis: i64) -> Self {
        Self(millis.clamp(Self::RANGE.0, Self::RANGE.1))
    }

    /// Milliseconds since 1970 began.
    pub fn unix_millis(self) -> i64 {
        self.0
    }

    fn exact(self) -> jiff::Timestamp {
        jiff::Timestamp::from_millisecond(self.0).unwrap_or_default()
    }

    /// In UTC, how many days of its month come before its own, and how many the month has.
    pub(crate) fn place_in_month(self) -> (i64, i64) {
        let date = jiff::tz::Offset::UTC.to_datetime(self.exact()).date();
        (i64::from(date.day()) - 1, date.days_in_month().into())
    }

    pub(crate) fn after(self, delay: Duration) -> Self {
        let millis = i64::try_from(delay.as_millis()).unwrap_or(i64::MAX);
        Self::from_unix_millis(self.0.saturating_add(millis))
    }

    /// The time from this moment to a later one, or zero if that one has passed.
    pub(crate) fn until(self, later: Self) -> Duration {
        Duration::from_millis(u64::try_from(later.0 - self.0).unwrap_or(0))
    }
}

impl FromStr for Timestamp {
    type Err = Error;
    fn from_str(text: &str) -> Result<Self> {
        match text.parse::<jiff::Timestamp>() {
            Ok(time) => Ok(Self::from_unix_millis(time.as_millisecond())),
            Err(cause) => Err(Error::invalid(format!("{text:?} is not an RFC 3339 time: {cause}"))),
        }
    }
}

impl TryFrom<String> for Timestamp {
    type Error = Error;
    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        let millis = |span: Duration| i64::try_from(span.as_millis()).unwrap_or(i64::MAX);
        Self::from_unix_millis(time.duration_since(UNIX_EPOCH).map_or_else(|before| -millis(before.duration()), millis))
    }
}

/// A time before the earliest that the system can hold becomes the start of 1970.
impl From<Timestamp> for SystemTime {
    fn from(time: Timestamp) -> Self {
        let span = Duration::from_millis(time.0.unsigned_abs());
        if time.0 < 0 { UNIX_EPOCH.checked_sub(span) } else { UNIX_EPOCH.checked_add(span) }.unwrap_or(UNIX_EPOCH)
    }
}

impl From<Timestamp> for String {
    fn from(time: Timestamp) -> Self {
        time.to_string()
    }
}

/// How many seconds the host's clocks are ahead of UTC. Entries record it, so that every worker shows the same times.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct UtcOffset(i32);

impl UtcOffset {
    pub(crate) fn of(zone: &jiff::tz::TimeZone, at: Timestamp) -> Self {
        Self(zone.to_offset(at.exact()).seconds())
    }

    /// Such as `2027-01-31`.
    pub(crate) fn date(self, at: Timestamp) -> String {
        self.format(at, "%F")
    }

    /// Such as `Sunday, January 31, 2027, 09:00 +01:00`.
    pub(crate) fn date_and_time(self, at: Timestamp) -> String {
        self.format(at, "%A, %B %-d, %Y, %H:%M %:z")
    }

    fn format(self, at: Timestamp, format: &str) -> String {
        let offset = jiff::tz::Offset::from_seconds(self.0).unwrap_or(jiff::tz::Offset::UTC);
        at.exact().to_zoned_datetime(offset.to_time_zone()).strftime(format).to_string()
    }
}

/// Where a runtime reads the time. The default is the system's clock.
#[derive(Clone, Copy, Debug, Default)]
#[cfg_attr(not(feature = "testing"), expect(unreachable_pub, reason = "the `testing` module exports it"))]
pub struct Clock(Option<(Timestamp, tokio::time::Instant)>);

impl Clock {
    /// A clock that follows tokio's, so that deadlines pass under paused time.
    /// Give the same one to every runtime of a test.
    #[cfg(feature = "testing")]
    pub fn simulated() -> Self {
        Self::simulated_from(Timestamp::now())
    }

    /// As [`simulated`](Self::simulated), but it reads `start` now, so that a test is the same on every day.
    #[cfg(feature = "testing")]
    pub fn simulated_from(start: Timestamp) -> Self {
        Self(Some((start, tokio::time::Instant::now())))
    }

    pub(crate) fn now(self) -> Timestamp {
        self.0.map_or_else(Timestamp::now, |(start, instant)| start.after(instant.elapsed()))
    }
}
