//! Windows that open after the exposure.

use super::{Trial, assert_near, day, noon, on};
use crate::analysis::Action;
use crate::model::definition::{Metric, Role};
use crate::model::experiment::Origin;

/// 100 come to each alternative every day until `today`. All visit on their second day, and 40% on their tenth.
fn week_two(today: i64) -> Trial {
    let mut trial = Trial::new(2);
    for came in 0..=today {
        for place in 0..200 {
            let id = trial.expose(place % 2, on(came), None);
            let visits = [came + 1]
                .into_iter()
                .chain((place < 80).then_some(came + 9));
            for visited in visits.filter(|&visited| visited <= today) {
                trial.convert(id, "visit", on(visited), None);
            }
        }
    }
    trial.now = noon(today);
    let settings = trial.define("retained", "visit", Metric::Rate);
    settings.after_hours = Some(168.0);
    settings.window_hours = Some(336.0);
    trial
}

#[test]
fn only_participants_whose_window_has_closed_count_on_every_day() {
    let mut trial = week_two(17);
    let report = trial.report();
    let kpi = &report.kpis[0];
    assert_eq!(
        (report.participants, kpi.participants(), kpi.open_windows),
        (3600, 800, 2800)
    );
    assert_near(kpi.alternatives[0].rate.estimate, 0.4);
    assert_eq!(report.warnings, []);
    let timeline = trial.timeline();
    assert_eq!(timeline.days, [14, 15, 16, 17].map(day));
    for point in &timeline.alternatives[1] {
        assert_near(point.estimate, 0.4);
    }
}

#[test]
fn a_files_windows_stay_open_however_old_it_is() {
    let mut trial = week_two(17);
    trial.experiment.origin = Origin::Import;
    trial.now = noon(400);
    assert_near(trial.report().kpis[0].alternatives[0].rate.estimate, 0.4);
}

#[test]
fn before_any_window_has_closed_the_advice_is_to_wait_for_that() {
    let advice = week_two(5).advice();
    assert_eq!(
        (advice.action, advice.more_participants, advice.more_days),
        (Action::KeepRunning, Some(0), Some(9))
    );
}

#[test]
fn a_win_waits_for_a_guardrail_whose_windows_are_open() {
    let mut trial = week_two(5);
    trial.settings("retained").role = Some(Role::Guardrail);
    trial.settings("buy").role = Some(Role::Primary);
    for id in (0..1200).filter(|id| id % 20 == 0 || id % 4 == 1) {
        trial.convert(id, "buy", on(5), None);
    }
    let advice = trial.advice();
    assert_eq!(advice.action, Action::KeepRunning);
    assert!(
        advice
            .message()
            .contains("has yet to be measured on the guardrail “retained”")
    );
}
