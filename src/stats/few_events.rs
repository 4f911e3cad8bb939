//! Tests of two rates that hold at any count, for when there are too few events for a normal one.
//!
//! Both ask how the events are shared between the two alternatives. If the rates are the same, the
//! treatment's share of the events is its share of the participants. An interval is the shares that the
//! test does not reject, so it always agrees with the p-value.

use statrs::function::beta::ln_beta;
use statrs::function::factorial::ln_binomial;

use super::distributions::normal_critical;
use super::rate::Tally;
use super::test::{LiftLimit, Test};
use super::{ALPHA, Interval, finite};

/// The always-valid test gets this share of [`ALPHA`], since the normal one takes over at the gate.
const SEQUENTIAL_SHARE: f64 = 0.1;

/// Two alternatives' events: their converters, or their non-converters where those are fewer.
#[derive(Debug, Clone, Copy)]
pub struct Events {
    control: Tally,
    treatment: Tally,
    are_converters: bool,
}

impl Events {
    /// `None` if either alternative has no participants.
    pub fn new(control: Tally, treatment: Tally) -> Option<Self> {
        let are_converters = control.converters + treatment.converters
            <= control.non_converters() + treatment.non_converters();
        let events = |tally: Tally| {
            if are_converters {
                tally
            } else {
                Tally {
                    converters: tally.non_converters(),
                    ..tally
                }
            }
        };
        (control.participants > 0 && treatment.participants > 0).then(|| Self {
            control: events(control),
            treatment: events(treatment),
            are_converters,
        })
    }

    fn pooled(self) -> Tally {
        Tally {
            participants: self.control.participants + self.treatment.participants,
            converters: self.control.converters + self.treatment.converters,
        }
    }

    fn count(self) -> f64 {
        self.pooled().converters as f64
    }

    /// The treatment's share of the participants.
    fn fair_share(self) -> f64 {
        self.treatment.participants as f64 / self.pooled().participants as f64
    }

    /// The always-valid test. Its evidence is the likelihood of the events' shares under a Beta prior,
    /// over that under the fair share. By Ville's inequality it seldom ever grows large by chance.
    pub fn sequential(self, comparisons: u32) -> Test {
        let in_control = self.control.converters as f64;
        let in_treatment = self.treatment.converters as f64;
        let prior = [2.0 * self.fair_share(), 2.0 * (1.0 - self.fair_share())];
        let mixture =
            ln_beta(in_treatment + prior[0], in_control + prior[1]) - ln_beta(prior[0], prior[1]);
        let penalty = f64::from(comparisons) / SEQUENTIAL_SHARE;
        let p_value = |share: f64| {
            let likelihood = in_treatment * share.ln() + in_control * (-share).ln_1p();
            (penalty * (likelihood - mixture).exp()).min(1.0)
        };
        self.test(p_value, [0.0, 1.0], (2.0 * (penalty / ALPHA).ln()).sqrt())
    }

    /// Fisher's exact test, for one look.
    pub fn fisher(self, comparisons: u32) -> Test {
        let tables = Tables::new(self);
        let controls = self.control.participants as f64;
        let treated = self.treatment.participants as f64;
        let count = self.count();
        let p_value = |share: f64| {
            let in_control = count * (1.0 - share);
            let in_treatment = count * share;
            let odds_ratio =
                in_treatment / (treated - in_treatment) / (in_control / (controls - in_control));
            (tables.two_sided(odds_ratio.ln()) * f64::from(comparisons)).min(1.0)
        };
        let possible = [
            (1.0 - controls / count).max(0.0),
            (treated / count).min(1.0),
        ];
        self.test(
            p_value,
            possible,
            normal_critical(ALPHA / f64::from(comparisons) / 2.0),
        )
    }

    /// Fisher's two-sided p-value, not corrected for the number of comparisons. `None` without an event.
    pub fn fisher_p_value(self) -> Option<f64> {
        (self.count() > 0.0).then(|| Tables::new(self).two_sided(0.0))
    }

    /// Fisher's one-sided p-value for the treatment having the higher conversion rate, or else the lower.
    pub fn fisher_one_sided(self, higher: bool) -> f64 {
        let tables = Tables::new(self);
        let chances = tables.chances(0.0);
        let observed = tables.observed;
        let tail = if higher == self.are_converters {
            &chances[observed..]
        } else {
            &chances[..=observed]
        };
        tail.iter().sum()
    }

    /// `p_value` is of the treatment's true share of the events, which lies within `possible`. The
    /// intervals also allow for a pooled rate that is `z` standard errors off.
    fn test(self, p_value: impl Fn(f64) -> f64, possible: Interval, z: f64) -> Test {
        let pooled = self.pooled().wilson_at(z).unwrap_or([0.0, 1.0]);
        let fair = self.fair_share();
        let own = (self.count() > 0.0).then(|| p_value(fair));
        let observed = self.treatment.converters as f64 / self.count();
        let is_allowed = |share: f64| p_value(share) >= ALPHA;
        // The fair share is put on its side of each limit, since Fisher's p-value is not quite monotone.
        let [low, high] = possible;
        let shares = match own {
            None => [0.0, 1.0],
            Some(own) if own >= ALPHA => [
                limit(observed.min(fair), low, is_allowed),
                limit(observed.max(fair), high, is_allowed),
            ],
            Some(_) if observed > fair => [
                limit(observed, fair, is_allowed),
                limit(observed, high, is_allowed),
            ],
            Some(_) => [
                limit(observed, low, is_allowed),
                limit(observed, fair, is_allowed),
            ],
        };
        let corners = || {
            shares
                .into_iter()
                .flat_map(|share| pooled.map(|pooled| self.rates(share, pooled)))
        };
        let lifts =
            || corners().map(|[control, treatment]| treatment.max(0.0) / control.max(0.0) - 1.0);
        let lift_interval = span(lifts());
        let least_lift = finite(lifts().fold(f64::INFINITY, f64::min));
        Test {
            p_value: own,
            interval: span(
                corners().map(|[control, treatment]| (treatment - control).clamp(-1.0, 1.0)),
            ),
            lift_interval,
            lift_limit: least_lift
                .filter(|_| lift_interval.is_none())
                .map(LiftLimit::AtLeast),
        }
    }

    /// Control's and the treatment's conversion rates, if the treatment has `share` of events that come
    /// at the `pooled` rate.
    fn rates(self, share: f64, pooled: f64) -> [f64; 2] {
        let fair = self.fair_share();
        let events = [pooled * (1.0 - share) / (1.0 - fair), pooled * share / fair];
        events.map(|rate| {
            if self.are_converters {
                rate
            } else {
                1.0 - rate
            }
        })
    }
}

/// The last allowed share on the way from `inside` to `outside`, by bisection.
fn limit(mut inside: f64, mut outside: f64, is_allowed: impl Fn(f64) -> bool) -> f64 {
    while (inside - outside).abs() > 1e-12 {
        let middle = f64::midpoint(inside, outside);
        if is_allowed(middle) {
            inside = middle
        } else {
            outside = middle
        }
    }
    inside
}

/// From the least figure to the greatest, if all are finite.
fn span(figures: impl Iterator<Item = f64>) -> Option<Interval> {
    let [mut low, mut high] = [f64::INFINITY, f64::NEG_INFINITY];
    for figure in figures {
        low = low.min(finite(figure)?);
        high = high.max(figure);
    }
    Some([low, high])
}

/// The two-by-two tables with the observed totals, in order of the treatment's events.
struct Tables {
    /// The logarithm of the ways to get each, less a constant.
    ways: Vec<f64>,
    observed: usize,
}

impl Tables {
    /// Leaves out tables so far from both the observed and the expected one that they add nothing.
    fn new(events: Events) -> Self {
        let count = events.pooled().converters;
        let observed = events.treatment.converters;
        let controls = events.control.participants;
        let treated = events.treatment.participants;
        let expected = (events.count() * events.fair_share()) as u64;
        let reach = 100 + 12 * (observed.abs_diff(expected) + 100).isqrt();
        let first = observed
            .min(expected)
            .saturating_sub(reach)
            .max(count.saturating_sub(controls));
        let last = (observed.max(expected) + reach).min(count).min(treated);
        let mut ways = vec![0.0];
        let mut so_far = 0.0;
        for before in first..last {
            let gained = (treated - before) as f64 * (count - before) as f64;
            let lost = (before + 1) as f64 * (controls + before + 1 - count) as f64;
            so_far += (gained / lost).ln();
            ways.push(so_far);
        }
        Self {
            ways,
            observed: (observed - first) as usize,
        }
    }

    /// Of each table, given the logarithm of the true odds ratio.
    fn chances(&self, log_odds_ratio: f64) -> Vec<f64> {
        let logarithms = || {
            self.ways
                .iter()
                .enumerate()
                .map(|(step, ways)| ways + step as f64 * log_odds_ratio)
        };
        let greatest = logarithms().fold(f64::NEG_INFINITY, f64::max);
        let weights: Vec<f64> = logarithms()
            .map(|logarithm| (logarithm - greatest).exp())
            .collect();
        let total: f64 = weights.iter().sum();
        weights.into_iter().map(|weight| weight / total).collect()
    }

    /// The chance of a table that is no likelier than the observed one.
    fn two_sided(&self, log_odds_ratio: f64) -> f64 {
        let chances = self.chances(log_odds_ratio);
        // Rounding must not part tables that are equally likely.
        let bound = chances[self.observed] * (1.0 + 1e-7);
        chances
            .iter()
            .filter(|&&chance| chance <= bound)
            .sum::<f64>()
            .min(1.0)
    }
}

/// The chance that the last `latest` of `all` events, in random order, include none of one alternative's `own`.
pub fn chance_of_none(own: u64, latest: u64, all: u64) -> f64 {
    (ln_binomial(all - latest, own) - ln_binomial(all, own)).exp()
}
