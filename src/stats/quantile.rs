//! Order statistics of participants' totals: quantiles with their intervals, and caps.

use super::distributions::normal_critical;
use super::{ALPHA, Interval, difference_interval};

/// The rank, from 1, of a quantile among `count` values. The nudge keeps a product such as
/// 100 × 0.07, which rounds to just above 7, at 7.
pub(super) fn nearest_rank(count: u64, quantile: f64) -> u64 {
    ((count as f64 * quantile - 1e-9).ceil() as u64).max(1)
}

/// Where to cap totals: a quantile of the positive ones, or `None` if there are none.
///
/// When under 1% buy, the 99th percentile of everyone is 0, and would erase the metric.
pub fn cap(totals: impl Iterator<Item = f64>, quantile: f64) -> Option<f64> {
    let mut positive: Vec<f64> = totals.filter(|&total| total > 0.0).collect();
    let index = nearest_rank(positive.len() as u64, quantile) as usize - 1;
    (index < positive.len()).then(|| *positive.select_nth_unstable_by(index, f64::total_cmp).1)
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Quantile {
    pub estimate: f64,
    /// `None` when there are too few participants beyond the quantile.
    pub interval: Option<Interval>,
}

/// One total a participant, of which the non-converters' zeros are only counted.
pub struct Ranking {
    totals: Vec<f64>,
    negatives: u64,
    participants: u64,
    /// Ascending places in `totals` that already hold the value of their rank.
    settled: Vec<usize>,
}

impl Ranking {
    /// Participants without a total count as 0.
    pub fn new(totals: Vec<f64>, participants: u64) -> Self {
        let negatives = totals.iter().filter(|&&total| total < 0.0).count() as u64;
        Self {
            totals,
            negatives,
            participants,
            settled: Vec::new(),
        }
    }

    /// The interval lies between two order statistics, so it needs neither resampling nor a density.
    pub fn quantile(&mut self, quantile: f64) -> Option<Quantile> {
        let centre = self.participants as f64 * quantile;
        let reach = normal_critical(ALPHA / 2.0) * (centre * (1.0 - quantile)).sqrt();
        let low = self.at((centre - reach).floor() as u64);
        let high = self.at((centre + reach).ceil() as u64 + 1);
        // Looked up last, it is searched for between those two alone.
        let estimate = self.at(nearest_rank(self.participants, quantile))?;
        Some(Quantile {
            estimate,
            interval: low.zip(high).map(Interval::from),
        })
    }

    /// The value of this rank, counted from 1.
    pub(super) fn at(&mut self, rank: u64) -> Option<f64> {
        let zeros = self.participants - self.totals.len() as u64;
        match rank
            .checked_sub(1)
            .filter(|&index| index < self.participants)?
        {
            index if index < self.negatives => Some(self.select(index as usize)),
            index if index < self.negatives + zeros => Some(0.0),
            index => Some(self.select((index - zeros) as usize)),
        }
    }

    /// The values from one rank to another, in no order. Both must have been looked up, and every participant
    /// must have a total.
    pub(super) fn between(&self, first: u64, last: u64) -> &[f64] {
        &self.totals[first as usize - 1..last as usize]
    }

    /// Each selection partitions the values, so the next searches only between its neighbours.
    fn select(&mut self, index: usize) -> f64 {
        if let Err(place) = self.settled.binary_search(&index) {
            let start = place
                .checked_sub(1)
                .map_or(0, |before| self.settled[before] + 1);
            let end = self
                .settled
                .get(place)
                .copied()
                .unwrap_or(self.totals.len());
            self.totals[start..end].select_nth_unstable_by(index - start, f64::total_cmp);
            self.settled.insert(place, index);
        }
        self.totals[index]
    }
}

/// A fixed-horizon interval for the difference of two quantiles. `None` when ties leave both
/// without a width, which would claim a certainty that is not there.
pub fn quantile_difference(control: Quantile, treatment: Quantile) -> Option<Interval> {
    let a = control.interval?;
    let b = treatment.interval?;
    (a[0] < a[1] || b[0] < b[1])
        .then(|| difference_interval((control.estimate, a), (treatment.estimate, b)))
}
