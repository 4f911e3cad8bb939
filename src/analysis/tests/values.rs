//! Values and covariates that would give a confident wrong answer.

use super::{Trial, assert_near, fault, noon, on, versus};
use crate::analysis::Action;
use crate::analysis::warnings::WarningCode;
use crate::facts::manifest::Rank;
use crate::model::definition::{Direction, Metric, Role};
use crate::model::fact::{Conversion, EventHash, Fact};
use crate::stats::comparison::Verdict;

/// 500 in each alternative, who spend about what they did before, or a tenth less in b. `sent` turns an
/// alternative and a past spend into the covariate.
fn spending_less(sent: impl Fn(u8, f64) -> Option<f64>) -> Trial {
    let mut trial = Trial::new(2);
    for place in 0..500 {
        let before = f64::from(30 + place % 41);
        let noise = f64::from(place % 7);
        trial.buyer(0, sent(0, before), &[before + noise]);
        trial.buyer(1, sent(1, before), &[0.9 * (before + noise)]);
    }
    trial
}

#[test]
fn a_covariate_from_one_alternative_only_is_not_adjusted_by() {
    let mut trial = spending_less(|arm, before| (arm == 0).then_some(before));

    let report = trial.report();
    let warning = &report.warnings[0];
    assert_eq!(
        (warning.code, warning.alternative.as_deref()),
        (WarningCode::MissingCovariate, Some("b"))
    );
    assert_eq!((report.kpis[0].cuped, versus(&report).cuped), (false, None));
    assert_eq!(
        trial.advice().message(),
        "Keep “a”: “b” is worse on “spend” (-10.0%)."
    );
    assert_near(trial.timeline().alternatives[1][0].lift, -0.1);
    assert!(
        !trial.among(&(0..6).collect()).kpis[0].cuped,
        "a segment is too small to tell by itself"
    );
}

#[test]
fn a_covariate_that_differs_between_the_alternatives_blocks_until_it_is_confirmed() {
    let mut trial = spending_less(|arm, before| Some(if arm == 0 { before } else { 0.8 * before }));
    assert_eq!(
        fault(&mut trial),
        Some((WarningCode::UnbalancedCovariate, "b".into()))
    );

    trial.settings("spend").tracking_checked = true;
    assert_eq!(
        (trial.advice().action, trial.report().kpis[0].cuped),
        (Action::KeepControl, false)
    );

    let mut balanced = spending_less(|_, before| Some(before));
    assert_eq!(
        (balanced.warnings(), balanced.report().kpis[0].cuped),
        (vec![], true)
    );
}

/// Gives each alternative's first participants so many orders of each value, one each.
fn add_orders(trial: &mut Trial, kpi: &str, orders: [&[(u32, Option<f64>)]; 2]) {
    for (arm, orders) in (0..).zip(orders) {
        let values = orders
            .iter()
            .flat_map(|&(count, value)| (0..count).map(move |_| value));
        for (id, value) in (arm * trial.clients / 2..).zip(values) {
            trial.convert(id, kpi, on(9), value);
        }
    }
}

fn of_orders(size: u32, orders: [&[(u32, Option<f64>)]; 2]) -> Trial {
    let mut trial = Trial::of_rates::<2>(size, &[]);
    add_orders(&mut trial, "spend", orders);
    trial
}

#[test]
fn values_that_one_alternative_all_but_lacks_block_and_name_it() {
    let paid = [(200, Some(50.0))];
    for lacking in [
        &[(1, Some(50.0)), (199, None)][..],
        &[(200, Some(0.0))],
        &[(3, Some(50.0)), (197, Some(0.0))],
        &[(80, Some(50.0)), (120, None)],
    ] {
        let mut trial = of_orders(2000, [lacking, &paid]);
        assert_eq!(
            fault(&mut trial),
            Some((WarningCode::NoValues, "a".into())),
            "{lacking:?}"
        );
        trial.settings("spend").metric = Some(Metric::Value);
        assert_eq!(
            fault(&mut trial),
            Some((WarningCode::NoValues, "a".into())),
            "{lacking:?}"
        );
    }
}

#[test]
fn a_real_shift_in_the_share_of_free_orders_ships() {
    for free in [Some(0.0), None] {
        let mut trial = of_orders(
            2000,
            [
                &[(100, Some(50.0)), (150, free)],
                &[(200, Some(50.0)), (50, free)],
            ],
        );
        assert_eq!(
            (trial.advice().action, trial.warnings()),
            (Action::Ship, vec![])
        );
    }
    let mut trial = of_orders(
        2000,
        [&[(40, Some(50.0)), (160, Some(0.0))], &[(200, Some(50.0))]],
    );
    assert_eq!(
        (trial.advice().action, trial.warnings()),
        (Action::Ship, vec![])
    );
}

/// A clear win on `buy`, beside a guardrail of these orders.
fn guarded(orders: [&[(u32, Option<f64>)]; 2]) -> Trial {
    let mut trial = Trial::of_rates(2000, &[("buy", [200, 300])]);
    add_orders(&mut trial, "revenue", orders);
    trial.guard("revenue").direction = Direction::Higher;
    trial
}

#[test]
fn outliers_that_hide_a_harmed_guardrail_hold_the_win_back() {
    let usual = [(200, Some(50.0))];
    let mut trial = guarded([&usual, &[(200, Some(25.0)), (1, Some(50_000.0))]]);
    let objection = "but looks worse on the guardrail “revenue” (-50.0%) without 1 outlier.";
    assert_eq!(
        (trial.advice().action, trial.warnings()),
        (Action::KeepRunning, vec![WarningCode::Outlier])
    );
    assert!(
        trial.advice().message().contains(objection),
        "{}",
        trial.advice().message()
    );
    trial.definition().planned_size = Some(4000);
    assert_eq!(trial.advice().action, Action::KeepControl);

    for outliers in [(1, Some(3000.0)), (3, Some(50_000.0))] {
        let mut trial = guarded([&usual, &[(200, Some(25.0)), outliers]]);
        assert_eq!(
            (trial.advice().action, trial.warnings()),
            (Action::KeepRunning, vec![WarningCode::Outlier])
        );
    }
    let mut trial = guarded([
        &[(100, Some(50.0)), (1, Some(50_000.0))],
        &[(100, Some(150.0))],
    ]);
    trial.settings("revenue").direction = Direction::Lower;
    assert_eq!(
        trial.advice().action,
        Action::KeepRunning,
        "control's outlier hides it as well"
    );
}

#[test]
fn an_outlier_that_hides_a_loss_on_a_second_primary_kpi_holds_the_win_back() {
    let mut trial = guarded([
        &[(200, Some(50.0))],
        &[(200, Some(25.0)), (1, Some(50_000.0))],
    ]);
    trial.settings("revenue").role = Some(Role::Primary);

    assert_eq!(trial.advice().action, Action::KeepRunning);
}

#[test]
fn a_second_primary_kpi_with_too_few_values_for_a_test_holds_the_win_back_if_it_looks_harmed() {
    for (orders, action) in [(5, Action::KeepRunning), (17, Action::Ship)] {
        let mut trial = guarded([&[(20, Some(50.0))], &[(orders, Some(50.0))]]);
        trial.settings("revenue").role = Some(Role::Primary);

        assert_eq!(trial.advice().action, action);
    }
}

#[test]
fn an_outlier_in_a_healthy_guardrail_lets_the_win_ship_and_no_loss_is_put_above_everything() {
    let advice = guarded([
        &[(200, Some(50.0))],
        &[(200, Some(50.0)), (1, Some(50_000.0))],
    ])
    .advice();

    assert_eq!(advice.action, Action::Ship);
    assert!(
        advice
            .message()
            .ends_with("“revenue” has too little data to rule out any harm.")
    );
}

#[test]
fn one_participant_who_flips_the_sign_is_named() {
    let huge = (1, Some(50_000.0));
    for (size, control, treatment, lifts) in [
        (
            10_000,
            (4000, Some(50.0)),
            (3600, Some(50.0)),
            "-10.0% instead of +15.0%",
        ),
        (
            1000,
            (24, Some(50.0)),
            (22, Some(30.0)),
            "-44.9% instead of +4121.7%",
        ),
    ] {
        let report = of_orders(size, [&[control], &[treatment, huge]]).report();
        let warning = &report.warnings[0];
        assert_eq!(
            (warning.code, warning.alternative.as_deref()),
            (WarningCode::Outlier, Some("b"))
        );
        assert!(warning.message().contains(lifts), "{}", warning.message());
        assert_eq!(versus(&report).verdict, Verdict::Undecided);
    }
}

#[test]
fn an_ordinary_order_that_tips_an_even_result_is_no_outlier() {
    let mut trial = of_orders(
        2000,
        [&[(200, Some(50.0))], &[(199, Some(50.0)), (1, Some(400.0))]],
    );

    assert_eq!(trial.warnings(), []);
}

#[test]
fn a_largest_value_leaves_out_a_huge_covariate_too() {
    let mut trial = spending_less(|_, before| Some(before));
    trial.buyer(0, Some(1e15), &[3.0]);
    let variance_removed = |trial: &mut Trial| {
        versus(&trial.report())
            .cuped
            .unwrap()
            .variance_removed
            .unwrap()
    };
    assert!(variance_removed(&mut trial) < 0.1);

    trial.settings("spend").max_value = Some(1000.0);
    assert!(variance_removed(&mut trial) > 0.9);
}

/// One order that a page sent on the first day with a value of 50, and a trusted caller again five days later.
fn repeated(value: Option<f64>) -> Trial {
    let mut trial = Trial::new(2);
    let id = trial.expose(0, on(0), None);
    let kpi = trial
        .experiment
        .observed
        .add_conversion(&"spend".parse().unwrap(), Metric::Value)
        .unwrap();
    let event = Some(EventHash::new(
        &"spend".parse().unwrap(),
        &"order".parse().unwrap(),
    ));
    let first = Conversion {
        id,
        kpi,
        moment: on(0),
        clocked: true,
        public: true,
        repeat: false,
        value: Some(50.0),
        event,
    };
    let repeat = Conversion {
        moment: on(5),
        public: false,
        repeat: true,
        value,
        ..first
    };
    for conversion in [first, repeat] {
        trial.ledger.add(&Fact::Conversion(conversion), Rank::LIVE);
    }
    trial
}

fn converters_and_sum(trial: &mut Trial) -> (u64, Option<f64>) {
    let control = &trial.report().kpis[0].alternatives[0];
    (
        control.converters,
        control.magnitudes.map(|magnitudes| magnitudes.sum),
    )
}

#[test]
fn a_trusted_repeat_counts_from_when_the_conversion_first_came() {
    let mut after_the_window = repeated(Some(40.0));
    after_the_window.settings("spend").window_hours = Some(24.0);
    assert_eq!(converters_and_sum(&mut after_the_window), (1, Some(40.0)));

    let mut after_the_winner = repeated(Some(40.0));
    after_the_winner.experiment.decision.at = Some(noon(2));
    assert_eq!(converters_and_sum(&mut after_the_winner), (1, Some(40.0)));
}

#[test]
fn a_trusted_repeat_without_a_value_keeps_the_public_one_if_the_kpi_takes_it() {
    let mut trial = repeated(None);
    assert_eq!(converters_and_sum(&mut trial), (1, Some(50.0)));

    trial.settings("spend").trusted_only = true;
    assert_eq!(
        (
            converters_and_sum(&mut trial),
            trial.report().kpis[0].metric
        ),
        ((1, None), Metric::Rate)
    );
    trial.settings("spend").trusted_only = false;
    trial.settings("spend").max_value = Some(10.0);
    assert_eq!(converters_and_sum(&mut trial), (1, None));
}
