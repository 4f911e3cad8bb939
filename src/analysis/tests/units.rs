//! Experiments that are randomised by account.

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::simulation::{assert_rare, lognormal, percent, rejects, runs};
use super::{Trial, assert_near, noon, on, versus};
use crate::analysis::Action;
use crate::analysis::segments::funnel::funnel;
use crate::model::definition::{Metric, Stopping};
use crate::model::slice::Slice;
use crate::stats::comparison::{Reason, Verdict};

/// Accounts in turn in `a` and `b`. `account` gives each one's members, and how many of them buy for 10.
fn accounts(count: u32, account: impl Fn(u32) -> (u32, u32)) -> Trial {
    let mut trial = Trial::new(2);
    for number in 0..count {
        let (members, buyers) = account(number);
        for member in 0..members {
            let id = trial.member(number, (number % 2) as u8, on(i64::from(member % 3)));
            if member < buyers {
                trial.convert(id, "buy", on(3), Some(10.0));
            }
        }
    }
    trial
}

/// The expected figures are tea-tasting 1.14's `RatioOfMeans` of buyers to members, with a row for each account.
#[test]
fn a_rate_has_the_error_of_a_ratio_over_accounts() {
    let mut trial = accounts(400, |number| {
        (1 + number % 7, (number % 5).min(1 + number % 7))
    });
    trial.define("buy", "buy", Metric::Rate);
    let report = trial.report();
    let control = &report.kpis[0].alternatives[0];
    assert_eq!(
        (control.participants, report.alternatives[0].units),
        (800, Some(200))
    );
    assert_near(control.rate.estimate, 0.427_500_000_000);
    assert_near(versus(&report).standard_error, 0.033_249_513_057);
    let value = control.value.as_ref().unwrap();
    assert_near(value.estimate, 10.0 * 0.427_500_000_000);
    assert_near(
        trial.timeline().alternatives[1][3].lift,
        versus(&report).lift.unwrap(),
    );

    let slice = Slice {
        kpis: vec!["buy".parse().unwrap()],
        ..Slice::default()
    };
    let steps = funnel(&trial.study(&slice), None).unwrap().steps;
    assert_eq!(
        steps[0].alternatives[1].rate.versus_control.as_ref(),
        Some(versus(&report))
    );
}

#[test]
fn one_large_account_raises_no_alarm_and_wins_nothing() {
    let mut trial = accounts(400, |number| match number {
        1 => (3000, 2700),
        _ => (5, number / 2 % 3),
    });
    trial.define("buy", "buy", Metric::Rate);
    let report = trial.report();
    assert_eq!(report.sample_ratio.p_value, Some(1.0));
    assert_eq!(versus(&report).verdict, Verdict::Undecided);
}

#[test]
fn the_gate_counts_accounts() {
    let mut trial = accounts(20, |number| (500, 100 + 100 * (number % 2) + number));
    assert_eq!(
        versus(&trial.report()).reason_code,
        Reason::TooFewParticipants
    );
}

#[test]
fn two_accounts_that_cancel_against_45_are_plain_evidence() {
    let mut trial = accounts(2000, |number| {
        (3, u32::from(number < [4, 90][number as usize % 2]))
    });
    trial.define("buy", "buy", Metric::Rate);
    assert_eq!(versus(&trial.report()).verdict, Verdict::Better);
}

#[test]
fn broken_tracking_is_judged_by_accounts() {
    // All 300 buyers are in one account, which is one event and no sign of anything.
    let mut one = accounts(400, |number| if number == 0 { (300, 300) } else { (5, 0) });
    assert_eq!(one.advice().action, Action::KeepRunning);

    let advice = accounts(400, |number| (5, 1 - number % 2)).advice();
    assert_eq!(advice.action, Action::FixSetup);
    assert!(
        advice
            .message()
            .contains("None of the 200 participants in “b”")
    );
    assert!(
        advice
            .message()
            .ends_with("Each “account” counts as one participant here.")
    );
}

#[test]
fn what_members_did_after_their_accounts_first_exposure_is_no_history() {
    let adjusted = |first_exposure: i64| {
        let mut trial = Trial::new(2);
        for account in 0..40 {
            trial.member(account, (account % 2) as u8, on(first_exposure));
            let id = trial.member(account, (account % 2) as u8, on(0));
            trial.did_earlier(id, "buy", Some(f64::from(account)));
            trial.convert(id, "buy", on(0), Some(f64::from(account)));
        }
        trial.report().kpis[0].cuped
    };
    assert_eq!([adjusted(-1), adjusted(-10)], [true, false]);
}

/// 260 accounts, of which the largest often has a fifth of all members. Each has its own rate, which its history shows.
fn uneven_accounts(with_history: bool, rng: &mut SmallRng) -> Trial {
    let mut trial = Trial::new(2);
    for account in 0..260 {
        let arm = u8::from(rng.random_bool(0.5));
        let rate = 0.6 * rng.random::<f64>();
        for _ in 0..lognormal(1.8, rng).ceil().min(1000.0) as u32 {
            let day = on(rng.random_range(0..3));
            let id = trial.member(account, arm, day);
            if rng.random_bool(rate) {
                trial.convert(id, "buy", day, None);
            }
            if with_history && rng.random_bool(rate) {
                trial.did_earlier(id, "buy", None);
            }
        }
    }
    trial.now = noon(30);
    trial.definition().planned_size = Some(trial.clients.into());
    trial
}

#[test]
fn accounts_of_very_uneven_size_seldom_give_false_verdicts_or_alarms() {
    let mut rng = SmallRng::seed_from_u64(1);
    for (name, with_history) in [
        ("Uneven accounts", false),
        ("Uneven accounts, with history", true),
    ] {
        let [mut planned, mut fixed, mut alarms] = [0; 3];
        for _ in 0..runs() {
            let mut trial = uneven_accounts(with_history, &mut rng);
            trial.definition().stopping = Stopping::Planned;
            planned += u32::from(
                trial.timeline().alternatives[1]
                    .iter()
                    .any(|point| rejects(point, 0.0)),
            );
            trial.definition().stopping = Stopping::Fixed;
            let report = trial.report();
            fixed += u32::from(versus(&report).verdict != Verdict::Undecided);
            alarms += u32::from(report.warnings.iter().any(|warning| warning.blocking));
        }
        println!(
            "| {name} | {} |",
            [planned, fixed, alarms].map(percent).join(" | ")
        );
        assert_rare(name, planned);
        assert_rare(name, fixed);
        assert!(alarms <= 1 + runs() / 250, "{name}: {alarms} alarms");
    }
}
