//! The fixed-horizon test, valid when the result is looked at once.

use serde::Serialize;
use utoipa::ToSchema;

use super::distributions::{t_critical, t_tails};
use super::sample::Pair;
use super::{Interval, around};

/// Welch's t test, for one look at a finished experiment. Only `adjusted_p_value` is corrected for
/// the number of comparisons.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, ToSchema)]
pub struct FixedTest {
    pub p_value: Option<f64>,
    /// The 95% interval of the difference; Newcombe's for a rate without a covariate.
    #[schema(value_type = Option<Vec<f64>>, min_items = 2, max_items = 2)]
    pub interval: Option<Interval>,
    /// The 95% interval of the lift, by the delta method.
    #[schema(value_type = Option<Vec<f64>>, min_items = 2, max_items = 2)]
    pub lift_interval: Option<Interval>,
    /// Bonferroni's correction of `p_value`.
    pub adjusted_p_value: Option<f64>,
}

/// Welch (1947), Biometrika 34, 28-35: the two variances need not match.
pub fn welch(pair: Pair, comparisons: u32) -> Option<FixedTest> {
    let Pair { control, treatment } = pair;
    let (w_control, w_treatment) = pair.mean_variances()?;
    let variance = w_control + w_treatment;
    // In shares of the variance, whose own square could underflow.
    let part = |w: f64, size: f64| (w / variance).powi(2) / (size - 1.0);
    let freedom = 1.0 / (part(w_control, control.size) + part(w_treatment, treatment.size));
    let critical = t_critical(freedom);
    let p_value = t_tails(pair.difference() / variance.sqrt(), freedom);
    let lift_error =
        (w_treatment + w_control * (treatment.mean / control.mean).powi(2)).sqrt() / control.mean.abs();
    Some(FixedTest {
        p_value: Some(p_value),
        interval: around(pair.difference(), critical * variance.sqrt()),
        lift_interval: pair.lift().and_then(|lift| around(lift, critical * lift_error)),
        adjusted_p_value: Some((p_value * f64::from(comparisons)).min(1.0)),
    })
}
