//! Conversion rates, with intervals that stay sensible at small counts.

use super::distributions::normal_critical;
use super::sample::Sample;
use super::{ALPHA, Interval, difference_interval};

/// How many took part, and how many of them converted.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Tally {
    pub participants: u64,
    pub converters: u64,
}

impl Tally {
    pub fn non_converters(self) -> u64 {
        self.participants - self.converters
    }

    pub fn rate(self) -> Option<f64> {
        (self.participants > 0).then(|| self.converters as f64 / self.participants as f64)
    }

    /// A 1 for each converter and a 0 for everyone else.
    pub fn sample(self) -> Option<Sample> {
        let rate = self.rate()?;
        Sample::new(self.participants, rate, rate * self.non_converters() as f64)
    }

    /// Wilson's score interval, which unlike Wald's has a width while nobody has converted.
    /// Wilson (1927), JASA 22(158), 209-212.
    pub fn wilson(self) -> Option<Interval> {
        self.wilson_at(normal_critical(ALPHA / 2.0))
    }

    /// The same, reaching `z` standard errors.
    pub fn wilson_at(self, z: f64) -> Option<Interval> {
        let rate = self.rate()?;
        let centre = self.converters as f64 + z * z / 2.0;
        let margin = z * (rate * self.non_converters() as f64 + z * z / 4.0).sqrt();
        let scale = self.participants as f64 + z * z;
        // Rounding can move a limit off 0 or 1 when nobody or everybody converted.
        Some([
            ((centre - margin) / scale).clamp(0.0, rate),
            ((centre + margin) / scale).clamp(rate, 1.0),
        ])
    }
}

/// Newcombe's interval for the difference of two rates, made from their Wilson intervals.
pub fn newcombe(control: Tally, treatment: Tally) -> Option<Interval> {
    let located = |tally: Tally| tally.rate().zip(tally.wilson());
    Some(difference_interval(located(control)?, located(treatment)?))
}
