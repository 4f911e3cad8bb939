//! What a few outliers do to a comparison of values.
//!
//! One huge total makes the variance so large that nothing is significant, and a guardrail passes when nothing is.

use super::VersusControl;
use super::judge::Judge;
use super::roster::Kpi;
use crate::model::definition::{Direction, Role};
use crate::stats::comparison::{Comparison, Kind, Summary, Verdict};
use crate::stats::finding::Margin;
use crate::stats::outliers::{Extremes, trim};

/// A change of sign counts if the difference moves by this many standard errors. Near 0, anyone can flip it.
const FLIP_ERRORS: f64 = 2.0;

/// Outliers who change what a comparison says.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Sway {
    pub outliers: usize,
    /// The alternative of the one who weighs most.
    pub arm: usize,
    pub lift_without: Option<f64>,
    /// The KPI would let the treatment ship, and without them it would not.
    pub hides_harm: bool,
}

/// `None` unless outliers flip the sign of the treatment's difference from control, or hide a harm.
pub fn sway(
    judge: &Judge,
    kpi: &Kpi,
    summaries: &[Summary],
    extremes: &[Extremes],
    treatment: usize,
    with: &VersusControl,
) -> Option<Sway> {
    let trimmed = trim([&extremes[0], &extremes[treatment]])?;
    let [control, own] = &trimmed.summaries;
    let without = Comparison::new(
        Kind::Mean,
        control,
        own,
        judge.rule(treatment, kpi.direction),
    );
    let pair = without.pair?;

    let before = summaries[treatment].sample?.mean - summaries[0].sample?.mean;
    let after = pair.difference();
    let flips_sign =
        before * after < 0.0 && (before - after).abs() > FLIP_ERRORS * trimmed.standard_error;
    let harm = pair.lift().map(|lift| {
        if kpi.direction == Direction::Lower {
            lift
        } else {
            -lift
        }
    });
    let hides_harm = match kpi.margin {
        Some(margin) => {
            with.margin == Some(Margin::Within) && harm.is_some_and(|harm| harm > margin)
        }
        None if kpi.role == Role::Guardrail => !with.looks_harmed && without.looks_harmed(),
        None => with.verdict != Verdict::Worse && without.finding().verdict == Verdict::Worse,
    };
    (flips_sign || hides_harm).then_some(Sway {
        outliers: trimmed.outliers,
        arm: if trimmed.is_in_control { 0 } else { treatment },
        lift_without: pair.lift(),
        hides_harm,
    })
}
