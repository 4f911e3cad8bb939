//! Measuring: from a population's conversions to a summary of each alternative. Nothing is judged here.
//!
//! Only converters are visited. Everyone else is a count of zeros.

use super::document::{Bin, Cap, LeftOutConversions};
use super::histogram::histograms;
use super::population::{Daily, Population, in_order};
use super::roster::Kpi;
use super::signs::Signs;
use crate::facts::by_day::ByDay;
use crate::model::definition::Metric;
use crate::model::fact::Arm;
use crate::stats::comparison::Summary;
use crate::stats::cuped::Covariate;
use crate::stats::moments::Moments;
use crate::stats::quantile::{self, Quantile, Ranking};
use crate::stats::rate::Tally;
use crate::stats::sample::Sample;

pub const QUANTILES: [f64; 3] = [0.5, 0.9, 0.99];

/// One participant is an outlier with more than this share of an alternative's total...
const OUTLIER_SHARE: f64 = 0.25;
/// ...among this many converters.
const OUTLIER_CONVERTERS: usize = 25;

/// One KPI over one population. Every list is by alternative.
pub struct Measurement {
    pub rates: Vec<Summary>,
    /// `None` for a KPI without values.
    pub values: Option<Values>,
    pub magnitudes: Vec<Moments>,
    pub daily: Daily<Activity>,
    pub signs: Vec<Signs>,
    pub left_out: LeftOutConversions,
}

pub struct Values {
    pub per_participant: Vec<Summary>,
    pub per_conversion: Vec<Summary>,
    pub quantiles: Vec<[Option<Quantile>; QUANTILES.len()]>,
    pub histograms: Vec<Vec<Bin>>,
    pub cap: Option<Cap>,
    pub outliers: Vec<Option<Outlier>>,
}

/// A participant who has much of their alternative's total, after any cap.
#[derive(Debug, Clone, Copy)]
pub struct Outlier {
    /// Of the totals' sizes, whatever their signs.
    pub share: f64,
    /// The value per participant of the others.
    pub mean_without: f64,
}

/// What happened in one alternative during a day or a longer period.
#[derive(Debug, Clone, Copy, Default)]
pub struct Activity {
    /// Those who converted for the first time.
    pub converters: u64,
    pub magnitudes: Moments,
}

#[derive(Clone, Default)]
struct DayTally {
    conversions: u64,
    converters: u64,
    magnitudes: Vec<f64>,
}

/// One alternative's converters, in columns.
#[derive(Clone, Default)]
struct Converters {
    totals: Vec<f64>,
    /// How many of each one's conversions had a value.
    orders: Vec<u32>,
    /// Empty without a covariate.
    covariates: Vec<f64>,
    /// One for each conversion with a value.
    magnitudes: Vec<f64>,
    signs: Signs,
}

pub fn measure(population: &Population, kpi: &Kpi) -> Measurement {
    let (mut converters, daily, left_out) = gather(population, kpi);
    let signs = converters.iter_mut().map(|arm| std::mem::take(&mut arm.signs)).collect();
    let covariates = covariate_moments(population, kpi);
    let rates: Vec<Summary> = (converters.iter().zip(&population.sizes).zip(&covariates))
        .map(|((arm, &participants), x)| Summary {
            covariate: x.map(|x| arm.covariate(x, std::iter::repeat(1.0))),
            ..Summary::of_rate(Tally { participants, converters: arm.totals.len() as u64 })
        })
        .collect();
    let mut magnitudes = vec![Moments::default(); converters.len()];
    for ((_, arm), activity) in in_order(&daily) {
        magnitudes[arm.index()].merge(&activity.magnitudes);
    }
    let valued = kpi.metric == Metric::Value || magnitudes.iter().any(|moments| moments.count > 0);
    let values = valued.then(|| values(converters, &rates, &covariates, &magnitudes, kpi));
    Measurement { rates, values, magnitudes, daily, signs, left_out }
}

fn gather(population: &Population, kpi: &Kpi) -> (Vec<Converters>, Daily<Activity>, LeftOutConversions) {
    let mut arms = vec![Converters::default(); population.sizes.len()];
    let mut days = vec![ByDay::<DayTally>::default(); arms.len()];
    let covariate = population.covariates(kpi);
    let left_out = population.converters(kpi, |id, participant, rows| {
        let (arm, days) = (&mut arms[participant.arm.index()], &mut days[participant.arm.index()]);
        let (mut total, mut orders, mut first) = (0.0, 0, rows[0].moment.day());
        for row in rows {
            first = first.min(row.moment.day());
            let day = days.on(row.moment.day());
            day.conversions += 1;
            if let Some(value) = row.value() {
                day.magnitudes.push(value);
                total += value;
                orders += 1;
            }
        }
        days.on(first).converters += 1;
        arm.signs.add(rows);
        arm.totals.push(total);
        arm.orders.push(orders);
        arm.covariates.extend(covariate.as_ref().map(|of| of(id)));
    });
    let mut daily = Daily::default();
    for (index, (arm, days)) in arms.iter_mut().zip(days).enumerate() {
        for (day, tally) in days.into_days().filter(|(_, tally)| tally.conversions > 0) {
            let magnitudes = Moments::of(tally.magnitudes.iter().copied());
            daily.insert((day, Arm(index as u8)), Activity { converters: tally.converters, magnitudes });
            arm.magnitudes.extend(tally.magnitudes);
        }
    }
    (arms, daily, left_out)
}

fn covariate_moments(population: &Population, kpi: &Kpi) -> Vec<Option<Moments>> {
    let Some(covariate) = population.covariates(kpi) else { return vec![None; population.sizes.len()] };
    let mut arms = vec![Moments::default(); population.sizes.len()];
    population.participants(|id, participant| arms[participant.arm.index()].push(covariate(id)));
    arms.into_iter().map(Some).collect()
}

fn values(
    converters: Vec<Converters>,
    rates: &[Summary],
    covariates: &[Option<Moments>],
    magnitudes: &[Moments],
    kpi: &Kpi,
) -> Values {
    let totals = || converters.iter().flat_map(|arm| arm.totals.iter().copied());
    let cap = kpi.cap.map(|quantile| {
        let value = quantile::cap(totals(), quantile);
        let capped = value.map_or(0, |cap| totals().filter(|&total| total > cap).count());
        Cap { quantile, value, capped: capped as u64 }
    });
    let limit = cap.and_then(|cap| cap.value).unwrap_or(f64::INFINITY);
    let columns: Vec<&[f64]> = converters.iter().map(|arm| &arm.magnitudes[..]).collect();
    let histograms = histograms(&columns, magnitudes);
    let outliers =
        converters.iter().zip(rates).map(|(arm, rate)| arm.outlier(rate.tally.participants, limit)).collect();
    let (per_participant, per_conversion, quantiles) = (converters.into_iter().zip(rates).zip(covariates))
        .map(|((arm, &Summary { tally, .. }), &x)| {
            let summaries = (arm.per_participant(tally, limit, x), arm.per_conversion(tally.participants));
            let mut ranking = Ranking::new(arm.totals, tally.participants);
            (summaries.0, summaries.1, QUANTILES.map(|quantile| ranking.quantile(quantile)))
        })
        .collect();
    Values { per_participant, per_conversion, quantiles, histograms, cap, outliers }
}

impl Converters {
    fn per_participant(&self, tally: Tally, limit: f64, x: Option<Moments>) -> Summary {
        let capped = self.totals.iter().map(|total| total.min(limit));
        let sample = Sample::with_zeros(Moments::of(capped.clone()), tally.participants);
        Summary { tally, sample, covariate: x.map(|x| self.covariate(x, capped)) }
    }

    fn outlier(&self, participants: u64, limit: f64) -> Option<Outlier> {
        if self.totals.len() < OUTLIER_CONVERTERS {
            return None;
        }
        let capped = || self.totals.iter().map(|total| total.min(limit));
        let size: f64 = capped().map(f64::abs).sum();
        let (place, largest) = capped()
            .enumerate()
            .filter(|(_, total)| total.abs() > OUTLIER_SHARE * size)
            .max_by(|a, b| a.1.abs().total_cmp(&b.1.abs()))?;
        // Summed again, since taking a huge total off would leave little but rounding.
        let others: f64 =
            capped().enumerate().filter(|&(other, _)| other != place).map(|(_, total)| total).sum();
        Some(Outlier { share: largest.abs() / size, mean_without: others / (participants - 1) as f64 })
    }

    fn per_conversion(&self, participants: u64) -> Summary {
        let converters = self.orders.iter().filter(|&&orders| orders > 0).count() as u64;
        let buyers = self.totals.iter().zip(&self.orders).map(|(&total, &orders)| (total, f64::from(orders)));
        let sample = Sample::ratio(buyers, participants);
        Summary { tally: Tally { participants, converters }, sample, covariate: None }
    }

    /// `x` is over all of the alternative's participants, and `outcomes` over its converters.
    fn covariate(&self, x: Moments, outcomes: impl Iterator<Item = f64>) -> Covariate {
        let co_moment = self.covariates.iter().zip(outcomes).map(|(own, y)| (own - x.mean) * y).sum();
        Covariate { mean: x.mean, m2: x.m2, co_moment }
    }
}
