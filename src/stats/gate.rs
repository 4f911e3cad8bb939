//! The gate: how much data the normal tests need before their verdicts can be trusted.

use super::comparison::{Kind, Reason};
use super::rate::Tally;

/// The tests lean on the central limit theorem, so they wait for this many in each arm...
pub const LEAST_PARTICIPANTS: u64 = 100;
/// ...and for this many converters.
pub const LEAST_CONVERTERS: u64 = 25;
/// At a nearly even split the two arms' skews cancel, so one look needs only this many converters in each.
const LEAST_FOR_ONE_LOOK: u64 = 20;
/// The smaller arm's share of the pair from which a split is nearly even.
const NEARLY_EVEN: f64 = 0.4;

/// A quantile's standard error needs this many participants with an event on each side of it.
pub const LEAST_IN_TAIL: u64 = 10;

/// A count that one alternative must reach before its own variance can be trusted.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Need {
    pub reason: Reason,
    /// The count, as a share of what it must reach.
    pub met: f64,
}

impl Need {
    /// From how many participants add to a ratio's denominator.
    pub fn of_denominator(participants: u64) -> Self {
        Self {
            reason: Reason::TooFewConverters,
            met: participants as f64 / LEAST_CONVERTERS as f64,
        }
    }

    /// From how many participants have an event on the rarer side of a quantile.
    pub fn of_tail(participants: u64) -> Self {
        Self {
            reason: Reason::TooFewInTail,
            met: participants as f64 / LEAST_IN_TAIL as f64,
        }
    }
}

/// Each count that a verdict waits for, as a share of what it must reach.
fn requirements(kind: Kind, a: Tally, b: Tally) -> [(Reason, f64); 3] {
    let smaller = a.participants.min(b.participants) as f64;
    // What the smaller arm would have if the two were alike, so that a broken arm in which nobody
    // converts can still be called worse.
    let expected =
        |count: u64| smaller * count as f64 / (a.participants + b.participants).max(1) as f64;
    let converters = match kind {
        Kind::Rate | Kind::UnitRate | Kind::Mean => expected(a.converters + b.converters),
        // Here the converters are all the data there is.
        Kind::Ratio => a.converters.min(b.converters) as f64,
    };
    let others = match kind {
        Kind::Rate => expected(a.non_converters() + b.non_converters()),
        Kind::UnitRate | Kind::Mean | Kind::Ratio => f64::INFINITY,
    };
    [
        (
            Reason::TooFewParticipants,
            smaller / LEAST_PARTICIPANTS as f64,
        ),
        (
            Reason::TooFewConverters,
            converters / LEAST_CONVERTERS as f64,
        ),
        (
            Reason::TooFewNonConverters,
            others / LEAST_CONVERTERS as f64,
        ),
    ]
}

/// Why there is too little data for a normal test, if there is.
pub fn gate(kind: Kind, control: Tally, treatment: Tally) -> Option<Reason> {
    if control.participants == 0 || treatment.participants == 0 {
        return Some(Reason::NoParticipants);
    }
    let unmet = requirements(kind, control, treatment)
        .into_iter()
        .find(|&(_, share)| share < 1.0);
    unmet.map(|(reason, _)| reason)
}

/// How many times the present data it takes to pass the gate. `None` while a count is still 0.
pub fn gate_growth(kind: Kind, control: Tally, treatment: Tally) -> Option<f64> {
    let shares = requirements(kind, control, treatment).map(|(_, share)| share);
    super::finite(1.0 / shares.into_iter().fold(f64::INFINITY, f64::min))
}

fn is_nearly_even([a, b]: [f64; 2]) -> bool {
    a.min(b) >= NEARLY_EVEN * (a + b)
}

/// Whether one look needs the guarded variance, for arms of these sizes. Only a value can be skewed
/// enough, and only at an uneven split.
pub fn needs_guard(kind: Kind, sizes: [f64; 2]) -> bool {
    kind != Kind::Rate && !is_nearly_even(sizes)
}

/// Whether Welch's test holds for one look, even under the gate.
pub fn suffices_for_one_look(kind: Kind, a: Tally, b: Tally) -> bool {
    let least = match kind {
        Kind::Rate => return false,
        Kind::UnitRate | Kind::Mean => LEAST_FOR_ONE_LOOK,
        Kind::Ratio => LEAST_CONVERTERS,
    };
    is_nearly_even([a.participants as f64, b.participants as f64])
        && a.converters.min(b.converters) >= least
}
