//! The safeguards must leave a sound experiment alone.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rand_distr::LogNormal;

use super::{Trial, on};
use crate::model::definition::Direction;

const RUNS: usize = 150;

/// 1,000 in each alternative over five days, with heavy-tailed spending that b does not change. A tenth have
/// a covariate, and purchases come from a day before the exposure to five days after it.
fn unchanged_spending(rng: &mut StdRng) -> Trial {
    let amounts = LogNormal::new(3.0, 1.5).unwrap();
    let mut trial = Trial::new(2);
    trial.guard("spend").direction = Direction::Higher;
    for place in 0..2000 {
        let exposure = rng.random_range(0..5);
        let covariate = rng.random_bool(0.1).then(|| rng.sample(amounts));
        let id = trial.expose(u8::from(place % 2 == 1), on(exposure), covariate);
        if rng.random_bool(0.1) {
            let day = exposure + rng.random_range(-1..=5);
            trial.convert(id, "spend", on(day), Some(rng.sample(amounts)));
        }
    }
    trial
}

#[test]
fn a_sound_experiment_is_never_blocked_and_seldom_held_back_by_its_outliers() {
    let mut rng = StdRng::seed_from_u64(1);
    let mut held_back = 0;
    for _ in 0..RUNS {
        let report = unchanged_spending(&mut rng).report();
        assert!(
            report.warnings.iter().all(|warning| !warning.blocking),
            "{:?}",
            report.warnings
        );
        assert!(report.kpis[0].cuped);
        let sway = super::versus(&report).sway;
        held_back += usize::from(sway.is_some_and(|sway| sway.hides_harm));
    }
    println!("{held_back} of {RUNS} were held back");
    assert!(held_back <= RUNS / 20, "{held_back} of {RUNS}");
}
