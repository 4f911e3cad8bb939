//! Which participants and KPIs a question is about.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::Invalid;
use super::name::{AttributeName, AttributeValue, KpiName};
use super::time::Day;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Slice {
    /// Empty for every KPI.
    pub kpis: Vec<KpiName>,
    pub days: DayRange,
    /// Alternatives within an attribute, conditions across attributes.
    pub segments: Vec<Segment>,
}

impl Slice {
    /// Whether some participants may be left out, which makes a result exploratory.
    pub fn is_partial(&self) -> bool {
        !self.segments.is_empty() || self.days != DayRange::default()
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
            (Some(from), Some(to)) if from > to => Err(Invalid::new("from", "must not be after `to`")),
            _ => Ok(Self { from, to }),
        }
    }

    /// An undated exposure lies only in the unbounded range.
    pub fn holds_exposure(self, day: Option<Day>) -> bool {
        match day {
            Some(day) => self.from.is_none_or(|from| from <= day) && self.to.is_none_or(|to| day <= to),
            None => self == Self::default(),
        }
    }

    /// Conversions count from the range's first day onward, and undated ones always.
    pub fn holds_conversion(self, day: Option<Day>) -> bool {
        day.is_none() || self.from <= day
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
            attribute: attribute.parse().map_err(|error| invalid(format!("the attribute {error}")))?,
            value: value.parse().map_err(|error| invalid(format!("the value {error}")))?,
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
