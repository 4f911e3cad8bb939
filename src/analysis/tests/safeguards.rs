//! What must keep a treatment from being shipped, however good it looks.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{Trial, fault, noon, on, versus};
use crate::analysis::Action;
use crate::analysis::warnings::WarningCode;
use crate::facts::manifest::Rank;
use crate::model::definition::{Direction, KpiSettings, Metric, Role, Stopping};
use crate::model::experiment::Origin;
use crate::stats::comparison::Verdict;

#[test]
fn a_silent_or_lopsided_alternative_blocks_until_it_is_confirmed() {
    for (converters, code) in [
        (0, WarningCode::NoConversions),
        (1, WarningCode::LopsidedConversions),
    ] {
        let mut trial = Trial::of_rates(2000, &[("buy", [converters, 200])]);
        assert_eq!(fault(&mut trial), Some((code, "a".into())));
        assert_eq!(versus(&trial.report()).verdict, Verdict::Better);

        trial.settings("buy").tracking_checked = true;
        assert_eq!(
            (trial.advice().action, trial.warnings()),
            (Action::Ship, vec![])
        );
    }
    assert_eq!(
        fault(&mut Trial::of_rates(2000, &[("buy", [11, 200])])),
        None
    );
}

#[test]
fn a_tiny_alternative_without_converters_is_not_called_broken() {
    let mut trial = Trial::new(2);
    trial
        .definition()
        .alternatives
        .iter_mut()
        .zip([99.0, 1.0])
        .for_each(|(arm, weight)| arm.weight = Some(weight));
    for place in 0..1000 {
        let id = trial.expose(u8::from(place >= 990), on(0), None);
        if place < 50 {
            trial.convert(id, "buy", on(0), None);
        }
    }

    assert_eq!(trial.warnings(), []);
}

#[test]
fn a_broken_secondary_kpi_only_warns() {
    let mut trial = Trial::of_rates(2000, &[("buy", [200, 400]), ("click", [0, 200])]);
    trial.settings("buy").role = Some(Role::Primary);

    assert_eq!(
        (trial.advice().action, trial.warnings()),
        (Action::Ship, vec![WarningCode::NoConversions])
    );
}

#[test]
fn conversions_that_stop_in_one_alternative_block() {
    let stopping_after = |last: i64| {
        let mut trial = Trial::of_rates::<2>(2000, &[]);
        for id in (0..400)
            .chain(2000..2400)
            .filter(|&id| id >= 2000 || i64::from(id % 10) <= last)
        {
            trial.convert(id, "buy", on(i64::from(id % 10)), None);
        }
        trial
    };

    assert_eq!(
        fault(&mut stopping_after(7)),
        Some((WarningCode::TrackingStopped, "a".into()))
    );
    assert_eq!(
        fault(&mut stopping_after(8)),
        None,
        "one quiet day may only be a late delivery"
    );
}

#[test]
fn participants_that_stop_in_one_alternative_block_before_the_split_shows_it() {
    let mut trial = Trial::of_rates(2000, &[("buy", [200, 400])]);
    for place in 0..40 {
        trial.expose(1, on(10 + place % 2), None);
    }

    assert_eq!(
        fault(&mut trial),
        Some((WarningCode::TrackingStopped, "a".into()))
    );
}

#[test]
fn a_stray_value_does_not_quietly_turn_a_rate_into_a_value() {
    let mut trial = Trial::of_rates(1000, &[("buy", [100, 200])]);
    for id in [0, 1000] {
        trial.convert(id, "buy", on(0), Some(5.0));
    }
    assert_eq!(
        fault(&mut trial),
        Some((WarningCode::FewValues, String::new()))
    );

    trial.settings("buy").metric = Some(Metric::Rate);
    assert_eq!(trial.advice().action, Action::Ship);
}

#[test]
fn a_silent_guardrail_with_a_margin_is_a_fault_and_not_a_reason_to_wait() {
    let mut trial = Trial::of_rates(400, &[("buy", [40, 120])]);
    trial.guard("refund").margin = Some(0.1);

    assert_eq!(trial.advice().action, Action::FixSetup);
}

#[test]
fn nothing_ships_on_an_alternative_without_converters_where_many_were_likely() {
    let mut trial = Trial::new(2);
    trial.experiment.origin = Origin::Import;
    trial.definition().stopping = Stopping::Fixed;
    trial.definition().alternatives[0].weight = Some(1.0);
    trial.definition().alternatives[1].weight = Some(9.0);
    for place in 0..10_000 {
        let id = trial.expose(u8::from(place >= 1000), on(0), None);
        if place >= 10_000 - 85 {
            trial.convert(id, "buy", on(0), None);
        }
    }
    assert_eq!(
        fault(&mut trial),
        Some((WarningCode::LopsidedConversions, "a".into()))
    );

    trial.settings("buy").tracking_checked = true;
    assert_eq!(trial.advice().action, Action::Ship);
}

/// 300 of 1,000 buy in each alternative, and so many of those purchases are dated the day before the exposure.
fn dated_early(early: [u32; 2], rank: Rank) -> Trial {
    let mut trial = Trial::of_rates::<2>(1000, &[]);
    trial.rank = rank;
    for (arm, early) in (0..).zip(early) {
        for place in 0..300 {
            let day = i64::from(place % 10) - i64::from(place < early);
            trial.convert(1000 * arm + place, "buy", on(day), None);
        }
    }
    trial
}

#[test]
fn conversions_from_before_the_exposure_block_where_one_alternative_has_most_of_them() {
    for rank in [Rank::LIVE, Rank(1)] {
        let blocked = Some((WarningCode::ConversionsBeforeExposure, "a".into()));
        assert_eq!(fault(&mut dated_early([150, 0], rank)), blocked);
        assert_eq!(dated_early([150, 135], rank).warnings(), []);
        assert_eq!(dated_early([4, 0], rank).warnings(), []);
    }
}

/// Each alternative's converters out of 600, and the KPI's settings.
fn kpis() -> impl Strategy<Value = ([u32; 2], KpiSettings)> {
    let converters = || prop_oneof![Just(0), 0..5u32, 0..60u32, 50..400u32];
    let role = prop::sample::select(vec![
        None,
        Some(Role::Primary),
        Some(Role::Guardrail),
        Some(Role::Guardrail),
        Some(Role::Secondary),
    ]);
    let alike = (20..300u32, 0..12u32).prop_map(|(count, more)| [count, count + more]);
    (
        prop_oneof![[converters(), converters()], alike],
        role,
        any::<bool>(),
    )
        .prop_map(|(converters, role, lower)| {
            let direction = if lower {
                Direction::Lower
            } else {
                Direction::Higher
            };
            (
                converters,
                KpiSettings {
                    role,
                    direction,
                    ..KpiSettings::default()
                },
            )
        })
}

/// How many standard deviations the first count lies above the second, if both came by the toss of a coin.
fn excess(count: u32, other: u32) -> f64 {
    (f64::from(count) - f64::from(other)) / f64::from(count + other).max(1.0).sqrt()
}

#[test]
fn nothing_ships_beside_a_harmed_or_silent_guardrail_a_silent_alternative_or_an_uneven_split() {
    let config = ProptestConfig {
        cases: 400,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    };
    let stopping = prop::sample::select(vec![
        Stopping::Sequential,
        Stopping::Planned,
        Stopping::Fixed,
    ]);
    let extra = prop_oneof![3 => Just(0), 1 => 0..400u32];
    let shipped = std::cell::Cell::new(0);
    proptest!(config, |(bought in prop_oneof![0..100u32, 0..3u32], others in prop::collection::vec(kpis(), 0..3), stopping in stopping, extra in extra)| {
        let goal = ([bought, 200], KpiSettings { role: Some(Role::Primary), ..KpiSettings::default() });
        let kpis: Vec<_> = [goal].into_iter().chain(others).zip(["k0", "k1", "k2"]).collect();
        let mut trial = Trial::of_rates(600, &kpis.iter().map(|((converters, _), name)| (*name, *converters)).collect::<Vec<_>>());
        for ((_, settings), name) in kpis.iter() { trial.settings(name).clone_from(settings); }
        for place in 0..extra { trial.expose(0, on(i64::from(place % 10)), None); }
        trial.definition().stopping = stopping;
        trial.definition().planned_size = Some(u64::from(1200 + extra));
        trial.now = noon(20);

        if trial.advice().action == Action::Ship {
            shipped.set(shipped.get() + 1);
            prop_assert!(excess(600 + extra, 600) < 3.3, "an uneven split");
            for (([a, b], settings), _) in kpis {
                let is_guardrail = settings.role == Some(Role::Guardrail);
                let [a_scaled, b] = [a * 600 / (600 + extra), b];
                let harm = if settings.direction == Direction::Lower { excess(b, a_scaled + 1) } else { excess(a_scaled, b) };
                prop_assert!(!is_guardrail || a + b > 0, "a silent guardrail");
                prop_assert!(!is_guardrail || harm < 2.3, "a harmed guardrail");
                let decides = is_guardrail || settings.role == Some(Role::Primary);
                prop_assert!(!decides || a.min(b) > 0 || a.max(b) < 25, "a silent alternative");
            }
        }
    });
    assert!(
        shipped.get() > 40,
        "only {} cases shipped, so little was tested",
        shipped.get()
    );
}
