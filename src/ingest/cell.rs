//! One cell, with the type that its file gave it.

use std::borrow::Cow;

use super::text;
use crate::model::time::{DateOrder, Day, Timestamp, WrittenTime};

/// A delimited file has only text. The other formats keep their numbers and times as they are.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Cell<'a> {
    Text(&'a str),
    Integer(i64),
    /// Never NaN.
    Number(f64),
    Bool(bool),
    Time(WrittenTime),
}

impl<'a> Cell<'a> {
    pub const EMPTY: Self = Self::Text("");

    /// pandas stores a missing number as NaN.
    pub fn number(value: f64) -> Self {
        if value.is_nan() {
            Self::EMPTY
        } else {
            Self::Number(value)
        }
    }

    /// The date that many days after 1970-01-01. One that no experiment can have is refused where it is used.
    pub fn date(days: i64) -> Self {
        let midnight = || WrittenTime::Local(days.clamp(-(1 << 24), 1 << 24) * 86_400);
        Self::Time(Day::from_number(days).map_or_else(midnight, WrittenTime::Date))
    }

    /// The cell as a name or an id. A whole number has no `.0`, so that it joins with the same id in a CSV.
    #[inline]
    pub fn text(self) -> Cow<'a, str> {
        match self {
            Self::Text(cell) => text::read(cell),
            typed => typed.printed().into(),
        }
    }

    /// [`Self::text`], unless the cell is empty.
    #[inline]
    pub fn filled(self) -> Option<Cow<'a, str>> {
        Some(self.text()).filter(|text| !text.is_empty())
    }

    fn printed(self) -> String {
        match self {
            Self::Text(text) => text.into(),
            Self::Integer(number) => number.to_string(),
            Self::Number(number) => number.to_string(),
            Self::Bool(answer) => answer.to_string(),
            Self::Time(WrittenTime::Date(day)) => day.to_string(),
            Self::Time(WrittenTime::Instant(time)) => time.to_string(),
            Self::Time(WrittenTime::Local(clock) | WrittenTime::Abbreviated(clock, _)) => {
                let time = Timestamp::from_epoch(clock).to_string();
                time.trim_end_matches('Z').replace('T', " ")
            }
        }
    }

    /// A date or a time as seconds since 1970, on whichever clock it was written by.
    pub fn seconds(self, order: DateOrder) -> Option<i64> {
        let time = match self {
            Self::Time(time) => time,
            cell => WrittenTime::parse(&cell.text(), order).ok()?,
        };
        Some(match time {
            WrittenTime::Date(day) => i64::from(day.number()) * 86_400,
            WrittenTime::Local(clock) | WrittenTime::Abbreviated(clock, _) => clock,
            WrittenTime::Instant(time) => time.epoch(),
        })
    }

    /// Whether it is empty, or holds what programs write for a missing number or time.
    pub fn is_missing(self) -> bool {
        const WORDS: [&str; 9] = [
            "", "NA", "N/A", "#N/A", "<NA>", "NaN", "NaT", "null", "None",
        ];
        let Self::Text(cell) = self else { return false };
        let text = text::read(cell);
        text == "-" || WORDS.iter().any(|word| word.eq_ignore_ascii_case(&text))
    }
}
