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

/// Pearson's test of each alternative's (participants, weight). Fabijan et al. (2019), KDD,
/// "Diagnosing sample ratio mismatch in online controlled experiments".
pub fn sample_ratio(arms: impl Iterator<Item = (u64, f64)> + Clone) -> SplitCheck {
    if arms
        .clone()
        .any(|(count, weight)| count > 0 && weight == 0.0)
    {
        return SplitCheck {
            p_value: Some(0.0),
            mismatch: true,
        };
    }
    let total = arms.clone().map(|(count, _)| count).sum::<u64>() as f64;
    let weights: f64 = arms.clone().map(|(_, weight)| weight).sum();
    let cells: Vec<_> = arms
        .map(|(count, weight)| (count as f64, total * (weight / weights)))
        .filter(|&(_, expected)| expected > 0.0)
        .collect();
    let statistic = cells
        .iter()
        .map(|(count, expected)| (count - expected).powi(2) / expected)
        .sum();
    let p_value = (cells.len() >= 2).then(|| chi_squared_tail(statistic, cells.len() - 1));
    let enough = cells
        .iter()
        .all(|&(_, expected)| expected >= LEAST_EXPECTED);
    SplitCheck {
        p_value,
        mismatch: enough && p_value.is_some_and(|p| p < ALARM),
    }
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
