//! Outcomes added up by unit. Every metric is then a ratio of two sums over the units.

use super::population::Population;
use super::units::Units;
use crate::stats::comparison::Summary;
use crate::stats::cuped::Covariate;
use crate::stats::moments::Moments;
use crate::stats::rate::Tally;
use crate::stats::sample::Sample;

/// One alternative's units, and which of them each of its outcomes belongs to.
#[derive(Clone, Default)]
pub struct Grouping {
    /// Participants by unit.
    sizes: Vec<f64>,
    /// By unit, the sum of its participants' distances from everyone's mean. Empty without a covariate.
    covariates: Vec<f64>,
    /// By outcome.
    places: Vec<u32>,
}

/// By alternative. `ids` has the participant of each of its outcomes.
pub fn group(
    population: &Population,
    units: &Units,
    ids: &[&[u32]],
    covariate: Option<impl Fn(u32) -> f64>,
) -> Vec<Grouping> {
    let mut arms = vec![Grouping::default(); ids.len()];
    let mut places: Vec<Option<u32>> = vec![None; units.count()];
    let mut sum = 0.0;
    population.participants(|id, participant| {
        let arm = &mut arms[participant.arm.index()];
        let place = *places[units.of(id)].get_or_insert(arm.sizes.len() as u32) as usize;
        if place == arm.sizes.len() {
            arm.sizes.push(0.0);
        }
        arm.sizes[place] += 1.0;
        if let Some(covariate) = &covariate {
            arm.covariates.resize(arm.sizes.len(), 0.0);
            arm.covariates[place] += covariate(id);
            sum += covariate(id);
        }
    });
    let mean = sum / population.size() as f64;
    for (arm, ids) in arms.iter_mut().zip(ids) {
        for (own, size) in arm.covariates.iter_mut().zip(&arm.sizes) {
            *own -= mean * size;
        }
        arm.places = ids.iter().filter_map(|&id| places[units.of(id)]).collect();
    }
    arms
}

impl Grouping {
    pub fn units(&self) -> u64 {
        self.sizes.len() as u64
    }

    pub fn sizes(&self) -> &[f64] {
        &self.sizes
    }

    /// By unit, from a figure for each outcome, or for the first so many.
    pub fn sums(&self, figures: impl Iterator<Item = f64>) -> Vec<f64> {
        let mut sums = vec![0.0; self.sizes.len()];
        for (&place, figure) in self.places.iter().zip(figures) {
            sums[place as usize] += figure;
        }
        sums
    }

    /// By unit, from a list for each outcome.
    pub fn joined<'a>(&self, lists: impl Iterator<Item = &'a [f64]>) -> Vec<Vec<f64>> {
        let mut joined = vec![Vec::new(); self.sizes.len()];
        for (&place, list) in self.places.iter().zip(lists) {
            joined[place as usize].extend(list);
        }
        joined
    }

    /// The units, and how many of them have a figure other than 0.
    pub fn tally(&self, figures: impl Iterator<Item = f64>) -> Tally {
        let sums = self.sums(figures.map(f64::abs));
        Tally {
            participants: self.units(),
            converters: sums.iter().filter(|&&sum| sum > 0.0).count() as u64,
        }
    }

    /// From each unit's numerator and denominator.
    pub fn summary(&self, totals: &[f64], bases: &[f64], tally: Tally) -> Summary {
        let fractions = || totals.iter().copied().zip(bases.iter().copied());
        let sample = Sample::ratio_of_units(fractions(), self.units());
        // On the scale of the ratio, as each unit's term in the delta method is.
        let mean_base = bases.iter().sum::<f64>() / self.units() as f64;
        let scaled = || self.covariates.iter().map(|own| own / mean_base);
        let parts = fractions()
            .zip(scaled())
            .map(|((total, base), x)| (total, base, x));
        let covariate = sample
            .filter(|_| !self.covariates.is_empty())
            .and_then(|sample| Covariate::of_ratio(Moments::of(scaled()), sample.mean, parts));
        Summary {
            tally,
            sample,
            covariate,
            need: None,
        }
    }
}
