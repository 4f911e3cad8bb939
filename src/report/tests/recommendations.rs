use super::{Trial, on, versus};
use crate::model::definition::{Direction, KpiSettings, Metric, Role, Status, Stopping};
use crate::model::experiment::Origin;
use crate::report::{Action, Recommendation, WarningCode};
use crate::stats::comparison::{Reason, Verdict};

fn advice(trial: &mut Trial) -> Recommendation {
    trial.report().recommendation.unwrap()
}

fn warnings(trial: &mut Trial) -> Vec<WarningCode> {
    trial.report().warnings.iter().map(|warning| warning.code).collect()
}

fn guard(trial: &mut Trial, kpi: &str) {
    *trial.settings(kpi) =
        KpiSettings { role: Some(Role::Guardrail), direction: Direction::Lower, ..KpiSettings::default() };
}

#[test]
fn of_two_winners_the_greater_is_shipped() {
    let advice = advice(&mut Trial::of_rates(1000, &[("buy", [100, 200, 250, 90])]));

    assert_eq!((advice.action, advice.alternative.as_deref()), (Action::Ship, Some("c")));
    assert_eq!(advice.message, "Ship “c”: it is better than control on “buy” (+150.0%).");
}

#[test]
fn a_worse_guardrail_blocks_shipping_and_a_worse_secondary_kpi_does_not() {
    let mut trial = Trial::of_rates(1000, &[("buy", [100, 200]), ("refund", [40, 120])]);
    trial.settings("refund").direction = Direction::Lower;
    assert_eq!(advice(&mut trial).action, Action::Ship);

    guard(&mut trial, "refund");
    let message = "Keep “a”: “b” is better on “buy” (+100.0%) but worse on the guardrail “refund” (+200.0%).";
    assert_eq!((advice(&mut trial).action, &*advice(&mut trial).message), (Action::KeepControl, message));
}

#[test]
fn a_lesser_winner_is_shipped_when_a_guardrail_blocks_the_greater() {
    let mut trial = Trial::of_rates(1000, &[("buy", [100, 300, 200]), ("refund", [40, 120, 40])]);
    guard(&mut trial, "refund");

    assert_eq!(advice(&mut trial).alternative.as_deref(), Some("c"));
}

#[test]
fn control_is_kept_only_once_every_treatment_is_worse() {
    assert_eq!(advice(&mut Trial::of_rates(1000, &[("buy", [200, 100, 190])])).action, Action::KeepRunning);
    assert_eq!(advice(&mut Trial::of_rates(1000, &[("buy", [200, 100, 110])])).action, Action::KeepControl);
}

#[test]
fn an_undecided_experiment_runs_to_its_planned_size_and_no_further() {
    let mut trial = Trial::of_rates(1000, &[("buy", [100, 110])]);
    trial.definition().planned_size = Some(5100);
    let message = "Keep running: no alternative is clearly better yet. The plan calls for 3,100 more participants (16 days).";
    assert_eq!(advice(&mut trial).message, message);

    trial.definition().status = Status::Paused;
    assert_eq!((advice(&mut trial).more_participants, advice(&mut trial).more_days), (Some(3100), None));
    trial.definition().planned_size = Some(2000);
    assert_eq!(advice(&mut trial).action, Action::KeepControl);
}

#[test]
fn without_a_plan_the_forecast_is_enough_to_confirm_the_difference_so_far() {
    let more = advice(&mut Trial::of_rates(1000, &[("buy", [100, 130])])).more_participants.unwrap();
    let times = 1 + more.div_ceil(2000) as u32;

    assert!((2..=4).contains(&times), "{more}");
    assert_eq!(
        advice(&mut Trial::of_rates(1000 * times, &[("buy", [100 * times, 130 * times])])).action,
        Action::Ship
    );
}

#[test]
fn before_the_gate_the_forecast_is_what_the_gate_takes() {
    let advice = advice(&mut Trial::of_rates(500, &[("buy", [4, 6])]));

    assert_eq!((advice.more_participants, advice.more_days), (Some(4000), Some(40)));
}

#[test]
fn an_archived_experiment_is_not_told_to_keep_running() {
    let mut trial = Trial::of_rates(1000, &[("buy", [100, 110])]);
    trial.definition().status = Status::Archived;

    assert_eq!(advice(&mut trial).action, Action::KeepControl);
}

#[test]
fn a_fixed_horizon_finds_what_a_sequential_test_cannot_yet_but_waits_for_its_plan() {
    let mut trial = Trial::of_rates(1000, &[("buy", [100, 135])]);
    assert_eq!(versus(&trial.report()).verdict, Verdict::Undecided);

    trial.definition().stopping = Stopping::Fixed;
    assert_eq!(versus(&trial.report()).verdict, Verdict::Better);
    assert_eq!(warnings(&mut trial), [WarningCode::FixedWithoutPlan]);
    trial.definition().planned_size = Some(2001);
    assert_eq!(versus(&trial.report()).reason_code, Reason::BeforePlannedSize);
    trial.definition().planned_size = Some(2000);
    assert_eq!((advice(&mut trial).action, warnings(&mut trial)), (Action::Ship, vec![]));
}

#[test]
fn an_uneven_split_withholds_the_verdict_unless_an_import_gave_no_weights() {
    let mut trial = Trial::of_rates(1000, &[("buy", [100, 300])]);
    for _ in 0..250 {
        trial.expose(0, on(0), None);
    }
    assert_eq!(versus(&trial.report()).reason_code, Reason::SampleRatioMismatch);
    assert!(
        advice(&mut trial)
            .message
            .starts_with("Fix the set-up first. “b” has 44.4% of the participants instead of 50.0%")
    );

    trial.experiment.origin = Origin::Import;
    assert_eq!(advice(&mut trial).action, Action::Ship);
    assert_eq!(warnings(&mut trial), [WarningCode::SampleRatioMismatch]);
    trial.definition().alternatives.iter_mut().for_each(|alternative| alternative.weight = Some(1.0));
    assert_eq!(advice(&mut trial).action, Action::FixSetup);
}

#[test]
fn settings_that_can_never_give_a_verdict_must_be_fixed() {
    let mut trial = Trial::of_rates(1000, &[("buy", [100, 200])]);
    trial.settings("buy").metric = Some(Metric::Value);
    assert_eq!(
        (advice(&mut trial).action, warnings(&mut trial)),
        (Action::FixSetup, vec![WarningCode::NoValues])
    );

    guard(&mut trial, "buy");
    assert_eq!(
        (advice(&mut trial).action, warnings(&mut trial)),
        (Action::FixSetup, vec![WarningCode::NoPrimaryKpi])
    );
}

#[test]
fn an_alternative_in_which_nobody_converts_is_flagged() {
    assert_eq!(warnings(&mut Trial::of_rates(1000, &[("buy", [40, 0])])), [WarningCode::NoConversions]);
    assert_eq!(warnings(&mut Trial::of_rates(1000, &[("buy", [4, 0])])), []);
}
