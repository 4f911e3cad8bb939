//! The always-valid test, which may be looked at any number of times.
//!
//! A normal-mixture asymptotic confidence sequence on the difference of means: Waudby-Smith, Arbour,
//! Sinha, Kennedy and Ramdas, arXiv 2103.06476. Chosen over a group-sequential design because it needs
//! neither a schedule of looks nor a greatest size.

use serde::Serialize;
use utoipa::ToSchema;

use super::sample::Pair;
use super::{ALPHA, Interval, around};

/// The two-arm size at which the interval is tightest, for an experiment without a plan.
pub const DEFAULT_TUNING: f64 = 5000.0;

/// The always-valid test, corrected for the number of comparisons.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, ToSchema)]
pub struct SequentialTest {
    pub p_value: Option<f64>,
    /// Holds the true difference at every look at once, with 95% confidence.
    #[schema(value_type = Option<Vec<f64>>, min_items = 2, max_items = 2)]
    pub interval: Option<Interval>,
    /// The same for the lift. Null until the control's mean is clearly above 0.
    #[schema(value_type = Option<Vec<f64>>, min_items = 2, max_items = 2)]
    pub lift_interval: Option<Interval>,
}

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

/// The variance of the difference: Welch's, or the pooled one if that is larger.
///
/// A small arm that has not yet met a big order understates both its mean and its variance, and on
/// Welch's alone would look like a loser.
pub fn guarded_variance(pair: Pair) -> Option<f64> {
    let Pair { control: a, treatment: b } = pair;
    let pooled = ((a.size - 1.0) * a.variance? + (b.size - 1.0) * b.variance?) / (pair.size() - 2.0);
    Some(pair.variance()?.max(pooled * (1.0 / a.size + 1.0 / b.size)))
}

/// Uses only the current totals, with no running minimum, so late events give one answer.
pub fn test(pair: Pair, tuning: f64, comparisons: u32) -> Option<SequentialTest> {
    let variance = guarded_variance(pair)?;
    let progress = pair.size() / tuning;
    let (r, margin) = (mixture(progress), critical(progress, comparisons) * variance.sqrt());
    let evidence = pair.difference().powi(2) / variance * r / (2.0 * (1.0 + r)) - r.ln_1p() / 2.0;
    Some(SequentialTest {
        p_value: Some((f64::from(comparisons).ln() - evidence).min(0.0).exp()),
        interval: around(pair.difference(), margin),
        lift_interval: fieller(pair, margin),
    })
}

/// The lift's interval that excludes 0 exactly when the difference's, `margin` to each side, does.
/// Fieller (1954), JRSS B 16(2), 175-185.
fn fieller(pair: Pair, margin: f64) -> Option<Interval> {
    let (w_control, w_treatment) = pair.mean_variances()?;
    // In units of the control's mean, where no product of squares overflows.
    let scale = (margin / pair.control.mean).powi(2);
    let [a, b] = [w_control, w_treatment].map(|w| scale * (w / (w_control + w_treatment)));
    let (ratio, lead) = (pair.treatment.mean / pair.control.mean, 1.0 - a);
    let bounded = lead > 0.0 && pair.control.mean > 0.0;
    bounded.then(|| around(ratio / lead - 1.0, (ratio * ratio * a + b * lead).sqrt() / lead))?
}
