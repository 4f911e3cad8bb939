//! Seeded experiments with a known truth, planned by [`Goal`] and judged by [`Comparison`] every day.
//!
//! `SPLITMAP_SIMULATION_RUNS` sets how many of each; docs/statistics.md has the figures for 10,000.

mod shop;

use rand::SeedableRng;
use rand::rngs::SmallRng;

use self::shop::{Day, Shop};
use super::comparison::{Comparison, Kind, Look, Rule, Verdict};
use super::finding::{Finding, Margin};
use super::planning::{DEFAULT_POWER, Goal, margin_contrast};
use super::sequential::DEFAULT_TUNING;

const DEFAULT_RUNS: u32 = 300;

const RATE: Shop = Shop {
    kind: Kind::Rate,
    weights: &[1.0; 2],
    rate: 0.05,
    sigma: 0.0,
    cap: None,
    regulars: None,
    late_days: 7,
};
const REVENUE: Shop = Shop {
    kind: Kind::Mean,
    rate: 0.02,
    sigma: 1.0,
    ..RATE
};
const HEAVIER: Shop = Shop {
    sigma: 1.5,
    ..REVENUE
};
const UNEVEN: &[f64] = &[90.0, 10.0];

/// What an experiment is meant to show.
#[derive(Clone, Copy)]
enum Aim {
    Lift(f64),
    /// That any harm is within this.
    Margin(f64),
}

#[derive(Clone, Copy)]
struct Design {
    shop: Shop,
    aim: Aim,
    /// The look that is taken on the last day. Unless it is `Fixed`, every day before has a sequential one.
    last_look: Look,
}

/// The share of experiments in which each thing happened at any look.
struct Simulated {
    false_verdicts: f64,
    power: f64,
    coverage: f64,
}

impl Design {
    /// Rates are drawn as counts, which is quick enough for more runs.
    fn runs(self) -> u32 {
        let usual = if self.shop.kind == Kind::Rate {
            3 * DEFAULT_RUNS
        } else {
            DEFAULT_RUNS
        };
        std::env::var("SPLITMAP_SIMULATION_RUNS").map_or(usual, |runs| runs.parse().unwrap())
    }

    /// Three standard errors of a share of the runs. A dozen rows sit right at 5%, and one would pass two.
    fn sampling_error(self, share: f64) -> f64 {
        3.0 * (share * (1.0 - share) / f64::from(self.runs())).sqrt()
    }

    fn size(self) -> u64 {
        let (baseline, variance) = self.shop.truth(0.0);
        let (difference, variances) = match self.aim {
            Aim::Lift(lift) => (baseline * lift, [variance, self.shop.truth(lift).1]),
            Aim::Margin(margin) => margin_contrast(baseline, variance, -margin),
        };
        let goal = Goal {
            kind: self.shop.kind,
            difference,
            variances,
            weights: self.shop.weights,
            primary_kpis: 1,
            power: DEFAULT_POWER,
        };
        let size = match self.last_look {
            Look::Sequential => goal.sequential_size(),
            Look::Final => goal.planned_size(),
            Look::Fixed => goal.fixed_size(),
        };
        size as u64
    }

    /// Each treatment's finding at each look. `tuned_size` is of all alternatives together.
    fn findings(self, days: &[Day], tuned_size: f64) -> Vec<(usize, &Day, Finding)> {
        let weights = self.shop.weights;
        let mut findings = Vec::new();
        for (number, day) in (1..).zip(days) {
            let look = match self.last_look {
                last_look if number == days.len() => last_look,
                Look::Fixed => continue,
                _ => Look::Sequential,
            };
            for arm in 1..weights.len() {
                let tuning = tuned_size * (weights[0] + weights[arm]) / weights.iter().sum::<f64>();
                let rule = Rule {
                    look,
                    lower_is_better: false,
                    comparisons: weights.len() as u32 - 1,
                    tuning,
                    hold: None,
                };
                findings.push((
                    arm,
                    day,
                    Comparison::new(self.shop.kind, &day.arms[0], &day.arms[arm], rule).finding(),
                ));
            }
        }
        findings
    }

    fn simulate(self, size: u64, tuned_size: f64) -> Simulated {
        let last = self.shop.weights.len() - 1;
        // A margin is wrongly cleared most often where the true harm is at its edge.
        let (null_lift, true_lift) = match self.aim {
            Aim::Lift(lift) => (0.0, lift),
            Aim::Margin(margin) => (-margin, 0.0),
        };
        let is_false = |finding: &Finding| match self.aim {
            Aim::Lift(_) => finding.verdict != Verdict::Undecided,
            Aim::Margin(margin) => finding.against(margin) != Margin::Undecided,
        };
        let is_found = |finding: &Finding| match self.aim {
            Aim::Lift(lift) => {
                finding.verdict
                    == if lift > 0.0 {
                        Verdict::Better
                    } else {
                        Verdict::Worse
                    }
            }
            Aim::Margin(margin) => finding.against(margin) == Margin::Within,
        };
        let holds_truth = |(arm, day, finding): &(usize, &Day, Finding)| {
            let truth = if *arm == last {
                self.shop.rate * true_lift * self.shop.order_moment(1.0, day.cap)
            } else {
                0.0
            };
            finding
                .test
                .interval
                .is_none_or(|[low, high]| (low..=high).contains(&truth))
        };
        let mut rng = SmallRng::seed_from_u64(1);
        let [mut false_verdicts, mut found, mut covered] = [0; 3];
        for _ in 0..self.runs() {
            let days = self.shop.run(size, null_lift, &mut rng);
            false_verdicts += u32::from(
                self.findings(&days, tuned_size)
                    .iter()
                    .any(|(.., finding)| is_false(finding)),
            );
            let days = self.shop.run(size, true_lift, &mut rng);
            let findings = self.findings(&days, tuned_size);
            found += u32::from(
                findings
                    .iter()
                    .any(|(arm, _, finding)| *arm == last && is_found(finding)),
            );
            covered += u32::from(findings.iter().all(holds_truth));
        }
        let share = |count: u32| f64::from(count) / f64::from(self.runs());
        Simulated {
            false_verdicts: share(false_verdicts),
            power: share(found),
            coverage: share(covered),
        }
    }

    /// Prints the design's row of the table in docs/statistics.md.
    fn measure(self, name: &str) -> Simulated {
        let size = self.size();
        let outcome = self.simulate(size, size as f64);
        let aim = match self.aim {
            Aim::Lift(lift) => format!("{:+.0}%", 100.0 * lift),
            Aim::Margin(margin) => format!("margin {:.0}%", 100.0 * margin),
        };
        let false_verdicts = 100.0 * outcome.false_verdicts;
        let power = 100.0 * outcome.power;
        println!(
            "| {:?} | {name} | {aim} | {size} | {false_verdicts:.1}% | {power:.1}% |",
            self.last_look
        );
        outcome
    }
}

/// Conversions come at once here, since an interval can hold the truth only of those that have come.
fn check_sequential(name: &str, shop: Shop, lift: f64) {
    let design = Design {
        shop: Shop {
            late_days: 0,
            ..shop
        },
        aim: Aim::Lift(lift),
        last_look: Look::Sequential,
    };
    let Simulated {
        false_verdicts,
        power,
        coverage,
    } = design.measure(name);
    let unplanned = design
        .simulate(design.size(), DEFAULT_TUNING)
        .false_verdicts;
    println!(
        "{name}: {:.1}% coverage, and {:.1}% false verdicts without a size",
        100.0 * coverage,
        100.0 * unplanned
    );
    assert!(
        false_verdicts <= 0.05 && unplanned <= 0.05,
        "false verdicts"
    );
    assert!(coverage >= 0.95, "coverage");
    assert!(power >= 0.8, "power");
}

/// Both with a plan and with a fixed horizon.
fn check_with_an_end(name: &str, shop: Shop, aim: Aim) {
    for last_look in [Look::Final, Look::Fixed] {
        let design = Design {
            shop,
            aim,
            last_look,
        };
        let Simulated {
            false_verdicts,
            power,
            ..
        } = design.measure(name);
        assert!(
            false_verdicts <= 0.05 + design.sampling_error(0.05),
            "false verdicts"
        );
        assert!(power >= 0.79 - design.sampling_error(0.79), "power");
    }
}

#[test]
fn peeking_at_a_rate_is_safe() {
    check_sequential("Rate", RATE, 0.1);
    check_sequential(
        "Rate, 90/10",
        Shop {
            weights: UNEVEN,
            ..RATE
        },
        0.1,
    );
    check_sequential(
        "Rate, 90/10",
        Shop {
            weights: UNEVEN,
            ..RATE
        },
        -0.25,
    );
    check_sequential(
        "Rate, five alternatives",
        Shop {
            weights: &[1.0; 5],
            ..RATE
        },
        0.1,
    );
}

#[test]
fn peeking_at_skewed_revenue_is_safe() {
    check_sequential("Revenue", REVENUE, 0.3);
    check_sequential(
        "Revenue, 90/10",
        Shop {
            weights: UNEVEN,
            ..REVENUE
        },
        0.3,
    );
    check_sequential(
        "Heavier revenue, 90/10",
        Shop {
            weights: UNEVEN,
            ..HEAVIER
        },
        -0.5,
    );
}

#[test]
fn peeking_at_capped_revenue_is_safe() {
    check_sequential(
        "Heavier revenue, capped at 0.99",
        Shop {
            cap: Some(0.99),
            ..HEAVIER
        },
        0.5,
    );
}

#[test]
fn peeking_with_cuped_is_safe() {
    check_sequential(
        "Revenue with CUPED",
        Shop {
            regulars: Some(0.04),
            ..REVENUE
        },
        0.3,
    );
}

#[test]
fn a_rate_with_late_conversions_is_judged_rightly_at_its_end() {
    check_with_an_end("Rate", RATE, Aim::Lift(0.1));
    check_with_an_end(
        "Rate, 90/10",
        Shop {
            weights: UNEVEN,
            ..RATE
        },
        Aim::Lift(0.1),
    );
    check_with_an_end(
        "Rate, five alternatives",
        Shop {
            weights: &[1.0; 5],
            ..RATE
        },
        Aim::Lift(0.1),
    );
    check_with_an_end("Rate of 1%", Shop { rate: 0.01, ..RATE }, Aim::Lift(1.0));
}

#[test]
fn revenue_with_late_conversions_is_judged_rightly_at_its_end() {
    check_with_an_end("Revenue", REVENUE, Aim::Lift(0.3));
    check_with_an_end(
        "Revenue, 90/10",
        Shop {
            weights: UNEVEN,
            ..REVENUE
        },
        Aim::Lift(0.3),
    );
    check_with_an_end(
        "Heavier revenue, 90/10",
        Shop {
            weights: UNEVEN,
            ..HEAVIER
        },
        Aim::Lift(-0.5),
    );
}

#[test]
fn a_margin_with_late_conversions_is_judged_rightly() {
    check_with_an_end("Rate", RATE, Aim::Margin(0.05));
    check_with_an_end(
        "Rate, 90/10",
        Shop {
            weights: UNEVEN,
            ..RATE
        },
        Aim::Margin(0.05),
    );
    check_with_an_end("Revenue", REVENUE, Aim::Margin(0.2));
    check_with_an_end(
        "Revenue, 90/10",
        Shop {
            weights: UNEVEN,
            ..REVENUE
        },
        Aim::Margin(0.2),
    );
}

#[test]
fn small_experiments_give_few_false_verdicts() {
    let everyone_spends = Shop {
        rate: 1.0,
        late_days: 0,
        ..REVENUE
    };
    for (name, shop, size) in [
        ("20 conversions", RATE, 400),
        (
            "20 conversions, 90/10",
            Shop {
                weights: UNEVEN,
                ..RATE
            },
            400,
        ),
        ("20 values in each", everyone_spends, 40),
        (
            "Heavier revenue, 40 buyers in the smaller of 90/10",
            Shop {
                weights: UNEVEN,
                ..HEAVIER
            },
            20_000,
        ),
    ] {
        for last_look in [Look::Final, Look::Fixed] {
            let design = Design {
                shop,
                aim: Aim::Lift(0.0),
                last_look,
            };
            let false_verdicts = design.simulate(size, size as f64).false_verdicts;
            println!(
                "| {last_look:?} | {name} | | {size} | {:.1}% | |",
                100.0 * false_verdicts
            );
            assert!(
                false_verdicts <= 0.05 + design.sampling_error(0.05),
                "{name}"
            );
        }
    }
}

#[test]
fn a_plan_needs_at_most_a_tenth_more_than_a_fixed_horizon() {
    let uneven = |shop| Shop {
        weights: UNEVEN,
        ..shop
    };
    for shop in [
        RATE,
        uneven(RATE),
        REVENUE,
        uneven(REVENUE),
        Shop {
            weights: &[1.0; 5],
            ..RATE
        },
    ] {
        for aim in [Aim::Lift(0.02), Aim::Lift(0.3), Aim::Margin(0.01)] {
            let [planned, fixed] = [Look::Final, Look::Fixed].map(|last_look| {
                Design {
                    shop,
                    aim,
                    last_look,
                }
                .size()
            });
            assert!(
                planned as f64 <= 1.1 * fixed as f64,
                "{planned} against {fixed}"
            );
        }
    }
}
