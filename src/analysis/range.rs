//! The one pass over a KPI's events, for one range of internal ids. A measurement is put together from these.

use std::ops::Range;

use super::histogram::Column;
use super::kpi::{Kpi, Part};
use super::ledger::Row;
use super::measure::Activity;
use super::outcomes::{Collector, RangeOutcomes};
use super::population::Population;
use super::warnings::{RangeSigns, SignCounter};
use crate::facts::by_day::ByDay;
use crate::model::fact::Arm;
use crate::model::time::Day;
use crate::stats::moments::Moments;

/// It may be kept, so whatever else it comes to depend on must go into the basis in [`super::kept`].
pub struct RangeMeasure {
    pub outcomes: RangeOutcomes,
    pub daily: Vec<(Option<Day>, Arm, Activity)>,
    pub magnitudes: Vec<Column>,
    /// One for each of [`Kpi::parts`].
    pub signs: Vec<RangeSigns>,
}

/// One alternative's conversions on one day.
#[derive(Clone, Default)]
struct DayTally {
    conversions: u64,
    first_conversions: u64,
    magnitudes: Vec<f64>,
}

impl RangeMeasure {
    pub fn with_signs(population: &Population, kpi: &Kpi, ids: Range<u32>) -> Self {
        Self::new(population, kpi, ids, true)
    }

    /// Its signs only say what was left out.
    pub fn without_signs(population: &Population, kpi: &Kpi, ids: Range<u32>) -> Self {
        Self::new(population, kpi, ids, false)
    }

    fn new(population: &Population, kpi: &Kpi, ids: Range<u32>, with_signs: bool) -> Self {
        let mut collector = Collector::new(population, kpi, &ids);
        let mut days = vec![ByDay::<DayTally>::default(); population.sizes.len()];
        let mut signs = Vec::new();
        for (part, event) in kpi.parts() {
            let mut counter = SignCounter::new(population);
            let omissions =
                population.converters_in(ids.clone(), event, |id, participant, rows| {
                    collector.add(part, id, participant, rows);
                    if part == Part::Conversion {
                        add_by_day(&mut days[participant.arm.index()], rows);
                    }
                    if with_signs {
                        counter.add(id, participant, rows);
                    }
                });
            signs.push(counter.finish(omissions));
        }
        let mut measure = Self {
            outcomes: collector.finish(),
            daily: Vec::new(),
            magnitudes: Vec::new(),
            signs,
        };
        for (arm, days) in (0..).map(Arm).zip(days) {
            measure.add_days(arm, days);
        }
        measure
    }

    fn add_days(&mut self, arm: Arm, days: ByDay<DayTally>) {
        let mut magnitudes = Vec::new();
        for (day, tally) in days.into_days().filter(|(_, tally)| tally.conversions > 0) {
            let activity = Activity {
                converters: tally.first_conversions,
                magnitudes: Moments::of_slice(&tally.magnitudes),
            };
            self.daily.push((day, arm, activity));
            magnitudes.push(tally.magnitudes);
        }
        self.magnitudes.push(Column::new(arm, magnitudes.concat()));
    }

    /// About how much memory it holds.
    pub fn bytes(&self) -> usize {
        self.outcomes.bytes()
            + size_of_val(&self.daily[..])
            + self.magnitudes.iter().map(Column::bytes).sum::<usize>()
            + self.signs.iter().map(RangeSigns::bytes).sum::<usize>()
    }
}

/// Adds one converter.
#[inline]
fn add_by_day(days: &mut ByDay<DayTally>, rows: &[Row]) {
    let mut first_day = rows[0].moment.day();
    for row in rows {
        first_day = first_day.min(row.moment.day());
        let day = days.on(row.moment.day());
        day.conversions += 1;
        if let Some(value) = row.value() {
            day.magnitudes.push(value);
        }
    }
    days.on(first_day).first_conversions += 1;
}
