//! Measuring: from a population's events to a summary of each alternative. Nothing is judged here.

use super::histogram::histograms;
use super::kpi::{Kpi, Part};
use super::ledger::Row;
use super::outcomes::{self, Collector, Outcomes};
use super::population::{Daily, Population, in_order};
use super::stops::Ending;
use super::warnings::{SignCounter, Signs};
use super::{Bin, Cap};
use crate::facts::by_day::ByDay;
use crate::model::definition::Metric;
use crate::model::fact::Arm;
use crate::stats::comparison::Summary;
use crate::stats::moments::Moments;
use crate::stats::outliers::Extremes;
use crate::stats::quantile::{Quantile, Ranking};

pub const QUANTILES: [f64; 3] = [0.5, 0.9, 0.99];

/// One KPI over one population. Every list is by alternative.
#[derive(Default)]
pub struct Measurement {
    /// The metric that decides, and the others that its events allow.
    pub metrics: Vec<(Metric, Vec<Summary>)>,
    pub converters: Vec<u64>,
    /// Of the metric that decides, where one participant could sway it.
    pub extremes: Option<Vec<Extremes>>,
    pub cap: Option<Cap>,
    /// Of participants' totals. Empty for a KPI that has none.
    pub quantiles: Vec<[Option<Quantile>; QUANTILES.len()]>,
    pub magnitudes: Vec<Moments>,
    pub histograms: Vec<Vec<Bin>>,
    /// Those who count for the KPI.
    pub sizes: Vec<u64>,
    pub exposures: Daily<u64>,
    /// Those who do not count yet, since their window has not closed.
    pub open_windows: u64,
    pub daily: Daily<Activity>,
    /// One for each of [`Kpi::parts`].
    pub signs: Vec<Signs>,
    /// The summaries have a covariate.
    pub is_adjusted: bool,
    /// For each stopped alternative, everything as it stood then.
    pub at_stops: Vec<(Ending, Measurement)>,
}

/// What happened in one alternative during a day or a longer period.
#[derive(Debug, Clone, Copy, Default)]
pub struct Activity {
    /// Those who converted for the first time.
    pub converters: u64,
    pub magnitudes: Moments,
}

/// One alternative's conversions on one day.
#[derive(Clone, Default)]
struct DayTally {
    conversions: u64,
    first_conversions: u64,
    magnitudes: Vec<f64>,
}

impl Measurement {
    pub fn summaries(&self, metric: Metric) -> Option<&[Summary]> {
        let found = self.metrics.iter().find(|(own, _)| *own == metric);
        found.map(|(_, summaries)| &summaries[..])
    }

    /// Gives a stopped alternative the counts that it had `then`, and keeps the rest of that for its comparison.
    pub fn stop(&mut self, ending: Ending, then: Self) {
        fn take_arm<T: Copy>(own: &mut Daily<T>, then: &Daily<T>, stopped: usize) {
            own.retain(|(_, arm), _| arm.index() != stopped);
            own.extend(then.iter().filter(|((_, arm), _)| arm.index() == stopped));
        }
        let arm = ending.arm;
        self.sizes[arm] = then.sizes[arm];
        self.converters[arm] = then.converters[arm];
        self.magnitudes[arm] = then.magnitudes[arm];
        self.histograms[arm].clone_from(&then.histograms[arm]);
        if let Some(quantiles) = self.quantiles.get_mut(arm) {
            *quantiles = then.quantiles.get(arm).copied().unwrap_or_default();
        }
        take_arm(&mut self.exposures, &then.exposures, arm);
        take_arm(&mut self.daily, &then.daily, arm);
        self.at_stops.push((ending, then));
    }

    /// What the alternative is compared within: everything, or what there was when it was stopped.
    pub fn for_arm(&self, arm: usize) -> &Self {
        let stopped = self.at_stops.iter().find(|(ending, _)| ending.arm == arm);
        stopped.map_or(self, |(_, then)| then)
    }
}

/// Signs of broken tracking are counted only `with_signs`, since those of a segment raise no warning.
pub fn measure(population: &Population, kpi: &Kpi, with_signs: bool) -> Measurement {
    let everyone = population.size();
    let population = &*population.counted(kpi);
    let mut collector = Collector::new(population, kpi);
    let mut days = vec![ByDay::<DayTally>::default(); population.sizes.len()];
    let mut signs = Vec::new();
    for (part, event) in kpi.parts() {
        let mut own = SignCounter::new(population);
        let omissions = population.converters(event, |id, participant, rows| {
            collector.add(part, id, participant, rows);
            if part == Part::Conversion {
                add_by_day(&mut days[participant.arm.index()], rows);
            }
            if with_signs {
                own.add(id, participant, rows);
            }
        });
        signs.push(own.finish(omissions));
    }
    let mut measurement = Measurement {
        sizes: population.sizes.clone(),
        exposures: population.daily.clone(),
        open_windows: everyone - population.size(),
        signs,
        ..Measurement::default()
    };
    measurement.add_days(days);
    measurement.add_outcomes(kpi, collector.finish(population));
    measurement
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

impl Measurement {
    fn add_days(&mut self, arms: Vec<ByDay<DayTally>>) {
        let mut columns = vec![Vec::new(); arms.len()];
        self.converters = vec![0; arms.len()];
        for (arm, days) in arms.into_iter().enumerate() {
            for (day, tally) in days.into_days().filter(|(_, tally)| tally.conversions > 0) {
                let activity = Activity {
                    converters: tally.first_conversions,
                    magnitudes: Moments::of(tally.magnitudes.iter().copied()),
                };
                self.daily.insert((day, Arm(arm as u8)), activity);
                self.converters[arm] += tally.first_conversions;
                columns[arm].extend(tally.magnitudes);
            }
        }
        self.magnitudes = vec![Moments::default(); columns.len()];
        for ((_, arm), activity) in in_order(&self.daily) {
            self.magnitudes[arm.index()].merge(&activity.magnitudes);
        }
        let columns: Vec<&[f64]> = columns.iter().map(Vec::as_slice).collect();
        self.histograms = histograms(&columns, &self.magnitudes);
    }

    fn add_outcomes(&mut self, kpi: &Kpi, arms: Vec<Outcomes>) {
        // A count's and a ratio's totals are not sums of values.
        let has_values = kpi.metric.needs_values()
            || kpi.metric == Metric::Rate && self.magnitudes.iter().any(|own| own.count > 0);
        let has_totals = has_values || kpi.metric == Metric::Count;
        self.cap = outcomes::cap(&arms, kpi).filter(|_| has_totals);
        let limit = self.cap.and_then(|cap| cap.value);

        let mut add = |metric: Metric, summary: &dyn Fn(&Outcomes) -> Summary| {
            if self.summaries(metric).is_none() {
                self.metrics
                    .push((metric, arms.iter().map(summary).collect()));
            }
        };
        add(kpi.metric, &|arm| arm.deciding(kpi, limit));
        add(Metric::Rate, &Outcomes::rate);
        if has_values {
            add(Metric::Value, &|arm| arm.per_participant(limit));
            // The covariate is not of this metric, which only describes.
            add(Metric::ValuePerConversion, &|arm| Summary {
                covariate: None,
                ..arm.per_conversion()
            });
        }
        self.extremes = arms.iter().map(|arm| arm.extremes(kpi, limit)).collect();
        self.is_adjusted = arms.iter().any(Outcomes::is_adjusted);
        if has_totals {
            for (arm, &participants) in arms.into_iter().zip(&self.sizes) {
                let mut ranking = Ranking::new(arm.into_totals(), participants);
                self.quantiles
                    .push(QUANTILES.map(|quantile| ranking.quantile(quantile)));
            }
        }
    }
}
