//! Tracking that fails for a time, and healthy experiments that resemble it.

use super::{Trial, fault, noon, on};
use crate::analysis::Action;
use crate::analysis::warnings::WarningCode;
use crate::model::definition::Stopping;

/// 200 join each alternative on each of five days, and no more come. `delay` gives the days that each of an
/// alternative's buyers takes, and `None` for one whose purchase is lost.
fn after_enrolment(buyers: [u32; 2], delay: impl Fn(u8, u32) -> Option<i64>) -> Trial {
    let mut trial = Trial::new(2);
    for (arm, buyers) in (0..).zip(buyers) {
        for place in 0..1000 {
            let exposure = i64::from(place % 5);
            let id = trial.expose(arm, on(exposure), None);
            if let Some(delay) = delay(arm, place).filter(|_| place < buyers) {
                trial.convert(id, "buy", on(exposure + delay), None);
            }
        }
    }
    trial
}

#[test]
fn an_alternative_that_converts_sooner_has_not_stopped_once_nobody_new_comes() {
    let spread = |place: u32| i64::from(place / 5 % 6);
    for buyers in [[150, 220], [150, 90]] {
        let mut trial = after_enrolment(buyers, |arm, place| {
            Some(if arm == 0 { spread(place) } else { 0 })
        });
        assert_eq!(trial.warnings(), [], "{buyers:?}");
    }
    let mut shorter_trial =
        after_enrolment([150, 150], |arm, _| Some(if arm == 0 { 7 } else { 3 }));
    assert_eq!(shorter_trial.warnings(), []);
}

#[test]
fn conversions_that_are_lost_are_still_found_after_enrolment_or_behind_a_lead() {
    let stopped = Some((WarningCode::TrackingStopped, "b".into()));
    let mut at_the_same_pace = after_enrolment([300, 300], |arm, place| {
        let delay = i64::from(place / 5 % 6);
        (arm == 0 || i64::from(place % 5) + delay <= 4).then_some(delay)
    });
    assert_eq!(fault(&mut at_the_same_pace), stopped);

    let mut far_ahead = after_enrolment([150, 600], |arm, place| {
        (arm == 0 || place % 5 <= 2).then_some(0)
    });
    assert_eq!(fault(&mut far_ahead), stopped);
}

#[test]
fn later_orders_that_only_the_treatment_brings_are_a_win_and_not_a_stop_in_control() {
    for days_later in [3, 7] {
        let mut trial = after_enrolment([150, 250], |_, place| {
            Some(if place < 150 { 0 } else { days_later })
        });
        trial.now = noon(20);
        assert_eq!(
            (trial.warnings(), trial.advice().action),
            (vec![], Action::Ship),
            "{days_later}"
        );
    }
}

#[test]
fn a_stop_at_the_end_of_enrolment_is_found_by_the_alternatives_own_delays() {
    for delay in [|place| place / 10 % 4, |_| 3] {
        let mut trial = Trial::of_rates::<2>(2000, &[]);
        for id in (0..800).chain(2000..2800) {
            let day = id % 10 + delay(id);
            if id >= 2000 || day <= 9 {
                trial.convert(id, "buy", on(day.into()), None);
            }
        }
        assert_eq!(
            fault(&mut trial),
            Some((WarningCode::TrackingStopped, "a".into()))
        );
    }
}

#[test]
fn an_outage_in_one_alternative_blocks_after_it_has_ended() {
    let losing = |lost: &[u32]| {
        let mut trial = Trial::of_rates::<2>(1000, &[]);
        for id in (0..300).chain(1000..1300) {
            if id >= 1000 || !lost.contains(&(id % 10)) {
                trial.convert(id, "buy", on((id % 10).into()), None);
            }
        }
        trial
    };
    for lost in [&[0, 1, 2, 3, 4][..], &[4, 5]] {
        assert_eq!(
            fault(&mut losing(lost)),
            Some((WarningCode::TrackingStopped, "a".into()))
        );
    }
    assert!(
        losing(&[4, 5])
            .advice()
            .message()
            .contains("from 2026-03-06 to 2026-03-07")
    );
    assert_eq!(fault(&mut losing(&[])), None);
}

#[test]
fn values_that_one_alternative_loses_for_some_days_block() {
    let losing = |is_lost: fn(u32) -> bool| {
        let mut trial = Trial::of_rates::<2>(1000, &[]);
        for id in (0..300).chain(1000..1300) {
            let value = (id >= 1000 || !is_lost(id)).then_some(f64::from(40 + id % 20));
            trial.convert(id, "buy", on((id % 10).into()), value);
        }
        trial
    };
    assert_eq!(
        fault(&mut losing(|id| id % 10 >= 7)),
        Some((WarningCode::NoValues, "a".into()))
    );
    assert_eq!(fault(&mut losing(|id| id < 3)), None);
}

#[test]
fn a_fixed_horizon_ships_only_once_its_windows_have_closed() {
    let mut trial = Trial::of_rates(600, &[("buy", [60, 100])]);
    trial.definition().stopping = Stopping::Fixed;
    trial.definition().planned_size = Some(1200);
    trial.settings("buy").window_hours = Some(168.0);

    trial.now = noon(11);
    assert_eq!(trial.advice().action, Action::KeepRunning);
    trial.now = noon(17);
    assert_eq!(trial.advice().action, Action::Ship);
}
