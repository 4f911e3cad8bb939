//! Statistics: numbers in, numbers out. docs/statistics.md explains each method to an analyst.
//!
//! Every test is two-sided at [`ALPHA`]. What cannot be computed is `None`, never NaN or infinity.

pub mod aggregate;
pub mod balance;
pub mod bayes;
pub mod chi_squared;
pub mod comparison;
pub mod cuped;
mod distributions;
pub mod event_quantile;
pub mod few_events;
pub mod finding;
pub mod fixed;
pub mod gate;
pub mod moments;
pub mod outliers;
pub mod planned;
pub mod planning;
pub mod quantile;
pub mod rate;
pub mod sample;
pub mod sequential;
#[cfg(test)]
mod simulation;
pub mod test;
#[cfg(test)]
mod tests;

/// The accepted chance of a false verdict.
pub const ALPHA: f64 = 0.05;

/// The lower limit and the upper.
pub type Interval = [f64; 2];

/// A quotient can overflow when its divisor is as small as a magnitude may be.
fn finite(value: f64) -> Option<f64> {
    value.is_finite().then_some(value)
}

fn around(centre: f64, margin: f64) -> Option<Interval> {
    Some([finite(centre - margin)?, finite(centre + margin)?])
}

/// An interval for `treatment - control` from each one's estimate and interval, which need not be
/// symmetric. Newcombe (1998), Statistics in Medicine 17, 873-890, method 10.
fn difference_interval(control: (f64, Interval), treatment: (f64, Interval)) -> Interval {
    let ((a, [a_low, a_high]), (b, [b_low, b_high])) = (control, treatment);
    [
        b - a - (b - b_low).hypot(a_high - a),
        b - a + (b_high - b).hypot(a - a_low),
    ]
}
