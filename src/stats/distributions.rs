//! Tail areas and critical values that hold from one degree of freedom to billions.

use std::f64::consts::SQRT_2;

use statrs::function::beta::beta_reg;
use statrs::function::erf::{erfc, erfc_inv};
use statrs::function::gamma::checked_gamma_ur;

/// The chance that a standard normal variable exceeds `z`.
pub fn normal_tail(z: f64) -> f64 {
    erfc(z / SQRT_2) / 2.0
}

/// The value that a standard normal variable exceeds with this chance.
pub fn normal_critical(tail: f64) -> f64 {
    SQRT_2 * erfc_inv(2.0 * tail)
}

/// The chance that Student's t lies further from 0 than `t`.
pub fn t_tails(t: f64, freedom: f64) -> f64 {
    if freedom <= 1e3 {
        return beta_reg(freedom / 2.0, 0.5, freedom / (freedom + t * t));
    }
    // statrs's incomplete beta loses digits as its shapes grow, while this transformation to a normal
    // variable gains them. Hill (1970), Communications of the ACM 13(10), algorithm 395.
    let a = freedom - 0.5;
    let b = 48.0 * a * a;
    // The tail is below the smallest `f64` long before the bound.
    let y = (a * (t * t / freedom).ln_1p()).min(1e4);
    let correction = (((-0.4 * y - 3.3) * y - 24.0) * y - 85.5) / (0.8 * y * y + 100.0 + b);
    2.0 * normal_tail(((correction + y + 3.0) / b + 1.0) * y.sqrt())
}

/// The value that Student's t lies further from 0 than with this chance, for at least one degree of freedom.
///
/// Found by bisection, since statrs's own inverse is wrong at 1e7 degrees and never returns at 2e7.
pub fn t_critical(tails: f64, freedom: f64) -> f64 {
    let mut low = 0.0;
    let mut high = 1.0 / tails;
    while high - low > 1e-13 * high {
        let middle = f64::midpoint(low, high);
        if t_tails(middle, freedom) > tails {
            low = middle
        } else {
            high = middle
        }
    }
    high
}

/// The chance that a chi-squared variable exceeds `statistic`.
pub fn chi_squared_tail(statistic: f64, freedom: usize) -> f64 {
    // statrs refuses the two ends of the range.
    checked_gamma_ur(freedom as f64 / 2.0, statistic / 2.0).unwrap_or(f64::from(statistic < 1.0))
}
