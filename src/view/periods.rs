//! A period's name for people, few of whom know when week 10 is.

use super::number::short_day;
use crate::model::time::Day;

/// `Mar 2 – Mar 8, 2026` for `2026-W10`. Any other period stays as it is written.
pub fn period_title(period: &str) -> String {
    let days = Day::monday_of(period).and_then(|first| Some((first, first.plus(6)?)));
    match days {
        Some((first, last)) => {
            let year = &last.to_string()[..4];
            format!("{} – {}, {year}", short_day(first), short_day(last))
        }
        None => period.into(),
    }
}

/// For an axis, where a week goes by its first day.
pub fn period_tick(period: &str) -> String {
    Day::monday_of(period).map_or(period.into(), short_day)
}
