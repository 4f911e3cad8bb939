//! Days, periods, time zones and the spellings of dates. The only module that knows chrono.

mod abbreviation;
mod calendar;
mod spelling;
mod zone;

use std::fmt;

use chrono::{DateTime, SecondsFormat, Utc};
use serde::{Deserialize, Serialize};

pub use abbreviation::Abbreviation;
pub use calendar::{Day, Granularity, Period};
pub use spelling::{DateOrder, InvalidTime, OrderClue, WrittenTime};
pub use zone::Zone;

pub const DAY_SECONDS: i64 = 86_400;

/// An instant to the second, written as RFC 3339 in UTC.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Timestamp(i64);

impl Timestamp {
    pub fn now() -> Self {
        Self(Utc::now().timestamp())
    }

    pub fn from_epoch(seconds: i64) -> Self {
        Self(seconds)
    }

    pub fn epoch(self) -> i64 {
        self.0
    }

    pub fn utc_midnight(day: Day) -> Self {
        Self(i64::from(day.number()) * DAY_SECONDS)
    }

    /// Its day in UTC, unless that is outside the years 1971 to 2099.
    pub fn utc_day(self) -> Option<Day> {
        Day::from_number(self.0.div_euclid(DAY_SECONDS))
    }
}

fn utc(seconds: i64) -> DateTime<Utc> {
    DateTime::from_timestamp(seconds, 0).unwrap_or_default()
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&utc(self.0).to_rfc3339_opts(SecondsFormat::Secs, true))
    }
}

impl From<Timestamp> for String {
    fn from(time: Timestamp) -> Self {
        time.to_string()
    }
}

impl TryFrom<String> for Timestamp {
    type Error = chrono::ParseError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        DateTime::parse_from_rfc3339(&text).map(|time| Self(time.timestamp()))
    }
}

/// When a fact happened: at a second, on a day, or at no known time.
///
/// The day is the one in the experiment's zone, settled on arrival, so folding needs no zone rules.
/// Undated sorts first, and a bare date before any second of that day.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[repr(C, packed(2))] // Reports hold one a participant.
pub struct Moment {
    day: Option<Day>,
    /// Seconds since the epoch; 0 when unknown.
    second: u32,
}

impl Moment {
    pub const UNDATED: Self = Self {
        day: None,
        second: 0,
    };

    pub fn on(day: Day) -> Self {
        Self {
            day: Some(day),
            second: 0,
        }
    }

    /// Puts together what [`Self::day`] and [`Self::second`] took apart.
    pub fn from_parts(day: Option<Day>, second: Option<u32>) -> Self {
        Self {
            day,
            second: second.unwrap_or(0),
        }
    }

    pub fn day(self) -> Option<Day> {
        self.day
    }

    /// Seconds since the epoch, if the time of day is known.
    pub fn second(self) -> Option<u32> {
        (self.second != 0).then_some(self.second)
    }

    /// Seconds from `earlier` to this: in whole days when either is only a date, and `None` when
    /// either is undated.
    pub fn since(self, earlier: Self) -> Option<i64> {
        match (self.second(), earlier.second()) {
            (Some(this), Some(that)) => Some(i64::from(this) - i64::from(that)),
            _ => Some(i64::from(self.day()?.since(earlier.day()?)) * DAY_SECONDS),
        }
    }
}

/// RFC 3339, a bare date, or nothing.
impl fmt::Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.second(), self.day()) {
            (Some(second), _) => Timestamp(second.into()).fmt(f),
            (None, Some(day)) => day.fmt(f),
            (None, None) => Ok(()),
        }
    }
}

/// An instant with an offset, as milliseconds since 1970. The time between two needs their fractions.
pub fn milliseconds(text: &str) -> Result<i64, InvalidTime> {
    let time: DateTime<Utc> = text.parse().map_err(|_| InvalidTime::NotAnInstant)?;
    let day = Timestamp(time.timestamp()).utc_day();
    day.map(|_| time.timestamp_millis())
        .ok_or(InvalidTime::OutOfRange)
}
