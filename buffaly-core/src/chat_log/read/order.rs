//! Whether a log writes the day or the month first, which only the whole file can tell.

use super::date::Reading;
use super::fault::Fault;
use crate::base::Timestamp;

/// A time as one message has it.
pub(super) struct Written {
    pub(super) at: usize,
    pub(super) shown: String,
    pub(super) reading: Reading,
}

pub(super) struct Order {
    day_first: bool,
    month_first: bool,
}

impl Order {
    pub(super) fn proven_by<'a>(times: impl Iterator<Item = &'a Written>) -> Self {
        times.fold(Self { day_first: false, month_first: false }, |order, time| match time.reading {
            Reading::DayFirst(_) => Self { day_first: true, ..order },
            Reading::MonthFirst(_) => Self { month_first: true, ..order },
            Reading::Certain(_) | Reading::Either { .. } => order,
        })
    }

    pub(super) fn settle(&self, time: &Written) -> Result<Timestamp, Fault> {
        match time.reading {
            Reading::Certain(time) | Reading::DayFirst(time) | Reading::MonthFirst(time) => Ok(time),
            Reading::Either { day_first, month_first } if self.day_first != self.month_first => {
                Ok(if self.day_first { day_first } else { month_first })
            }
            Reading::Either { day_first, month_first } => {
                let others = if self.day_first { "other lines use both orders" } else { "no other line tells which" };
                let problem = format!(
                    "the time {} is {day_first} if the day comes first and {month_first} if the month does, and \
                     {others}. Write the dates year first, or with the month's name",
                    time.shown
                );
                Err(Fault::new(time.at, problem))
            }
        }
    }
}
