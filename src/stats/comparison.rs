//! One treatment against control: which test decides, and what it finds.

use serde::Serialize;
use utoipa::ToSchema;

use super::cuped::{self, Covariate};
use super::few_events::Events;
use super::finding::Finding;
use super::fixed::{FixedTest, Welch};
use super::gate::{Need, gate, gate_growth, needs_guard, suffices_for_one_look};
use super::rate::{Tally, newcombe};
use super::sample::{NEGLIGIBLE, Pair, Sample};
use super::test::Test;
use super::{ALPHA, planned, sequential};

/// What is averaged.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Rate,
    /// A rate of participants who were randomised in units. Its tallies count units.
    UnitRate,
    /// An amount to which everyone adds, if only 0.
    Mean,
    /// A figure of the converters' events alone, such as their mean value or a quantile.
    Ratio,
}

/// All that the tests need to know of one metric in one alternative.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Summary {
    pub tally: Tally,
    pub sample: Option<Sample>,
    pub covariate: Option<Covariate>,
    /// What it needs beyond the gate.
    pub need: Option<Need>,
}

impl Summary {
    /// A rate without a covariate.
    pub fn of_rate(tally: Tally) -> Self {
        Self {
            tally,
            sample: tally.sample(),
            covariate: None,
            need: None,
        }
    }
}

/// The kind of look that is taken at the data, which settles the test.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Look {
    /// One of any number.
    Sequential,
    /// The last one of a plan.
    Final,
    /// The only one.
    Fixed,
}

/// How a comparison becomes a verdict.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Rule {
    pub look: Look,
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
    TooFewInTail,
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

/// A treatment beside control, ready to be tested.
#[derive(Debug, Clone, Copy)]
pub struct Comparison {
    /// As tested: after CUPED, if there is a covariate.
    pub pair: Option<Pair>,
    pub cuped: Option<Adjustment>,
    kind: Kind,
    tallies: [Tally; 2],
    /// The one of the two alternatives' own needs that is further from being met.
    need: Option<Need>,
    /// Why the normal tests do not hold, if they do not.
    shortage: Option<Reason>,
    /// Of a rate for which the normal tests do not hold.
    few_events: Option<Events>,
    rule: Rule,
}

/// Whether the tests of few events apply. They count units with a converter, which speaks for the participants'
/// rate only while those units are the few, and point the same way.
fn counts_can_decide(kind: Kind, control: &Summary, treatment: &Summary, look: Look) -> bool {
    let [a, b] = [control.tally, treatment.tally];
    let mean = |summary: &Summary| summary.sample.map(|sample| sample.mean);
    match kind {
        Kind::Rate => true,
        Kind::Mean | Kind::Ratio => false,
        Kind::UnitRate if look == Look::Fixed && suffices_for_one_look(kind, a, b) => false,
        Kind::UnitRate => {
            a.converters + b.converters <= a.non_converters() + b.non_converters()
                && a.rate().partial_cmp(&b.rate()) == mean(control).partial_cmp(&mean(treatment))
        }
    }
}

impl Comparison {
    pub fn new(kind: Kind, control: &Summary, treatment: &Summary, rule: Rule) -> Self {
        let plain = control
            .sample
            .zip(treatment.sample)
            .map(|(control, treatment)| Pair { control, treatment });
        let needs = control.need.into_iter().chain(treatment.need);
        let need = needs.min_by(|a, b| a.met.total_cmp(&b.met));
        let unmet = need.filter(|need| need.met < 1.0);
        let shortage = gate(kind, control.tally, treatment.tally).or(unmet.map(|need| need.reason));
        let few_events = Events::new(control.tally, treatment.tally).filter(|_| {
            shortage.is_some() && counts_can_decide(kind, control, treatment, rule.look)
        });
        let tallies = [control.tally, treatment.tally];
        let mut comparison = Self {
            pair: plain,
            cuped: None,
            kind,
            tallies,
            need,
            shortage,
            few_events,
            rule,
        };
        // The tests of few events go by counts alone.
        if let (Some(plain), Some(x_control), Some(x_treatment), None) =
            (plain, control.covariate, treatment.covariate, few_events)
        {
            let (adjusted, theta) = cuped::adjust(plain, x_control, x_treatment);
            let after = adjusted.variance().unwrap_or(0.0);
            let left = plain
                .variance()
                .and_then(|before| super::finite(after / before));
            comparison.pair = Some(adjusted);
            comparison.cuped = Some(Adjustment {
                theta,
                variance_removed: left.map(|left| 1.0 - left),
            });
        }
        comparison
    }

    /// The test for one kind of look, whether or not there is enough data to trust it.
    pub fn test(&self, look: Look) -> Test {
        let Rule {
            comparisons,
            tuning,
            ..
        } = self.rule;
        let test = match (look, self.few_events) {
            (Look::Fixed, Some(events)) => Some(events.fisher(comparisons)),
            (_, Some(events)) => Some(events.sequential(comparisons)),
            (Look::Fixed, None) => self.welch().map(|welch| welch.test(comparisons)),
            (Look::Final, None) => self
                .pair
                .and_then(|pair| planned::final_test(pair, comparisons)),
            (Look::Sequential, None) => self
                .pair
                .and_then(|pair| sequential::test(pair, tuning, comparisons)),
        };
        if self.kind == Kind::UnitRate && self.few_events.is_some() {
            // Its intervals would be of the share of units, and not of the rate that is shown.
            return Test {
                p_value: test.and_then(|test| test.p_value),
                ..Test::default()
            };
        }
        // A rate of 0 beside one of 1 has no variance, and is still plain evidence.
        let [control, treatment] = self.tallies;
        let counted =
            || Events::new(control, treatment).map(|events| events.sequential(comparisons));
        test.or_else(|| counted().filter(|_| self.is_plain_rate()))
            .unwrap_or_default()
    }

    /// How many times the present data the normal tests need: at most 1 once they hold. `None` while a count is 0.
    pub fn gate_growth(&self) -> Option<f64> {
        let [control, treatment] = self.tallies;
        let for_need = super::finite(self.need.map_or(0.0, |need| 1.0 / need.met))?;
        Some(gate_growth(self.kind, control, treatment)?.max(for_need))
    }

    fn is_plain_rate(&self) -> bool {
        self.kind == Kind::Rate && self.cuped.is_none()
    }

    fn welch(&self) -> Option<Welch> {
        let pair = self.pair?;
        Welch::new(
            pair,
            needs_guard(self.kind, [pair.control.size, pair.treatment.size]),
        )
    }

    pub fn fixed(&self) -> FixedTest {
        let welch = self.welch();
        let corrected = self.test(Look::Fixed);
        let [control, treatment] = self.tallies;
        FixedTest {
            p_value: match self.few_events {
                Some(events) => events.fisher_p_value(),
                None => welch.map(Welch::p_value),
            },
            interval: if self.is_plain_rate() {
                newcombe(control, treatment)
            } else {
                welch.and_then(Welch::interval)
            },
            lift_interval: corrected.lift_interval,
            adjusted_p_value: corrected.p_value,
        }
    }

    pub fn finding(&self) -> Finding {
        let Rule {
            look,
            lower_is_better,
            hold,
            ..
        } = self.rule;
        let [control, treatment] = self.tallies;
        let one_look_suffices = look == Look::Fixed
            && self.need.is_none_or(|need| need.met >= 1.0)
            && suffices_for_one_look(self.kind, control, treatment);
        let shortage = self.shortage.filter(|_| !one_look_suffices);
        if let Some(reason) = hold.or(shortage.filter(|_| self.few_events.is_none())) {
            return Finding {
                test: Test::default(),
                verdict: Verdict::Undecided,
                reason,
                lower_is_better,
            };
        }
        let test = self.test(look);
        let (verdict, reason) = match test.p_value {
            Some(p_value) if p_value < ALPHA && self.leans_to_harm() => {
                (Verdict::Worse, Reason::Significant)
            }
            Some(p_value) if p_value < ALPHA => (Verdict::Better, Reason::Significant),
            Some(_) => (
                Verdict::Undecided,
                shortage.unwrap_or(Reason::NotSignificant),
            ),
            None => (Verdict::Undecided, shortage.unwrap_or(Reason::NoVariance)),
        };
        Finding {
            test,
            verdict,
            reason,
            lower_is_better,
        }
    }

    fn leans_to_harm(&self) -> bool {
        let difference = self.pair.map_or(0.0, Pair::difference);
        if self.rule.lower_is_better {
            difference > 0.0
        } else {
            difference < 0.0
        }
    }

    /// Whether there is a sign of harm: a one-sided p-value under [`ALPHA`], corrected for nothing. It is
    /// far too little for a verdict, and enough to keep a guardrail from passing.
    pub fn looks_harmed(&self) -> bool {
        let Some(pair) = self.pair.filter(|_| self.leans_to_harm()) else {
            return false;
        };
        let [control, treatment] = self.tallies;
        // Under the gate, a value's evidence may be in how many convert, and a rate's is nowhere else.
        let more_is_harm =
            self.rule.lower_is_better == (pair.control.mean + pair.treatment.mean > 0.0);
        let events = Events::new(control, treatment)
            .filter(|_| self.shortage.is_some() && self.kind != Kind::Ratio);
        if events.is_some_and(|events| events.fisher_one_sided(more_is_harm) < ALPHA) {
            return true;
        }
        match self.welch() {
            _ if self.few_events.is_some() => false,
            Some(welch) => welch.p_value() / 2.0 < ALPHA,
            // Where no outcome varies, any difference beyond rounding is real.
            None => pair.difference().abs() > NEGLIGIBLE * pair.control.mean.abs(),
        }
    }
}
