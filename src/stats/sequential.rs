//! The always-valid test, which may be looked at any number of times.
//!
//! A normal-mixture asymptotic confidence sequence on the difference of means: Waudby-Smith, Arbour,
//! Sinha, Kennedy and Ramdas, arXiv 2103.06476. Chosen over a group-sequential design because it needs
//! neither a schedule of looks nor a greatest size.

use super::ALPHA;
use super::sample::Pair;
use super::test::{Test, guarded_variance};

/// The two-arm size at which the interval is tightest, for an experiment without a plan.
pub const DEFAULT_TUNING: f64 = 5000.0;

/// The mixture's variance over the estimate's, at `progress` times the tuned size.
fn mixture(progress: f64) -> f64 {
    let surprise = -2.0 * ALPHA.ln();
    progress * (surprise + surprise.ln_1p())
}

/// How many standard errors make a verdict at `progress` times the tuned size.
pub fn critical(progress: f64, comparisons: u32) -> f64 {
    let r = mixture(progress);
    ((1.0 + 1.0 / r) * (r.ln_1p() - 2.0 * (ALPHA / f64::from(comparisons)).ln())).sqrt()
}

/// Uses only the current totals, with no running minimum, so late events give one answer.
pub fn test(pair: Pair, tuning: f64, comparisons: u32) -> Option<Test> {
    let variance = guarded_variance(pair)?;
    let progress = pair.size() / tuning;
    let r = mixture(progress);
    let evidence = pair.difference().powi(2) / variance * r / (2.0 * (1.0 + r)) - r.ln_1p() / 2.0;
    let p_value = (f64::from(comparisons).ln() - evidence).exp();
    Some(Test::symmetric(
        pair,
        p_value,
        critical(progress, comparisons) * variance.sqrt(),
    ))
}
