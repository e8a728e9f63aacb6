//! The time of day and its zone, wherever they stand among the words of a date.

use jiff::{civil::Time, tz::Offset};

use super::Token::{Number, Sign, Word};
use super::{IMPOSSIBLE, Token, UNKNOWN, Unreadable};

/// The names that RFC 2822 defines, and a few that mean one offset everywhere, with their hours.
const ZONES: [(&str, i32); 15] = [
    ("z", 0),
    ("ut", 0),
    ("utc", 0),
    ("gmt", 0),
    ("est", -5),
    ("edt", -4),
    ("cst", -6),
    ("cdt", -5),
    ("mst", -7),
    ("mdt", -6),
    ("pst", -8),
    ("pdt", -7),
    ("cet", 1),
    ("cest", 2),
    ("jst", 9),
];

/// Removes the time and zone from the tokens, which leaves the day. With no time, it is midnight.
pub(super) fn take(tokens: &mut Vec<Token>) -> Result<(Time, Option<Offset>), Unreadable> {
    let starts_time = |pair: &[Token]| matches!(pair, [Number(_), Sign(':') | Word("am" | "pm")]);
    let Some(start) = tokens.windows(2).position(starts_time) else { return Ok((Time::midnight(), None)) };
    let mut rest = &tokens[start..];
    let clock = (time(&mut rest)?, zone(&mut rest)?);
    let end = tokens.len() - rest.len();
    tokens.drain(start..end);
    Ok(clock)
}

fn time(rest: &mut &[Token]) -> Result<Time, Unreadable> {
    let (hour, minute, second, fraction, after) = match *rest {
        [Number(h), Sign(':'), Number(m), Sign(':'), Number(s), Sign('.'), Number(f), after @ ..]
        | [Number(h), Sign(':'), Number(m), Sign(':'), Number(s), Sign(','), Number(f), after @ ..]
            // After a comma, a number may also begin the day.
            if rest[5] == Sign('.') || f.len() == 3 || f.len() > 4 =>
        {
            (*h, *m, *s, *f, after)
        }
        [Number(h), Sign(':'), Number(m), Sign(':'), Number(s), after @ ..] => (*h, *m, *s, "", after),
        [Number(h), Sign(':'), Number(m), after @ ..] => (*h, *m, "0", "", after),
        [Number(h), after @ ..] => (*h, "0", "0", "", after),
        _ => return Err(UNKNOWN),
    };
    let number = |digits: &str| digits.parse::<i8>().map_err(|_| IMPOSSIBLE);
    let (hour, after) = match (number(hour)?, after) {
        (hour @ 0..=12, [Word("am"), after @ ..]) => (hour % 12, after),
        (hour @ 1..=12, [Word("pm"), after @ ..]) => (hour % 12 + 12, after),
        other => other,
    };
    *rest = after;
    let second = match number(second)? {
        60 => 59,
        second => second,
    };
    let millis: i32 = format!("{fraction:0<3.3}").parse().map_err(|_| UNKNOWN)?;
    Time::new(hour, number(minute)?, second, millis * 1_000_000).map_err(|_| IMPOSSIBLE)
}

fn zone(rest: &mut &[Token]) -> Result<Option<Offset>, Unreadable> {
    let named = name(rest);
    let (sign, (hours, minutes), after) = match *rest {
        [Sign(sign @ ('+' | '-' | '−')), Number(h), Sign(':'), Number(m), after @ ..] => (sign, (*h, *m), after),
        [Sign(sign @ ('+' | '-' | '−')), Number(n), after @ ..] => match n.len() {
            1 | 2 => (sign, (*n, "0"), after),
            4 => (sign, n.split_at(2), after),
            _ => return Err(UNKNOWN),
        },
        _ => return named.map(|hours| Offset::from_seconds(hours * 3600).map_err(|_| IMPOSSIBLE)).transpose(),
    };
    *rest = after;
    // Go writes the zone's name after its offset.
    name(rest);
    let (Ok(hours @ 0..24), Ok(minutes @ 0..60), None | Some(0)) =
        (hours.parse::<i32>(), minutes.parse::<i32>(), named)
    else {
        return Err(IMPOSSIBLE);
    };
    let seconds = (hours * 60 + minutes) * if *sign == '+' { 60 } else { -60 };
    Offset::from_seconds(seconds).map(Some).map_err(|_| IMPOSSIBLE)
}

fn name(rest: &mut &[Token]) -> Option<i32> {
    let (first, after) = rest.split_first()?;
    let (_, hours) = ZONES.iter().find(|(name, _)| *first == Word(name))?;
    *rest = after;
    Some(*hours)
}
