//! A quantile of events' values, where one participant's events are not independent.
//!
//! The outer interval of Deng, Knoblich and Lu (2018), arXiv 1803.06336. The share of events below the
//! quantile is a ratio over participants, so the delta method says how far off its rank may be. The values
//! at those ranks bound the quantile, with no resampling and no estimate of a density.

use super::ALPHA;
use super::distributions::normal_critical;
use super::quantile::{Ranking, nearest_rank};
use super::sample::Sample;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct EventQuantile {
    /// The quantile as a mean would be, with the interval's width as its standard error. It has no variance
    /// where the interval reaches past the events.
    pub sample: Sample,
    /// How many participants have an event on the rarer side of it, or at it.
    pub in_tail: u64,
}

/// From the values of each participant who has any. `None` without a value.
pub fn event_quantile<'a>(
    clusters: impl Iterator<Item = &'a [f64]> + Clone,
    participants: u64,
    quantile: f64,
) -> Option<EventQuantile> {
    let values: Vec<f64> = clusters.clone().flatten().copied().collect();
    let events = values.len() as u64;
    let mut ranking = Ranking::new(values, events);
    let estimate = ranking.at(nearest_rank(events, quantile))?;

    let sides: Vec<Sides> = clusters.map(|values| Sides::of(values, estimate)).collect();
    let reach_down = sides.iter().filter(|own| own.above < own.all).count();
    let reach_up = sides.iter().filter(|own| own.below < own.all).count();
    // Events that tie with the quantile belong to either side, and one of the two may be empty.
    let share_variance = |count: fn(&Sides) -> f64| {
        let parts = sides.iter().map(|own| (count(own), own.all));
        Sample::ratio(parts, participants)?.mean_variance()
    };
    let variance = share_variance(|own| own.above)
        .zip(share_variance(|own| own.below))
        .map(|(above, below)| above.max(below));
    let error =
        variance.and_then(|variance| standard_error(&mut ranking, events, quantile, variance));
    Some(EventQuantile {
        sample: Sample {
            size: participants as f64,
            mean: estimate,
            variance: error.map(|error| error * error * participants as f64),
        },
        in_tail: reach_down.min(reach_up) as u64,
    })
}

/// How many of one participant's events lie on each side of the quantile.
struct Sides {
    below: f64,
    above: f64,
    all: f64,
}

impl Sides {
    fn of(values: &[f64], estimate: f64) -> Self {
        Self {
            below: values.iter().filter(|&&value| value < estimate).count() as f64,
            above: values.iter().filter(|&&value| value > estimate).count() as f64,
            all: values.len() as f64,
        }
    }
}

/// `share_variance` is that of the share of events below the quantile.
fn standard_error(
    ranking: &mut Ranking,
    events: u64,
    quantile: f64,
    share_variance: f64,
) -> Option<f64> {
    let z = normal_critical(ALPHA / 2.0);
    let centre = events as f64 * quantile;
    let reach = events as f64 * z * share_variance.sqrt();
    let first = (centre - reach).floor() as u64;
    let last = (centre + reach).ceil() as u64 + 1;
    let low = ranking.at(first)?;
    let high = ranking.at(last)?;
    Some((high - low + rounding_step(ranking.between(first, last))) / (2.0 * z))
}

/// The distance between neighbouring values where most are tied, and else 0.
///
/// A quantile of rounded values jumps by a whole step, however little the truth moves. Without that step in
/// its interval, two alike alternatives on either side of a jump would differ beyond chance.
fn rounding_step(values: &[f64]) -> f64 {
    let mut distinct = values.to_vec();
    distinct.sort_unstable_by(f64::total_cmp);
    distinct.dedup();
    match distinct[..] {
        [least, .., greatest] if 2 * distinct.len() <= values.len() => {
            (greatest - least) / (distinct.len() - 1) as f64
        }
        _ => 0.0,
    }
}
