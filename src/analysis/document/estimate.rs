//! A metric's estimate in one alternative, and its comparison with control.

use serde::Serialize;
use utoipa::ToSchema;

use crate::analysis::as_text;
use crate::analysis::outliers::Sway;
use crate::stats::Interval;
use crate::stats::comparison::{Adjustment, Reason, Verdict};
use crate::stats::finding::Margin;
use crate::stats::fixed::FixedTest;
use crate::stats::sample::Pair;
use crate::stats::test::Test;

/// One metric in one alternative.
#[derive(Debug, Clone, Default, PartialEq, Serialize, ToSchema)]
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
    #[serde(serialize_with = "as_text")]
    #[schema(value_type = String)]
    pub reason: Explanation,
    /// As tested.
    #[serde(skip)]
    pub pair: Option<Pair>,
    #[serde(skip)]
    pub margin: Option<Margin>,
    /// How many times the present data the normal tests need: at most 1 once they hold.
    #[serde(skip)]
    pub gate_growth: Option<f64>,
    /// There is a sign of harm, perhaps far short of a verdict.
    #[serde(skip)]
    pub looks_harmed: bool,
    /// Set where outliers change what the comparison says.
    #[serde(skip)]
    pub sway: Option<Sway>,
}

/// What it takes to say why a verdict is what it is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Explanation {
    pub reason: Reason,
    pub verdict: Verdict,
    pub planned_size: Option<u64>,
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
