//! Days rolled up into the periods of a report.

use std::collections::BTreeMap;

use super::document::{Magnitudes, SeriesPeriod, TrafficPeriod};
use super::measure::Activity;
use super::population::{Daily, Population, in_order};
use crate::model::time::{Granularity, Period};

#[derive(Clone, Copy, Default)]
struct Cell {
    participants: u64,
    activity: Activity,
}

/// Each period's cells by alternative, so that all alternatives have the same periods.
#[derive(Clone)]
pub struct Series {
    granularity: Granularity,
    arms: usize,
    periods: BTreeMap<Period, Vec<Cell>>,
}

impl Series {
    pub fn of_participants(population: &Population, granularity: Granularity) -> Self {
        let mut series = Self { granularity, arms: population.sizes.len(), periods: BTreeMap::new() };
        series.add(&population.daily, |cell, count| cell.participants += count);
        series
    }

    pub fn with_conversions(&self, daily: &Daily<Activity>) -> Self {
        let mut series = self.clone();
        series.add(daily, |cell, day| {
            cell.activity.converters += day.converters;
            cell.activity.magnitudes.merge(&day.magnitudes);
        });
        series
    }

    fn add<T>(&mut self, daily: &Daily<T>, add: impl Fn(&mut Cell, &T)) {
        for ((day, arm), counted) in in_order(daily) {
            let Some(day) = day else { continue };
            let cells = self.periods.entry(day.period(self.granularity));
            add(&mut cells.or_insert_with(|| vec![Cell::default(); self.arms])[arm.index()], counted);
        }
    }

    fn cells(&self, arm: usize) -> impl Iterator<Item = (String, Cell)> {
        self.periods.iter().map(move |(period, cells)| (period.to_string(), cells[arm]))
    }

    pub fn traffic(&self, arm: usize) -> Vec<TrafficPeriod> {
        self.cells(arm)
            .map(|(period, cell)| TrafficPeriod { period, participants: cell.participants })
            .collect()
    }

    pub fn events(&self, arm: usize) -> Vec<SeriesPeriod> {
        let describe = |(period, Cell { participants, activity })| SeriesPeriod {
            period,
            participants,
            converters: activity.converters,
            magnitudes: Magnitudes::of(&activity.magnitudes),
        };
        self.cells(arm).map(describe).collect()
    }
}
