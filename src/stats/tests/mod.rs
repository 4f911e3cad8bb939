//! What the tests of the statistics share.

mod known_values;
mod laws;

use super::comparison::{Comparison, Kind, Look, Rule, Summary};
use super::finding::Finding;
use super::rate::Tally;

const RULE: Rule = Rule {
    look: Look::Sequential,
    lower_is_better: false,
    comparisons: 1,
    tuning: 5000.0,
    hold: None,
};

fn tally(converters: u64, participants: u64) -> Tally {
    Tally {
        participants,
        converters,
    }
}

fn of_rates(control: Tally, treatment: Tally, rule: Rule) -> Finding {
    Comparison::new(
        Kind::Rate,
        &Summary::of_rate(control),
        &Summary::of_rate(treatment),
        rule,
    )
    .finding()
}

#[track_caller]
fn assert_near(actual: f64, expected: f64, tolerance: f64) {
    assert!(
        (actual - expected).abs() <= tolerance,
        "{actual} is not {expected}"
    );
}
