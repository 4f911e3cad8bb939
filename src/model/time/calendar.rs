//! Days, and the periods that they roll up into.

use std::fmt;
use std::num::NonZeroU16;
use std::ops::RangeInclusive;
use std::str::FromStr;

use chrono::{Datelike, NaiveDate};
use serde::{Deserialize, Serialize};

use super::{DAY_SECONDS, InvalidTime, utc};

/// A calendar day from 1971 to 2099, written `2026-01-28`.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Day(NonZeroU16);

impl Day {
    /// The days of 1971 to 2099, counted from 1970. In these years a day fits 16 bits and a second
    /// 32, and neither is ever 0.
    const NUMBERS: RangeInclusive<i64> = 365..=47_481;

    /// The day that many days after 1970-01-01.
    pub fn from_number(number: i64) -> Option<Self> {
        Self::NUMBERS
            .contains(&number)
            .then(|| NonZeroU16::new(number as u16))?
            .map(Self)
    }

    /// The first day of a week that is written as `2026-W10`.
    pub fn monday_of(week: &str) -> Option<Self> {
        let date = NaiveDate::parse_from_str(&format!("{week}-1"), "%G-W%V-%u").ok()?;
        Self::from_date(date).ok()
    }

    pub fn number(self) -> u16 {
        self.0.get()
    }

    pub fn plus(self, days: i64) -> Option<Self> {
        Self::from_number(i64::from(self.number()) + days)
    }

    pub fn since(self, earlier: Self) -> i32 {
        i32::from(self.number()) - i32::from(earlier.number())
    }

    pub(super) fn from_date(date: NaiveDate) -> Result<Self, InvalidTime> {
        Self::from_number(date.to_epoch_days().into()).ok_or(InvalidTime::OutOfRange)
    }

    fn date(self) -> NaiveDate {
        utc(i64::from(self.number()) * DAY_SECONDS).date_naive()
    }

    pub fn period(self, granularity: Granularity) -> Period {
        let date = self.date();
        match granularity {
            Granularity::Day => Period::Day(self),
            Granularity::Week => Period::Week(date.iso_week().year(), date.iso_week().week()),
            Granularity::Month => Period::Month(date.year(), date.month()),
            Granularity::Year => Period::Year(date.year()),
        }
    }
}

impl fmt::Display for Day {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.date(), f)
    }
}

impl fmt::Debug for Day {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for Day {
    type Err = InvalidTime;

    fn from_str(text: &str) -> Result<Self, InvalidTime> {
        Self::from_date(text.parse().map_err(|_| InvalidTime::NotADay)?)
    }
}

impl From<Day> for String {
    fn from(day: Day) -> Self {
        day.to_string()
    }
}

impl TryFrom<String> for Day {
    type Error = InvalidTime;

    fn try_from(text: String) -> Result<Self, InvalidTime> {
        text.parse()
    }
}

/// How long the periods of a series are.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Granularity {
    #[default]
    Day,
    Week,
    Month,
    Year,
}

/// One span of the calendar, as keys and series spell it. Weeks are ISO weeks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Period {
    All,
    Year(i32),
    Month(i32, u32),
    Week(i32, u32),
    Day(Day),
}

impl Period {
    /// The stored periods that an event on `day` counts in. An undated one counts only in `all`.
    pub fn stored(day: Option<Day>) -> impl Iterator<Item = Self> {
        let dated = day.into_iter().flat_map(|day| {
            [Granularity::Year, Granularity::Month, Granularity::Day].map(|size| day.period(size))
        });
        std::iter::once(Self::All).chain(dated)
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::All => f.write_str("all"),
            Self::Year(year) => write!(f, "{year}"),
            Self::Month(year, month) => write!(f, "{year}-{month:02}"),
            Self::Week(year, week) => write!(f, "{year}-W{week:02}"),
            Self::Day(day) => write!(f, "{day}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn days_run_from_1971_to_2099() {
        for (text, accepted) in [
            ("1970-12-31", false),
            ("1971-01-01", true),
            ("2099-12-31", true),
            ("2100-01-01", false),
        ] {
            assert_eq!(text.parse::<Day>().is_ok(), accepted, "{text}");
        }
    }

    #[test]
    fn a_week_belongs_to_its_iso_year() {
        let week = |text: &str| {
            text.parse::<Day>()
                .unwrap()
                .period(Granularity::Week)
                .to_string()
        };
        assert_eq!(week("2024-12-30"), "2025-W01");
        assert_eq!(week("2021-01-03"), "2020-W53");
    }

    #[test]
    fn a_day_is_stored_under_four_periods_and_an_undated_event_under_one() {
        let stored = |day| {
            Period::stored(day)
                .map(|period| period.to_string())
                .collect::<Vec<_>>()
        };
        assert_eq!(
            stored("2013-01-28".parse().ok()),
            ["all", "2013", "2013-01", "2013-01-28"]
        );
        assert_eq!(stored(None), ["all"]);
    }
}
