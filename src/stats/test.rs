//! What a test says of a treatment, and the parts that the normal tests share.

use serde::Serialize;
use utoipa::ToSchema;

use super::sample::{NEGLIGIBLE, Pair};
use super::{Interval, around};

/// A two-sided test, corrected for the number of comparisons. Its intervals exclude 0 exactly when its
/// p-value is below 0.05.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, ToSchema)]
pub struct Test {
    pub p_value: Option<f64>,
    /// Of the difference.
    #[schema(value_type = Option<Vec<f64>>, min_items = 2, max_items = 2)]
    pub interval: Option<Interval>,
    /// Of the lift. Null until control's estimate is clearly away from 0.
    #[schema(value_type = Option<Vec<f64>>, min_items = 2, max_items = 2)]
    pub lift_interval: Option<Interval>,
    /// What is known of the lift while it has no interval.
    #[serde(skip)]
    pub lift_limit: Option<LiftLimit>,
}

/// The one end of a lift's interval that is left where control's true figure could be 0.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum LiftLimit {
    AtLeast(f64),
    AtMost(f64),
}

impl Test {
    /// The lifts that it allows, with an infinite end where it sets no limit.
    pub fn lifts(self) -> Interval {
        match (self.lift_interval, self.lift_limit) {
            (Some(lifts), _) => lifts,
            (None, Some(LiftLimit::AtLeast(low))) => [low, f64::INFINITY],
            (None, Some(LiftLimit::AtMost(high))) => [f64::NEG_INFINITY, high],
            (None, None) => [f64::NEG_INFINITY, f64::INFINITY],
        }
    }

    /// A test whose interval reaches `half_width` to each side of the difference.
    pub fn symmetric(pair: Pair, p_value: f64, half_width: f64) -> Self {
        let lift_interval = fieller(pair, half_width);
        Self {
            p_value: Some(p_value.min(1.0)),
            interval: around(pair.difference(), half_width),
            lift_interval,
            lift_limit: if lift_interval.is_none() {
                fieller_limit(pair, half_width)
            } else {
                None
            },
        }
    }
}

/// The variance of the difference: Welch's, or the pooled one if that is larger.
///
/// A small arm that has not yet met a big order understates both its mean and its variance, and on
/// Welch's alone would look like a loser.
pub fn guarded_variance(pair: Pair) -> Option<f64> {
    let Pair {
        control: a,
        treatment: b,
    } = pair;
    let pooled =
        ((a.size - 1.0) * a.variance? + (b.size - 1.0) * b.variance?) / (pair.size() - 2.0);
    Some(pair.variance()?.max(pooled * (1.0 / a.size + 1.0 / b.size)))
}

/// The lift's interval that excludes 0 exactly when the difference's, `half_width` to each side, does.
/// Fieller (1954), JRSS B 16(2), 175-185.
fn fieller(pair: Pair, half_width: f64) -> Option<Interval> {
    let (w_control, w_treatment) = pair.mean_variances()?;
    // In units of the control's mean, where no product of squares overflows.
    let scale = (half_width / pair.control.mean).powi(2);
    let [a, b] = [w_control, w_treatment].map(|w| scale * (w / (w_control + w_treatment)));
    let ratio = pair.treatment.mean / pair.control.mean;
    let lead = Some(1.0 - a).filter(|&lead| lead > 0.0)?;
    // A lift has the sign of the difference, also where control's mean is negative.
    let centre = (ratio / lead - 1.0) * pair.control.mean.signum();
    around(centre, (ratio * ratio * a + b * lead).sqrt() / lead)
}

/// Fieller's limit for control's mean over the treatment's, turned into one for the lift. It needs only the
/// treatment's mean to be clearly away from 0.
fn fieller_limit(pair: Pair, half_width: f64) -> Option<LiftLimit> {
    let (w_control, w_treatment) = pair.mean_variances()?;
    let scale = (half_width / pair.treatment.mean).powi(2);
    let [a, b] = [w_control, w_treatment].map(|w| scale * (w / (w_control + w_treatment)));
    let ratio = (pair.control.mean / pair.treatment.mean).abs();
    let lead = Some(1.0 - b).filter(|&lead| lead > 0.0)?;
    let greatest_ratio = (ratio + (ratio * ratio * b + a * lead).sqrt()) / lead;
    let least_size = 1.0 / greatest_ratio.max(NEGLIGIBLE) - 1.0;
    Some(if pair.treatment.mean > 0.0 {
        LiftLimit::AtLeast(least_size)
    } else {
        LiftLimit::AtMost(-least_size)
    })
}
