//! Whether a population is split between the alternatives as their weights say.

use super::ledger::Participant;
use super::population::Population;
use crate::model::experiment::{Experiment, Origin};
use crate::model::fact::Arm;
use crate::stats::chi_squared::{self, SplitCheck};

/// Every list is by alternative.
#[derive(Debug, Clone)]
pub struct Split {
    pub check: SplitCheck,
    /// What was randomised: participants before any link made two of them one, or else units.
    pub counts: Vec<u64>,
    /// The share of those that the weights give it, over all epochs.
    pub expected_shares: Vec<f64>,
    /// Only a file that is no longer active has put anyone in it.
    pub abandoned: Vec<bool>,
}

impl Split {
    /// Each stop begins an epoch with other weights, so each epoch is checked against its own.
    pub fn of(experiment: &Experiment, population: &Population) -> Self {
        let abandoned = abandoned(experiment, population);
        let weights_in = |epoch: usize| -> Vec<f64> {
            let weights = experiment.weights_in(epoch).into_iter().zip(&abandoned);
            weights
                .map(|(weight, &gone)| if gone { 0.0 } else { weight })
                .collect()
        };
        let mut epochs: Vec<Vec<(u64, f64)>> = Vec::new();
        for (epoch, counts) in counts_by_epoch(experiment, population)
            .into_iter()
            .enumerate()
        {
            epochs.push(counts.into_iter().zip(weights_in(epoch)).collect());
        }

        let mut counts = vec![0; abandoned.len()];
        let mut expected = vec![0.0; abandoned.len()];
        for arms in &epochs {
            let size: u64 = arms.iter().map(|&(count, _)| count).sum();
            let weights: f64 = arms.iter().map(|&(_, weight)| weight).sum();
            for (arm, &(count, weight)) in arms.iter().enumerate().filter(|_| weights > 0.0) {
                counts[arm] += count;
                expected[arm] += size as f64 * weight / weights;
            }
        }
        if epochs.len() == 1 || expected.iter().all(|&count| count == 0.0) {
            expected = weights_in(0);
        }
        let total: f64 = expected.iter().sum();
        Self {
            check: chi_squared::sample_ratio(&epochs),
            counts,
            expected_shares: expected.iter().map(|own| own / total).collect(),
            abandoned,
        }
    }
}

fn counts_by_epoch(experiment: &Experiment, population: &Population) -> Vec<Vec<u64>> {
    let units = population.selection.units;
    if experiment.stops.is_empty() && units.is_none() {
        return vec![population.sizes_before_merging()];
    }
    let place = |id, Participant { arm, exposure }| (experiment.epoch_of(id, arm, exposure), arm);
    let mut epochs = vec![vec![0; population.sizes.len()]; experiment.stops.len() + 1];
    let mut count = |(epoch, arm): (usize, Arm)| epochs[epoch][arm.index()] += 1;
    if let Some(units) = units {
        // A unit's earliest exposure may be backfilled after a stop, so each of its members is asked.
        let mut places = vec![None; units.count()];
        population.participants(|id, participant| {
            let own = place(id, participant);
            let earliest = places[units.of(id)].get_or_insert(own);
            *earliest = own.min(*earliest);
        });
        places.into_iter().flatten().for_each(count);
    } else {
        population.participants(|id, participant| count(place(id, participant)));
        for (id, participant) in population.absorbed() {
            count(place(id, participant));
        }
    }
    epochs
}

fn abandoned(experiment: &Experiment, population: &Population) -> Vec<bool> {
    let alternatives = &experiment.definition.alternatives;
    let imported = experiment.origin == Origin::Import;
    let mut gone: Vec<bool> = alternatives
        .iter()
        .map(|arm| imported && arm.weight.is_none())
        .collect();
    gone[0] = false;
    for (_, arm, _) in population.ledger.daily_participants() {
        gone[arm.index()] = false;
    }
    if gone[1..].iter().all(|&gone| gone) {
        gone.fill(false);
    }
    gone
}
