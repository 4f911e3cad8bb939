//! Running totals, where each row includes the earlier ones. Added up, they would count everyone many times.

use super::Line;
use crate::model::Invalid;

/// A count that rises this many times in a row...
const RISES: usize = 3;
/// ...to so many times what it was, in every alternative, is more likely a running total than a launch.
const GROWTH: u64 = 3;
/// So is one that rises this many times and never falls, as in the last week of a long test.
const STEADY_RISES: usize = 5;

/// Each alternative's participants, time after time. Without times, the order of the rows stands in.
fn courses(lines: &[Line]) -> Vec<Vec<u64>> {
    let mut in_order: Vec<&Line> = lines.iter().collect();
    in_order.sort_by_key(|line| (line.arm, line.moment));
    let arms = in_order.chunk_by(|this, next| this.arm == next.arm);
    let course = |own: &[&Line]| {
        let times = own.chunk_by(|this, next| this.is_simultaneous(next));
        let total = |lines: &[&Line]| lines.iter().map(|line| line.participants).sum();
        times.map(total).collect()
    };
    arms.map(course).collect()
}

pub(super) fn refuse_if_likely(lines: &[Line]) -> Result<(), Invalid> {
    // Once nobody new comes, a running total stays level.
    let runs = |course: &Vec<u64>| {
        let rises = course.windows(2).filter(|pair| pair[0] < pair[1]).count();
        let has_grown = rises >= RISES && course[course.len() - 1] >= GROWTH * course[0];
        course.is_sorted() && (has_grown || rises >= STEADY_RISES)
    };
    if lines.is_empty() || !courses(lines).iter().all(runs) {
        return Ok(());
    }
    Err(Invalid::new(
        "cumulative",
        "the participants only ever grow from row to row, in every alternative; add --cumulative yes if each \
         row includes the earlier ones, or --cumulative no if each has only new participants",
    ))
}

/// Keeps each alternative's latest rows.
pub(super) fn keep_last(mut lines: Vec<Line>) -> Result<Vec<Line>, Invalid> {
    if !courses(&lines).iter().all(|course| course.is_sorted()) {
        return Err(Invalid::new(
            "cumulative",
            "an alternative's participants fall from one row to a later one, which a running total cannot; \
             name the --time, and keep one experiment and one KPI with --where",
        ));
    }
    lines.sort_by_key(|line| (line.arm, line.moment));
    let mut kept: Vec<Line> = Vec::new();
    for line in lines.into_iter().rev() {
        let later = kept.last().filter(|later| later.arm == line.arm);
        if later.is_none_or(|later| later.is_simultaneous(&line)) {
            kept.push(line);
        }
    }
    Ok(kept)
}

impl Line {
    fn is_simultaneous(&self, other: &Self) -> bool {
        self.moment.day().is_some() && self.moment == other.moment
    }
}
