//! Where the analysis ends: with a plan, at a decision, or where a reader asks.

use super::{Trial, day, noon, on, versus};
use crate::analysis::warnings::WarningCode;
use crate::analysis::{Action, Report};
use crate::model::definition::Stopping;
use crate::model::experiment::Origin;
use crate::model::slice::{AsOf, Slice};
use crate::model::time::{Granularity, Moment};
use crate::stats::comparison::{Look, Verdict};

/// 100 against 135 of 1,000, all exposed by day 9, which only a final test tells apart.
fn planned(size: u64) -> Trial {
    let mut trial = Trial::of_rates(1000, &[("buy", [100, 135])]);
    trial.definition().stopping = Stopping::Planned;
    trial.definition().planned_size = Some(size);
    trial
}

fn converters(report: &Report) -> Vec<u64> {
    report.kpis[0]
        .alternatives
        .iter()
        .map(|arm| arm.converters)
        .collect()
}

#[test]
fn a_plan_ends_with_its_last_participants_day_and_window() {
    let mut trial = planned(2000);
    trial.settings("buy").window_hours = Some(48.0);
    trial.now = noon(11);
    let report = trial.report();
    let advice = trial.advice();
    assert_eq!(
        (report.test, report.as_of, versus(&report).r#final),
        (Look::Sequential, None, None)
    );
    assert_eq!(
        (advice.action, advice.more_participants),
        (Action::KeepRunning, Some(0))
    );
    assert_eq!(
        report.plan.map(|plan| (plan.complete, plan.ends_on)),
        Some((false, Some(day(11))))
    );

    trial.now = noon(12);
    let report = trial.report();
    assert_eq!(report.as_of.unwrap().to_string(), "2026-03-13T23:59:59Z");
    assert_eq!(
        (versus(&report).verdict, versus(&report).r#final),
        (Verdict::Better, Some(versus(&report).deciding))
    );
    assert_eq!(trial.advice().action, Action::Ship);
    assert_eq!(
        trial.timeline().alternatives[1]
            .last()
            .unwrap()
            .band
            .map(|[low, _]| low > 0.0),
        Some(true)
    );
}

#[test]
fn a_complete_plan_stays_as_it_is_but_for_late_events_dated_before_its_end() {
    let mut trial = planned(2000);
    trial.now = noon(30);
    for _ in 0..300 {
        let id = trial.expose(0, on(9), None);
        trial.convert(id, "buy", on(9), None);
    }
    for id in 500..600 {
        trial.convert(id, "buy", on(10), None);
    }
    trial.convert(1999, "buy", on(9), None);

    let report = trial.report();
    assert_eq!(
        (
            report.participants,
            converters(&report),
            report.kpis[0].left_out.after_end
        ),
        (2000, vec![100, 136], 100)
    );
    let everything = trial.sliced(
        &Slice {
            as_of: Some(AsOf::Now),
            ..Slice::default()
        },
        Granularity::Day,
    );
    assert_eq!(
        (everything.participants, converters(&everything)),
        (2300, vec![500, 136])
    );
    assert_eq!(
        (
            everything.exploratory,
            everything.test,
            everything.recommendation
        ),
        (true, Look::Sequential, None)
    );
}

#[test]
fn the_first_participants_are_those_exposed_first_whenever_they_were_sent() {
    let mut trial = planned(1000);
    trial.now = noon(30);

    let report = trial.report();
    assert_eq!(
        report
            .alternatives
            .iter()
            .map(|arm| arm.participants)
            .collect::<Vec<_>>(),
        [500, 500]
    );
    assert_eq!(report.plan.unwrap().ends_on, Some(day(4)));
}

#[test]
fn a_file_sorted_by_alternative_is_not_cut_to_one_of_them() {
    let mut trial = Trial::new(2);
    trial.experiment.origin = Origin::Import;
    for place in 0..2000 {
        trial.expose(u8::from(place >= 1000), Moment::UNDATED, None);
    }
    trial.definition().stopping = Stopping::Planned;
    trial.definition().planned_size = Some(1000);

    let report = trial.report();
    assert_eq!((report.participants, report.test), (1000, Look::Final));
    assert!(report.alternatives[0].participants.abs_diff(500) < 20);
}

#[test]
fn a_plan_says_when_it_should_end() {
    let mut trial = planned(3000);
    trial.settings("buy").window_hours = Some(72.0);

    // 200 come a day, so five more days and the window's three.
    assert_eq!(trial.report().plan.unwrap().ends_on, Some(day(17)));
    assert_eq!(
        (trial.advice().more_participants, trial.advice().more_days),
        (Some(1000), Some(8))
    );
}

#[test]
fn a_decision_before_the_plans_end_gets_no_final_test() {
    let mut trial = planned(2000);
    trial.settings("buy").window_hours = Some(48.0);
    trial.experiment.decision.at = Some(noon(10));
    trial.definition().winner = "b".parse().ok();
    trial.now = noon(30);

    let report = trial.report();
    assert_eq!(
        (report.test, report.as_of, versus(&report).verdict),
        (Look::Sequential, Some(noon(10)), Verdict::Undecided)
    );
}

#[test]
fn another_moment_counts_only_what_had_happened_by_then() {
    let slice = Slice {
        as_of: Some(AsOf::EndOf(day(1))),
        ..Slice::default()
    };
    let report = Trial::of_rates(1000, &[("buy", [100, 200])]).sliced(&slice, Granularity::Day);

    assert_eq!(
        (report.participants, converters(&report)),
        (400, vec![20, 40])
    );
}

#[test]
fn a_kpi_that_first_comes_after_the_end_changes_nothing() {
    let mut by_plan = planned(2000);
    let mut by_winner = Trial::of_rates(1000, &[("buy", [100, 200])]);
    by_winner.experiment.decision.at = Some(noon(10));
    by_winner.definition().winner = "b".parse().ok();
    for trial in [&mut by_plan, &mut by_winner] {
        trial.now = noon(30);
        trial.convert(1, "newsletter", on(20), None);
        assert_eq!(
            (trial.advice().action, trial.warnings()),
            (Action::Ship, vec![])
        );

        trial.convert(1, "newsletter", on(5), None);
        assert_eq!(trial.warnings(), [WarningCode::NoPrimaryKpi]);
    }
}

#[test]
fn settings_that_are_edited_once_the_plan_is_full_raise_a_warning() {
    let mut trial = planned(2000);
    trial.now = noon(30);
    trial.experiment.rules_edited_at = Some(noon(9));
    assert_eq!(trial.warnings(), []);

    trial.experiment.rules_edited_at = Some(noon(10));
    trial.settings("buy").window_hours = Some(1000.0);
    assert_eq!(
        trial.warnings(),
        [WarningCode::SettingsChanged],
        "even if that reopens the plan"
    );
}
