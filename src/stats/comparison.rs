//! One treatment against control: both tests, the gate and the verdict.

use serde::Serialize;
use utoipa::ToSchema;

use super::ALPHA;
use super::cuped::{self, Covariate};
use super::fixed::{self, FixedTest};
use super::rate::{Tally, newcombe};
use super::sample::{Pair, Sample};
use super::sequential::{self, SequentialTest};

/// The tests lean on the central limit theorem, so a verdict waits for this many in each arm...
pub const LEAST_PARTICIPANTS: u64 = 100;
/// ...and for this many converters.
pub const LEAST_CONVERTERS: u64 = 25;

/// What is averaged.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Rate,
    /// Value per participant.
    Mean,
    /// Value per conversion.
    Ratio,
}

/// All that the tests need to know of one metric in one alternative.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Summary {
    pub tally: Tally,
    pub sample: Option<Sample>,
    pub covariate: Option<Covariate>,
}

impl Summary {
    /// A rate without a covariate.
    pub fn of_rate(tally: Tally) -> Self {
        Self { tally, sample: tally.sample(), covariate: None }
    }
}

/// How a comparison becomes a verdict.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Rule {
    /// Whether the fixed-horizon test decides, instead of the always-valid one.
    pub fixed_horizon: bool,
    pub lower_is_better: bool,
    /// How many comparisons share the chance of a false verdict.
    pub comparisons: u32,
    /// The two-arm size to which the always-valid test is tuned.
    pub tuning: f64,
    /// A reason, found outside the two samples, to withhold the verdict.
    pub hold: Option<Reason>,
}

/// Never "equal": no amount of data shows that.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, serde::Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Better,
    Worse,
    Undecided,
}

/// Why the verdict is what it is. Only `significant` goes with `better` or `worse`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    Significant,
    NotSignificant,
    NoParticipants,
    TooFewParticipants,
    TooFewConverters,
    TooFewNonConverters,
    NoVariance,
    SampleRatioMismatch,
    BeforePlannedSize,
}

/// What CUPED did to one comparison.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, ToSchema)]
pub struct Adjustment {
    /// The slope of the outcome on the covariate, over the two alternatives.
    pub theta: f64,
    /// The share of the difference's variance that it removed.
    pub variance_removed: Option<f64>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Comparison {
    /// As tested: after CUPED, if there is a covariate.
    pub pair: Option<Pair>,
    pub cuped: Option<Adjustment>,
    pub fixed: FixedTest,
    pub sequential: SequentialTest,
    pub verdict: Verdict,
    pub reason: Reason,
}

pub fn compare(kind: Kind, control: &Summary, treatment: &Summary, rule: Rule) -> Comparison {
    let (pair, cuped) = tested_pair(control, treatment);
    let mut fixed = pair.and_then(|pair| fixed::welch(pair, rule.comparisons)).unwrap_or_default();
    if kind == Kind::Rate && cuped.is_none() {
        fixed.interval = newcombe(control.tally, treatment.tally);
    }
    let sequential =
        pair.and_then(|pair| sequential::test(pair, rule.tuning, rule.comparisons)).unwrap_or_default();
    let p_value = if rule.fixed_horizon { fixed.adjusted_p_value } else { sequential.p_value };
    let reason = rule.hold.or(gate(kind, control.tally, treatment.tally)).unwrap_or(match p_value {
        Some(p_value) if p_value < ALPHA => Reason::Significant,
        Some(_) => Reason::NotSignificant,
        None => Reason::NoVariance,
    });
    let verdict = match pair.filter(|_| reason == Reason::Significant) {
        Some(pair) if (pair.difference() < 0.0) == rule.lower_is_better => Verdict::Better,
        Some(_) => Verdict::Worse,
        None => Verdict::Undecided,
    };
    Comparison { pair, cuped, fixed, sequential, verdict, reason }
}

fn tested_pair(control: &Summary, treatment: &Summary) -> (Option<Pair>, Option<Adjustment>) {
    let plain = control.sample.zip(treatment.sample).map(|(control, treatment)| Pair { control, treatment });
    let (Some(plain), Some(x_control), Some(x_treatment)) = (plain, control.covariate, treatment.covariate)
    else {
        return (plain, None);
    };
    let (adjusted, theta) = cuped::adjust(plain, x_control, x_treatment);
    let left = plain.variance().and_then(|before| super::finite(adjusted.variance().unwrap_or(0.0) / before));
    (Some(adjusted), Some(Adjustment { theta, variance_removed: left.map(|left| 1.0 - left) }))
}

/// Each count that a verdict waits for, as a share of what it must reach.
fn requirements(kind: Kind, a: Tally, b: Tally) -> [(Reason, f64); 3] {
    let smaller = a.participants.min(b.participants) as f64;
    // What the smaller arm would have if the two were alike, so that a broken arm in which nobody
    // converts can still be called worse.
    let expected = |count: u64| smaller * count as f64 / (a.participants + b.participants).max(1) as f64;
    let converters = match kind {
        Kind::Rate | Kind::Mean => expected(a.converters + b.converters),
        // Here the converters are all the data there is.
        Kind::Ratio => a.converters.min(b.converters) as f64,
    };
    let others = match kind {
        Kind::Rate => expected(a.non_converters() + b.non_converters()),
        Kind::Mean | Kind::Ratio => f64::INFINITY,
    };
    [
        (Reason::TooFewParticipants, smaller / LEAST_PARTICIPANTS as f64),
        (Reason::TooFewConverters, converters / LEAST_CONVERTERS as f64),
        (Reason::TooFewNonConverters, others / LEAST_CONVERTERS as f64),
    ]
}

/// Why there is too little data for a verdict, if there is.
pub fn gate(kind: Kind, control: Tally, treatment: Tally) -> Option<Reason> {
    if control.participants == 0 || treatment.participants == 0 {
        return Some(Reason::NoParticipants);
    }
    let unmet = requirements(kind, control, treatment).into_iter().find(|&(_, share)| share < 1.0);
    unmet.map(|(reason, _)| reason)
}

/// How many times the present data it takes to pass the gate. `None` while a count is still 0.
pub fn gate_growth(kind: Kind, control: Tally, treatment: Tally) -> Option<f64> {
    let shares = requirements(kind, control, treatment).map(|(_, share)| share);
    super::finite(1.0 / shares.into_iter().fold(f64::INFINITY, f64::min))
}
