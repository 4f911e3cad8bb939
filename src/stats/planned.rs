//! The final test of a plan, made once when its analysis has ended.
//!
//! By the planned size the always-valid test has spent little of [`ALPHA`], since it guards against
//! looking forever. This test spends the rest.

use super::ALPHA;
use super::distributions::{normal_critical, normal_tail};
use super::sample::Pair;
use super::test::{Test, guarded_variance};

/// The final test's share of the chance of a false verdict. The looks before it often err together with
/// it, so that all of them stay below the whole.
const SHARE: f64 = 0.75;

/// How many standard errors make a verdict.
pub fn critical(comparisons: u32) -> f64 {
    normal_critical(SHARE * ALPHA / f64::from(comparisons) / 2.0)
}

pub fn final_test(pair: Pair, comparisons: u32) -> Option<Test> {
    let error = guarded_variance(pair)?.sqrt();
    let p_value = 2.0 * normal_tail(pair.difference().abs() / error);
    Some(Test::symmetric(
        pair,
        p_value * f64::from(comparisons) / SHARE,
        critical(comparisons) * error,
    ))
}
