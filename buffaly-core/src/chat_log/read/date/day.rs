//! The year, month and day.

use jiff::civil::Date;

use super::Token::{Number, Sign, Word};
use super::{IMPOSSIBLE, Reading, Token, UNKNOWN, Unreadable};
use crate::base::Timestamp;

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
const FILLERS: [&str; 9] = ["t", "at", "on", "of", "the", "st", "nd", "rd", "th"];

/// `moment` gives a day its time and zone.
pub(super) fn read(tokens: &[Token], moment: impl Fn(Date) -> Option<Timestamp>) -> Result<Reading, Unreadable> {
    let (mut numbers, mut months) = (Vec::new(), Vec::new());
    for token in tokens {
        match *token {
            Number(digits) => numbers.push(digits),
            Sign('-' | '/' | '.' | ',') => {}
            Word(word) if FILLERS.contains(&word) || find(&WEEKDAYS, word).is_some() => {}
            Word(word) => months.push(find(&MONTHS, word).ok_or(Unreadable("has a month or zone that is not known"))?),
            Sign(_) => return Err(UNKNOWN),
        }
    }
    let on =
        |year: &str, month: Option<i8>, day: &str| moment(Date::new(full_year(year)?, month?, day.parse().ok()?).ok()?);
    let certain = |time: Option<Timestamp>| time.map(Reading::Certain).ok_or(IMPOSSIBLE);
    match (&numbers[..], &months[..]) {
        (&[year, day], &[month]) if year.len() == 4 => certain(on(year, Some(month), day)),
        (&[day, year], &[month]) => certain(on(year, Some(month), day)),
        (&[year, month, day], []) if year.len() == 4 => certain(on(year, month.parse().ok(), day)),
        (&[first, _, last], []) if first.len() == 2 && last.len() == 2 && tokens.contains(&Sign('-')) => {
            Err(Unreadable("may have its year first or last"))
        }
        (&[first, second, year], []) => {
            match (on(year, second.parse().ok(), first), on(year, first.parse().ok(), second)) {
                (Some(day_first), Some(month_first)) if day_first == month_first => Ok(Reading::Certain(day_first)),
                (Some(day_first), Some(month_first)) => Ok(Reading::Either { day_first, month_first }),
                (Some(time), None) => Ok(Reading::DayFirst(time)),
                (None, Some(time)) => Ok(Reading::MonthFirst(time)),
                (None, None) => Err(IMPOSSIBLE),
            }
        }
        _ => Err(UNKNOWN),
    }
}

/// The position, from 1, of the name that starts with these three or more letters.
fn find(names: &[&str], word: &str) -> Option<i8> {
    (1..).zip(names).find(|(_, name)| word.len() >= 3 && name.starts_with(word)).map(|(position, _)| position)
}

/// Two digits mean 1969 to 2068, as in POSIX.
fn full_year(digits: &str) -> Option<i16> {
    match (digits.len(), digits.parse().ok()?) {
        (4, year) => Some(year),
        (2, year @ 69..) => Some(1900 + year),
        (2, year) => Some(2000 + year),
        _ => None,
    }
}
