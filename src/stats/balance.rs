//! Whether two alternatives differ in something that the treatment cannot have caused.

use super::few_events::Events;
use super::fixed::Welch;
use super::moments::Moments;
use super::rate::Tally;
use super::sample::{NEGLIGIBLE, Pair, Sample};

/// With fewer participants than this, even a difference between two constants may be chance.
const LEAST_PARTICIPANTS: u64 = 10;

/// Fisher's two-sided p-value for two shares being the same, or 1 where there is nothing to compare.
pub fn of_shares(a: Tally, b: Tally) -> f64 {
    Events::new(a, b)
        .and_then(Events::fisher_p_value)
        .unwrap_or(1.0)
}

/// The two-sided p-value for two means being the same, by the guarded variance, or 1 with too little data.
pub fn of_means(a: Moments, b: Moments) -> f64 {
    let sample = |of: Moments| {
        Sample::new(of.count, of.mean, of.m2).filter(|_| of.count >= LEAST_PARTICIPANTS)
    };
    let (Some(control), Some(treatment)) = (sample(a), sample(b)) else {
        return 1.0;
    };
    let pair = Pair { control, treatment };
    match Welch::new(pair, true) {
        Some(welch) => welch.p_value(),
        None if pair.difference().abs() > NEGLIGIBLE.sqrt() * control.mean.abs() => 0.0,
        None => 1.0,
    }
}
