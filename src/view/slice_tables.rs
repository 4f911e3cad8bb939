//! Breakdowns, cohorts, funnels and delays as CSV. The rows' fields are the columns, which docs/segments.md
//! describes.

use serde::Serialize;

use super::spreadsheet::{self, totals, write};
use crate::analysis::Warning;
use crate::analysis::segments::breakdown::{Breakdown, SegmentKind};
use crate::analysis::segments::cohorts::Cohorts;
use crate::analysis::segments::delay::Delays;
use crate::analysis::segments::funnel::Funnel;
use crate::analysis::segments::heterogeneity::Heterogeneity;
use crate::ingest::text::guard;
use crate::model::slice::Slice;
use crate::model::time::Day;
use crate::stats::comparison::Verdict;

#[derive(Clone, Default, Serialize)]
struct SegmentRow {
    attribute: String,
    attribute_value: String,
    segment_kind: Option<SegmentKind>,
}

#[derive(Clone, Default, Serialize)]
struct CohortRow {
    cohort: String,
}

/// Whether the treatment's effect differs between the groups, which one group's verdict cannot tell.
#[derive(Default, Serialize)]
struct AcrossGroups {
    effect_differs: Option<bool>,
    effect_differs_p_value: Option<f64>,
}

/// Whom a row covers, so that it still says so once it is pasted elsewhere.
#[derive(Clone, Default, Serialize)]
struct Coverage {
    segments: String,
    from: Option<Day>,
    to: Option<Day>,
    exploratory: bool,
    warnings: String,
}

#[derive(Default, Serialize)]
struct FunnelRow {
    /// 0 is everyone.
    step: usize,
    kpi: String,
    alternative: String,
    participants: u64,
    continued: Option<f64>,
    rate: Option<f64>,
    rate_low: Option<f64>,
    rate_high: Option<f64>,
    lift: Option<f64>,
    lift_low: Option<f64>,
    lift_high: Option<f64>,
    p_value: Option<f64>,
    verdict: Option<Verdict>,
}

#[derive(Clone, Default, Serialize)]
struct DelayRow {
    kpi: String,
    alternative: String,
    /// `all`, or `bin` for the converters from `low_seconds` up to `high_seconds`.
    row: &'static str,
    low_seconds: Option<u64>,
    high_seconds: Option<u64>,
    converters: u64,
    untimed: Option<u64>,
    median_seconds: Option<f64>,
    p90_seconds: Option<f64>,
}

impl AcrossGroups {
    fn of(row: &spreadsheet::Row, tests: &[Heterogeneity]) -> Self {
        let test = tests
            .iter()
            .find(|test| row.is_about(&test.kpi, &test.alternative));
        let test = test.filter(|test| test.p_value.is_some());
        Self {
            effect_differs: test.map(|test| test.differs),
            effect_differs_p_value: test.and_then(|test| test.p_value),
        }
    }
}

impl Coverage {
    fn new(slice: &Slice, exploratory: bool, warnings: &[Warning]) -> Self {
        let segments: Vec<_> = slice.segments.iter().map(ToString::to_string).collect();
        let warnings: Vec<_> = warnings.iter().map(Warning::message).collect();
        Self {
            segments: guard(&segments.join("; ")).into(),
            from: slice.days.from,
            to: slice.days.to,
            exploratory,
            warnings: guard(&warnings.join(" ")).into(),
        }
    }
}

pub fn breakdown(breakdown: &Breakdown) -> Vec<u8> {
    let mut rows = Vec::new();
    for segment in &breakdown.segments {
        let group = SegmentRow {
            attribute: guard(&breakdown.by).into(),
            attribute_value: guard(segment.value.as_deref().unwrap_or_default()).into(),
            segment_kind: Some(segment.kind),
        };
        for row in totals(&segment.report) {
            let across = AcrossGroups::of(&row, &breakdown.heterogeneity);
            rows.push((group.clone(), row, across));
        }
    }
    write(&rows)
}

pub fn cohorts(cohorts: &Cohorts) -> Vec<u8> {
    let mut rows = Vec::new();
    for cohort in &cohorts.cohorts {
        let group = CohortRow {
            cohort: cohort.period.clone().unwrap_or_default(),
        };
        for row in totals(&cohort.report) {
            let across = AcrossGroups::of(&row, &cohorts.heterogeneity);
            rows.push((group.clone(), row, across));
        }
    }
    write(&rows)
}

pub fn funnel(funnel: &Funnel, slice: &Slice) -> Vec<u8> {
    let coverage = Coverage::new(slice, funnel.exploratory, &funnel.warnings);
    let mut rows = Vec::new();
    for entry in &funnel.alternatives {
        let row = FunnelRow {
            alternative: guard(&entry.name).into(),
            participants: entry.participants,
            ..FunnelRow::default()
        };
        rows.push((row, coverage.clone()));
    }
    for (before, step) in funnel.steps.iter().enumerate() {
        for left in &step.alternatives {
            let versus = left.rate.versus_control.as_ref();
            let lifts = versus.and_then(|versus| versus.deciding.lift_interval);
            let row = FunnelRow {
                step: before + 1,
                kpi: guard(&step.kpi).into(),
                alternative: guard(&left.name).into(),
                participants: left.participants,
                continued: left.continued,
                rate: left.rate.estimate,
                rate_low: left.rate.interval.map(|[low, _]| low),
                rate_high: left.rate.interval.map(|[_, high]| high),
                lift: versus.and_then(|versus| versus.lift),
                lift_low: lifts.map(|[low, _]| low),
                lift_high: lifts.map(|[_, high]| high),
                p_value: versus.and_then(|versus| versus.deciding.p_value),
                verdict: versus.map(|versus| versus.verdict),
            };
            rows.push((row, coverage.clone()));
        }
    }
    write(&rows)
}

pub fn delays(delays: &Delays, slice: &Slice) -> Vec<u8> {
    let coverage = Coverage::new(slice, delays.exploratory, &delays.warnings);
    let mut rows = Vec::new();
    for kpi in &delays.kpis {
        for arm in &kpi.alternatives {
            let named = DelayRow {
                kpi: guard(&kpi.name).into(),
                alternative: guard(&arm.name).into(),
                ..DelayRow::default()
            };
            let all = DelayRow {
                row: "all",
                converters: arm.converters,
                untimed: Some(arm.untimed),
                median_seconds: arm.median_seconds,
                p90_seconds: arm.p90_seconds,
                ..named.clone()
            };
            rows.push((all, coverage.clone()));
            for bin in &arm.bins {
                let row = DelayRow {
                    row: "bin",
                    low_seconds: Some(bin.low_seconds),
                    high_seconds: bin.high_seconds,
                    converters: bin.converters,
                    ..named.clone()
                };
                rows.push((row, coverage.clone()));
            }
        }
    }
    write(&rows)
}
