//! What every metric reduces to: a count, a mean and a variance.

use super::gate::LEAST_CONVERTERS;
use super::moments::Moments;
use super::{ALPHA, Interval, around, distributions, finite};

/// A variance this small beside the square it was taken from is rounding error.
pub(super) const NEGLIGIBLE: f64 = 1e-12;

/// With more than this share of a ratio's denominator, one participant visibly pulls the ratio to their own.
const DOMINANT_PARTICIPANT: f64 = 0.1;
/// A unit does so sooner, since its members are more alike than one person's events.
const DOMINANT_UNIT: f64 = 0.03;
/// The correction for that stops here, short of dividing by 0.
const GREATEST_SHARE: f64 = 0.999;

/// One alternative's outcomes, one a participant. Never empty.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Sample {
    pub size: f64,
    pub mean: f64,
    /// With n - 1 as the divisor, so `None` for a single participant.
    pub variance: Option<f64>,
}

impl Sample {
    /// `m2` is the sum of squared distances from the mean.
    pub fn new(size: u64, mean: f64, m2: f64) -> Option<Self> {
        let variance = finite(m2 / (size as f64 - 1.0)).map(|variance| {
            if variance < NEGLIGIBLE * mean * mean {
                0.0
            } else {
                variance
            }
        });
        (size > 0).then_some(Self {
            size: size as f64,
            mean,
            variance,
        })
    }

    /// The converters' totals, and a 0 for each of the other participants.
    pub fn with_zeros(mut totals: Moments, participants: u64) -> Option<Self> {
        totals.pad_with_zeros(participants);
        Self::new(participants, totals.sum() / participants as f64, totals.m2)
    }

    /// One total over another, from the (numerator, denominator) of each participant who has either. `None`
    /// without a denominator.
    ///
    /// One person's events are not independent, so the variance is the delta method's, over
    /// participants. Deng, Knoblich and Lu (2018), arXiv 1803.06336.
    pub fn ratio(
        parts: impl Iterator<Item = (f64, f64)> + Clone,
        participants: u64,
    ) -> Option<Self> {
        Self::of_fractions(parts, participants, DOMINANT_PARTICIPANT)
    }

    /// The same over units, such as accounts, from each one's sums.
    pub fn ratio_of_units(
        parts: impl Iterator<Item = (f64, f64)> + Clone,
        units: u64,
    ) -> Option<Self> {
        Self::of_fractions(parts, units, DOMINANT_UNIT)
    }

    fn of_fractions(
        parts: impl Iterator<Item = (f64, f64)> + Clone,
        size: u64,
        dominant_share: f64,
    ) -> Option<Self> {
        let mut numerator = 0.0;
        let mut denominator = 0.0;
        let mut largest = 0.0;
        let mut contributors = 0;
        for (total, base) in parts.clone() {
            numerator += total;
            denominator += base;
            if base.abs() > largest {
                largest = base.abs();
            }
            contributors += u64::from(base != 0.0);
        }
        let ratio = finite(numerator / denominator)?;
        let residuals = parts.map(|(total, base)| (total - ratio * base, base));
        // Among a handful everyone has a large share, and there is no verdict to protect.
        let is_dominated =
            contributors >= LEAST_CONVERTERS && largest > dominant_share * denominator.abs();
        let squares = if is_dominated {
            jackknifed_squares(residuals, denominator)
        } else {
            residuals.map(|(residual, _)| residual * residual).sum()
        };
        Self::new(size, ratio, squares / (denominator / size as f64).powi(2))
    }

    pub fn stddev(self) -> Option<f64> {
        self.variance.map(f64::sqrt)
    }

    /// The squared standard error of the mean.
    pub fn mean_variance(self) -> Option<f64> {
        self.variance.map(|variance| variance / self.size)
    }

    /// Student's interval for the mean.
    pub fn interval(self) -> Option<Interval> {
        around(
            self.mean,
            self.mean_variance()?.sqrt() * distributions::t_critical(ALPHA, self.size - 1.0),
        )
    }
}

/// The sum of a ratio's squared residuals, each given with its denominator, where a few have much of it.
///
/// They pull the ratio to their own, which hides their error. So each residual is taken from the ratio of the
/// others, as the jackknife does. The sum then rests on those few, and is raised by one over their effective number.
fn jackknifed_squares(residuals: impl Iterator<Item = (f64, f64)>, denominator: f64) -> f64 {
    let mut squares = 0.0;
    let mut weights = 0.0;
    let mut squared_weights = 0.0;
    for (residual, base) in residuals {
        let share = (base / denominator).abs().min(GREATEST_SHARE);
        squares += (residual / (1.0 - share)).powi(2);
        let weight = (share / (1.0 - share)).powi(2);
        weights += weight;
        squared_weights += weight * weight;
    }
    squares * (1.0 + squared_weights / (weights * weights))
}

/// A treatment beside its control.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Pair {
    pub control: Sample,
    pub treatment: Sample,
}

impl Pair {
    pub fn size(self) -> f64 {
        self.control.size + self.treatment.size
    }

    pub fn difference(self) -> f64 {
        self.treatment.mean - self.control.mean
    }

    /// The difference as a share of the control's mean, with the difference's sign.
    pub fn lift(self) -> Option<f64> {
        finite(self.difference() / self.control.mean.abs())
    }

    /// The logarithm of the treatment's mean over control's, and its standard error by the delta method.
    /// `None` unless both means are positive.
    pub fn log_ratio(self) -> Option<(f64, f64)> {
        let (w_control, w_treatment) = self.mean_variances()?;
        let a = self.control.mean;
        let b = self.treatment.mean;
        let error = finite((w_control.sqrt() / a).hypot(w_treatment.sqrt() / b))?;
        (a > 0.0 && b > 0.0).then(|| (b.ln() - a.ln(), error))
    }

    /// The control's and the treatment's squared standard errors, unless neither varies.
    pub fn mean_variances(self) -> Option<(f64, f64)> {
        let control = self.control.mean_variance()?;
        let treatment = self.treatment.mean_variance()?;
        (control + treatment)
            .is_normal()
            .then_some((control, treatment))
    }

    /// The squared standard error of the difference.
    pub fn variance(self) -> Option<f64> {
        self.mean_variances()
            .map(|(control, treatment)| control + treatment)
    }
}
