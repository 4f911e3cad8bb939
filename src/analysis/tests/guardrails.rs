//! Guardrails and margins.

use super::{Trial, on, versus};
use crate::analysis::Action;
use crate::model::definition::Direction;
use crate::stats::comparison::Verdict;
use crate::view::wording::recommendation as wording;

#[test]
fn a_guardrail_that_only_looks_harmed_holds_a_win_back_until_the_end() {
    // Fisher's one-sided p-value is 0.046.
    let mut trial = Trial::of_rates(1000, &[("buy", [200, 300]), ("cancel", [3, 10])]);
    trial.guard("cancel");
    let grounds = "“b” is better than control on “buy” (+50.0%), but looks worse on the guardrail “cancel” (+233.3%).";
    assert_eq!(trial.advice().action, Action::KeepRunning);
    assert!(wording::grounds(&trial.advice().reasoning).starts_with(grounds));

    trial.definition().planned_size = Some(2000);
    assert_eq!(
        (
            trial.advice().action,
            &*wording::grounds(&trial.advice().reasoning)
        ),
        (Action::KeepControl, grounds)
    );
}

#[test]
fn a_guardrail_of_values_is_harmed_by_more_events_under_the_gate_and_by_any_shift_without_variance()
{
    let mut trial = Trial::of_rates(1000, &[("buy", [200, 300])]);
    (0..2).chain(1000..1020).for_each(|id| {
        trial.convert(
            id,
            "refund",
            on(9),
            Some(if id == 1000 { 900.0 } else { 5.0 }),
        )
    });
    trial.guard("refund");
    assert_eq!(trial.advice().action, Action::KeepRunning);

    let mut trial = Trial::of_rates(1000, &[("buy", [200, 300])]);
    for id in 0..2000 {
        trial.convert(id, "cost", on(9), Some(f64::from(1 + id / 1000)));
    }
    trial.guard("cost");
    assert_eq!(trial.advice().action, Action::KeepRunning);
}

#[test]
fn shipping_names_the_harm_that_a_guardrail_still_allows() {
    let mut trial = Trial::of_rates(
        1000,
        &[
            ("buy", [200, 300]),
            ("refund", [100, 100]),
            ("crash", [0, 1]),
        ],
    );
    trial.guard("refund");
    trial.guard("crash");

    let report = trial.report();
    let [_, worst] = report.kpis[1].alternatives[1]
        .rate
        .versus_control
        .as_ref()
        .unwrap()
        .sequential
        .lift_interval
        .unwrap();
    let message = trial.advice().message();
    assert!(message.starts_with("Ship “b”"), "{message}");
    assert!(
        message.contains(&format!(
            "“refund” may still be up to {:.1}% worse.",
            worst * 100.0
        )),
        "{message}"
    );
    assert!(
        message.contains("“crash” may still be up to")
            && message.ends_with("percentage points worse."),
        "{message}"
    );
}

#[test]
fn a_margin_ships_what_is_worse_but_acceptably_so() {
    let mut trial = Trial::of_rates(10_000, &[("buy", [5000, 4700])]);
    assert_eq!(
        (
            versus(&trial.report()).verdict,
            versus(&trial.report()).non_inferior
        ),
        (Verdict::Worse, None)
    );

    // The lift lies between about -10% and -2%.
    for (margin, non_inferior, action) in [
        (0.15, true, Action::Ship),
        (0.06, false, Action::KeepRunning),
        (0.005, false, Action::KeepControl),
    ] {
        trial.settings("buy").margin = Some(margin);
        assert_eq!(
            (versus(&trial.report()).non_inferior, trial.advice().action),
            (Some(non_inferior), action)
        );
    }
}

#[test]
fn a_guardrail_with_a_margin_must_be_shown_to_be_within_it() {
    let mut trial = Trial::of_rates(2000, &[("buy", [200, 400]), ("refund", [400, 400])]);
    trial.guard("refund").margin = Some(0.05);
    let advice = trial.advice();
    assert_eq!(advice.action, Action::KeepRunning);
    assert!(
        advice
            .message()
            .contains("Ruling out a harm of 5.0% takes about"),
        "{}",
        advice.message()
    );

    trial.guard("refund").margin = Some(0.3);
    assert_eq!(trial.advice().action, Action::Ship);
}

#[test]
fn a_margin_is_settled_where_the_lift_has_only_one_limit() {
    // Control's few events leave the lift without an upper limit, both over the gate and under it.
    for refunds in [[4, 70], [0, 70], [3, 40], [0, 40]] {
        let mut trial = Trial::of_rates(1000, &[("buy", [200, 300]), ("refund", refunds)]);
        trial.guard("refund").margin = Some(0.1);
        trial.settings("refund").tracking_checked = true;
        assert_eq!(trial.advice().action, Action::KeepControl, "{refunds:?}");

        trial.settings("refund").direction = Direction::Higher;
        assert_eq!(trial.advice().action, Action::Ship, "{refunds:?}");
    }
}
