//! The fixed-horizon test, valid when the result is looked at once.

use serde::Serialize;
use utoipa::ToSchema;

use super::distributions::{t_critical, t_tails};
use super::sample::Pair;
use super::test::{Test, guarded_variance};
use super::{ALPHA, Interval, around};

/// Welch's t test, or Fisher's exact test for a rate with few events. It holds for one look at a
/// finished experiment.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, ToSchema)]
pub struct FixedTest {
    /// Not corrected for the number of comparisons.
    pub p_value: Option<f64>,
    /// The 95% interval of the difference, not corrected either; Newcombe's for a rate without a covariate.
    #[schema(value_type = Option<Vec<f64>>, min_items = 2, max_items = 2)]
    pub interval: Option<Interval>,
    /// The lift's interval, which excludes 0 exactly when `adjusted_p_value` is below 0.05.
    #[schema(value_type = Option<Vec<f64>>, min_items = 2, max_items = 2)]
    pub lift_interval: Option<Interval>,
    /// Bonferroni's correction of `p_value`.
    pub adjusted_p_value: Option<f64>,
}

/// Welch's t test: Welch (1947), Biometrika 34, 28-35. The two variances need not match.
#[derive(Debug, Clone, Copy)]
pub struct Welch {
    pair: Pair,
    error: f64,
    freedom: f64,
}

impl Welch {
    /// `guarded` takes the pooled variance where that is the larger.
    pub fn new(pair: Pair, guarded: bool) -> Option<Self> {
        let (w_control, w_treatment) = pair.mean_variances()?;
        let variance = w_control + w_treatment;
        // In shares of the variance, whose own square could underflow.
        let part = |w: f64, size: f64| (w / variance).powi(2) / (size - 1.0);
        let freedom =
            1.0 / (part(w_control, pair.control.size) + part(w_treatment, pair.treatment.size));
        let variance = if guarded {
            guarded_variance(pair)?
        } else {
            variance
        };
        Some(Self {
            pair,
            error: variance.sqrt(),
            freedom,
        })
    }

    /// Two-sided, and not corrected for the number of comparisons.
    pub fn p_value(self) -> f64 {
        t_tails(self.pair.difference() / self.error, self.freedom)
    }

    /// Of the difference, not corrected for the number of comparisons.
    pub fn interval(self) -> Option<Interval> {
        around(
            self.pair.difference(),
            t_critical(ALPHA, self.freedom) * self.error,
        )
    }

    pub fn test(self, comparisons: u32) -> Test {
        let comparisons = f64::from(comparisons);
        let critical = t_critical(ALPHA / comparisons, self.freedom);
        Test::symmetric(
            self.pair,
            self.p_value() * comparisons,
            critical * self.error,
        )
    }
}
