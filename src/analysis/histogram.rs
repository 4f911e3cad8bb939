//! The distribution of magnitudes, in bins with round edges.

use rayon::prelude::*;

use super::document::Bin;
use crate::model::fact::Arm;
use crate::stats::moments::Moments;

/// About how many bins; rounding their width makes fewer.
const BINS: f64 = 24.0;
/// Values further than this many standard deviations from the mean go in the outer bins, so that one
/// huge order does not squeeze the rest into a single bar.
const REACH: f64 = 3.0;

/// Some of one alternative's magnitudes.
pub struct Column {
    arm: Arm,
    values: Vec<f64>,
    least: f64,
    most: f64,
}

impl Column {
    pub fn new(arm: Arm, values: Vec<f64>) -> Self {
        let mut least = f64::INFINITY;
        let mut most = f64::NEG_INFINITY;
        for &value in &values {
            least = if value < least { value } else { least };
            most = if value > most { value } else { most };
        }
        Self {
            arm,
            values,
            least,
            most,
        }
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.values[..])
    }
}

/// One histogram for each alternative's magnitudes, all with the same bins. `moments` are by alternative.
pub fn histograms(columns: &[&Column], moments: &[Moments], per_thread: usize) -> Vec<Vec<Bin>> {
    let mut all = Moments::default();
    for moments in moments {
        all.merge(moments);
    }
    if all.count == 0 {
        return vec![Vec::new(); moments.len()];
    }
    let least = (columns.iter()).fold(f64::INFINITY, |least, own| least.min(own.least));
    let most = (columns.iter()).fold(f64::NEG_INFINITY, |most, own| most.max(own.most));
    let reach = REACH * all.stddev().unwrap_or(0.0);
    let edges = edges(
        least.max(all.mean - reach),
        most.min(all.mean + reach),
        least,
        most,
    );
    let counts: Vec<Vec<u64>> = (columns.par_iter().with_min_len(per_thread))
        .map(|column| count(&edges[1..edges.len() - 1], &column.values))
        .collect();
    let empty = |edge: &[f64]| Bin {
        low: edge[0],
        high: edge[1],
        count: 0,
    };
    let mut histograms = vec![edges.windows(2).map(empty).collect::<Vec<_>>(); moments.len()];
    for (column, counts) in columns.iter().zip(counts) {
        for (bin, count) in histograms[column.arm.index()].iter_mut().zip(counts) {
            bin.count += count;
        }
    }
    histograms
}

/// How many values lie below the first edge, and from each edge up to the next. The edges are evenly spaced,
/// so arithmetic comes within rounding of a value's place, far sooner than a search.
fn count(edges: &[f64], values: &[f64]) -> Vec<u64> {
    let (origin, scale) = match *edges {
        [first, second, ..] => (first - (second - first), 1.0 / (second - first)),
        _ => (0.0, 0.0),
    };
    let bounds = [&[f64::NEG_INFINITY], edges, &[f64::INFINITY]].concat();
    let mut counts = vec![0; edges.len() + 1];
    for &value in values {
        let mut place = usize::from(((value - origin) * scale) as u8).min(edges.len());
        if value < bounds[place] || value >= bounds[place + 1] {
            place = edges.partition_point(|&edge| edge <= value);
        }
        counts[place] += 1;
    }
    counts
}

/// Multiples of 1, 2 or 5 times a power of ten around `from..=to`, stretched to hold `least..=most`.
fn edges(from: f64, to: f64, least: f64, most: f64) -> Vec<f64> {
    let rough = (to - from) / BINS;
    // Any finer, and neighbouring edges would be the same number.
    if rough <= (from.abs() * 1e-14).max(1e-100) {
        return vec![least, most];
    }
    let exponent = rough.log10().floor() as i32;
    let power = 10f64.powi(exponent.abs());
    // Dividing gives 0.3 where multiplying by 0.1 gives 0.30000000000000004.
    let scaled = |units: f64| {
        if exponent < 0 {
            units / power
        } else {
            units * power
        }
    };
    let units = [1.0, 2.0, 5.0]
        .into_iter()
        .find(|&units| scaled(units) >= rough)
        .unwrap_or(10.0);
    let [first, last] = [from, to].map(|end| (end / scaled(units)).floor() as i64);
    let mut edges: Vec<f64> = (first..=last + 1)
        .map(|step| scaled(step as f64 * units))
        .collect();
    let end = edges.len() - 1;
    edges[0] = edges[0].min(least);
    edges[end] = edges[end].max(most);
    edges
}
