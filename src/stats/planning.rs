//! How many participants a verdict takes.

use super::comparison::Kind;
use super::distributions::normal_critical;
use super::gate::{LEAST_CONVERTERS, LEAST_PARTICIPANTS, needs_guard};
use super::{ALPHA, planned, sequential};

/// The customary chance of finding a real effect.
pub const DEFAULT_POWER: f64 = 0.8;

/// The effect that an experiment should be able to find in any one of its treatments.
#[derive(Debug, Clone, Copy)]
pub struct Goal<'a> {
    pub kind: Kind,
    pub difference: f64,
    /// Between participants, in control and in a treatment that has the effect.
    pub variances: [f64; 2],
    /// Of the alternatives, control first. All are positive.
    pub weights: &'a [f64],
    pub primary_kpis: u32,
    pub power: f64,
}

impl Goal<'_> {
    pub fn comparisons(self) -> u32 {
        (self.weights.len() as u32 - 1) * self.primary_kpis
    }

    /// Participants in all alternatives together, for one look at the end.
    pub fn fixed_size(self) -> f64 {
        let critical = normal_critical(ALPHA / 2.0 / f64::from(self.comparisons()));
        if needs_guard(self.kind, [self.weights[0], self.smallest_treatment()]) {
            return self.guarded_size(critical);
        }
        self.size(|welch, _| critical * welch.sqrt())
    }

    /// The same for a plan's final test.
    pub fn planned_size(self) -> f64 {
        self.guarded_size(planned::critical(self.comparisons()))
    }

    /// The same for the always-valid test, tuned to this size.
    pub fn sequential_size(self) -> f64 {
        self.guarded_size(sequential::critical(1.0, self.comparisons()))
    }

    fn smallest_treatment(self) -> f64 {
        self.weights[1..]
            .iter()
            .copied()
            .fold(f64::INFINITY, f64::min)
    }

    /// By the larger of the two variances, as [`super::test::guarded_variance`] will be.
    fn guarded_size(self, critical: f64) -> f64 {
        self.size(|welch, pooled| critical * welch.max(pooled).sqrt())
    }

    /// `half_width` gives the test's for one participant, from Welch's and the pooled variance
    /// of the difference. The smallest treatment sets the size.
    fn size(self, half_width: impl Fn(f64, f64) -> f64) -> f64 {
        let total: f64 = self.weights.iter().sum();
        let ([v_control, v_treatment], control, treatment) = (
            self.variances,
            self.weights[0] / total,
            self.smallest_treatment() / total,
        );
        let welch = v_control / control + v_treatment / treatment;
        let pooled = v_control / treatment + v_treatment / control;
        growth(
            half_width(welch, pooled),
            welch.sqrt(),
            self.difference,
            self.power,
        )
        .ceil()
    }
}

/// What it takes to show that a treatment which changes nothing stays within a margin: the distance to
/// the edge of the margin, and the variances of control's and the treatment's outcomes in that contrast.
/// `harm` is the margin with the sign of a harmful lift.
pub fn margin_contrast(baseline: f64, variance: f64, harm: f64) -> (f64, [f64; 2]) {
    let edge = 1.0 + harm * baseline.signum();
    (baseline * harm, [variance * edge * edge, variance])
}

/// The size at which a verdict's gate should open, given control's and a treatment's rates if known.
pub fn gate_size(rates: Option<[f64; 2]>, weights: &[f64]) -> f64 {
    let smallest = weights.iter().copied().fold(f64::INFINITY, f64::min);
    let rarer = rates.map_or(1.0, |[control, treatment]| {
        let treated = weights[1..].iter().copied().fold(f64::INFINITY, f64::min);
        let rate = (control * weights[0] + treatment * treated) / (weights[0] + treated);
        rate.min(1.0 - rate)
    });
    let in_each = (LEAST_CONVERTERS as f64 / rarer).max(LEAST_PARTICIPANTS as f64);
    // A fifth to spare, since the counts fall short of their expectation half the time.
    (1.2 * in_each * weights.iter().sum::<f64>() / smallest).ceil()
}

/// How many times the data it takes to find `difference`, given the present half-width and standard error.
fn growth(half_width: f64, error: f64, difference: f64, power: f64) -> f64 {
    ((half_width - normal_critical(power) * error) / difference).powi(2)
}

/// [`growth`] for an always-valid test that is now at `progress` times its tuned size.
pub fn sequential_growth(difference: f64, error: f64, progress: f64, comparisons: u32) -> f64 {
    // The critical value depends on the answer, so close in on it by geometric means.
    (0..48).fold(1.0, |guess: f64, _| {
        let half_width = sequential::critical(progress * guess, comparisons) * error;
        (guess * growth(half_width, error, difference, DEFAULT_POWER)).sqrt()
    })
}
