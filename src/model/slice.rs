//! Which participants and KPIs a question is about.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::Invalid;
use super::name::{AttributeName, AttributeValue, KpiName};
use super::time::{Day, Timestamp, WrittenTime, Zone};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Slice {
    /// The KPIs asked for, or none for all.
    pub kpis: Vec<KpiName>,
    pub days: DayRange,
    /// A participant must be in one segment of each attribute that is named here.
    pub segments: Vec<Segment>,
    /// Another end for the analysis than the experiment's own.
    pub as_of: Option<AsOf>,
}

impl Slice {
    /// Whether it asks for other participants or another end than those that decide the experiment.
    pub fn is_exploratory(&self) -> bool {
        !self.segments.is_empty() || self.days != DayRange::default() || self.as_of.is_some()
    }
}

/// The last moment that a question counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AsOf {
    Now,
    Time(Timestamp),
    EndOf(Day),
}

impl FromStr for AsOf {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text == "now" {
            return Ok(Self::Now);
        }
        let time = Timestamp::try_from(text.to_owned()).ok();
        let time = time.filter(|&time| Zone::default().locate(WrittenTime::Instant(time)).is_ok());
        if let Some(time) = time {
            return Ok(Self::Time(time));
        }
        text.parse().map(Self::EndOf).map_err(
            |_| "must be `now`, a day such as 2026-03-20, or a time such as 2026-03-20T17:00:00Z",
        )
    }
}

impl fmt::Display for AsOf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Now => f.write_str("now"),
            Self::Time(time) => time.fmt(f),
            Self::EndOf(day) => day.fmt(f),
        }
    }
}

/// Days of first exposure, both ends included.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct DayRange {
    pub from: Option<Day>,
    pub to: Option<Day>,
}

impl DayRange {
    pub fn new(from: Option<Day>, to: Option<Day>) -> Result<Self, Invalid> {
        match (from, to) {
            (Some(from), Some(to)) if from > to => {
                Err(Invalid::new("from", "must not be after `to`"))
            }
            _ => Ok(Self { from, to }),
        }
    }

    /// Whether an exposure on this day is in the range. An undated one lies only in the unbounded
    /// range.
    pub fn holds_exposure(self, day: Option<Day>) -> bool {
        match day {
            Some(day) => {
                self.from.is_none_or(|from| from <= day) && self.to.is_none_or(|to| day <= to)
            }
            None => self == Self::default(),
        }
    }
}

/// The participants with one value of an attribute, written `country:SE`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Segment {
    pub attribute: AttributeName,
    pub value: AttributeValue,
}

impl FromStr for Segment {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let invalid = |detail: String| Invalid::new("segment", detail);
        let (attribute, value) = text
            .split_once(':')
            .ok_or_else(|| invalid("write it as attribute:value, such as country:SE".into()))?;
        Ok(Self {
            attribute: attribute
                .parse()
                .map_err(|error| invalid(format!("the attribute {error}")))?,
            value: value
                .parse()
                .map_err(|error| invalid(format!("the value {error}")))?,
        })
    }
}

impl TryFrom<String> for Segment {
    type Error = Invalid;

    fn try_from(text: String) -> Result<Self, Invalid> {
        text.parse()
    }
}

impl From<Segment> for String {
    fn from(segment: Segment) -> Self {
        segment.to_string()
    }
}

impl fmt::Display for Segment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.attribute, self.value)
    }
}
