//! Dates and times as people and programs write them.

use chrono::{DateTime, NaiveDate, NaiveTime};

use super::{Day, Timestamp};

/// A time as it was written, before an experiment's zone gives it a day.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WrittenTime {
    Date(Day),
    /// A clock reading without an offset, as seconds since 1970-01-01 00:00 on that clock.
    Local(i64),
    Instant(Timestamp),
}

/// How to read `01/02/2024`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DateOrder {
    MonthFirst,
    DayFirst,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum InvalidTime {
    #[error("not a date or time; write it as 2026-01-28, 2026-01-28T17:06:00Z or epoch seconds")]
    Unreadable,
    #[error("not a day; write it as 2026-01-28")]
    NotADay,
    #[error("must lie in the years 1971 to 2099")]
    OutOfRange,
}

const DATES: &[&str] = &["%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%B %d, %Y", "%B %d %Y", "%d %B %Y", "%d-%B-%Y"];
const MONTH_FIRST: &[&str] = &["%m/%d/%Y", "%m-%d-%Y", "%m.%d.%Y"];
const DAY_FIRST: &[&str] = &["%d/%m/%Y", "%d-%m-%Y", "%d.%m.%Y"];
const CLOCKS: &[&str] = &["%I:%M:%S %p", "%I:%M %p", "%H:%M:%S%.f", "%H:%M", "%H%M%S%.f"];

impl WrittenTime {
    pub fn parse(text: &str, order: DateOrder) -> Result<Self, InvalidTime> {
        let text = text.trim();
        if let Some(instant) = epoch(text) {
            return Ok(Self::Instant(instant));
        }
        if let Ok(time) = DateTime::parse_from_rfc3339(text).or_else(|_| DateTime::parse_from_rfc2822(text)) {
            return Ok(Self::Instant(Timestamp(time.timestamp())));
        }
        let (date, rest) = date(text, order).ok_or(InvalidTime::Unreadable)?;
        if rest.is_empty() {
            return Day::from_date(date).map(Self::Date);
        }
        let (clock, offset) = clock(rest).ok_or(InvalidTime::Unreadable)?;
        let local = date.and_time(clock).and_utc().timestamp();
        Ok(offset.map_or(Self::Local(local), |offset| Self::Instant(Timestamp(local - offset))))
    }
}

/// Seconds have 9 or 10 digits and milliseconds 12 or 13, which tells both from `20240130`.
fn epoch(text: &str) -> Option<Timestamp> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    if !whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let per_second = match whole.len() {
        9 | 10 => 1,
        12 | 13 => 1000,
        _ => return None,
    };
    whole.parse::<i64>().ok().map(|ticks| Timestamp(ticks / per_second))
}

fn date(text: &str, order: DateOrder) -> Option<(NaiveDate, &str)> {
    let ordered = match order {
        DateOrder::MonthFirst => MONTH_FIRST,
        DateOrder::DayFirst => DAY_FIRST,
    };
    DATES.iter().chain(ordered).find_map(|format| {
        let (date, rest) = NaiveDate::parse_and_remainder(text, format).ok()?;
        // chrono reads the `01` of `01/02/24` as the year 1.
        let whole = chrono::Datelike::year(&date) >= 1000 && !rest.starts_with(|c: char| c.is_ascii_digit());
        whole.then_some((date, rest))
    })
}

/// The time of day after a date, and its offset from UTC in seconds if it has one.
fn clock(text: &str) -> Option<(NaiveTime, Option<i64>)> {
    let text = text.trim_start_matches(['T', 't', ' ', ',']);
    CLOCKS.iter().find_map(|format| {
        let (clock, rest) = NaiveTime::parse_and_remainder(text, format).ok()?;
        Some((clock, if rest.is_empty() { None } else { Some(offset(rest.trim_start())?) }))
    })
}

fn offset(text: &str) -> Option<i64> {
    if ["Z", "UTC", "GMT"].iter().any(|name| name.eq_ignore_ascii_case(text)) {
        return Some(0);
    }
    // A `+` that was not escaped in a URL arrives as a space.
    let sign = if text.starts_with(['+', '-']) { "" } else { "+" };
    let midnight = DateTime::parse_from_str(&format!("1970-01-01 00:00 {sign}{text}"), "%F %R %#z").ok()?;
    Some(-midnight.timestamp())
}

#[cfg(test)]
mod tests {
    use super::super::Zone;
    use super::*;

    fn read(text: &str) -> Result<String, InvalidTime> {
        let time = WrittenTime::parse(text, DateOrder::MonthFirst)?;
        Zone::default().locate(time).map(|moment| moment.to_string())
    }

    #[test]
    fn the_usual_spellings_of_a_day_agree() {
        for text in [
            "2024-01-05",
            "2024/1/5",
            "20240105",
            "Jan 5 2024",
            "january 5, 2024",
            "5 Jan 2024",
            "01/05/2024",
        ] {
            assert_eq!(read(text).as_deref(), Ok("2024-01-05"), "{text}");
        }
    }

    #[test]
    fn the_usual_spellings_of_an_instant_agree() {
        for text in [
            "2024-01-30T13:00:00",
            "2024-01-30 13:00",
            "2024-01-30 13:00:00.250 UTC",
            "2024-01-30T15:00:00+02:00",
            "2024-01-30T15:00:00 02:00",
            "2024-01-30 08:00:00 -0500",
            "2024-01-30 14:00:00+01",
            "20240130T130000Z",
            "Tue, 30 Jan 2024 13:00:00 GMT",
            "1/30/2024 1:00 PM",
            "1706619600",
            "1706619600.5",
            "1706619600123",
        ] {
            assert_eq!(read(text).as_deref(), Ok("2024-01-30T13:00:00Z"), "{text}");
        }
    }

    #[test]
    fn nonsense_is_refused() {
        for text in ["", "garbage", "2024-02-30", "2024-01-30 25:00", "12", "2024-01-30x", "30/01/2024"] {
            assert_eq!(read(text), Err(InvalidTime::Unreadable), "{text}");
        }
        assert_eq!(read("9999-01-01"), Err(InvalidTime::OutOfRange));
        assert_eq!(read("1960-01-01T00:00:00Z"), Err(InvalidTime::OutOfRange));
    }
}
