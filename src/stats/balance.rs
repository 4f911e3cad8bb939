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

/// [`of_shares`] for participants who come in clusters, as if there were fewer of them by a
/// [`design_effect`]. Rao and Scott (1992), Biometrics 48(2), 577-585.
pub fn of_clustered_shares(a: Tally, b: Tally, design_effect: f64) -> f64 {
    let fewer = |count: u64| (count as f64 / design_effect).round() as u64;
    let effective = |tally: Tally| Tally {
        participants: fewer(tally.participants),
        converters: fewer(tally.converters),
    };
    of_shares(effective(a), effective(b))
}

/// How many times more the share of some clusters varies than that of as many independent participants, if
/// its true value is `share`. It is at least 1.
pub fn design_effect(clusters: &[Tally], share: f64) -> f64 {
    let mut participants = 0.0;
    let mut squares = 0.0;
    for cluster in clusters {
        participants += cluster.participants as f64;
        squares += (cluster.converters as f64 - share * cluster.participants as f64).powi(2);
    }
    let independent = participants * share * (1.0 - share);
    if independent > 0.0 {
        (squares / independent).max(1.0)
    } else {
        1.0
    }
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
