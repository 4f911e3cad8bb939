//! CUPED: removes the part of an outcome that was predictable before the experiment began.
//!
//! Deng, Xu, Kohavi and Walker (2013), WSDM, "Improving the sensitivity of online controlled
//! experiments by utilizing pre-experiment data".

use super::finite;
use super::moments::Moments;
use super::sample::{NEGLIGIBLE, Pair, Sample};

/// A pre-experiment measure x over one alternative's participants, beside their outcome y.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Covariate {
    pub mean: f64,
    /// Σ(x - x̄)².
    pub m2: f64,
    /// Σ(x - x̄)(y - ȳ). It equals Σ(x - x̄)y, to which only converters add.
    pub co_moment: f64,
}

impl Covariate {
    /// Beside a ratio, whose outcome is each participant's term in the delta method. `all` is x over every
    /// participant, and `parts` the (numerator, denominator, x) of those who have either.
    pub fn of_ratio(
        all: Moments,
        ratio: f64,
        parts: impl Iterator<Item = (f64, f64, f64)>,
    ) -> Option<Self> {
        let mut denominator = 0.0;
        let mut products = 0.0;
        for (total, base, x) in parts {
            denominator += base;
            products += (x - all.mean) * (total - ratio * base);
        }
        Some(Self {
            mean: all.mean,
            m2: all.m2,
            co_moment: finite(products / (denominator / all.count as f64))?,
        })
    }
}

/// The pair with the covariate's share taken out, and the slope θ that did it.
///
/// One slope for both arms keeps the difference centred, and one per pair means that a third arm
/// cannot move the comparison.
pub fn adjust(pair: Pair, control: Covariate, treatment: Covariate) -> (Pair, f64) {
    let treated = pair.treatment.size / pair.size();
    let gap = treatment.mean - control.mean;
    let between = gap * pair.control.size * treated;
    let m2 = control.m2 + treatment.m2 + between * gap;
    let co_moment = control.co_moment + treatment.co_moment + between * pair.difference();
    let varies = m2 > (NEGLIGIBLE * control.mean).powi(2) * pair.size();
    let theta = finite(co_moment / m2).filter(|_| varies).unwrap_or(0.0);
    let residual = |sample: Sample, x: Covariate, offset: f64| Sample {
        size: sample.size,
        mean: sample.mean - theta * offset,
        variance: sample.variance.map(|before| {
            let after = before + theta * (theta * x.m2 - 2.0 * x.co_moment) / (sample.size - 1.0);
            if after < NEGLIGIBLE * before {
                0.0
            } else {
                after
            }
        }),
    };
    let adjusted = Pair {
        control: residual(pair.control, control, -gap * treated),
        treatment: residual(pair.treatment, treatment, gap * (1.0 - treated)),
    };
    (adjusted, theta)
}
