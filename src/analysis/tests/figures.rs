use super::{Trial, assert_near, day, on, versus};
use crate::analysis::{Cap, Periods};
use crate::model::definition::{Direction, Metric, Role};
use crate::model::slice::{DayRange, Slice};
use crate::model::time::{Granularity, Moment};
use crate::stats::comparison::{Reason, Verdict};

#[test]
fn a_window_includes_its_first_second_and_not_its_end() {
    let at = |second: u32| Moment::from_parts(Some(day(0)), Some(1_772_409_600 + second));
    let mut trial = Trial::new(2);
    trial.settings("spend").window_hours = Some(1.0);
    let id = trial.expose(0, at(100), None);
    for (second, value) in [(99, 1.0), (100, 2.0), (3699, 4.0), (3700, 8.0)] {
        trial.convert(id, "spend", at(second), Some(value));
    }
    trial.convert(id, "spend", Moment::UNDATED, Some(16.0));
    let late = trial.expose(0, at(100), None);
    trial.convert(late, "spend", at(9000), Some(32.0));

    let control = &trial.report().kpis[0].alternatives[0];
    assert_eq!(
        (control.converters, control.magnitudes.unwrap().sum),
        (1, 22.0)
    );
}

#[test]
fn a_cap_limits_each_participants_total_and_leaves_the_magnitudes() {
    let mut trial = Trial::new(2);
    trial.settings("spend").cap = Some(0.5);
    for (arm, purchases) in [
        (0, &[10.0][..]),
        (0, &[-4.0]),
        (1, &[20.0]),
        (1, &[15.0, 15.0]),
        (1, &[900.0]),
        (1, &[]),
    ] {
        trial.buyer(arm, None, purchases);
    }

    let kpi = &trial.report().kpis[0];
    assert_eq!(
        kpi.cap,
        Some(Cap {
            quantile: 0.5,
            value: Some(20.0),
            capped: 2
        })
    );
    assert_near(kpi.alternatives[1].deciding(Metric::Value).estimate, 15.0);
    assert_eq!(kpi.alternatives[1].magnitudes.unwrap().sum, 950.0);
}

#[test]
fn value_per_conversion_takes_its_variance_from_participants() {
    let mut trial = Trial::new(2);
    for purchases in [&[10.0, 20.0][..], &[30.0], &[], &[]] {
        trial.buyer(0, None, purchases);
    }

    let report = trial.report();
    let ratio = report.kpis[0].alternatives[0]
        .value_per_conversion
        .as_ref()
        .unwrap();
    assert_near(ratio.estimate, 20.0);
    // Residuals of -10, 10, 0 and 0, over 0.75 orders a participant.
    assert_near(ratio.stddev, (200.0_f64 / 3.0).sqrt() / 0.75);
}

#[test]
fn cuped_removes_a_head_start() {
    let mut trial = Trial::new(2);
    for place in 0..200 {
        let before = f64::from(place / 2);
        let noise = f64::from(place % 2);
        trial.buyer(0, Some(before), &[before + noise]);
        trial.buyer(1, Some(before + 5.0), &[before + 5.0 + noise]);
    }

    let report = trial.report();
    assert!(report.kpis[0].cuped);
    assert_near(versus(&report).cuped.map(|cuped| cuped.theta), 1.0);
    assert_near(versus(&report).difference, 0.0);
    // Each arm's variance falls from (100² - 1)/12 + 0.25 to 0.25.
    assert_near(
        versus(&report).cuped.unwrap().variance_removed,
        1.0 - 0.25 / 833.5,
    );
}

#[test]
fn one_price_in_both_alternatives_is_not_a_difference() {
    let mut trial = Trial::new(2);
    for place in 0..700 {
        trial.buyer(u8::from(place % 7 < 3), Some(0.1), &[9.99]);
    }
    trial
        .definition()
        .alternatives
        .iter_mut()
        .zip([4.0, 3.0])
        .for_each(|(arm, weight)| arm.weight = Some(weight));

    let report = trial.report();
    assert_eq!(
        (versus(&report).reason_code, versus(&report).fixed.p_value),
        (Reason::NoVariance, None)
    );
    assert_eq!(report.kpis[0].alternatives[1].histogram.len(), 1);
}

#[test]
fn a_histogram_has_round_bins_and_an_outlier_stretches_only_the_last() {
    let mut trial = Trial::new(2);
    for place in 0..1000 {
        trial.buyer(0, None, &[f64::from(place % 100)]);
    }
    trial.buyer(1, None, &[500.0]);

    let arms = &trial.report().kpis[0].alternatives;
    let bins = |arm: usize| {
        arms[arm]
            .histogram
            .iter()
            .map(|bin| (bin.low, bin.high, bin.count))
    };
    assert_eq!(
        bins(0).take(2).collect::<Vec<_>>(),
        [(0.0, 10.0, 100), (10.0, 20.0, 100)]
    );
    assert_eq!(bins(1).next_back(), Some((140.0, 500.0, 1)));
}

#[test]
fn a_series_counts_each_event_in_its_own_period() {
    let mut trial = Trial::new(2);
    let id = trial.expose(0, on(6), None);
    trial.convert(id, "spend", on(14), Some(5.0));
    trial.convert(id, "spend", on(7), Some(3.0));

    let report = trial.sliced(&Slice::default(), Granularity::Week);
    let series = report.kpis[0].alternatives[0].series.iter();
    let rows: Vec<_> = series
        .map(|row| {
            (
                &*row.period,
                row.participants,
                row.converters,
                row.magnitudes.map(|of| of.sum),
            )
        })
        .collect();
    assert_eq!(
        rows,
        [
            ("2026-W10", 1, 0, None),
            ("2026-W11", 0, 1, Some(3.0)),
            ("2026-W12", 0, 0, Some(5.0))
        ]
    );
    assert_eq!(report.alternatives[1].series[0].participants, 0);
}

#[test]
fn a_timeline_shows_each_day_what_was_known_then() {
    let mut trial = Trial::new(2);
    let [a, b] = [0, 1].map(|arm| trial.expose(arm, on(0), None));
    trial.convert(a, "spend", on(0), Some(10.0));
    trial.expose(0, on(1), None);
    trial.convert(b, "spend", on(1), Some(4.0));
    trial.convert(b, "spend", on(3), Some(6.0));

    let timeline = trial.timeline();
    let points: Vec<_> = timeline.alternatives[1]
        .iter()
        .map(|point| (point.estimate, point.lift))
        .collect();
    assert_eq!(timeline.days, [0, 1, 3].map(day));
    assert_eq!(
        points,
        [(0.0, -1.0), (4.0, -0.2), (10.0, 1.0)].map(|(mean, lift)| (Some(mean), Some(lift)))
    );
}

#[test]
fn a_range_of_days_has_its_own_denominators_and_recommends_nothing() {
    let days = DayRange::new(Some(day(0)), Some(day(1))).unwrap();
    let report = Trial::of_rates(100, &[("buy", [11, 30])]).sliced(
        &Slice {
            days,
            ..Slice::default()
        },
        Granularity::Day,
    );

    let counts: Vec<_> = report.kpis[0]
        .alternatives
        .iter()
        .map(|arm| (arm.converters, arm.participants))
        .collect();
    assert_eq!(counts, [(3, 20), (6, 20)]);
    assert_eq!((report.exploratory, report.recommendation), (true, None));
}

#[test]
fn asking_for_one_kpi_changes_neither_its_role_nor_its_figures() {
    let mut trial = Trial::of_rates(
        1000,
        &[("cart", [100, 150]), ("buy", [50, 80]), ("rate", [30, 30])],
    );
    trial.settings("buy").role = Some(Role::Primary);
    trial.settings("rate").role = Some(Role::Primary);

    let only = Slice {
        kpis: vec!["cart".parse().unwrap()],
        ..Slice::default()
    };
    let whole = trial.report();
    let filtered = trial.sliced(&only, Granularity::Day);
    assert_eq!(
        (whole.kpis[0].role, filtered.comparisons),
        (Role::Secondary, 2)
    );
    assert_eq!(filtered.kpis, whole.kpis[..1]);
}

#[test]
fn a_kpi_without_a_role_is_secondary_among_several_and_one_with_only_settings_comes_last() {
    let mut trial = Trial::of_rates(10, &[("refund", [1, 1]), ("buy", [1, 1]), ("cart", [1, 1])]);
    trial.settings("refund").role = Some(Role::Guardrail);
    trial.settings("cart").role = Some(Role::Secondary);
    trial.settings("absent").role = Some(Role::Secondary);

    let report = trial.report();
    let roles: Vec<_> = report
        .kpis
        .iter()
        .map(|kpi| (&*kpi.name, kpi.role))
        .collect();
    let expected = [
        ("refund", Role::Guardrail),
        ("buy", Role::Secondary),
        ("cart", Role::Secondary),
        ("absent", Role::Secondary),
    ];
    assert_eq!(roles, expected);
}

#[test]
fn a_plan_tunes_each_comparison_to_its_two_alternatives_share() {
    let mut trial = Trial::of_rates(2500, &[("buy", [250, 330, 250, 250])]);
    let unplanned = versus(&trial.report()).sequential;
    trial.definition().planned_size = Some(10_000);

    // Half of 10,000 is the default tuning.
    assert_eq!(versus(&trial.report()).sequential, unplanned);
    trial.definition().planned_size = Some(5000);
    assert_ne!(versus(&trial.report()).sequential, unplanned);
}

#[test]
fn where_lower_is_better_a_smaller_value_leads() {
    let mut trial = Trial::new(2);
    trial.settings("spend").direction = Direction::Lower;
    for place in 0..400 {
        trial.buyer(
            (place % 2) as u8,
            None,
            &[f64::from(place % 20 - place % 2 * 6)],
        );
    }

    let report = trial.report();
    let value = report.kpis[0].alternatives[1].deciding(Metric::Value);
    assert_near(versus(&report).difference, -5.0);
    assert_eq!(versus(&report).verdict, Verdict::Better);
    assert!(value.chance_best > Some(0.999) && versus(&report).chance_to_beat > Some(0.999));
    assert!(
        (report.kpis[0].alternatives[0]
            .deciding(Metric::Value)
            .expected_loss
            .unwrap()
            - 5.0)
            .abs()
            < 1e-4
    );
}

#[test]
fn a_kpi_is_judged_on_value_once_any_conversion_that_counts_has_one() {
    let mut trial = Trial::of_rates(10, &[("spend", [1, 1])]);
    assert_eq!(trial.report().kpis[0].metric, Metric::Rate);
    trial.convert(0, "spend", on(0), Some(500.0));
    assert_eq!(trial.report().kpis[0].metric, Metric::Value);
    trial.settings("spend").max_value = Some(100.0);
    assert_eq!(trial.report().kpis[0].metric, Metric::Rate);
}

#[test]
fn a_largest_value_leaves_out_conversions_of_either_sign_and_counts_them() {
    let mut trial = Trial::new(2);
    trial.buyer(0, None, &[1e15, 100.0, -1e15, -30.0]);
    trial.settings("spend").max_value = Some(100.0);

    let kpi = &trial.report().kpis[0];
    assert_eq!(
        (
            kpi.alternatives[0].magnitudes.unwrap().sum,
            kpi.left_out.over_max_value
        ),
        (70.0, 2)
    );
}

#[test]
fn an_excluded_participant_is_out_of_every_figure_and_counted() {
    let mut trial = Trial::of_rates(10, &[("buy", [2, 2])]);
    trial.excluded.extend([0, 19, 500]);

    let report = trial.report();
    let counts: Vec<_> = report.kpis[0]
        .alternatives
        .iter()
        .map(|arm| (arm.converters, arm.participants))
        .collect();
    assert_eq!((counts, report.excluded), (vec![(1, 9), (2, 9)], 2));
    assert_eq!(trial.among(&(0..5).collect()).excluded, 1);
}

#[test]
fn series_that_would_be_huge_get_longer_periods_unless_these_were_named() {
    let mut trial = Trial::new(26);
    for number in 0..1900 {
        let id = trial.expose((number % 26) as u8, on(number), None);
        trial.convert(id, &format!("k{}", number % 10), on(number), None);
    }

    let slice = Slice::default();
    let study = trial.study(&slice);
    assert_eq!(
        study.report(None, Periods::asked(None)).unwrap().period,
        Granularity::Week
    );
    assert_eq!(
        study
            .report(None, Periods::asked(Some(Granularity::Day)))
            .unwrap_err()
            .parameter,
        "period"
    );
}
