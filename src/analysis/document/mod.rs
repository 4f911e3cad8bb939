//! The report as every output sees it. Its fields are the JSON that users program against.

mod estimate;
mod kpi;

use serde::Serialize;
use utoipa::ToSchema;

pub use self::estimate::*;
pub use self::kpi::*;
use super::{Recommendation, Warning};
use crate::model::definition::Stopping;
use crate::model::name::{AlternativeName, AttributeName, ExperimentName};
use crate::model::slice::Segment;
use crate::model::time::{Day, Granularity, Timestamp, Zone};
use crate::stats::comparison::Look;

/// An experiment's results. What cannot be computed is null.
#[derive(Debug, Clone, PartialEq, Serialize, ToSchema)]
pub struct Report {
    pub experiment: ExperimentName,
    pub participants: u64,
    /// Imported clients who were left out because they appear in two alternatives.
    pub conflicts: u64,
    /// Participants who were also put in another alternative, under an id that a link has since made theirs.
    /// They count in their first.
    pub saw_several: u64,
    /// Participants whom the team has left out.
    pub excluded: u64,
    /// The attribute that was randomised and is analysed in place of the client.
    pub unit: Option<AttributeName>,
    pub stopping: Stopping,
    /// Which test gives the verdicts now. `final` is that of a plan that is complete.
    pub test: Look,
    /// The last second that counts, once a winner or a complete plan has ended the analysis.
    pub as_of: Option<Timestamp>,
    /// Null without a planned size, and when `as_of` was asked for.
    pub plan: Option<PlanProgress>,
    /// All alternatives together.
    pub planned_size: Option<u64>,
    /// Treatments times primary KPIs: what p-values are corrected for.
    pub comparisons: u32,
    /// The zone in which days begin and end.
    pub timezone: Zone,
    /// The length of the periods in every `series`.
    pub period: Granularity,
    /// The first day of exposure that was asked for.
    pub from: Option<Day>,
    /// The last day of exposure that was asked for.
    pub to: Option<Day>,
    /// The segments that were asked for, as `country:SE`.
    #[schema(value_type = Vec<String>)]
    pub segments: Vec<Segment>,
    /// Whether the report covers only some participants, or another moment. Its verdicts are then leads to follow up,
    /// since among many slices one will look significant by chance.
    pub exploratory: bool,
    /// Null when the report is exploratory, or leaves out a primary KPI or a guardrail.
    pub recommendation: Option<Recommendation>,
    /// The whole experiment's, whatever the segments and days, and then those of the figures shown.
    pub warnings: Vec<Warning>,
    pub sample_ratio: SampleRatio,
    /// Control first.
    pub alternatives: Vec<Traffic>,
    pub kpis: Vec<KpiReport>,
}

/// How far the whole experiment has come toward its planned size.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, ToSchema)]
pub struct PlanProgress {
    pub participants: u64,
    pub planned_size: u64,
    /// The size is reached, and the last participants have had their time to convert.
    pub complete: bool,
    /// The last day that counts. Until all participants are in, it is a forecast from the last week's traffic.
    pub ends_on: Option<Day>,
}

/// Whether participants are split as the weights say.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, ToSchema)]
pub struct SampleRatio {
    pub p_value: Option<f64>,
    /// The split is too uneven to be chance (p < 0.001).
    pub mismatch: bool,
    /// A mismatch, here or in the whole experiment, withholds every verdict, except in an import whose weights were not given.
    pub withholds_verdicts: bool,
}

/// One alternative's participants, whatever the KPI.
#[derive(Debug, Clone, PartialEq, Serialize, ToSchema)]
pub struct Traffic {
    pub name: AlternativeName,
    pub participants: u64,
    /// With a `unit`, how many of those it has.
    pub units: Option<u64>,
    /// The share of participants, or of units, that its weight should give it.
    pub expected_share: f64,
    /// Its results end here, and are compared with control's until then.
    pub stopped_at: Option<Timestamp>,
    /// Every period in which any alternative gained a participant, oldest first.
    pub series: Vec<TrafficPeriod>,
}

#[derive(Debug, Clone, PartialEq, Serialize, ToSchema)]
pub struct TrafficPeriod {
    /// `2026-03-20`, `2026-W12`, `2026-03` or `2026`.
    pub period: String,
    /// Those first exposed in the period.
    pub participants: u64,
}
