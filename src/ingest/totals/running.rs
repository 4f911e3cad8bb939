//! Running totals, where each row includes the earlier ones. Added up, they would count everyone many times.

use std::collections::BTreeMap;

use super::Line;
use crate::ingest::header::folded;
use crate::model::Invalid;

/// A count that rises this many times in a row...
const RISES: usize = 3;
/// ...to so many times what it was, in every alternative, is more likely a running total than a launch.
const GROWTH: u64 = 3;
/// So is one that rises this many times and never falls, as in the last week of a long test.
const STEADY_RISES: usize = 5;
/// A running total dips when robots or erased clients are taken out. Its dips together are at most this
/// share of its last count, or else one participant...
const DIPS_OF_COUNT: f64 = 0.02;
/// ...and at most this share of what it has gained.
const DIPS_OF_GAIN: f64 = 0.05;
const ADVICE: &str = "add --cumulative yes if each row includes the earlier ones, or --cumulative no if each \
    has only new participants";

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

/// Whether the course never falls, but for small corrections.
fn hardly_falls(course: &[u64]) -> bool {
    let falls = course
        .windows(2)
        .map(|pair| pair[0].saturating_sub(pair[1]));
    let dips = falls.sum::<u64>() as f64;
    let last = course[course.len() - 1] as f64;
    let gain = last - course[0] as f64;
    dips <= (DIPS_OF_COUNT * last).max(1.0) && dips <= DIPS_OF_GAIN * gain
}

/// Whether every alternative has such a course.
fn all_run(courses: &[Vec<u64>]) -> bool {
    // Once nobody new comes, a running total stays level.
    let runs = |course: &Vec<u64>| {
        let rises = course.windows(2).filter(|pair| pair[0] < pair[1]).count();
        let has_grown = rises >= RISES && course[course.len() - 1] >= GROWTH * course[0];
        hardly_falls(course) && (has_grown || rises >= STEADY_RISES)
    };
    !courses.is_empty() && courses.iter().all(runs)
}

/// The courses by a column that was not named as the time.
fn courses_by_step(lines: &[Line], steps: &[i64]) -> Vec<Vec<u64>> {
    let mut arms = BTreeMap::<u8, BTreeMap<i64, u64>>::new();
    for (line, &step) in lines.iter().zip(steps) {
        *arms.entry(line.arm).or_default().entry(step).or_default() += line.participants;
    }
    let course = |steps: BTreeMap<i64, u64>| steps.into_values().collect();
    arms.into_values().map(course).collect()
}

/// Whether each alternative's rows are in this order by their steps.
fn are_in_order(lines: &[Line], steps: &[i64], order: fn(&i64, &i64) -> bool) -> bool {
    let mut previous = BTreeMap::new();
    lines.iter().zip(steps).all(|(line, step)| {
        let earlier = previous.insert(line.arm, step);
        earlier.is_none_or(|earlier| order(earlier, step))
    })
}

/// What is known of the order in time of a file's rows.
pub(super) enum Chronology {
    /// The rows have a time, or are segments, which are often listed by size.
    AsRead,
    /// Each row's place in time, by a column that was not named as the time.
    Steps(Vec<i64>),
    /// The newest row may be the first or the last.
    Unknown,
}

/// Refuses rows at several times, however few, if one of the columns that are read is named like a running total.
pub(super) fn refuse_names<'a>(
    mut names: impl Iterator<Item = &'a str>,
    lines: &[Line],
    chronology: &Chronology,
) -> Result<(), Invalid> {
    let Some(name) = names.find(|name| sounds_cumulative(name)) else {
        return Ok(());
    };
    let are_segments = matches!(chronology, Chronology::AsRead)
        && lines.iter().all(|line| line.moment.day().is_none());
    if are_segments || courses(lines).iter().all(|course| course.len() == 1) {
        return Ok(());
    }
    let detail = format!("the column {name:?} is named like a running total; {ADVICE}");
    Err(Invalid::new("cumulative", detail))
}

fn sounds_cumulative(name: &str) -> bool {
    const PARTS: [&str; 8] = [
        "cumul",
        "runningvisitors",
        "runningusers",
        "kumul",
        "cumsum",
        "runningtotal",
        "runningsum",
        "sofar",
    ];
    const WORDS: [&str; 3] = ["cum", "ytd", "mtd"];
    let whole = folded(name);
    let name = name.to_lowercase();
    let mut words = name.split(|c: char| !c.is_alphanumeric());
    PARTS.iter().any(|part| whole.contains(part))
        || (whole.ends_with("todate") && !whole.ends_with("uptodate"))
        || words.any(|word| WORDS.contains(&word))
}

/// The rows that count. `cumulative` is the option of that name.
pub(super) fn settle(
    mut lines: Vec<Line>,
    chronology: &Chronology,
    cumulative: Option<bool>,
) -> Result<Vec<Line>, Invalid> {
    if cumulative == Some(false) {
        return Ok(lines);
    }
    let mut runs_by_step = false;
    let is_newest_first = match chronology {
        Chronology::AsRead => false,
        Chronology::Steps(steps) => {
            runs_by_step = all_run(&courses_by_step(&lines, steps));
            are_in_order(&lines, steps, i64::ge)
        }
        Chronology::Unknown => {
            let never_rises = |course: &Vec<u64>| {
                let backwards: Vec<u64> = course.iter().rev().copied().collect();
                hardly_falls(&backwards)
            };
            let falls = |course: &Vec<u64>| course[0] > course[course.len() - 1];
            let courses = courses(&lines);
            courses.iter().all(never_rises) && courses.iter().any(falls)
        }
    };
    if is_newest_first {
        lines.reverse();
    }
    if cumulative == Some(true) {
        return keep_last(lines);
    }
    if !runs_by_step && !all_run(&courses(&lines)) {
        return Ok(lines);
    }
    let direction = if is_newest_first {
        "from the last row to the first"
    } else {
        "from row to row"
    };
    Err(Invalid::new(
        "cumulative",
        format!("the participants keep growing {direction}, in every alternative; {ADVICE}"),
    ))
}

/// Keeps each alternative's latest rows.
fn keep_last(mut lines: Vec<Line>) -> Result<Vec<Line>, Invalid> {
    if !courses(&lines).iter().all(|course| hardly_falls(course)) {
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
