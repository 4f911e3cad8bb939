//! The distribution of magnitudes, in bins with round edges.

use super::document::Bin;
use crate::stats::moments::Moments;

/// About how many bins; rounding their width makes fewer.
const BINS: f64 = 24.0;
/// Values further than this many standard deviations from the mean go in the outer bins, so that one
/// huge order does not squeeze the rest into a single bar.
const REACH: f64 = 3.0;

/// One histogram for each alternative's magnitudes, all with the same bins.
pub fn histograms(columns: &[&[f64]], moments: &[Moments]) -> Vec<Vec<Bin>> {
    let mut all = Moments::default();
    for moments in moments {
        all.merge(moments);
    }
    if all.count == 0 {
        return vec![Vec::new(); columns.len()];
    }
    let widen = |(least, most): (f64, f64), &value: &f64| (least.min(value), most.max(value));
    let (least, most) = columns
        .iter()
        .copied()
        .flatten()
        .fold((f64::INFINITY, f64::NEG_INFINITY), widen);
    let reach = REACH * all.stddev().unwrap_or(0.0);
    let edges = edges(
        least.max(all.mean - reach),
        most.min(all.mean + reach),
        least,
        most,
    );
    let inner = &edges[1..edges.len() - 1];
    let histogram = |column: &&[f64]| {
        let mut bins: Vec<Bin> = edges
            .windows(2)
            .map(|edge| Bin {
                low: edge[0],
                high: edge[1],
                count: 0,
            })
            .collect();
        for &value in *column {
            bins[place(inner, value)].count += 1;
        }
        bins
    };
    columns.iter().map(histogram).collect()
}

/// How many of the edges lie at or below the value. They are evenly spaced, so arithmetic comes within
/// rounding of the answer, far sooner than a search.
fn place(edges: &[f64], value: f64) -> usize {
    let mut place = match *edges {
        [first, second, ..] => {
            (((value - first) * (1.0 / (second - first)) + 1.0) as u32 as usize).min(edges.len())
        }
        _ => 0,
    };
    while edges.get(place).is_some_and(|&edge| edge <= value) {
        place += 1;
    }
    while place > 0 && edges[place - 1] > value {
        place -= 1;
    }
    place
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
