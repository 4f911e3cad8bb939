//! Whether a KPI's covariate is fit to adjust by.
//!
//! It is known before the exposure, so the alternatives must be alike in it. If they are not, adjusting by it
//! would add its difference to the result.

use super::population::Population;
use super::roster::Kpi;
use crate::stats::balance;
use crate::stats::moments::Moments;
use crate::stats::rate::Tally;

/// Leaving a covariate out costs only power, so this is the less strict.
const MISSING_CHANCE: f64 = 1e-3;
const UNBALANCED_CHANCE: f64 = 1e-4;

/// Why a covariate is not used. Alternatives are given by their places.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum CovariateFault {
    /// One alternative does not send it, which leaves the plain comparison sound.
    Missing { arm: usize },
    /// A treatment's participants differ from control's, so they may not have been assigned at random.
    Unbalanced {
        arm: usize,
        mean: f64,
        control_mean: f64,
    },
}

/// One alternative's covariates.
#[derive(Clone, Copy, Default)]
struct Covariates {
    moments: Moments,
    /// How many are not 0, which is what a missing one counts as.
    given: u64,
}

impl Covariates {
    fn tally(&self) -> Tally {
        Tally {
            participants: self.moments.count,
            converters: self.given,
        }
    }
}

pub fn fault(everyone: &Population, kpi: &Kpi) -> Option<CovariateFault> {
    let covariate = everyone.covariates(kpi)?;
    let mut arms = vec![Covariates::default(); everyone.sizes.len()];
    everyone.participants(|id, participant| {
        let value = covariate(id);
        let arm = &mut arms[participant.arm.index()];
        arm.moments.push(value);
        arm.given += u64::from(value != 0.0);
    });
    (1..arms.len()).find_map(|arm| compare(&arms[0], &arms[arm], arm))
}

fn compare(control: &Covariates, treatment: &Covariates, arm: usize) -> Option<CovariateFault> {
    let by_count = balance::of_shares(control.tally(), treatment.tally());
    if control.given == 0 || treatment.given == 0 {
        let arm = if control.given == 0 { 0 } else { arm };
        return (by_count < MISSING_CHANCE).then_some(CovariateFault::Missing { arm });
    }
    let by_mean = balance::of_means(control.moments, treatment.moments);
    (by_count.min(by_mean) < UNBALANCED_CHANCE).then_some(CovariateFault::Unbalanced {
        arm,
        mean: treatment.moments.mean,
        control_mean: control.moments.mean,
    })
}
