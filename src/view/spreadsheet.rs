//! A report as one CSV table: for each KPI and alternative, its totals and then its periods.

use serde::Serialize;

use super::wording::kpis;
use super::wording::results::left_out;
use crate::analysis::{
    Action, AlternativeReport, Estimate, KpiReport, Magnitudes, Report, Traffic,
};
use crate::ingest::text::guard;
use crate::model::definition::{Direction, Metric, Role, Stopping};
use crate::model::time::{Day, Timestamp};
use crate::stats::Interval;
use crate::stats::comparison::Verdict;

/// Without it, Excel reads the file in a legacy code page.
pub const BYTE_ORDER_MARK: &str = "\u{feff}";
const WHOLE_TIME: &str = "all";

/// The fields are the columns, which docs/api.md describes.
#[derive(Clone, Default, Serialize)]
pub(super) struct Row {
    kpi: String,
    alternative: String,
    period: String,
    participants: u64,
    converters: Option<u64>,
    rate: Option<f64>,
    value: Option<f64>,
    magnitude_count: Option<u64>,
    magnitude_sum: Option<f64>,
    magnitude_mean: Option<f64>,
    magnitude_stddev: Option<f64>,
    role: Option<Role>,
    direction: Option<Direction>,
    metric: Option<Metric>,
    estimate_low: Option<f64>,
    estimate_high: Option<f64>,
    difference: Option<f64>,
    difference_low: Option<f64>,
    difference_high: Option<f64>,
    lift: Option<f64>,
    lift_low: Option<f64>,
    lift_high: Option<f64>,
    p_value: Option<f64>,
    chance_best: Option<f64>,
    expected_loss: Option<f64>,
    verdict: Option<Verdict>,
    reason: Option<String>,
    stopping: Option<Stopping>,
    segments: String,
    from: Option<Day>,
    to: Option<Day>,
    timezone: String,
    exploratory: bool,
    as_of: Option<Timestamp>,
    margin: Option<f64>,
    non_inferior: Option<bool>,
    left_out: String,
    recommendation: Option<Action>,
    advice: String,
    warnings: String,
    excluded: u64,
    estimate: Option<f64>,
    measure: String,
    stopped_at: Option<Timestamp>,
    control_at_stop: Option<f64>,
    units: Option<u64>,
    saw_several: u64,
}

pub fn csv(report: &Report) -> Vec<u8> {
    write(&rows(report))
}

/// The rows that cover the whole time.
pub(super) fn totals(report: &Report) -> impl Iterator<Item = Row> {
    rows(report)
        .into_iter()
        .filter(|row| row.period == WHOLE_TIME)
}

fn rows(report: &Report) -> Vec<Row> {
    let segments: Vec<_> = report.segments.iter().map(ToString::to_string).collect();
    // Each row says whom it covers, so that it still does once it is pasted elsewhere.
    let scope = Row {
        period: WHOLE_TIME.into(),
        segments: guard(&segments.join("; ")).into(),
        from: report.from,
        to: report.to,
        timezone: report.timezone.to_string(),
        exploratory: report.exploratory,
        as_of: report.as_of,
        excluded: report.excluded,
        saw_several: report.saw_several,
        ..Row::default()
    };
    let mut rows = Vec::new();
    for kpi in &report.kpis {
        rows.extend(
            kpi.alternatives
                .iter()
                .flat_map(|arm| kpi_rows(&scope, report, kpi, arm)),
        );
    }
    if report.kpis.is_empty() {
        rows.extend(
            report
                .alternatives
                .iter()
                .flat_map(|traffic| traffic_rows(&scope, traffic)),
        );
    }
    rows
}

/// A table without rows still has its header.
pub(super) fn write<T: Serialize + Default>(rows: &[T]) -> Vec<u8> {
    if rows.is_empty() {
        let table = write(&[T::default()]);
        let mut lines = table.split_inclusive(|&byte| byte == b'\n');
        return lines.next().unwrap_or_default().into();
    }
    let mut writer = csv::WriterBuilder::new()
        .terminator(csv::Terminator::CRLF)
        .from_writer(Vec::from(BYTE_ORDER_MARK));
    let written = rows.iter().try_for_each(|row| writer.serialize(row));
    written
        .ok()
        .and(writer.into_inner().ok())
        .expect("a vector takes any row")
}

fn traffic_rows(scope: &Row, traffic: &Traffic) -> impl Iterator<Item = Row> {
    let periods = traffic
        .series
        .iter()
        .map(|period| (period.period.as_str(), period.participants));
    [(WHOLE_TIME, traffic.participants)]
        .into_iter()
        .chain(periods)
        .map(|(period, participants)| Row {
            alternative: guard(&traffic.name).into(),
            period: period.into(),
            participants,
            ..scope.clone()
        })
}

fn kpi_rows(scope: &Row, report: &Report, kpi: &KpiReport, arm: &AlternativeReport) -> Vec<Row> {
    let named = Row {
        kpi: guard(&kpi.name).into(),
        alternative: guard(&arm.name).into(),
        ..scope.clone()
    };
    let warnings = report
        .warnings
        .iter()
        .filter(|warning| warning.kpi.as_ref().is_none_or(|own| *own == kpi.name));
    let warnings: Vec<_> = warnings.map(|warning| warning.message()).collect();
    let advice = report.recommendation.as_ref();
    let traffic = report.alternatives.iter().find(|own| own.name == arm.name);
    // A verdict must not travel without what qualifies it.
    let total = Row {
        margin: kpi.margin,
        left_out: left_out(&kpi.left_out).unwrap_or_default(),
        recommendation: advice.map(|advice| advice.action),
        advice: guard(&advice.map(|advice| advice.message()).unwrap_or_default()).into(),
        warnings: guard(&warnings.join(" ")).into(),
        rate: arm.rate.estimate,
        value: arm.value.as_ref().and_then(|value| value.estimate),
        role: Some(kpi.role),
        direction: Some(kpi.direction),
        metric: Some(kpi.metric),
        estimate: arm.deciding(kpi.metric).estimate,
        stopped_at: traffic.and_then(|own| own.stopped_at),
        control_at_stop: arm.control_at_stop.and_then(|control| control.estimate),
        units: traffic.and_then(|own| own.units),
        measure: guard(
            &[vec![kpis::title(kpi)], kpis::events(kpi)]
                .concat()
                .join(", "),
        )
        .into(),
        ..named.counted(arm.participants, arm.converters, arm.magnitudes)
    };
    let periods = arm.series.iter().map(|period| Row {
        period: period.period.clone(),
        ..named.counted(period.participants, period.converters, period.magnitudes)
    });
    [total.judged(arm.deciding(kpi.metric), report.stopping)]
        .into_iter()
        .chain(periods)
        .collect()
}

impl Row {
    pub(super) fn is_about(&self, kpi: &str, alternative: &str) -> bool {
        self.kpi == guard(kpi) && self.alternative == guard(alternative)
    }

    fn counted(&self, participants: u64, converters: u64, magnitudes: Option<Magnitudes>) -> Self {
        Self {
            participants,
            converters: Some(converters),
            magnitude_count: magnitudes.map(|of| of.count),
            magnitude_sum: magnitudes.map(|of| of.sum),
            magnitude_mean: magnitudes.map(|of| of.mean),
            magnitude_stddev: magnitudes.and_then(|of| of.stddev),
            ..self.clone()
        }
    }

    /// With the test that gives the verdicts, as the dashboard shows it.
    fn judged(mut self, estimate: &Estimate, stopping: Stopping) -> Self {
        let ends = |interval: Option<Interval>| interval.map_or([None; 2], |ends| ends.map(Some));
        [self.estimate_low, self.estimate_high] = ends(estimate.interval);
        (self.chance_best, self.expected_loss) = (estimate.chance_best, estimate.expected_loss);
        let Some(versus) = &estimate.versus_control else {
            return self;
        };
        [self.difference_low, self.difference_high] = ends(versus.deciding.interval);
        [self.lift_low, self.lift_high] = ends(versus.deciding.lift_interval);
        Self {
            difference: versus.difference,
            lift: versus.lift,
            p_value: versus.deciding.p_value,
            non_inferior: versus.non_inferior,
            verdict: Some(versus.verdict),
            reason: Some(guard(&versus.reason.to_string()).into()),
            stopping: Some(stopping),
            ..self
        }
    }
}
