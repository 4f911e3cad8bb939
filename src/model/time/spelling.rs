//! Dates and times as people and programs write them.

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime};
use serde::{Deserialize, Serialize};

use super::{Abbreviation, DAY_SECONDS, Day, Timestamp};

/// A time as it was written, before an experiment's zone gives it a day.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WrittenTime {
    Date(Day),
    /// A clock reading without an offset, as seconds since 1970-01-01 00:00 on that clock.
    Local(i64),
    /// The same, with a name such as `CET` in place of an offset.
    Abbreviated(i64, Abbreviation),
    Instant(Timestamp),
}

/// How to read `01/02/2024`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DateOrder {
    MonthFirst,
    DayFirst,
}

/// What one date says of the order in which its file writes days and months.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OrderClue {
    /// It reads the same in both orders, or in neither.
    Indifferent,
    Only(DateOrder),
    Ambiguous,
}

impl DateOrder {
    pub fn clue(text: &str) -> OrderClue {
        if text.bytes().take(3).all(|byte| byte.is_ascii_digit()) {
            return OrderClue::Indifferent;
        }
        let mut parts = text.splitn(3, SEPARATORS);
        let mut short = || {
            parts
                .next()
                .filter(|part| part.len() <= 2)?
                .parse::<u8>()
                .ok()
        };
        let Some((first, second)) = short().and_then(|first| Some((first, short()?))) else {
            return OrderClue::Indifferent;
        };
        match (parts.next().map_or(0, leading_digits), first, second) {
            // `24/01/05` may even start with its year.
            (2, ..) => OrderClue::Ambiguous,
            (4, 13.., ..=12) => OrderClue::Only(Self::DayFirst),
            (4, ..=12, 13..) => OrderClue::Only(Self::MonthFirst),
            (4, ..=12, ..=12) if first != second => OrderClue::Ambiguous,
            _ => OrderClue::Indifferent,
        }
    }

    /// Whether an ambiguous date ends in two digits, which need not be its year.
    pub fn has_short_year(text: &str) -> bool {
        text.split(SEPARATORS).nth(2).map(leading_digits) == Some(2)
    }
}

const SEPARATORS: [char; 3] = ['/', '-', '.'];

fn leading_digits(text: &str) -> usize {
    text.bytes().take_while(u8::is_ascii_digit).count()
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum InvalidTime {
    #[error("not a date or time; write it as 2026-01-28, 2026-01-28T17:06:00Z or epoch seconds")]
    Unreadable,
    #[error("not a day; write it as 2026-01-28")]
    NotADay,
    #[error("not a time with an offset; write it as 2026-01-28T17:06:00Z")]
    NotAnInstant,
    #[error("must lie in the years 1971 to 2099")]
    OutOfRange,
    #[error("{0} does not name one time zone; write an offset, as in 2026-01-28T17:06:00-06:00")]
    UnclearZone(Abbreviation),
}

const DATES: &[&str] = &[
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%Y%m%d",
    "%B %d, %Y",
    "%B %d %Y",
    "%d %B %Y",
    "%d-%B-%Y",
    "%d-%B-%y",
    "%A, %B %d, %Y",
    "%A %B %d %Y",
];
const MONTH_FIRST: &[&str] = &[
    "%m/%d/%Y", "%m-%d-%Y", "%m.%d.%Y", "%m/%d/%y", "%m-%d-%y", "%m.%d.%y",
];
const DAY_FIRST: &[&str] = &[
    "%d/%m/%Y", "%d-%m-%Y", "%d.%m.%Y", "%d/%m/%y", "%d-%m-%y", "%d.%m.%y",
];
const CLOCKS: &[&str] = &[
    "%I:%M:%S %p",
    "%I:%M %p",
    "%H:%M:%S%.f",
    "%H:%M",
    "%H%M%S%.f",
];

impl WrittenTime {
    pub fn parse(text: &str, order: DateOrder) -> Result<Self, InvalidTime> {
        let text = text.trim();
        if let Some(time) = iso(text.as_bytes()).or_else(|| compact(text)) {
            return Ok(time);
        }
        if let Some(instant) = epoch(text) {
            return Ok(Self::Instant(instant));
        }
        if let Ok(time) =
            DateTime::parse_from_rfc3339(text).or_else(|_| DateTime::parse_from_rfc2822(text))
        {
            return Ok(Self::Instant(Timestamp(time.timestamp())));
        }
        if let Some(time) = year_last(text) {
            return Ok(time);
        }
        let (date, rest) = date(without_zone_name(text), order).ok_or(InvalidTime::Unreadable)?;
        if rest.is_empty() {
            return Day::from_date(date).map(Self::Date);
        }
        let (clock, offset) = clock(rest).ok_or(InvalidTime::Unreadable)?;
        let local = date.and_time(clock).and_utc().timestamp();
        Ok(offset.map_or(Self::Local(local), |offset| {
            Self::Instant(Timestamp(local - offset))
        }))
    }

    /// A spreadsheet's count of days since 1899-12-30, with the time of day as its fraction. Only
    /// the years from 1990 are taken, so that a small number is never mistaken for a date.
    pub fn from_serial(serial: f64) -> Option<Self> {
        const SERIAL_OF_1970: f64 = 25_569.0;
        const SERIAL_OF_1990: f64 = 32_874.0;
        let days = (serial >= SERIAL_OF_1990).then_some(serial - SERIAL_OF_1970)?;
        let day = Day::from_number(days as i64)?;
        let clock = (days * DAY_SECONDS as f64).round() as i64;
        Some(if days.fract() == 0.0 {
            Self::Date(day)
        } else {
            Self::Local(clock)
        })
    }
}

/// `2024-01-30` and `2024-01-30T13:00:00.250Z` without a format string: a file holds millions.
fn iso(text: &[u8]) -> Option<WrittenTime> {
    let number = |digits: &[u8]| {
        let push = |sum: u32, digit: &u8| {
            digit
                .is_ascii_digit()
                .then(|| sum * 10 + u32::from(digit - b'0'))
        };
        digits.iter().try_fold(0, push)
    };
    let (date @ [_, _, _, _, b'-', _, _, b'-', _, _], rest) = text.split_first_chunk()? else {
        return None;
    };
    let date = NaiveDate::from_ymd_opt(
        number(&date[..4])? as i32,
        number(&date[5..7])?,
        number(&date[8..])?,
    )?;
    if rest.is_empty() {
        return Day::from_date(date).ok().map(WrittenTime::Date);
    }
    let (clock @ [b'T' | b' ', _, _, b':', _, _, b':', _, _], mut rest) =
        rest.split_first_chunk()?
    else {
        return None;
    };
    let time = date.and_hms_opt(
        number(&clock[1..3])?,
        number(&clock[4..6])?,
        number(&clock[7..])?,
    )?;
    if let [b'.', fraction @ ..] = rest {
        rest = &fraction[fraction
            .iter()
            .take_while(|byte| byte.is_ascii_digit())
            .count()..];
    }
    let seconds = time.and_utc().timestamp();
    match rest {
        b"" => Some(WrittenTime::Local(seconds)),
        b"Z" | b" UTC" | b"+00" | b"+00:00" => Some(WrittenTime::Instant(Timestamp(seconds))),
        _ => None,
    }
}

/// `202401301300`, which as milliseconds would lie in 1976, and `20240130130000`.
fn compact(text: &str) -> Option<WrittenTime> {
    let format = match text.len() {
        12 if text.starts_with("20") => "%Y%m%d%H%M",
        14 => "%Y%m%d%H%M%S",
        _ => return None,
    };
    NaiveDateTime::parse_from_str(text, format)
        .ok()
        .map(|time| WrittenTime::Local(time.and_utc().timestamp()))
}

/// A count since 1970. The number of digits tells seconds from milli-, micro- and nanoseconds, and
/// all from `20240130`.
fn epoch(text: &str) -> Option<Timestamp> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    if !whole
        .bytes()
        .chain(fraction.bytes())
        .all(|byte| byte.is_ascii_digit())
    {
        return None;
    }
    let per_second = match whole.len() {
        9 | 10 => 1,
        12 | 13 => 1000,
        15 | 16 => 1_000_000,
        18 | 19 => 1_000_000_000,
        _ => return None,
    };
    whole
        .parse::<i64>()
        .ok()
        .map(|ticks| Timestamp(ticks / per_second))
}

/// `Tue Jan 30 14:00:00 CET 2024`, as Java and `date` write it, and the same without a zone.
fn year_last(text: &str) -> Option<WrittenTime> {
    // Spares the rows of a file in any other spelling the work below.
    if !text.starts_with(|c: char| c.is_ascii_alphabetic()) {
        return None;
    }
    let words: Vec<_> = text.split_whitespace().collect();
    let [weekday, month, day, clock, zone @ .., year] = &words[..] else {
        return None;
    };
    let time = format!("{weekday} {month} {day} {clock} {year}");
    let local = NaiveDateTime::parse_from_str(&time, "%a %b %d %H:%M:%S %Y")
        .ok()?
        .and_utc()
        .timestamp();
    let zone = zone.join(" ");
    if zone.is_empty() {
        return Some(WrittenTime::Local(local));
    }
    Some(match Abbreviation::parse(&zone) {
        Some(name) => WrittenTime::Abbreviated(local, name),
        None => WrittenTime::Instant(Timestamp(local - offset(&zone)?)),
    })
}

/// Drops the name that follows an offset: JavaScript's `GMT+0100 (Central European Standard Time)`,
/// and Java's `+01:00[Europe/Stockholm]`. Without an offset the name matters, so it stays and is
/// refused.
fn without_zone_name(text: &str) -> &str {
    if !text.ends_with([')', ']']) {
        return text;
    }
    let time = text.split(['(', '[']).next().unwrap_or(text).trim_end();
    let has_offset = |(_, rest)| matches!(clock(rest), Some((_, Some(_))));
    if date(time, DateOrder::MonthFirst).is_some_and(has_offset) {
        time
    } else {
        text
    }
}

fn date(text: &str, order: DateOrder) -> Option<(NaiveDate, &str)> {
    let ordered = match order {
        DateOrder::MonthFirst => MONTH_FIRST,
        DateOrder::DayFirst => DAY_FIRST,
    };
    DATES.iter().chain(ordered).find_map(|format| {
        let (date, rest) = NaiveDate::parse_and_remainder(text, format).ok()?;
        // chrono reads the `01` of `01/02/24` as the year 1.
        let whole = chrono::Datelike::year(&date) >= 1000
            && !rest.starts_with(|c: char| c.is_ascii_digit());
        whole.then_some((date, rest))
    })
}

/// The time of day after a date, and its offset from UTC in seconds if it has one.
fn clock(text: &str) -> Option<(NaiveTime, Option<i64>)> {
    let text = text.trim_start_matches(['T', 't', ' ', ',']);
    CLOCKS.iter().find_map(|format| {
        let (clock, rest) = NaiveTime::parse_and_remainder(text, format).ok()?;
        Some((
            clock,
            if rest.is_empty() {
                None
            } else {
                Some(offset(rest.trim_start())?)
            },
        ))
    })
}

fn offset(text: &str) -> Option<i64> {
    if ["Z", "UTC", "GMT"]
        .iter()
        .any(|name| name.eq_ignore_ascii_case(text))
    {
        return Some(0);
    }
    let text = text.strip_prefix("GMT").unwrap_or(text).trim_start();
    // A `+` that was not escaped in a URL arrives as a space.
    let sign = if text.starts_with(['+', '-']) {
        ""
    } else {
        "+"
    };
    let midnight =
        DateTime::parse_from_str(&format!("1970-01-01 00:00 {sign}{text}"), "%F %R %#z").ok()?;
    Some(-midnight.timestamp())
}

#[cfg(test)]
mod tests;
