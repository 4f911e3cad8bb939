//! Days rolled up into the periods of a report.

use std::collections::{BTreeMap, BTreeSet};

use super::document::{Magnitudes, SeriesPeriod, TrafficPeriod};
use super::measure::Activity;
use super::population::{Daily, Population, in_order};
use super::refusal::Refusal;
use crate::model::time::{Day, Granularity, Period};

/// The most rows that one answer's series have together. Every alternative has a row in every period, so
/// a few events that lie far apart could otherwise ask for millions.
const MOST_ROWS: usize = 300_000;

/// How long the periods of a report's series should be.
#[derive(Debug, Clone, Copy)]
pub struct Periods {
    shortest: Granularity,
    /// Longer ones will not do.
    is_exact: bool,
    most_rows: usize,
}

impl Periods {
    /// These, or else the shortest that fit. If not even years do, the series are empty.
    pub fn at_least(shortest: Granularity) -> Self {
        Self {
            shortest,
            is_exact: false,
            most_rows: MOST_ROWS,
        }
    }

    /// Exactly those that a caller named, or else days where they fit.
    pub fn asked(named: Option<Granularity>) -> Self {
        Self {
            is_exact: named.is_some(),
            ..Self::at_least(named.unwrap_or_default())
        }
    }

    /// For each of that many reports in one answer.
    pub fn shared_by(self, reports: usize) -> Self {
        Self {
            most_rows: self.most_rows / reports.max(1),
            ..self
        }
    }

    /// `conversions` has each KPI's.
    pub(super) fn choose<'a>(
        self,
        population: &Population,
        conversions: impl Iterator<Item = &'a Daily<Activity>> + Clone,
    ) -> Result<Option<Granularity>, Refusal> {
        use Granularity::{Day, Month, Week, Year};
        for length in [Day, Week, Month, Year]
            .into_iter()
            .skip_while(|&length| length != self.shortest)
        {
            let exposed = periods(&population.daily, length);
            let with_conversions =
                |daily| exposed.len() + periods(daily, length).difference(&exposed).count();
            let rows = population.sizes.len()
                * (exposed.len() + conversions.clone().map(with_conversions).sum::<usize>());
            if rows <= self.most_rows {
                return Ok(Some(length));
            }
            if self.is_exact {
                return Err(Refusal::TooManySeriesRows { most: MOST_ROWS });
            }
        }
        Ok(None)
    }
}

fn periods<T>(daily: &Daily<T>, length: Granularity) -> BTreeSet<Period> {
    let days: BTreeSet<Day> = daily.keys().filter_map(|&(day, _)| day).collect();
    days.into_iter().map(|day| day.period(length)).collect()
}

#[derive(Clone, Copy, Default)]
struct Cell {
    participants: u64,
    activity: Activity,
}

/// Each period's cells by alternative, so that all alternatives have the same periods.
#[derive(Clone)]
pub struct Series {
    /// `None` keeps it empty.
    granularity: Option<Granularity>,
    arms: usize,
    periods: BTreeMap<Period, Vec<Cell>>,
}

impl Series {
    pub fn of_participants(
        arms: usize,
        exposures: &Daily<u64>,
        granularity: Option<Granularity>,
    ) -> Self {
        let mut series = Self {
            granularity,
            arms,
            periods: BTreeMap::new(),
        };
        series.add(exposures, |cell, count| cell.participants += count);
        series
    }

    pub fn with_conversions(mut self, daily: &Daily<Activity>) -> Self {
        self.add(daily, |cell, day| {
            cell.activity.converters += day.converters;
            cell.activity.magnitudes.merge(&day.magnitudes);
        });
        self
    }

    fn add<T>(&mut self, daily: &Daily<T>, add: impl Fn(&mut Cell, &T)) {
        for ((day, arm), counted) in in_order(daily) {
            let (Some(day), Some(granularity)) = (day, self.granularity) else {
                continue;
            };
            let cells = self.periods.entry(day.period(granularity));
            add(
                &mut cells.or_insert_with(|| vec![Cell::default(); self.arms])[arm.index()],
                counted,
            );
        }
    }

    fn cells(&self, arm: usize) -> impl Iterator<Item = (String, Cell)> {
        self.periods
            .iter()
            .map(move |(period, cells)| (period.to_string(), cells[arm]))
    }

    pub fn traffic(&self, arm: usize) -> Vec<TrafficPeriod> {
        self.cells(arm)
            .map(|(period, cell)| TrafficPeriod {
                period,
                participants: cell.participants,
            })
            .collect()
    }

    pub fn events(&self, arm: usize) -> Vec<SeriesPeriod> {
        let describe = |(
            period,
            Cell {
                participants,
                activity,
            },
        )| SeriesPeriod {
            period,
            participants,
            converters: activity.converters,
            magnitudes: Magnitudes::of(&activity.magnitudes),
        };
        self.cells(arm).map(describe).collect()
    }
}
