//! Chi-squared tests: of the split between alternatives, and of effects across segments.

use super::distributions::chi_squared_tail;

/// Strict, because the split is checked on every view of every experiment.
const ALARM: f64 = 0.001;
/// Below this expected count the chi-squared approximation is poor.
const LEAST_EXPECTED: f64 = 5.0;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct SplitCheck {
    pub p_value: Option<f64>,
    pub mismatch: bool,
}

/// Pearson's statistic for one period's split.
struct Fit {
    statistic: f64,
    freedom: usize,
    /// Every alternative should have enough for the approximation to hold.
    is_reliable: bool,
}

/// Pearson's test of each alternative's (participants, weight), in periods that each have their own weights.
/// Fabijan et al. (2019), KDD, "Diagnosing sample ratio mismatch in online controlled experiments".
pub fn sample_ratio(periods: &[Vec<(u64, f64)>]) -> SplitCheck {
    let is_impossible = |&(count, weight): &(u64, f64)| count > 0 && weight == 0.0;
    if periods.iter().flatten().any(is_impossible) {
        return SplitCheck {
            p_value: Some(0.0),
            mismatch: true,
        };
    }
    let mut fits: Vec<Fit> = periods.iter().filter_map(|arms| fit(arms)).collect();
    let is_reliable = fits.iter().any(|fit| fit.is_reliable);
    fits.retain(|fit| fit.is_reliable == is_reliable);
    let statistic = fits.iter().map(|fit| fit.statistic).sum();
    let freedom = fits.iter().map(|fit| fit.freedom).sum();
    let p_value = (freedom > 0).then(|| chi_squared_tail(statistic, freedom));
    SplitCheck {
        p_value,
        mismatch: is_reliable && p_value.is_some_and(|p| p < ALARM),
    }
}

/// `None` unless two alternatives should have participants.
fn fit(arms: &[(u64, f64)]) -> Option<Fit> {
    let total = arms.iter().map(|&(count, _)| count).sum::<u64>() as f64;
    let weights: f64 = arms.iter().map(|&(_, weight)| weight).sum();
    let cells: Vec<_> = arms
        .iter()
        .map(|&(count, weight)| (count as f64, total * (weight / weights)))
        .filter(|&(_, expected)| expected > 0.0)
        .collect();
    let distances = cells
        .iter()
        .map(|(count, expected)| (count - expected).powi(2) / expected);
    (cells.len() >= 2).then(|| Fit {
        statistic: distances.sum(),
        freedom: cells.len() - 1,
        is_reliable: cells
            .iter()
            .all(|&(_, expected)| expected >= LEAST_EXPECTED),
    })
}

/// The p-value of "the effect is the same in all", from each segment's (effect, standard error).
/// `None` below two segments. Cochran's Q: Cochran (1954), Biometrics 10(1), 101-129.
pub fn heterogeneity(effects: &[(f64, f64)]) -> Option<f64> {
    // Weights relative to the greatest cannot overflow.
    let least = effects
        .iter()
        .map(|&(_, error)| error)
        .fold(f64::INFINITY, f64::min);
    let weighted = effects
        .iter()
        .map(|&(difference, error)| (difference, (least / error).powi(2)));
    let common = weighted
        .clone()
        .map(|(difference, weight)| difference * weight)
        .sum::<f64>()
        / weighted.map(|(_, weight)| weight).sum::<f64>();
    let q = effects
        .iter()
        .map(|(difference, error)| ((difference - common) / error).powi(2))
        .sum();
    (effects.len() >= 2 && least > 0.0).then(|| chi_squared_tail(q, effects.len() - 1))
}
