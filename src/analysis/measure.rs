//! Measuring: from a population's conversions to a summary of each alternative. Nothing is judged here.
//!
//! Only converters are visited. Everyone else is a count of zeros.

use super::histogram::histograms;
use super::population::{Daily, Population, in_order};
use super::roster::Kpi;
use super::warnings::Signs;
use super::{Bin, Cap};
use crate::facts::by_day::ByDay;
use crate::model::definition::Metric;
use crate::model::fact::Arm;
use crate::stats::aggregate::{Aggregate, Converters};
use crate::stats::comparison::Summary;
use crate::stats::moments::Moments;
use crate::stats::outliers::Extremes;
use crate::stats::quantile::{self, Quantile, Ranking};
use crate::stats::rate::Tally;
use crate::stats::sample::Sample;

pub const QUANTILES: [f64; 3] = [0.5, 0.9, 0.99];

/// One KPI over one population. Every list is by alternative.
pub struct Measurement {
    pub rates: Vec<Summary>,
    /// `None` for a KPI without values.
    pub values: Option<Values>,
    pub magnitudes: Vec<Moments>,
    pub daily: Daily<Activity>,
    pub signs: Signs,
    /// The summaries have a covariate.
    pub is_adjusted: bool,
}

pub struct Values {
    pub per_participant: Vec<Summary>,
    pub per_conversion: Vec<Summary>,
    pub quantiles: Vec<[Option<Quantile>; QUANTILES.len()]>,
    pub histograms: Vec<Vec<Bin>>,
    pub cap: Option<Cap>,
    /// After any cap.
    pub extremes: Vec<Extremes>,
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

/// One alternative's converters, with an entry for each.
#[derive(Clone, Default)]
struct Columns {
    totals: Vec<f64>,
    /// How many of each one's conversions had a value.
    orders: Vec<u32>,
    /// Empty without a covariate.
    covariates: Vec<f64>,
    /// One for each conversion with a value.
    magnitudes: Vec<f64>,
}

pub fn measure(population: &Population, kpi: &Kpi) -> Measurement {
    let (columns, daily, signs) = gather(population, kpi);
    let covariates = covariate_moments(population, kpi);
    let cap = cap(&columns, kpi);
    let limit = cap.and_then(|cap| cap.value).unwrap_or(f64::INFINITY);
    let aggregates: Vec<Aggregate> = (0..columns.len())
        .map(|arm| Aggregate {
            participants: population.sizes[arm],
            covariate: covariates
                .as_ref()
                .map(|arms| arms[arm])
                .unwrap_or_default(),
            converters: Converters::of(columns[arm].capped_totals(limit), &columns[arm].covariates),
        })
        .collect();

    let mut magnitudes = vec![Moments::default(); columns.len()];
    for ((_, arm), activity) in in_order(&daily) {
        magnitudes[arm.index()].merge(&activity.magnitudes);
    }
    let has_values =
        kpi.metric == Metric::Value || magnitudes.iter().any(|moments| moments.count > 0);
    Measurement {
        rates: aggregates.iter().map(Aggregate::rate).collect(),
        values: has_values.then(|| values(columns, &aggregates, &magnitudes, cap)),
        magnitudes,
        daily,
        signs,
        is_adjusted: covariates.is_some(),
    }
}

/// The one pass over the converters.
fn gather(population: &Population, kpi: &Kpi) -> (Vec<Columns>, Daily<Activity>, Signs) {
    let mut arms = vec![Columns::default(); population.sizes.len()];
    let mut days = vec![ByDay::<DayTally>::default(); arms.len()];
    let covariate = population.covariates(kpi);
    let signs = Signs::gather(population, kpi, |id, participant, rows| {
        let days = &mut days[participant.arm.index()];
        let mut total = 0.0;
        let mut orders = 0;
        let mut first_day = rows[0].moment.day();
        for row in rows {
            first_day = first_day.min(row.moment.day());
            let day = days.on(row.moment.day());
            day.conversions += 1;
            if let Some(value) = row.value() {
                day.magnitudes.push(value);
                total += value;
                orders += 1;
            }
        }
        days.on(first_day).first_conversions += 1;
        let columns = &mut arms[participant.arm.index()];
        columns.totals.push(total);
        columns.orders.push(orders);
        if let Some(covariate) = &covariate {
            columns.covariates.push(covariate(id));
        }
    });

    let mut daily = Daily::default();
    for (arm, (columns, days)) in arms.iter_mut().zip(days).enumerate() {
        for (day, tally) in days.into_days().filter(|(_, tally)| tally.conversions > 0) {
            let magnitudes = Moments::of(tally.magnitudes.iter().copied());
            daily.insert(
                (day, Arm(arm as u8)),
                Activity {
                    converters: tally.first_conversions,
                    magnitudes,
                },
            );
            columns.magnitudes.extend(tally.magnitudes);
        }
    }
    (arms, daily, signs)
}

/// Over all of each alternative's participants.
fn covariate_moments(population: &Population, kpi: &Kpi) -> Option<Vec<Moments>> {
    let covariate = population.covariates(kpi)?;
    let mut arms = vec![Moments::default(); population.sizes.len()];
    population.participants(|id, participant| arms[participant.arm.index()].push(covariate(id)));
    Some(arms)
}

fn cap(columns: &[Columns], kpi: &Kpi) -> Option<Cap> {
    let quantile = kpi.cap?;
    let totals = || columns.iter().flat_map(|arm| arm.totals.iter().copied());
    let value = quantile::cap(totals(), quantile);
    let capped = value.map_or(0, |cap| totals().filter(|&total| total > cap).count());
    Some(Cap {
        quantile,
        value,
        capped: capped as u64,
    })
}

fn values(
    columns: Vec<Columns>,
    aggregates: &[Aggregate],
    magnitudes: &[Moments],
    cap: Option<Cap>,
) -> Values {
    let limit = cap.and_then(|cap| cap.value).unwrap_or(f64::INFINITY);
    let magnitude_columns: Vec<&[f64]> = columns.iter().map(|arm| &arm.magnitudes[..]).collect();
    let mut values = Values {
        per_participant: aggregates.iter().map(Aggregate::value).collect(),
        per_conversion: Vec::new(),
        quantiles: Vec::new(),
        histograms: histograms(&magnitude_columns, magnitudes),
        cap,
        extremes: Vec::new(),
    };
    for (arm, &Aggregate { participants, .. }) in columns.into_iter().zip(aggregates) {
        values.per_conversion.push(arm.per_conversion(participants));
        values
            .extremes
            .push(Extremes::of(arm.capped_totals(limit), participants));
        let mut ranking = Ranking::new(arm.totals, participants);
        values
            .quantiles
            .push(QUANTILES.map(|quantile| ranking.quantile(quantile)));
    }
    values
}

impl Columns {
    fn capped_totals(&self, limit: f64) -> impl Iterator<Item = f64> + Clone {
        self.totals.iter().map(move |total| total.min(limit))
    }

    fn per_conversion(&self, participants: u64) -> Summary {
        let converters = self.orders.iter().filter(|&&orders| orders > 0).count() as u64;
        let buyers = self
            .totals
            .iter()
            .zip(&self.orders)
            .map(|(&total, &orders)| (total, f64::from(orders)));
        let sample = Sample::ratio(buyers, participants);
        Summary {
            tally: Tally {
                participants,
                converters,
            },
            sample,
            covariate: None,
        }
    }
}
