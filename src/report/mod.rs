//! From an experiment's ledger to the one [`Report`] that every output renders.
//!
//! A [`population`] is chosen, each KPI on the [`roster`] is [`measure`]d over it, and a [`judge`]
//! turns the summaries into estimates and verdicts. Nothing here knows of a store or a clock.

mod document;
mod health;
mod histogram;
pub mod judge;
pub mod measure;
pub mod plan;
pub mod population;
mod recommendation;
pub mod roster;
mod series;
#[cfg(test)]
mod tests;
pub mod timeline;
pub mod words;

pub use document::*;
use roaring::RoaringBitmap;

use self::judge::Judge;
use self::measure::{Measurement, QUANTILES, Values, measure};
use self::population::Population;
use self::roster::{Kpi, roster};
use self::series::Series;
use crate::model::definition::{Definition, Role};
use crate::model::experiment::Experiment;
use crate::model::slice::Slice;
use crate::model::time::Granularity;
use crate::rollup::ledger::Ledger;
use crate::rollup::parallel::each_kpi;
use crate::stats::comparison::Kind;
use crate::stats::quantile::quantile_difference;

/// The report on a slice of an experiment. `members` are the internal ids in the slice's segments.
///
/// The ledger needs the conversions of the slice's KPIs only, but must know of the others.
pub fn build(
    experiment: &Experiment,
    ledger: &Ledger,
    slice: &Slice,
    members: Option<&RoaringBitmap>,
    period: Granularity,
) -> Report {
    let definition = &experiment.definition;
    let population = Population::new(definition, ledger, slice.days, members);
    let roster = roster(experiment, ledger);
    let judge = Judge::new(experiment, &roster, &population);
    let series = Series::of_participants(&population, period);
    let traffic = definition.alternatives.iter().enumerate().map(|(arm, alternative)| Traffic {
        name: alternative.name.clone(),
        participants: population.sizes[arm],
        expected_share: judge.shares[arm],
        series: series.traffic(arm),
    });
    let participants = population.sizes.iter().sum();
    let mut kpis: Vec<_> = roster.iter().filter(|kpi| kpi.is_in(slice)).collect();
    let kpis = each_kpi(participants, &mut kpis, |kpi| {
        kpi_report(definition, kpi, &measure(&population, kpi), &judge, &series)
    });
    let mut report = Report {
        experiment: definition.name.clone(),
        participants,
        conflicts: ledger.conflicts(),
        stopping: definition.stopping,
        planned_size: definition.planned_size,
        comparisons: judge.comparisons,
        timezone: definition.timezone.clone(),
        period,
        from: slice.days.from,
        to: slice.days.to,
        segments: slice.segments.clone(),
        exploratory: slice.is_partial() || members.is_some(),
        recommendation: None,
        warnings: Vec::new(),
        sample_ratio: judge.sample_ratio,
        alternatives: traffic.collect(),
        kpis,
    };
    report.warnings = health::warnings(&report, &roster, experiment.origin);
    if !report.exploratory && roster.iter().all(|kpi| kpi.role == Role::Secondary || kpi.is_in(slice)) {
        report.recommendation = Some(recommendation::recommend(&report, definition, &judge, &population));
    }
    report
}

fn kpi_report(
    definition: &Definition,
    kpi: &Kpi,
    measurement: &Measurement,
    judge: &Judge,
    series: &Series,
) -> KpiReport {
    let Measurement { rates, values, magnitudes, daily } = measurement;
    let (values, series) = (values.as_ref(), series.with_conversions(daily));
    let estimates = |kind, arms| judge.estimates(kind, kpi.direction, arms).into_iter();
    let mut per_participant = values.map(|values| estimates(Kind::Mean, &values.per_participant));
    let mut per_conversion = values.map(|values| estimates(Kind::Ratio, &values.per_conversion));
    let alternatives = estimates(Kind::Rate, rates).enumerate().map(|(arm, rate)| AlternativeReport {
        name: definition.alternatives[arm].name.clone(),
        participants: rates[arm].tally.participants,
        converters: rates[arm].tally.converters,
        magnitudes: Magnitudes::of(&magnitudes[arm]),
        rate,
        value: per_participant.as_mut().and_then(Iterator::next),
        value_per_conversion: per_conversion.as_mut().and_then(Iterator::next),
        quantiles: values.map(|values| quantiles(values, arm)).unwrap_or_default(),
        histogram: values.map(|values| values.histograms[arm].clone()).unwrap_or_default(),
        series: series.events(arm),
    });
    KpiReport {
        name: kpi.name.clone(),
        metric: kpi.metric,
        role: kpi.role,
        direction: kpi.direction,
        window_hours: kpi.window_hours,
        cap: values.and_then(|values| values.cap),
        cuped: rates[0].covariate.is_some(),
        alternatives: alternatives.collect(),
    }
}

fn quantiles(values: &Values, arm: usize) -> Vec<QuantileEstimate> {
    (QUANTILES.into_iter().zip(values.quantiles[0]).zip(values.quantiles[arm]))
        .map(|((quantile, control), own)| QuantileEstimate {
            quantile,
            estimate: own.map(|own| own.estimate),
            interval: own.and_then(|own| own.interval),
            versus_control: control.zip(own).filter(|_| arm > 0).map(|(control, own)| QuantileDifference {
                difference: own.estimate - control.estimate,
                interval: quantile_difference(control, own),
            }),
        })
        .collect()
}
