//! How many participants a verdict takes.

use super::distributions::normal_critical;
use super::{ALPHA, sequential};

/// The customary chance of finding a real effect.
pub const DEFAULT_POWER: f64 = 0.8;

/// The effect that one comparison should be able to find.
#[derive(Debug, Clone, Copy)]
pub struct Goal {
    pub difference: f64,
    /// Between participants, in control and in the treatment.
    pub variances: [f64; 2],
    /// Control's share of the two alternatives' participants.
    pub control_share: f64,
    pub power: f64,
    pub comparisons: u32,
}

impl Goal {
    /// Participants in the two alternatives together, for one look at the end.
    pub fn fixed_size(self) -> f64 {
        self.size(normal_critical(ALPHA / 2.0 / f64::from(self.comparisons)))
    }

    /// The same for the always-valid test, tuned to this size.
    pub fn sequential_size(self) -> f64 {
        self.size(sequential::critical(1.0, self.comparisons))
    }

    fn size(self, critical: f64) -> f64 {
        let [control, treatment] = self.variances;
        let variance = control / self.control_share + treatment / (1.0 - self.control_share);
        (growth(critical, self.power, self.difference / variance.sqrt())).ceil()
    }
}

/// How many times the data it takes to find an effect that now measures `errors` standard errors.
fn growth(critical: f64, power: f64, errors: f64) -> f64 {
    ((critical - normal_critical(power)) / errors).powi(2)
}

/// [`growth`] for a running always-valid test, now at `progress` times its tuned size.
pub fn sequential_growth(errors: f64, progress: f64, comparisons: u32) -> f64 {
    // The critical value depends on the answer, so close in on it by geometric means.
    (0..32).fold(1.0, |guess: f64, _| {
        (guess * growth(sequential::critical(progress * guess, comparisons), DEFAULT_POWER, errors)).sqrt()
    })
}
