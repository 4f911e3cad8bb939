//! What the deciding test found, and where that stands against the harm that is acceptable.

use super::Interval;
use super::comparison::{Reason, Verdict};
use super::test::Test;

/// What the deciding test found.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Finding {
    /// Empty while no test can give a verdict.
    pub test: Test,
    pub verdict: Verdict,
    pub reason: Reason,
    pub(super) lower_is_better: bool,
}

/// Where a treatment's lift stands against the harm that is acceptable.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Margin {
    Within,
    Beyond,
    Undecided,
}

impl Finding {
    /// An interval's harmful end and its other end, as harms: above 0 is worse than control.
    pub fn harms(&self, [low, high]: Interval) -> (f64, f64) {
        if self.lower_is_better {
            (high, low)
        } else {
            (-low, -high)
        }
    }

    /// `margin` is the relative harm that is acceptable.
    pub fn against(&self, margin: f64) -> Margin {
        let (worst, least) = self.harms(self.test.lifts());
        if worst <= margin {
            Margin::Within
        } else if least > margin {
            Margin::Beyond
        } else {
            Margin::Undecided
        }
    }
}
