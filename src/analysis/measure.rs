//! Measuring: from a population's events to a summary of each alternative. Nothing is judged here.

use std::sync::Arc;

use rayon::prelude::*;

use super::histogram::{Column, histograms};
use super::kpi::Kpi;
use super::outcomes::{self, Outcomes};
use super::population::{Daily, Population, in_order};
use super::range::RangeMeasure;
use super::stops::Ending;
use super::warnings::Signs;
use super::{Bin, Cap, KeptRanges, tasks_per_thread};
use crate::model::definition::Metric;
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

/// Signs of broken tracking are counted only with `kept`, which is for everyone. A segment's raise no warning.
pub fn measure(population: &Population, kpi: &Kpi, kept: Option<&KeptRanges>) -> Measurement {
    let everyone = population.size();
    let population = &*population.counted(kpi);
    let ranges = match kept {
        Some(kept) => kept.measures(population, kpi),
        None => population.by_range(|ids| RangeMeasure::without_signs(population, kpi, ids).into()),
    };
    let mut measurement = Measurement {
        sizes: population.sizes.clone(),
        exposures: population.daily.clone(),
        open_windows: everyone - population.size(),
        signs: signs_of(population, kpi, &ranges),
        ..Measurement::default()
    };
    let per_thread = tasks_per_thread(population.size());
    measurement.add_days(&ranges, per_thread);
    let outcomes: Vec<_> = ranges.iter().map(|range| &range.outcomes).collect();
    let arms = outcomes::of_ranges(population, kpi, &outcomes);
    measurement.add_outcomes(kpi, arms, per_thread);
    measurement
}

/// The signs of a [`Measurement`] of everyone, without the rest of it.
pub fn signs(everyone: &Population, kpi: &Kpi, kept: &KeptRanges) -> Vec<Signs> {
    let population = &*everyone.counted(kpi);
    signs_of(population, kpi, &kept.measures(population, kpi))
}

fn signs_of(population: &Population, kpi: &Kpi, ranges: &[Arc<RangeMeasure>]) -> Vec<Signs> {
    let of_part = |part| Signs::of_ranges(population, ranges.iter().map(|own| &own.signs[part]));
    (0..kpi.parts().count()).map(of_part).collect()
}

impl Measurement {
    fn add_days(&mut self, ranges: &[Arc<RangeMeasure>], per_thread: usize) {
        for &(day, arm, activity) in ranges.iter().flat_map(|range| &range.daily) {
            let own = self.daily.entry((day, arm)).or_default();
            own.converters += activity.converters;
            own.magnitudes.merge(&activity.magnitudes);
        }
        self.converters = vec![0; self.sizes.len()];
        self.magnitudes = vec![Moments::default(); self.sizes.len()];
        for ((_, arm), activity) in in_order(&self.daily) {
            self.converters[arm.index()] += activity.converters;
            self.magnitudes[arm.index()].merge(&activity.magnitudes);
        }
        let columns: Vec<&Column> = ranges.iter().flat_map(|range| &range.magnitudes).collect();
        self.histograms = histograms(&columns, &self.magnitudes, per_thread);
    }

    fn add_outcomes(&mut self, kpi: &Kpi, arms: Vec<Outcomes>, per_thread: usize) {
        // A count's and a ratio's totals are not sums of values.
        let has_values = kpi.metric.needs_values()
            || kpi.metric == Metric::Rate && self.magnitudes.iter().any(|own| own.count > 0);
        let has_totals = has_values || kpi.metric == Metric::Count;
        self.cap = outcomes::cap(&arms, kpi).filter(|_| has_totals);
        let limit = self.cap.and_then(|cap| cap.value);
        self.is_adjusted = arms.iter().any(Outcomes::is_adjusted);

        let mut others = vec![Metric::Rate];
        if has_values {
            others.extend([Metric::Value, Metric::ValuePerConversion]);
        }
        others.retain(|&metric| metric != kpi.metric);
        let metrics = [vec![kpi.metric], others].concat();
        let reduce = |(arm, &participants): (Outcomes, &u64)| {
            let summary = |&metric: &Metric| match metric {
                _ if metric == kpi.metric => arm.deciding(kpi, limit),
                Metric::Rate => arm.rate(),
                Metric::Value => arm.per_participant(limit),
                // The covariate is not of this metric, which only describes.
                _ => Summary {
                    covariate: None,
                    ..arm.per_conversion()
                },
            };
            Figures {
                summaries: metrics.iter().map(summary).collect(),
                extremes: arm.extremes(kpi, limit),
                quantiles: has_totals.then(|| {
                    let mut ranking = Ranking::new(arm.into_totals(), participants);
                    QUANTILES.map(|quantile| ranking.quantile(quantile))
                }),
            }
        };
        let arms = arms.into_par_iter().zip(&self.sizes);
        let arms: Vec<Figures> = arms.with_min_len(per_thread).map(reduce).collect();
        for (place, &metric) in metrics.iter().enumerate() {
            let summaries = arms.iter().map(|arm| arm.summaries[place]);
            self.metrics.push((metric, summaries.collect()));
        }
        self.quantiles = arms.iter().filter_map(|arm| arm.quantiles).collect();
        self.extremes = arms.into_iter().map(|arm| arm.extremes).collect();
    }
}

/// What one alternative's outcomes come to.
struct Figures {
    /// One for each metric that is measured.
    summaries: Vec<Summary>,
    extremes: Option<Extremes>,
    quantiles: Option<[Option<Quantile>; QUANTILES.len()]>,
}
