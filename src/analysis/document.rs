//! The report as every output sees it. Its fields are the JSON that users program against.

use serde::Serialize;
use utoipa::ToSchema;

use super::words::count;
use crate::model::definition::{Direction, Metric, Role, Stopping};
use crate::model::name::{AlternativeName, ExperimentName, KpiName};
use crate::model::slice::Segment;
use crate::model::time::{Day, Granularity, Timestamp, Zone};
use crate::stats::Interval;
use crate::stats::comparison::{Adjustment, Look, Margin, Reason, Verdict};
use crate::stats::fixed::FixedTest;
use crate::stats::moments::Moments;
use crate::stats::sample::Pair;
use crate::stats::test::Test;

/// An experiment's results. What cannot be computed is null.
#[derive(Debug, Clone, PartialEq, Serialize, ToSchema)]
pub struct Report {
    pub experiment: ExperimentName,
    pub participants: u64,
    /// Imported clients who were left out because they appear in two alternatives.
    pub conflicts: u64,
    /// Participants whom the team has left out.
    pub excluded: u64,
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
    /// The size is reached and, under planned stopping, the last participants have had their time to convert.
    pub complete: bool,
    /// The last day that counts. Until all participants are in, it is a forecast from the last week's traffic.
    pub ends_on: Option<Day>,
}

/// What to do next, judged on the primary KPIs and the guardrails.
#[derive(Debug, Clone, PartialEq, Serialize, ToSchema)]
pub struct Recommendation {
    pub action: Action,
    /// The one to ship, or the control to keep.
    pub alternative: Option<AlternativeName>,
    /// The action and its grounds, in plain words.
    pub message: String,
    /// With `keep_running`, about how many more it takes, all alternatives together.
    pub more_participants: Option<u64>,
    /// How long those take at the last week's traffic, with the time that a plan waits for conversions.
    pub more_days: Option<u64>,
    /// The team's choice, once it is made. The action is then what the results said at that moment.
    pub winner: Option<AlternativeName>,
    /// The first words of the message.
    #[serde(skip)]
    pub headline: String,
    /// The rest of it.
    #[serde(skip)]
    pub grounds: String,
    #[serde(skip)]
    pub next_step: Option<NextStep>,
}

/// What a team can do in Splitmap to follow a recommendation.
#[derive(Debug, Clone, PartialEq)]
pub enum NextStep {
    MakeWinner(AlternativeName),
    ChoosePrimary,
    /// That one KPI's odd counts are real, or those of every KPI that decides.
    ConfirmTracking(Option<KpiName>),
    EditKpi,
    SetWeights,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Ship,
    KeepControl,
    KeepRunning,
    FixSetup,
}

/// Something that may make the results mislead.
#[derive(Debug, Clone, PartialEq, Serialize, ToSchema)]
pub struct Warning {
    pub code: WarningCode,
    pub message: String,
    /// The KPI that it is about, if only one.
    pub kpi: Option<KpiName>,
    /// The alternative to look into.
    pub alternative: Option<AlternativeName>,
    /// It makes the recommendation `fix_setup`.
    pub blocking: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum WarningCode {
    SampleRatioMismatch,
    Conflicts,
    NoConversions,
    LopsidedConversions,
    TrackingStopped,
    NoValues,
    FewValues,
    NoPrimaryKpi,
    FixedWithoutPlan,
    NegativeValues,
    Outlier,
    WinnerCleared,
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
    /// The share of participants that its weight should give it.
    pub expected_share: f64,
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

#[derive(Debug, Clone, PartialEq, Serialize, ToSchema)]
pub struct KpiReport {
    pub name: KpiName,
    /// Which of each alternative's estimates decides: `rate` or `value`.
    pub metric: Metric,
    pub role: Role,
    pub direction: Direction,
    /// Only conversions within this many hours of first exposure count.
    pub window_hours: Option<f64>,
    pub cap: Option<Cap>,
    /// The relative harm that is acceptable.
    pub margin: Option<f64>,
    /// The team has confirmed that silent or lopsided counts are real.
    pub tracking_checked: bool,
    pub left_out: LeftOutConversions,
    /// Whether participants came with a covariate, by which comparisons are adjusted.
    pub cuped: bool,
    /// Control first.
    pub alternatives: Vec<AlternativeReport>,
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

/// The limit on each participant's total. It changes `value` alone.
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
    /// Null if no conversion has a value.
    pub magnitudes: Option<Magnitudes>,
    /// Converters over participants.
    pub rate: Estimate,
    /// Per participant, those who did not convert counting 0. Null for a KPI without values.
    pub value: Option<Estimate>,
    /// Per conversion that has a value. It describes, and does not decide: the treatment may have
    /// changed who converts.
    pub value_per_conversion: Option<Estimate>,
    /// The median, 90th and 99th percentile of participants' totals. Empty for a KPI without values.
    pub quantiles: Vec<QuantileEstimate>,
    /// Of the magnitudes, in the same bins for every alternative.
    pub histogram: Vec<Bin>,
    /// Every period in which any alternative has an event, oldest first.
    pub series: Vec<SeriesPeriod>,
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

/// One metric in one alternative.
#[derive(Debug, Clone, PartialEq, Serialize, ToSchema)]
pub struct Estimate {
    pub estimate: Option<f64>,
    /// Between participants.
    pub stddev: Option<f64>,
    /// 95%, for one look: Wilson's for a rate, Student's otherwise.
    #[schema(value_type = Option<Vec<f64>>, min_items = 2, max_items = 2)]
    pub interval: Option<Interval>,
    /// The chance that this is the best of the alternatives. Not a stopping rule.
    pub chance_best: Option<f64>,
    /// How far it is expected to fall short of the best, in the metric's units.
    pub expected_loss: Option<f64>,
    /// Null for control.
    pub versus_control: Option<VersusControl>,
}

/// A treatment against control, adjusted by CUPED when the KPI has a covariate.
#[derive(Debug, Clone, PartialEq, Serialize, ToSchema)]
pub struct VersusControl {
    /// Treatment minus control, whichever way is better.
    pub difference: Option<f64>,
    /// Of the difference.
    pub standard_error: Option<f64>,
    /// The difference as a share of control's estimate: 0.1 is +10%.
    pub lift: Option<f64>,
    /// The chance that the treatment is the better of the two. Not a stopping rule.
    pub chance_to_beat: Option<f64>,
    pub cuped: Option<Adjustment>,
    pub fixed: FixedTest,
    /// The always-valid test. Its intervals hold at every look at once, with 95% confidence.
    pub sequential: Test,
    /// The final test, once a plan is complete.
    pub r#final: Option<Test>,
    /// The one of the three that gives the verdict. Its figures are null while the verdict is withheld.
    pub deciding: Test,
    pub verdict: Verdict,
    /// Whether any harm is shown to be within the KPI's margin. Null without one.
    pub non_inferior: Option<bool>,
    pub reason_code: Reason,
    /// The same in plain words.
    pub reason: String,
    /// As tested.
    #[serde(skip)]
    pub pair: Option<Pair>,
    #[serde(skip)]
    pub margin: Option<Margin>,
    /// There is a sign of harm, perhaps far short of a verdict.
    #[serde(skip)]
    pub looks_harmed: bool,
}

/// A quantile of participants' totals, with intervals for one look and no verdict.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, ToSchema)]
pub struct QuantileEstimate {
    /// 0.5, 0.9 or 0.99.
    pub quantile: f64,
    pub estimate: Option<f64>,
    #[schema(value_type = Option<Vec<f64>>, min_items = 2, max_items = 2)]
    pub interval: Option<Interval>,
    /// Null for control.
    pub versus_control: Option<QuantileDifference>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, ToSchema)]
pub struct QuantileDifference {
    pub difference: f64,
    /// Null when there are too few participants, or ties hide the uncertainty.
    #[schema(value_type = Option<Vec<f64>>, min_items = 2, max_items = 2)]
    pub interval: Option<Interval>,
}

impl AlternativeReport {
    /// The estimate that decides, given its KPI's metric.
    pub fn deciding(&self, metric: Metric) -> &Estimate {
        self.value.as_ref().filter(|_| metric == Metric::Value).unwrap_or(&self.rate)
    }
}

impl LeftOutConversions {
    /// `3 before exposure, 1 outside the window`, or `None` if every conversion counts.
    pub fn in_words(&self) -> Option<String> {
        let reasons = [
            (self.not_a_participant, "not a participant"),
            (self.in_two_alternatives, "in two alternatives"),
            (self.repeated_event_id, "repeated event id"),
            (self.after_end, "after the end"),
            (self.untrusted, "from public callers"),
            (self.over_max_value, "over the largest value"),
            (self.before_exposure, "before exposure"),
            (self.outside_window, "outside the window"),
        ];
        let counted = reasons.into_iter().filter(|&(conversions, _)| conversions > 0);
        let words: Vec<_> =
            counted.map(|(conversions, reason)| format!("{} {reason}", count(conversions))).collect();
        (!words.is_empty()).then(|| words.join(", "))
    }
}

impl Magnitudes {
    pub fn of(moments: &Moments) -> Option<Self> {
        let (count, sum) = (moments.count, moments.sum());
        (count > 0).then(|| Self { count, sum, mean: sum / count as f64, stddev: moments.stddev() })
    }
}
