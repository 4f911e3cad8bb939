//! Who counts for a KPI whose window opens after the exposure, such as retention in week 2.
//!
//! Someone whose window has not closed may still come back, so counting them would understate every alternative.

use std::borrow::Cow;

use super::horizon::{Horizon, last_second};
use super::kpi::Kpi;
use super::population::Population;
use crate::model::definition::Status;
use crate::model::experiment::{Experiment, Origin};
use crate::model::time::{Moment, Timestamp, WrittenTime, Zone};

/// The latest exposure whose window has closed, or `None` for a KPI that counts everyone.
pub fn last_closed(
    experiment: &Experiment,
    everyone: &Population,
    kpi: &Kpi,
    horizon: &Horizon,
    now: Timestamp,
) -> Option<Moment> {
    kpi.after_hours?;
    let definition = &experiment.definition;
    let mut last = now.epoch() - 1;
    if let Some(as_of) = horizon.as_of {
        last = last.min(as_of.epoch());
    }
    // Time goes on after a file or an archived experiment has ended, but nothing more is recorded.
    let by_the_data = || end_of_data(everyone, kpi, &definition.timezone);
    let end = match (experiment.origin, definition.status) {
        (Origin::Import, _) => by_the_data(),
        (Origin::Live, Status::Archived) => experiment.observed.archived_at.or_else(by_the_data),
        (Origin::Live, _) => None,
    };
    if let Some(end) = end {
        last = last.min(end.epoch());
    }
    closed_through(Timestamp::from_epoch(last), kpi, &definition.timezone)
}

/// The latest exposure whose window has closed once the second `last` is over.
pub fn closed_through(last: Timestamp, kpi: &Kpi, zone: &Zone) -> Option<Moment> {
    kpi.after_hours?;
    let window = (kpi.window_hours? * 3600.0).ceil() as i64;
    let latest = Timestamp::from_epoch(last.epoch() + 1 - window);
    let located = zone.locate(WrittenTime::Instant(latest));
    Some(located.unwrap_or(Moment::UNDATED))
}

/// The end of the last day with an exposure, or with one of the KPI's conversions.
fn end_of_data(everyone: &Population, kpi: &Kpi, zone: &Zone) -> Option<Timestamp> {
    let ledger = everyone.ledger;
    let exposures = ledger.daily_participants().map(|(day, ..)| day);
    let conversions = kpi.feed.map(|feed| ledger.last_day(feed));
    let last_day = exposures.chain(conversions).max()?;
    last_second(last_day?, zone)
}

impl Population<'_> {
    /// Those of them who count for the KPI.
    pub fn counted(&self, kpi: &Kpi) -> Cow<'_, Self> {
        match kpi.exposed_by {
            Some(latest) => Cow::Owned(self.within(self.selection.cutoff.exposed_by(latest))),
            None => Cow::Borrowed(self),
        }
    }
}
