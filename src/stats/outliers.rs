//! Outliers: the few participants whose totals are large enough to sway a comparison by themselves.

use super::comparison::Summary;
use super::finite;
use super::moments::Moments;
use super::rate::Tally;
use super::sample::{Pair, Sample};
use super::test::guarded_variance;

/// More large totals than this are the tail of the distribution, which the tests allow for.
const MOST_OUTLIERS: usize = 5;
/// It takes this many other converters to tell what is usual.
const LEAST_OTHERS: u64 = 10;
/// An outlier's total is more than this many times the others' root mean square.
const TIMES_USUAL: f64 = 3.0;

/// One alternative's totals, with the largest few kept apart.
#[derive(Debug, Clone)]
pub struct Extremes {
    participants: u64,
    /// By size, whatever their signs, and the largest first.
    largest: Vec<f64>,
    /// The other converters. Taking a huge total off the whole would leave little but rounding.
    others: Moments,
    largest_share: f64,
    /// What the totals are distances from: 0, or a ratio.
    origin: f64,
}

/// A comparison without its outliers.
#[derive(Debug, Clone, Copy)]
pub struct Trimmed {
    /// Control's and the treatment's, with no covariate.
    pub summaries: [Summary; 2],
    pub outliers: usize,
    /// Whether the outlier who weighs most is in control.
    pub is_in_control: bool,
    /// Of the difference that is left.
    pub standard_error: f64,
}

impl Extremes {
    /// From the converters' totals.
    pub fn of(totals: impl Iterator<Item = f64> + Clone, participants: u64) -> Self {
        let leaders = Leaders::of(totals.clone());
        let limit = leaders.limit();
        Self {
            participants,
            largest: leaders
                .values
                .into_iter()
                .filter(|total| total.abs() > limit)
                .collect(),
            others: Moments::of(totals.filter(|total| total.abs() <= limit)),
            largest_share: leaders.largest_share(),
            origin: 0.0,
        }
    }

    /// From each participant's (numerator, denominator). What stands for a total is how far they would move
    /// the ratio of those who are among the largest in neither. `None` if these have no denominator.
    pub fn of_ratio(
        parts: impl Iterator<Item = (f64, f64)> + Clone,
        participants: u64,
    ) -> Option<Self> {
        let totals = Leaders::of(parts.clone().map(|(total, _)| total));
        let bases = Leaders::of(parts.clone().map(|(_, base)| base));
        let mut numerator = 0.0;
        let mut denominator = 0.0;
        let mut usual = participants;
        for (total, base) in parts.clone() {
            if total.abs() <= totals.limit() && base.abs() <= bases.limit() {
                numerator += total;
                denominator += base;
            } else {
                usual -= 1;
            }
        }
        let origin = finite(numerator / denominator)?;
        let mean_base = denominator / usual as f64;
        let distances = parts.map(move |(total, base)| (total - origin * base) / mean_base);
        let extremes = Self {
            largest_share: totals.largest_share(),
            origin,
            ..Self::of(distances, participants)
        };
        finite(extremes.totals_without(0).m2).map(|_| extremes)
    }

    /// The largest total's share of all the totals' sizes.
    pub fn largest_share(&self) -> f64 {
        self.largest_share
    }

    /// The figure for all but the `count` largest.
    pub fn without(&self, count: usize) -> Summary {
        let totals = self.totals_without(count);
        let participants = self.participants - count as u64;
        let tally = Tally {
            participants,
            converters: totals.count,
        };
        let sample = Sample::with_zeros(totals, participants).map(|sample| Sample {
            mean: self.origin + sample.mean,
            ..sample
        });
        Summary {
            tally,
            sample,
            covariate: None,
            need: None,
        }
    }

    fn totals_without(&self, count: usize) -> Moments {
        let mut totals = self.others;
        totals.merge(&Moments::of(self.largest.iter().skip(count).copied()));
        totals
    }
}

/// The largest few of some values by size, and the next after them.
struct Leaders {
    /// The largest first. Zeros fill the places that are left.
    values: [f64; MOST_OUTLIERS + 1],
    sum_of_sizes: f64,
}

impl Leaders {
    fn of(all: impl Iterator<Item = f64>) -> Self {
        let mut sum_of_sizes = 0.0;
        let mut values = [0.0_f64; MOST_OUTLIERS + 1];
        for value in all {
            sum_of_sizes += value.abs();
            if value.abs() > values[MOST_OUTLIERS].abs() {
                values[MOST_OUTLIERS] = value;
                values.sort_by(|a, b| b.abs().total_cmp(&a.abs()));
            }
        }
        Self {
            values,
            sum_of_sizes,
        }
    }

    /// Only a value that is larger in size can be an outlier.
    fn limit(&self) -> f64 {
        self.values[MOST_OUTLIERS].abs()
    }

    fn largest_share(&self) -> f64 {
        let largest = self.values[0].abs();
        if largest > self.limit() {
            largest / self.sum_of_sizes
        } else {
            0.0
        }
    }
}

/// Leaves out the participants who each move the difference by more than the standard error of the rest.
/// `None` if there are none.
///
/// They are taken by size from both alternatives together, so that what is left favours neither.
pub fn trim(arms: [&Extremes; 2]) -> Option<Trimmed> {
    let mut candidates = Vec::new();
    for (side, arm) in arms.iter().enumerate() {
        candidates.extend(arm.largest.iter().map(|&total| (side, total)));
    }
    let weight = |&(side, total): &(usize, f64)| total.abs() / arms[side].participants as f64;
    candidates.sort_by(|a, b| weight(b).total_cmp(&weight(a)));
    // The most first, since one outlier makes another look usual.
    let most = candidates.len().min(MOST_OUTLIERS);
    (1..=most)
        .rev()
        .find_map(|count| trimmed(arms, &candidates[..count]))
}

/// `None` unless even the last of the candidates, each a side and a total, is an outlier among the rest.
fn trimmed(arms: [&Extremes; 2], candidates: &[(usize, f64)]) -> Option<Trimmed> {
    let counts = [0, 1].map(|side| candidates.iter().filter(|&&(own, _)| own == side).count());
    let summaries = [0, 1].map(|side| arms[side].without(counts[side]));
    let samples = [summaries[0].sample?, summaries[1].sample?];
    let pair = Pair {
        control: samples[0],
        treatment: samples[1],
    };
    let standard_error = guarded_variance(pair).map_or(0.0, f64::sqrt);

    let mut others = arms[0].totals_without(counts[0]);
    others.merge(&arms[1].totals_without(counts[1]));
    let usual = others.mean.hypot(others.stddev()?);
    let &(side, total) = candidates.last()?;
    let shift = (arms[side].origin + total - samples[side].mean).abs() / samples[side].size;
    let is_outlier =
        others.count >= LEAST_OTHERS && total.abs() > TIMES_USUAL * usual && shift > standard_error;
    is_outlier.then_some(Trimmed {
        summaries,
        outliers: candidates.len(),
        is_in_control: candidates[0].0 == 0,
        standard_error,
    })
}
