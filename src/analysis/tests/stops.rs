//! Experiments in which one alternative is stopped while the others go on.

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::simulation::{assert_rare, percent, rejects, runs};
use super::{Trial, assert_near, noon, on};
use crate::analysis::segments::funnel::funnel;
use crate::analysis::{Action, Report, VersusControl};
use crate::model::definition::Stopping;
use crate::model::fact::Arm;
use crate::model::slice::{AsOf, Slice};
use crate::model::stop::Stop;
use crate::model::time::Granularity;
use crate::stats::comparison::Verdict;

impl Trial {
    /// Stops `c` during that day.
    fn stop_the_third(&mut self, day: i64) {
        self.experiment.stops.push(Stop {
            arm: Arm(2),
            at: noon(day),
            next_id: self.clients,
        });
    }

    /// Exposes 1,000 on one day, of whom so many buy at once.
    fn cohort(&mut self, arm: u8, day: i64, buyers: u32) {
        for place in 0..1000 {
            let id = self.expose(arm, on(day), None);
            if place < buyers {
                self.convert(id, "buy", on(day), None);
            }
        }
    }
}

/// 10% buy until `c` is stopped, at its own rate. Then a sale makes it 30%, and many come back to buy.
fn sale_after_the_stop(buyers_in_third: u32) -> Trial {
    let mut trial = Trial::new(3);
    for (arm, buyers) in [(0, 100), (1, 100), (2, buyers_in_third)] {
        trial.cohort(arm, 0, buyers);
    }
    trial.stop_the_third(1);
    for arm in 0..2 {
        trial.cohort(arm, 5, 300);
    }
    for id in (0..3000).filter(|id| id % 1000 >= 900) {
        trial.convert(id, "buy", on(5), None);
    }
    trial
}

fn third(report: &Report) -> &VersusControl {
    report.kpis[0].alternatives[2]
        .rate
        .versus_control
        .as_ref()
        .unwrap()
}

#[test]
fn a_stopped_alternative_is_compared_with_control_until_the_stop() {
    let mut trial = sale_after_the_stop(110);
    let report = trial.report();
    let [control, _, stopped] = &report.kpis[0].alternatives[..] else {
        panic!("three alternatives")
    };
    assert_near(control.rate.estimate, 0.25);
    assert_eq!((stopped.converters, stopped.rate.chance_best), (110, None));
    assert_near(stopped.control_at_stop.unwrap().estimate, 0.1);
    assert_near(third(&report).lift, 0.1);
    assert_eq!(
        stopped
            .series
            .iter()
            .map(|period| period.converters)
            .collect::<Vec<_>>(),
        [110, 0]
    );
    assert_eq!(
        (report.sample_ratio.p_value, &report.warnings),
        (Some(1.0), &Vec::new())
    );
    assert_near(Some(report.alternatives[2].expected_share), 0.2);
    assert_near(trial.timeline().alternatives[2][1].lift, 0.1);

    let slice = Slice {
        kpis: vec!["buy".parse().unwrap()],
        ..Slice::default()
    };
    let steps = funnel(&trial.study(&slice), None).unwrap().steps;
    assert_eq!(
        steps[0].alternatives[2].rate.versus_control.as_ref(),
        Some(third(&report))
    );
}

#[test]
fn a_stopped_alternative_is_never_shipped_and_gets_no_final_test() {
    let mut trial = sale_after_the_stop(300);
    assert_eq!(third(&trial.report()).verdict, Verdict::Better);
    assert_eq!(trial.advice().action, Action::KeepRunning);

    trial.definition().stopping = Stopping::Planned;
    trial.definition().planned_size = Some(5000);
    let report = trial.report();
    assert_eq!(
        (third(&report).r#final, third(&report).deciding),
        (None, third(&report).sequential)
    );
    assert_eq!(trial.advice().action, Action::KeepControl);
}

#[test]
fn a_moment_before_the_stop_knows_nothing_of_it() {
    let slice = Slice {
        as_of: Some(AsOf::Time(noon(0))),
        ..Slice::default()
    };
    let report = sale_after_the_stop(110).sliced(&slice, Granularity::Day);
    assert_eq!(report.alternatives[2].stopped_at, None);
}

#[test]
fn an_uneven_split_in_one_epoch_is_found_though_another_makes_up_for_it() {
    let mut trial = Trial::new(3);
    for arm in [0, 1, 1, 2] {
        trial.cohort(arm, 0, 100);
    }
    trial.stop_the_third(1);
    for arm in [0, 0, 1] {
        trial.cohort(arm, 2, 100);
    }
    assert!(trial.report().sample_ratio.mismatch);
}

/// The rate climbs from 10% to 35% over six days, and `c` is stopped on the third.
fn drifting(rng: &mut SmallRng) -> Trial {
    let mut trial = Trial::new(3);
    for day in 0..6 {
        for _ in 0..400 {
            let arm = rng.random_range(0..if day < 3 { 3 } else { 2 });
            let id = trial.expose(arm, on(day), None);
            let bought_on = day + rng.random_range(0..2);
            if rng.random_bool(0.1 + 0.05 * day as f64) {
                trial.convert(id, "buy", on(bought_on), None);
            }
        }
        if day == 2 {
            trial.stop_the_third(day);
        }
    }
    trial.definition().planned_size = Some(2400);
    trial
}

#[test]
fn a_stop_while_the_rate_drifts_seldom_gives_false_verdicts_or_alarms() {
    let mut rng = SmallRng::seed_from_u64(1);
    let [mut planned, mut fixed, mut alarms] = [0; 3];
    for _ in 0..runs() {
        let mut trial = drifting(&mut rng);
        trial.definition().stopping = Stopping::Planned;
        let points = trial.timeline().alternatives.concat();
        planned += u32::from(points.iter().any(|point| rejects(point, 0.0)));
        trial.definition().stopping = Stopping::Fixed;
        let report = trial.report();
        let mut comparisons = report.kpis[0]
            .alternatives
            .iter()
            .flat_map(|arm| &arm.rate.versus_control);
        fixed += u32::from(comparisons.any(|versus| versus.verdict != Verdict::Undecided));
        alarms += u32::from(report.warnings.iter().any(|warning| warning.blocking));
    }
    println!(
        "| A stop while the rate drifts | {} |",
        [planned, fixed, alarms].map(percent).join(" | ")
    );
    assert_rare("planned", planned);
    assert_rare("fixed", fixed);
    assert!(alarms <= 1 + runs() / 250, "{alarms} alarms");
}
