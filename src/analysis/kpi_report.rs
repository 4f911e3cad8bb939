//! One KPI's part of a report, from its measurement.

use super::covariate::Covariate;
use super::judge::Judge;
use super::kpi::Kpi;
use super::measure::{Measurement, QUANTILES};
use super::series::Series;
use super::{
    AlternativeReport, ControlAtStop, Estimate, KpiReport, Magnitudes, QuantileDifference,
    QuantileEstimate, outliers,
};
use crate::model::definition::{Definition, Metric};
use crate::model::time::Granularity;
use crate::stats::quantile::quantile_difference;

pub fn kpi_report(
    definition: &Definition,
    kpi: &Kpi,
    measurement: &Measurement,
    judge: &Judge,
    period: Option<Granularity>,
) -> KpiReport {
    let alternatives = alternatives(definition, kpi, measurement, judge, period);
    let savings = alternatives.iter().filter_map(|arm| {
        let versus = arm.deciding(kpi.metric).versus_control.as_ref()?;
        versus.cuped?.variance_removed
    });
    let covariate = kpi.covariate.as_ref().filter(|_| measurement.is_adjusted);
    KpiReport {
        name: kpi.name.clone(),
        event: kpi.source.event.clone(),
        filter: kpi.source.filter.clone(),
        metric: kpi.metric,
        per: kpi.per.as_ref().map(|event| event.name.clone()),
        quantile: kpi.quantile,
        minus: kpi.minus.as_ref().map(|event| event.name.clone()),
        role: kpi.role,
        is_ingredient: kpi.is_ingredient,
        direction: kpi.direction,
        after_hours: kpi.after_hours,
        window_hours: kpi.window_hours,
        open_windows: measurement.open_windows,
        cap: measurement.cap,
        margin: kpi.margin,
        tracking_checked: kpi.tracking_checked,
        left_out: measurement.signs[0].left_out,
        cuped: measurement.is_adjusted,
        covariate: covariate.map(Covariate::source),
        participants_saved: savings.reduce(f64::min).map(|share| share.max(0.0)),
        alternatives,
    }
}

fn alternatives(
    definition: &Definition,
    kpi: &Kpi,
    measurement: &Measurement,
    judge: &Judge,
    period: Option<Granularity>,
) -> Vec<AlternativeReport> {
    let series = Series::of_participants(measurement.sizes.len(), &measurement.exposures, period)
        .with_conversions(&measurement.daily);
    let column = |metric| estimates(judge, kpi, measurement, metric).into_iter();
    let mut values = column(Metric::Value);
    let mut per_conversion = column(Metric::ValuePerConversion);
    let mut counts = column(Metric::Count);
    let mut ratios = column(Metric::Ratio);
    let mut event_quantiles = column(Metric::Quantile);
    let alternative = |(arm, rate): (usize, Estimate)| AlternativeReport {
        name: definition.alternatives[arm].name.clone(),
        participants: measurement.sizes[arm],
        converters: measurement.converters[arm],
        control_at_stop: control_at_stop(measurement, kpi, arm),
        magnitudes: Magnitudes::of(&measurement.magnitudes[arm]),
        rate,
        value: values.next(),
        value_per_conversion: per_conversion.next(),
        count: counts.next(),
        ratio: ratios.next(),
        quantile: event_quantiles.next(),
        quantiles: quantiles(measurement, arm),
        histogram: measurement.histograms[arm].clone(),
        series: series.events(arm),
    };
    column(Metric::Rate).enumerate().map(alternative).collect()
}

fn control_at_stop(measurement: &Measurement, kpi: &Kpi, arm: usize) -> Option<ControlAtStop> {
    let (_, then) = measurement
        .at_stops
        .iter()
        .find(|(ending, _)| ending.arm == arm)?;
    Some(ControlAtStop {
        participants: then.sizes[0],
        converters: then.converters[0],
        estimate: then.summaries(kpi.metric)?[0]
            .sample
            .map(|sample| sample.mean),
    })
}

/// One for each alternative, or none if the metric was not measured.
fn estimates(judge: &Judge, kpi: &Kpi, measurement: &Measurement, metric: Metric) -> Vec<Estimate> {
    let mut estimates = judged(judge, kpi, measurement, metric);
    for (ending, then) in &measurement.at_stops {
        if let Some(estimate) = estimates.get_mut(ending.arm) {
            let at_stop = judged(judge, kpi, then, metric).into_iter().nth(ending.arm);
            *estimate = at_stop.unwrap_or_default();
        }
    }
    estimates
}

/// Only the metric that decides has a margin, and says how outliers sway it.
fn judged(judge: &Judge, kpi: &Kpi, measurement: &Measurement, metric: Metric) -> Vec<Estimate> {
    let Some(summaries) = measurement.summaries(metric) else {
        return Vec::new();
    };
    let decides = metric == kpi.metric;
    let margin = kpi.margin.filter(|_| decides);
    let mut estimates = judge.estimates(judge.kind(metric), kpi.direction, margin, summaries);
    let Some(extremes) = measurement.extremes.as_ref().filter(|_| decides) else {
        return estimates;
    };
    for (arm, estimate) in estimates.iter_mut().enumerate() {
        if let Some(versus) = &mut estimate.versus_control {
            versus.sway = outliers::sway(judge, kpi, summaries, extremes, arm, versus);
        }
    }
    estimates
}

fn quantiles(measurement: &Measurement, arm: usize) -> Vec<QuantileEstimate> {
    let Some(of_arm) = measurement.quantiles.get(arm) else {
        return Vec::new();
    };
    let estimates = QUANTILES.into_iter().enumerate().map(|(index, quantile)| {
        let own = of_arm[index];
        let controls = measurement
            .for_arm(arm)
            .quantiles
            .first()
            .filter(|_| arm > 0);
        let control = controls.and_then(|quantiles| quantiles[index]);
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
