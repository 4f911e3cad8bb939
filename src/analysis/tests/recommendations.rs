//! Which action the results call for.

use super::{Trial, day, fault, noon, on, versus};
use crate::analysis::Action;
use crate::analysis::warnings::WarningCode;
use crate::model::definition::{Direction, Metric, Role, Status, Stopping};
use crate::model::experiment::Origin;
use crate::stats::comparison::{Reason, Verdict};

#[test]
fn of_two_winners_the_greater_is_shipped() {
    let advice = Trial::of_rates(1000, &[("buy", [100, 200, 250, 90])]).advice();

    assert_eq!(
        (advice.action, advice.alternative.as_deref()),
        (Action::Ship, Some("c"))
    );
    assert_eq!(
        advice.message(),
        "Ship “c”: it is better than control on “buy” (+150.0%)."
    );
}

#[test]
fn a_worse_guardrail_blocks_shipping_and_a_worse_secondary_kpi_does_not() {
    let mut trial = Trial::of_rates(1000, &[("buy", [100, 200]), ("refund", [40, 120])]);
    trial.settings("buy").role = Some(Role::Primary);
    trial.settings("refund").direction = Direction::Lower;
    assert_eq!(trial.advice().action, Action::Ship);

    trial.guard("refund");
    let message = "Keep “a”: “b” is better than control on “buy” (+100.0%), but is worse on the guardrail “refund” (+200.0%).";
    assert_eq!(
        (trial.advice().action, &*trial.advice().message()),
        (Action::KeepControl, message)
    );
}

#[test]
fn a_lesser_winner_is_shipped_when_a_guardrail_blocks_the_greater() {
    let mut trial = Trial::of_rates(1000, &[("buy", [100, 300, 200]), ("refund", [40, 120, 40])]);
    trial.guard("refund");

    assert_eq!(trial.advice().alternative.as_deref(), Some("c"));
}

#[test]
fn control_is_kept_only_once_every_treatment_is_worse() {
    assert_eq!(
        Trial::of_rates(1000, &[("buy", [200, 100, 190])])
            .advice()
            .action,
        Action::KeepRunning
    );
    assert_eq!(
        Trial::of_rates(1000, &[("buy", [200, 100, 110])])
            .advice()
            .action,
        Action::KeepControl
    );
}

#[test]
fn an_undecided_experiment_runs_to_its_planned_size_and_no_further() {
    let mut trial = Trial::of_rates(1000, &[("buy", [100, 110])]);
    trial.definition().planned_size = Some(5100);
    let message = "Keep running: no alternative is clearly better yet. The plan calls for 3,100 more participants (16 days).";
    assert_eq!(trial.advice().message(), message);

    trial.definition().status = Status::Paused;
    assert_eq!(
        (trial.advice().more_participants, trial.advice().more_days),
        (Some(3100), None)
    );
    trial.definition().planned_size = Some(2000);
    assert_eq!(trial.advice().action, Action::KeepControl);
}

#[test]
fn without_a_plan_the_forecast_is_enough_to_confirm_the_difference_so_far() {
    let more = Trial::of_rates(1000, &[("buy", [100, 130])])
        .advice()
        .more_participants
        .unwrap();
    let times = 1 + more.div_ceil(2000) as u32;

    assert!((2..=4).contains(&times), "{more}");
    assert_eq!(
        Trial::of_rates(1000 * times, &[("buy", [100 * times, 130 * times])])
            .advice()
            .action,
        Action::Ship
    );
}

#[test]
fn before_the_gate_the_forecast_is_what_the_gate_takes() {
    let advice = Trial::of_rates(500, &[("buy", [4, 6])]).advice();

    assert_eq!(
        (advice.more_participants, advice.more_days),
        (Some(4000), Some(40))
    );
}

#[test]
fn an_archived_experiment_is_not_told_to_keep_running() {
    let mut trial = Trial::of_rates(1000, &[("buy", [100, 110])]);
    trial.definition().status = Status::Archived;

    assert_eq!(trial.advice().action, Action::KeepControl);
}

#[test]
fn a_fixed_horizon_finds_what_a_sequential_test_cannot_yet_but_waits_for_its_plan() {
    let mut trial = Trial::of_rates(1000, &[("buy", [100, 135])]);
    assert_eq!(versus(&trial.report()).verdict, Verdict::Undecided);

    trial.definition().stopping = Stopping::Fixed;
    assert_eq!(versus(&trial.report()).verdict, Verdict::Better);
    assert_eq!(trial.warnings(), [WarningCode::FixedWithoutPlan]);
    trial.definition().planned_size = Some(2001);
    assert_eq!(
        versus(&trial.report()).reason_code,
        Reason::BeforePlannedSize
    );
    trial.definition().planned_size = Some(2000);
    assert_eq!(
        (trial.advice().action, trial.warnings()),
        (Action::Ship, vec![])
    );
}

#[test]
fn an_uneven_split_withholds_the_verdict_unless_an_import_gave_no_weights() {
    let mut trial = Trial::of_rates(1000, &[("buy", [100, 300])]);
    for _ in 0..250 {
        trial.expose(0, on(0), None);
    }
    assert_eq!(
        versus(&trial.report()).reason_code,
        Reason::SampleRatioMismatch
    );
    assert!(
        trial.advice().message().starts_with(
            "Fix the set-up first. “b” has 44.4% of the participants instead of 50.0%"
        )
    );

    trial.experiment.origin = Origin::Import;
    assert_eq!(
        (versus(&trial.report()).verdict, trial.advice().action),
        (Verdict::Better, Action::FixSetup)
    );
    assert_eq!(trial.warnings(), [WarningCode::SampleRatioMismatch]);
    for alternative in trial.definition().alternatives.iter_mut() {
        alternative.weight = Some(1.0);
    }
    assert_eq!(
        versus(&trial.report()).reason_code,
        Reason::SampleRatioMismatch
    );
    trial.definition().alternatives[0].weight = Some(1.25);
    assert_eq!(trial.advice().action, Action::Ship);
}

#[test]
fn settings_that_can_never_give_a_verdict_must_be_fixed() {
    let mut trial = Trial::of_rates(1000, &[("buy", [100, 200])]);
    trial.settings("buy").metric = Some(Metric::Value);
    assert_eq!(
        (trial.advice().action, trial.warnings()),
        (Action::FixSetup, vec![WarningCode::NoValues])
    );

    trial.guard("buy");
    assert_eq!(
        (trial.advice().action, trial.warnings()),
        (Action::FixSetup, vec![WarningCode::NoPrimaryKpi])
    );
}

#[test]
fn an_alternative_in_which_nobody_converts_is_flagged() {
    assert_eq!(
        Trial::of_rates(1000, &[("buy", [40, 0])]).warnings(),
        [WarningCode::NoConversions]
    );
    assert_eq!(Trial::of_rates(1000, &[("buy", [4, 0])]).warnings(), []);
}

#[test]
fn a_winner_and_a_pause_are_in_the_recommendation_itself() {
    let mut trial = Trial::of_rates(1000, &[("buy", [100, 110])]);
    trial.definition().status = Status::Paused;
    assert!(trial.advice().message().starts_with("Resume to find out: "));

    trial.definition().winner = "b".parse().ok();
    let advice = trial.advice();
    assert!(
        advice.message().starts_with(
            "“b” is the winner: that was the team's choice. The results say: Keep “a”"
        )
    );
    assert_eq!(
        (advice.action, advice.next_step),
        (Action::KeepControl, None)
    );
}

#[test]
fn a_kpi_is_not_made_primary_by_being_the_only_one_without_a_role() {
    let beside_latency = |purchases| {
        let mut trial = Trial::of_rates(1000, &[("purchase", purchases), ("slow", [100, 300])]);
        trial.settings("purchase").role = Some(Role::Guardrail);
        trial
    };

    assert_eq!(
        fault(&mut beside_latency([200, 200])),
        Some((WarningCode::NoPrimaryKpi, String::new()))
    );
    let message = "Keep “a”: “b” is worse on the guardrail “purchase” (-50.0%).";
    assert_eq!(
        beside_latency([200, 100]).advice().message(),
        message,
        "whichever is chosen"
    );
}

#[test]
fn a_size_that_is_reached_waits_for_the_windows_that_are_open() {
    for stopping in [Stopping::Fixed, Stopping::Sequential] {
        let mut trial = Trial::of_rates(1000, &[("buy", [40, 50])]);
        trial.definition().stopping = stopping;
        trial.definition().planned_size = Some(2000);
        trial.settings("buy").window_hours = Some(168.0);
        trial.now = noon(10);
        let advice = trial.advice();
        assert_eq!(
            (advice.action, advice.more_participants, advice.more_days),
            (Action::KeepRunning, Some(0), Some(6))
        );
        assert_eq!(trial.report().plan.unwrap().ends_on, Some(day(16)));

        trial.now = noon(17);
        assert_eq!(trial.advice().action, Action::KeepControl);
    }
}

#[test]
fn a_finished_test_of_few_events_keeps_control_and_a_live_one_goes_on() {
    let mut trial = Trial::of_rates(1000, &[("buy", [10, 12])]);
    trial.definition().stopping = Stopping::Fixed;
    assert_eq!(trial.advice().action, Action::KeepRunning);

    trial.experiment.origin = Origin::Import;
    assert_eq!(trial.advice().action, Action::KeepControl);
}

#[test]
fn a_kpi_of_only_excluded_clients_leaves_the_sole_kpi_primary() {
    let mut trial = Trial::of_rates(1000, &[("junk", [1, 0]), ("buy", [100, 200])]);
    assert_eq!(trial.advice().action, Action::FixSetup);

    trial.excluded.insert(0);
    assert_eq!(
        trial.advice().message(),
        "Ship “b”: it is better than control on “buy” (+101.8%)."
    );
}

#[test]
fn a_misspelled_exclusion_is_warned_of_and_blocks_if_it_leaves_nobody() {
    let mut trial = Trial::of_rates(300, &[("buy", [30, 90])]);
    trial.definition().exclude = serde_json::from_str(r#"{"contry": {"not": ["SE"]}}"#).unwrap();
    assert_eq!(trial.warnings(), [WarningCode::UnknownAttribute]);

    trial.excluded.extend(0..600);
    assert_eq!(
        fault(&mut trial),
        Some((WarningCode::EveryoneExcluded, String::new()))
    );
}
