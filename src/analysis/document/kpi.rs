//! One KPI's part of a report.

use serde::Serialize;
use utoipa::ToSchema;

use super::{Estimate, QuantileEstimate};
use crate::model::condition::Condition;
use crate::model::definition::{Direction, Metric, Role};
use crate::model::name::{AlternativeName, KpiName};
use crate::stats::moments::Moments;

#[derive(Debug, Clone, PartialEq, Serialize, ToSchema)]
pub struct KpiReport {
    pub name: KpiName,
    /// The event that it reads.
    pub event: KpiName,
    /// What the event's properties must meet.
    #[serde(rename = "where")]
    pub filter: Option<Condition>,
    /// The name of the estimate that decides, in each alternative.
    pub metric: Metric,
    /// The event that a ratio is divided by.
    pub per: Option<KpiName>,
    /// Which quantile of the events' values decides.
    pub quantile: Option<f64>,
    /// The event whose values are taken off the total.
    pub minus: Option<KpiName>,
    pub role: Role,
    /// It has no settings, and is only an event that another KPI reads.
    pub is_ingredient: bool,
    pub direction: Direction,
    /// The window opens this many hours after first exposure.
    pub after_hours: Option<f64>,
    /// Only conversions within this many hours of first exposure count.
    pub window_hours: Option<f64>,
    /// With `after_hours`, the participants who are not counted yet because their window has not closed.
    pub open_windows: u64,
    pub cap: Option<Cap>,
    /// The relative harm that is acceptable.
    pub margin: Option<f64>,
    /// The team has confirmed that silent or lopsided counts are real.
    pub tracking_checked: bool,
    pub left_out: LeftOutConversions,
    /// Whether comparisons are adjusted by a covariate.
    pub cuped: bool,
    /// Where that comes from.
    pub covariate: Option<CovariateSource>,
    /// How much sooner that makes it decide: the share of participants that it saves, for the treatment that gains least.
    pub participants_saved: Option<f64>,
    /// Control first.
    pub alternatives: Vec<AlternativeReport>,
}

/// `pre` came with the exposure. `history` is the same KPI over each participant's 28 days before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum CovariateSource {
    Pre,
    History,
}

/// Conversions that do not count, each under its first reason.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, ToSchema)]
pub struct LeftOutConversions {
    /// Of a client whom no active file makes a participant.
    pub not_a_participant: u64,
    pub in_two_alternatives: u64,
    pub repeated_event_id: u64,
    /// After the report's `as_of`.
    pub after_end: u64,
    /// From a public caller, under `trusted_only`.
    pub untrusted: u64,
    pub over_max_value: u64,
    pub before_exposure: u64,
    pub outside_window: u64,
}

impl LeftOutConversions {
    pub(in crate::analysis) fn add(&mut self, other: &Self) {
        self.not_a_participant += other.not_a_participant;
        self.in_two_alternatives += other.in_two_alternatives;
        self.repeated_event_id += other.repeated_event_id;
        self.after_end += other.after_end;
        self.untrusted += other.untrusted;
        self.over_max_value += other.over_max_value;
        self.before_exposure += other.before_exposure;
        self.outside_window += other.outside_window;
    }
}

/// The limit on each participant's total. It changes `value` or `count` alone.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, ToSchema)]
pub struct Cap {
    /// Of the positive totals, all alternatives together.
    pub quantile: f64,
    /// Null until some total is positive.
    pub value: Option<f64>,
    /// How many participants' totals were above it.
    pub capped: u64,
}

/// One KPI in one alternative.
#[derive(Debug, Clone, PartialEq, Serialize, ToSchema)]
pub struct AlternativeReport {
    pub name: AlternativeName,
    pub participants: u64,
    pub converters: u64,
    /// For a stopped alternative, what it is compared with.
    pub control_at_stop: Option<ControlAtStop>,
    /// Null if no conversion has a value.
    pub magnitudes: Option<Magnitudes>,
    /// Converters over participants.
    pub rate: Estimate,
    /// Per participant, those who did not convert counting 0. Null for a count, a ratio and a KPI without values.
    pub value: Option<Estimate>,
    /// Per conversion that has a value. Null when `value` is. The treatment may have changed who converts.
    pub value_per_conversion: Option<Estimate>,
    /// Events per participant. Null unless it is the KPI's metric, like the next two.
    pub count: Option<Estimate>,
    /// The total of the KPI's event over that of its `per`.
    pub ratio: Option<Estimate>,
    /// The KPI's quantile of the events' values.
    pub quantile: Option<Estimate>,
    /// The median, 90th and 99th percentile of participants' totals. Empty without `value` or `count`.
    pub quantiles: Vec<QuantileEstimate>,
    /// Of the magnitudes, in the same bins for every alternative that is not stopped.
    pub histogram: Vec<Bin>,
    /// Every period in which any alternative has an event, oldest first.
    pub series: Vec<SeriesPeriod>,
}

/// Control as it stood when an alternative was stopped.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, ToSchema)]
pub struct ControlAtStop {
    pub participants: u64,
    pub converters: u64,
    /// Of the KPI's metric.
    pub estimate: Option<f64>,
}

/// The values of single conversions.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, ToSchema)]
pub struct Magnitudes {
    pub count: u64,
    pub sum: f64,
    pub mean: f64,
    /// Null below two values.
    pub stddev: Option<f64>,
}

/// Magnitudes from `low` up to but not including `high`; the last bin includes both. The bins are
/// equally wide, except that the first and last stretch to hold outliers.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, ToSchema)]
pub struct Bin {
    pub low: f64,
    pub high: f64,
    pub count: u64,
}

/// Each event counts in its own period. Undated events are in none.
#[derive(Debug, Clone, PartialEq, Serialize, ToSchema)]
pub struct SeriesPeriod {
    /// `2026-03-20`, `2026-W12`, `2026-03` or `2026`.
    pub period: String,
    /// Those first exposed in the period.
    pub participants: u64,
    /// Those who first converted in the period.
    pub converters: u64,
    pub magnitudes: Option<Magnitudes>,
}

impl KpiReport {
    /// Those who count for it, all alternatives together.
    pub fn participants(&self) -> u64 {
        self.alternatives.iter().map(|arm| arm.participants).sum()
    }
}

impl AlternativeReport {
    /// The estimate that decides, given its KPI's metric.
    pub fn deciding(&self, metric: Metric) -> &Estimate {
        let own = match metric {
            Metric::Rate => return &self.rate,
            Metric::Value => &self.value,
            Metric::Count => &self.count,
            Metric::ValuePerConversion => &self.value_per_conversion,
            Metric::Ratio => &self.ratio,
            Metric::Quantile => &self.quantile,
        };
        own.as_ref().unwrap_or(&self.rate)
    }
}

impl Magnitudes {
    pub fn of(moments: &Moments) -> Option<Self> {
        let count = moments.count;
        let sum = moments.sum();
        (count > 0).then(|| Self {
            count,
            sum,
            mean: sum / count as f64,
            stddev: moments.stddev(),
        })
    }
}
