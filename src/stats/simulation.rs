//! Seeded experiments with a known truth, looked at 30 times through [`compare`].
//!
//! `SPLITMAP_SIMULATION_RUNS` sets how many of each; docs/statistics.md has the figures for 10,000.

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use rand_distr::{Binomial, Distribution, StandardNormal};

use super::comparison::{Kind, Rule, Summary, Verdict, compare, gate};
use super::cuped::Covariate;
use super::distributions::{normal_critical, normal_tail};
use super::moments::Moments;
use super::planning::{DEFAULT_POWER, Goal};
use super::quantile;
use super::rate::Tally;
use super::sample::Sample;
use super::sequential::DEFAULT_TUNING;

const LOOKS: u64 = 30;
const DEFAULT_RUNS: u32 = 300;

/// A shop. Orders are lognormal, and the last alternative changes how many buy.
#[derive(Clone, Copy)]
struct Scenario {
    kind: Kind,
    weights: &'static [f64],
    /// The share who buy in control.
    rate: f64,
    lift: f64,
    /// The standard deviation of an order's logarithm.
    sigma: f64,
    cap: Option<f64>,
    /// The share who are regulars. Then only they buy, for an amount that is their covariate.
    regulars: Option<f64>,
}

const RATE: Scenario = Scenario {
    kind: Kind::Rate,
    weights: &[1.0; 2],
    rate: 0.05,
    lift: 0.1,
    sigma: 0.0,
    cap: None,
    regulars: None,
};
const REVENUE: Scenario = Scenario { kind: Kind::Mean, rate: 0.02, lift: 0.3, sigma: 1.0, ..RATE };
const UNEVEN: &[f64] = &[90.0, 10.0];

/// What one alternative has gathered so far.
#[derive(Clone, Default)]
struct Arm {
    tally: Tally,
    /// Kept only for a cap.
    orders: Vec<f64>,
    y: Moments,
    x: Moments,
}

/// What happened in one experiment, at any of its looks.
#[derive(Default)]
struct Outcome {
    any_verdict: bool,
    any_verdict_unplanned: bool,
    missed_truth: bool,
    found_effect: bool,
}

impl Scenario {
    /// The mean of an order's `power`, with orders capped at `cap`.
    fn order_moment(self, power: f64, cap: Option<f64>) -> f64 {
        let whole = ((power * self.sigma).powi(2) / 2.0).exp();
        cap.map_or(whole, |cap| {
            let z = cap.ln() / self.sigma;
            whole * normal_tail(power * self.sigma - z) + cap.powf(power) * normal_tail(z)
        })
    }

    /// From the true mean and variance, as a team with a long history would know them.
    fn planned_size(self) -> u64 {
        let cap = self.cap.map(|cap| (self.sigma * normal_critical(1.0 - cap)).exp());
        let [mean, square] = [1.0, 2.0].map(|power| self.order_moment(power, cap));
        let variance = |rate: f64| {
            let explained = self.regulars.map_or(0.0, |regulars| {
                (rate / regulars).powi(2) * (regulars * square - (regulars * mean).powi(2))
            });
            rate * square - (rate * mean).powi(2) - explained
        };
        let goal = Goal {
            difference: self.rate * self.lift * mean,
            variances: [self.rate, self.rate * (1.0 + self.lift)].map(variance),
            weights: self.weights,
            primary_kpis: 1,
            power: DEFAULT_POWER,
        };
        goal.sequential_size() as u64
    }

    /// Draws counts rather than people, except for those who spend.
    fn admit(self, arm: &mut Arm, newcomers: u64, rate: f64, rng: &mut SmallRng) {
        let candidates = Binomial::new(newcomers, self.regulars.unwrap_or(rate)).unwrap().sample(rng);
        arm.tally.participants += newcomers;
        if self.kind == Kind::Rate {
            arm.tally.converters += candidates;
            return;
        }
        for _ in 0..candidates {
            let order = (self.sigma * rng.sample::<f64, _>(StandardNormal)).exp();
            if let Some(regulars) = self.regulars {
                arm.x.push(order);
                if !rng.random_bool(rate / regulars) {
                    continue;
                }
            }
            arm.tally.converters += 1;
            arm.y.push(order);
            arm.orders.extend(self.cap.map(|_| order));
        }
    }

    fn summary(self, arm: &Arm, cap: Option<f64>) -> Summary {
        let (tally, mut x) = (arm.tally, arm.x);
        if self.kind == Kind::Rate {
            return Summary::of_rate(tally);
        }
        let y = cap.map_or(arm.y, |cap| Moments::of(arm.orders.iter().map(|order| order.min(cap))));
        x.pad_with_zeros(tally.participants);
        // A buyer's x is their y, so Σ(x - x̄)y is Σy² - x̄Σy.
        let co_moment = y.m2 + (y.mean - x.mean) * y.sum();
        let covariate = self.regulars.map(|_| Covariate { mean: x.mean, m2: x.m2, co_moment });
        Summary { tally, sample: Sample::with_zeros(y, tally.participants), covariate }
    }

    fn run(self, size: u64, lift: f64, rng: &mut SmallRng) -> Outcome {
        let (last, total) = (self.weights.len() - 1, self.weights.iter().sum::<f64>());
        let rate = |index: usize| self.rate * if index == last { 1.0 + lift } else { 1.0 };
        let mut arms = vec![Arm::default(); self.weights.len()];
        let mut outcome = Outcome::default();
        for look in 1..=LOOKS {
            for (index, arm) in arms.iter_mut().enumerate() {
                let due = ((size * look / LOOKS) as f64 * self.weights[index] / total) as u64;
                self.admit(arm, due - arm.tally.participants, rate(index), rng);
            }
            let orders = arms.iter().flat_map(|arm| arm.orders.iter().copied());
            let cap = self.cap.and_then(|quantile| quantile::cap(orders, quantile));
            let control = self.summary(&arms[0], cap);
            for (index, arm) in arms.iter().enumerate().skip(1) {
                let treatment = self.summary(arm, cap);
                let judged = |tuning: f64| {
                    let comparisons = last as u32;
                    let rule = Rule {
                        fixed_horizon: false,
                        lower_is_better: false,
                        comparisons,
                        tuning,
                        hold: None,
                    };
                    compare(self.kind, &control, &treatment, rule)
                };
                let planned = judged(size as f64 * (self.weights[0] + self.weights[index]) / total);
                let truth = (rate(index) - self.rate) * self.order_moment(1.0, cap);
                let shown = planned
                    .sequential
                    .interval
                    .filter(|_| gate(self.kind, control.tally, arm.tally).is_none());
                let effect = if lift > 0.0 { Verdict::Better } else { Verdict::Worse };
                outcome.any_verdict |= planned.verdict != Verdict::Undecided;
                outcome.any_verdict_unplanned |=
                    lift == 0.0 && judged(DEFAULT_TUNING).verdict != Verdict::Undecided;
                outcome.missed_truth |= shown.is_some_and(|[low, high]| !(low..=high).contains(&truth));
                outcome.found_effect |= index == last && planned.verdict == effect;
            }
        }
        outcome
    }

    /// Prints the scenario's row of the table in docs/statistics.md, and holds it to the promises.
    fn check(self, name: &str) {
        let runs =
            std::env::var("SPLITMAP_SIMULATION_RUNS").map_or(DEFAULT_RUNS, |runs| runs.parse().unwrap());
        let (size, mut rng) = (self.planned_size(), SmallRng::seed_from_u64(1));
        let [alike, different] = [0.0, self.lift]
            .map(|lift| (0..runs).map(|_| self.run(size, lift, &mut rng)).collect::<Vec<_>>());
        let percent = |outcomes: &[Outcome], happened: fn(&Outcome) -> bool| {
            100.0 * outcomes.iter().filter(|outcome| happened(outcome)).count() as f64 / f64::from(runs)
        };
        let planned = percent(&alike, |outcome| outcome.any_verdict);
        let unplanned = percent(&alike, |outcome| outcome.any_verdict_unplanned);
        let coverage = percent(&different, |outcome| !outcome.missed_truth);
        let power = percent(&different, |outcome| outcome.found_effect);
        let lift = 100.0 * self.lift;
        println!(
            "| {name} | {lift:+.0}% | {size} | {planned:.1}% | {unplanned:.1}% | {coverage:.1}% | {power:.1}% |"
        );
        assert!(planned <= 5.0 && unplanned <= 5.0, "false verdicts");
        assert!(coverage >= 95.0, "coverage");
        assert!(power >= 80.0, "power");
    }
}

#[test]
fn peeking_at_a_rate_is_safe() {
    RATE.check("Rate");
}

#[test]
fn peeking_at_an_uneven_split_is_safe() {
    Scenario { weights: UNEVEN, ..RATE }.check("Rate, 90/10");
    Scenario { weights: UNEVEN, lift: -0.25, ..RATE }.check("Rate, 90/10, harm");
}

#[test]
fn peeking_at_five_alternatives_is_safe() {
    Scenario { weights: &[1.0; 5], ..RATE }.check("Rate, five alternatives");
}

#[test]
fn peeking_at_skewed_revenue_is_safe() {
    REVENUE.check("Revenue");
    Scenario { weights: UNEVEN, ..REVENUE }.check("Revenue, 90/10");
    Scenario { weights: UNEVEN, sigma: 1.5, lift: -0.5, ..REVENUE }.check("Heavier revenue, 90/10, harm");
}

#[test]
fn peeking_at_capped_revenue_is_safe() {
    Scenario { sigma: 1.5, cap: Some(0.99), lift: 0.5, ..REVENUE }.check("Heavier revenue, capped at 0.99");
}

#[test]
fn peeking_with_cuped_is_safe() {
    Scenario { regulars: Some(0.04), ..REVENUE }.check("Revenue with CUPED");
}
