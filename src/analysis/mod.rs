//! From an experiment's ledger to the one [`Report`] that every output renders.
//!
//! A [`Study`] settles where the analysis ends. A [`population`] is chosen within it, each KPI on the
//! [`roster`] is [`measure`]d over that, and a [`judge`] turns the summaries into estimates and verdicts.
//! Nothing here knows of a store, and the time is passed in.

pub mod derive;
mod document;
mod forecast;
mod health;
mod histogram;
mod horizon;
pub mod judge;
pub mod ledger;
pub mod matching;
pub mod measure;
pub mod parallel;
pub mod plan;
pub mod population;
mod recommendation;
pub mod roster;
pub mod segments;
mod series;
mod signs;
mod study;
#[cfg(test)]
mod tests;
pub mod timeline;
mod tracking;
mod treatment;
pub mod words;

pub use document::*;
use roaring::RoaringBitmap;

use self::judge::Judge;
use self::measure::{Measurement, QUANTILES, Values, measure};
use self::parallel::each_kpi;
use self::roster::Kpi;
pub use self::series::Periods;
use self::series::Series;
pub use self::study::Study;
use crate::model::Invalid;
use crate::model::definition::Definition;
use crate::model::time::Granularity;
use crate::stats::comparison::Kind;
use crate::stats::quantile::quantile_difference;

impl Study<'_> {
    /// The report on the slice. `members` are the internal ids in its segments.
    pub fn report(&self, members: Option<&RoaringBitmap>, periods: Periods) -> Result<Report, Invalid> {
        let definition = &self.experiment.definition;
        let population = self.population(members);
        let judge = self.judge(&population);
        let mut measured = each_kpi(population.size(), &mut self.kpis().collect::<Vec<_>>(), |kpi| {
            (*kpi, measure(&population, kpi))
        });
        let period =
            periods.choose(&population, measured.iter().map(|(_, measurement)| &measurement.daily))?;
        let series = Series::of_participants(&population, period);
        let traffic = definition.alternatives.iter().enumerate().map(|(arm, alternative)| Traffic {
            name: alternative.name.clone(),
            participants: population.sizes[arm],
            expected_share: judge.shares[arm],
            series: series.traffic(arm),
        });

        let mut warnings = if self.is_whole(members) {
            self.alarms_from(measured.iter().map(|(_, measurement)| &measurement.signs[..]))
        } else {
            self.alarms().to_vec()
        };
        if warnings.iter().all(|warning| warning.code != WarningCode::SampleRatioMismatch) {
            warnings.extend(health::mismatch(definition, &population.sizes, &judge, "these participants"));
        }
        warnings.extend(
            measured.iter().flat_map(|(kpi, measurement)| health::of_values(definition, kpi, measurement)),
        );

        let mut report = Report {
            experiment: definition.name.clone(),
            participants: population.size(),
            conflicts: population.ledger.conflicts(),
            excluded: self.excluded(&population),
            stopping: definition.stopping,
            test: judge.look,
            as_of: self.horizon.as_of,
            plan: forecast::progress(self),
            planned_size: definition.planned_size,
            comparisons: judge.comparisons,
            timezone: definition.timezone.clone(),
            period: period.unwrap_or(Granularity::Year),
            from: self.slice.days.from,
            to: self.slice.days.to,
            segments: self.slice.segments.clone(),
            exploratory: self.slice.is_exploratory() || members.is_some(),
            recommendation: None,
            warnings,
            sample_ratio: judge.sample_ratio,
            alternatives: traffic.collect(),
            kpis: each_kpi(population.size(), &mut measured, |(kpi, measurement)| {
                kpi_report(definition, kpi, measurement, &judge, &series)
            }),
        };
        if !report.exploratory && self.roster.iter().all(|kpi| !kpi.decides() || kpi.is_in(self.slice)) {
            report.recommendation = Some(recommendation::recommend(&report, self, &judge));
        }
        Ok(report)
    }
}

fn kpi_report(
    definition: &Definition,
    kpi: &Kpi,
    measurement: &Measurement,
    judge: &Judge,
    series: &Series,
) -> KpiReport {
    let Measurement { rates, values, magnitudes, daily, left_out, .. } = measurement;
    let (values, series) = (values.as_ref(), series.with_conversions(daily));
    // The margin is of the metric that decides.
    let margin = |kind| kpi.margin.filter(|_| kind == judge::kind(kpi.metric));
    let estimates = |kind, arms| judge.estimates(kind, kpi.direction, margin(kind), arms).into_iter();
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
        margin: kpi.margin,
        tracking_checked: kpi.tracking_checked,
        left_out: *left_out,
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
