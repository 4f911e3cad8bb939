//! Bayesian summaries: the chance to be best, and the loss expected from a choice.
//!
//! They describe the data and never decide. Integrating on a grid makes them repeatable, and copes
//! with one posterior being far narrower than another.

use super::distributions::normal_tail;
use super::rate::Tally;
use super::sample::{Pair, Sample};

/// A posterior is taken to end this many standard deviations from its mean.
const REACH: f64 = 12.0;
/// Cells of the grid across one posterior.
const CELLS: usize = 800;

/// What is believed of an alternative's true mean, as a distribution function tabulated at even steps.
#[derive(Debug, Clone)]
pub struct Posterior {
    start: f64,
    end: f64,
    cumulative: Vec<f64>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Standing {
    pub chance_best: f64,
    /// How far this alternative is expected to fall short of the best, in the metric's units.
    pub expected_loss: f64,
}

impl Posterior {
    /// A rate under a uniform prior: Beta(1 + converters, 1 + the others).
    pub fn of_rate(tally: Tally) -> Self {
        let yes = tally.converters as f64;
        let no = tally.non_converters() as f64;
        let mean = (yes + 1.0) / (yes + no + 2.0);
        let reach = REACH * (mean * (1.0 - mean) / (yes + no + 3.0)).sqrt();
        let start = (mean - reach).max(0.0);
        let end = (mean + reach).min(1.0);
        // statrs's Beta distribution function is wrong for large shapes. The density relative to
        // its value at the mean is accurate for any, and much cheaper.
        Self::tabulate(start, end, |share| {
            let offset = start - mean + share * (end - start);
            yes * (offset / mean).ln_1p() + no * (-offset / (1.0 - mean)).ln_1p()
        })
    }

    /// A mean under a flat prior. `None` if the sample does not vary.
    pub fn of_mean(sample: Sample) -> Option<Self> {
        let reach = REACH * sample.mean_variance()?.sqrt();
        let start = sample.mean - reach;
        let end = sample.mean + reach;
        let log_density = |share: f64| -(REACH * (2.0 * share - 1.0)).powi(2) / 2.0;
        (start < end).then(|| Self::tabulate(start, end, log_density))
    }

    /// `log_density` takes the share of the way from `start` to `end`, and may be off by a constant.
    fn tabulate(start: f64, end: f64, log_density: impl Fn(f64) -> f64) -> Self {
        // Twice as fine as the grid, which also looks at the middle of each cell.
        let steps = 2 * CELLS;
        let mut area = 0.0;
        let mut cumulative = vec![0.0];
        for step in 0..steps {
            area += log_density((step as f64 + 0.5) / steps as f64).exp();
            cumulative.push(area);
        }
        for part in &mut cumulative {
            *part /= area;
        }
        Self {
            start,
            end,
            cumulative,
        }
    }

    /// The posterior of minus the variable, for when lower is better.
    pub fn negated(self) -> Self {
        let cumulative = self
            .cumulative
            .iter()
            .rev()
            .map(|below| 1.0 - below)
            .collect();
        Self {
            start: -self.end,
            end: -self.start,
            cumulative,
        }
    }

    fn chance_below(&self, x: f64) -> f64 {
        let steps = self.cumulative.len() - 1;
        let place = ((x - self.start) / (self.end - self.start)).clamp(0.0, 1.0) * steps as f64;
        let step = (place as usize).min(steps - 1);
        let low = self.cumulative[step];
        let high = self.cumulative[step + 1];
        low + (high - low) * (place - step as f64)
    }

    /// The furthest that the grid may step from `x` and still follow this posterior.
    fn next_point(&self, x: f64) -> Option<f64> {
        let step = (self.end - self.start) / CELLS as f64;
        (x < self.end).then(|| (x + step).max(x.next_up()).clamp(self.start, self.end))
    }
}

/// Each posterior's standing among them all, where higher is better.
///
/// With F its distribution function and G the product of the others', the chance is ∫ G dF and the
/// loss ∫ F(1 - G) dx. The grid is everywhere as fine as the narrowest posterior there needs.
pub fn standings(posteriors: &[&Posterior]) -> Vec<Standing> {
    let mut standings = vec![Standing::default(); posteriors.len()];
    // By posterior: F at the cell's lower edge and at its middle, and the product of F over those before it.
    let mut at_edge = vec![0.0; posteriors.len()];
    let mut at_middle = vec![0.0; posteriors.len()];
    let mut earlier = vec![0.0; posteriors.len()];
    let mut x = posteriors
        .iter()
        .map(|posterior| posterior.start)
        .fold(f64::INFINITY, f64::min);
    while let Some(next) = posteriors
        .iter()
        .filter_map(|posterior| posterior.next_point(x))
        .reduce(f64::min)
    {
        let mut product = 1.0;
        for (arm, posterior) in posteriors.iter().enumerate() {
            at_middle[arm] = posterior.chance_below(f64::midpoint(x, next));
            earlier[arm] = product;
            product *= at_middle[arm];
        }
        let mut later = 1.0;
        for (arm, posterior) in posteriors.iter().enumerate().rev() {
            let others = earlier[arm] * later;
            let edge = posterior.chance_below(next);
            standings[arm].chance_best += (edge - at_edge[arm]).max(0.0) * others;
            standings[arm].expected_loss += (next - x) * at_middle[arm] * (1.0 - others);
            later *= at_middle[arm];
            at_edge[arm] = edge;
        }
        x = next;
    }
    let total: f64 = standings.iter().map(|standing| standing.chance_best).sum();
    for standing in &mut standings {
        standing.chance_best /= total;
    }
    standings
}

/// The chance that the treatment's true mean is the better, if both samples vary.
pub fn chance_to_beat(pair: Pair, lower_is_better: bool) -> Option<f64> {
    let (control, treatment) = pair.mean_variances()?;
    let shortfall = if lower_is_better {
        pair.difference()
    } else {
        -pair.difference()
    };
    (control > 0.0 && treatment > 0.0)
        .then(|| normal_tail(shortfall / (control + treatment).sqrt()))
}
