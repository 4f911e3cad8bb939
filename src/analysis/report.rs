//! Assembling a report from its measurements, verdicts, warnings and recommendation.

use rayon::prelude::*;
use roaring::RoaringBitmap;

use super::judge::{self, Judge};
use super::measure::{Measurement, QUANTILES, Values, measure};
use super::population::Population;
use super::roster::Kpi;
use super::series::Series;
use super::{
    AlternativeReport, Estimate, KpiReport, Magnitudes, Periods, QuantileDifference,
    QuantileEstimate, Report, Study, Traffic, forecast, kpis_per_thread, outliers, recommendation,
    warnings,
};
use crate::model::Invalid;
use crate::model::definition::{Definition, Metric};
use crate::model::time::Granularity;
use crate::stats::comparison::{Kind, Summary};
use crate::stats::quantile::quantile_difference;

impl Study<'_> {
    /// The report on the slice. `members` are the internal ids in its segments.
    pub fn report(
        &self,
        members: Option<&RoaringBitmap>,
        periods: Periods,
    ) -> Result<Report, Invalid> {
        let definition = &self.experiment.definition;
        let population = self.population(members);
        let judge = self.judge(&population);
        let kpis: Vec<&Kpi> = self.kpis().collect();
        let per_thread = kpis_per_thread(population.size());
        let measurements: Vec<Measurement> = kpis
            .par_iter()
            .with_min_len(per_thread)
            .map(|kpi| measure(&population, kpi))
            .collect();
        let period = periods.choose(
            &population,
            measurements.iter().map(|measurement| &measurement.daily),
        )?;
        let series = Series::of_participants(&population, period);
        let kpi_reports: Vec<KpiReport> =
            (kpis.par_iter().zip(&measurements).with_min_len(per_thread))
                .map(|(kpi, measurement)| kpi_report(definition, kpi, measurement, &judge, &series))
                .collect();

        let mut warnings = if self.is_whole(members) {
            warnings::of_experiment(
                self,
                measurements.iter().map(|measurement| &measurement.signs),
            )
        } else {
            warnings::of_part(self, &population, &judge)
        };
        for ((kpi, measurement), report) in kpis.iter().zip(&measurements).zip(&kpi_reports) {
            warnings.extend(warnings::of_values(kpi, measurement, report));
        }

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
            alternatives: traffic(definition, &population, &judge, &series),
            kpis: kpi_reports,
        };
        let has_deciding_kpis = self
            .roster
            .iter()
            .all(|kpi| !kpi.decides() || kpi.is_in(self.slice));
        if has_deciding_kpis && !report.exploratory {
            report.recommendation = Some(recommendation::recommend(&report, self, &judge));
        }
        Ok(report)
    }
}

fn traffic(
    definition: &Definition,
    population: &Population,
    judge: &Judge,
    series: &Series,
) -> Vec<Traffic> {
    let traffic = definition
        .alternatives
        .iter()
        .enumerate()
        .map(|(arm, alternative)| Traffic {
            name: alternative.name.clone(),
            participants: population.sizes[arm],
            expected_share: judge.shares[arm],
            series: series.traffic(arm),
        });
    traffic.collect()
}

fn kpi_report(
    definition: &Definition,
    kpi: &Kpi,
    measurement: &Measurement,
    judge: &Judge,
    series: &Series,
) -> KpiReport {
    let values = measurement.values.as_ref();
    let series = series.with_conversions(&measurement.daily);
    let rates = estimates(judge, kpi, Kind::Rate, &measurement.rates);
    let per_participant = values.map(|values| value_estimates(judge, kpi, values));
    let per_conversion =
        values.map(|values| estimates(judge, kpi, Kind::Ratio, &values.per_conversion));
    let alternatives = rates
        .into_iter()
        .enumerate()
        .map(|(arm, rate)| AlternativeReport {
            name: definition.alternatives[arm].name.clone(),
            participants: measurement.rates[arm].tally.participants,
            converters: measurement.rates[arm].tally.converters,
            magnitudes: Magnitudes::of(&measurement.magnitudes[arm]),
            rate,
            value: per_participant
                .as_ref()
                .map(|estimates| estimates[arm].clone()),
            value_per_conversion: per_conversion
                .as_ref()
                .map(|estimates| estimates[arm].clone()),
            quantiles: values
                .map(|values| quantiles(values, arm))
                .unwrap_or_default(),
            histogram: values
                .map(|values| values.histograms[arm].clone())
                .unwrap_or_default(),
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
        left_out: measurement.signs.left_out,
        cuped: measurement.is_adjusted,
        alternatives: alternatives.collect(),
    }
}

fn estimates(judge: &Judge, kpi: &Kpi, kind: Kind, arms: &[Summary]) -> Vec<Estimate> {
    // The margin is of the metric that decides.
    let margin = kpi.margin.filter(|_| kind == judge::kind(kpi.metric));
    judge.estimates(kind, kpi.direction, margin, arms)
}

/// The value per participant and, where it decides, how outliers sway each comparison.
fn value_estimates(judge: &Judge, kpi: &Kpi, values: &Values) -> Vec<Estimate> {
    let mut estimates = estimates(judge, kpi, Kind::Mean, &values.per_participant);
    for (arm, estimate) in estimates.iter_mut().enumerate() {
        if let Some(versus) = &mut estimate.versus_control
            && kpi.metric == Metric::Value
        {
            versus.sway = outliers::sway(judge, kpi, values, arm, versus);
        }
    }
    estimates
}

fn quantiles(values: &Values, arm: usize) -> Vec<QuantileEstimate> {
    let estimates = QUANTILES.into_iter().enumerate().map(|(index, quantile)| {
        let own = values.quantiles[arm][index];
        let control = values.quantiles[0][index].filter(|_| arm > 0);
        QuantileEstimate {
            quantile,
            estimate: own.map(|own| own.estimate),
            interval: own.and_then(|own| own.interval),
            versus_control: control.zip(own).map(|(control, own)| QuantileDifference {
                difference: own.estimate - control.estimate,
                interval: quantile_difference(control, own),
            }),
        }
    });
    estimates.collect()
}
