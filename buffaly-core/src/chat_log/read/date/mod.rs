//! Times as people and programs spell them.

mod clock;
mod day;

use jiff::{civil::DateTime, tz::Offset};

use crate::base::Timestamp;

/// What a spelling can mean.
#[derive(Clone, Copy)]
pub(super) enum Reading {
    Certain(Timestamp),
    /// Such as `25/01/2024`, which proves the order.
    DayFirst(Timestamp),
    MonthFirst(Timestamp),
    Either {
        day_first: Timestamp,
        month_first: Timestamp,
    },
}

/// Why not, as the end of a sentence about the time.
pub(super) struct Unreadable(pub(super) &'static str);

const UNKNOWN: Unreadable = Unreadable("is not a whole date in a known spelling");
const IMPOSSIBLE: Unreadable = Unreadable("does not exist");
const LONGEST: usize = 128;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Token<'a> {
    Number(&'a str),
    Word(&'a str),
    Sign(char),
}

pub(super) fn read(spelling: &str) -> Result<Reading, Unreadable> {
    if spelling.len() > LONGEST {
        return Err(UNKNOWN);
    }
    if let Some(time) = compact(spelling).or_else(|| spelling.parse().ok()) {
        return Ok(Reading::Certain(Timestamp::from_unix_millis(time.as_millisecond())));
    }
    if let Ok(number) = spelling.parse() {
        return unix(number).map(Reading::Certain);
    }
    // JavaScript and mail add the zone's name in parentheses after its offset.
    let (spelling, remark) =
        spelling.split_at(spelling.find('(').filter(|_| spelling.ends_with(')')).unwrap_or(spelling.len()));
    let spelling = spelling.to_lowercase().replace("a.m.", "am").replace("p.m.", "pm");
    let mut tokens = tokens(&spelling);
    let (time, offset) = clock::take(&mut tokens)?;
    if offset.is_none() && !matches!(remark, "" | "(UTC)" | "(GMT)") {
        return Err(UNKNOWN);
    }
    day::read(&tokens, |date| {
        let moment = offset.unwrap_or(Offset::UTC).to_timestamp(date.to_datetime(time)).ok()?;
        Some(Timestamp::from_unix_millis(moment.as_millisecond()))
    })
}

/// `20240305`, `202403051430`, `20240305143000` or `20240305T143000`. As Unix time, none is a likely date.
fn compact(spelling: &str) -> Option<jiff::Timestamp> {
    let digits = spelling.replacen('T', "", 1);
    let fits = matches!(digits.len(), 8 | 12 | 14) && digits.bytes().all(|byte| byte.is_ascii_digit());
    if !fits || !digits.starts_with("20") {
        return None;
    }
    let time = DateTime::strptime("%Y%m%d%H%M%S", format!("{digits:0<14}")).ok()?;
    Offset::UTC.to_timestamp(time).ok()
}

/// The size tells the unit. Numbers outside these years are more likely counters or a spreadsheet's days.
fn unix(number: f64) -> Result<Timestamp, Unreadable> {
    let mut in_each_unit = [number * 1e3, number, number / 1e3, number / 1e6].into_iter();
    let millis = in_each_unit.find(|millis| (1e11..1e13).contains(millis));
    let millis = millis.ok_or(Unreadable("is not a Unix time between the years 1973 and 2286"))?;
    Ok(Timestamp::from_unix_millis(millis.round() as i64))
}

fn tokens(spelling: &str) -> Vec<Token<'_>> {
    let mut tokens = Vec::new();
    let mut rest = spelling.trim_start();
    while let Some(first) = rest.chars().next() {
        let run = |belongs: fn(char) -> bool| rest.split_at(rest.find(|c| !belongs(c)).unwrap_or(rest.len()));
        let (token, after) = if first.is_ascii_digit() {
            let (digits, after) = run(|c| c.is_ascii_digit());
            (Token::Number(digits), after)
        } else if first.is_alphabetic() {
            let (letters, after) = run(char::is_alphabetic);
            (Token::Word(letters), after)
        } else {
            (Token::Sign(first), &rest[first.len_utf8()..])
        };
        tokens.push(token);
        rest = after.trim_start();
    }
    tokens
}
