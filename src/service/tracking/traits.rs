//! Gives an arrival's attributes and covariates their places in the experiment's tables. No I/O.

use std::cell::LazyCell;

use super::Arrival;
use crate::model::experiment::Experiment;
use crate::model::fact::Traits;

/// What can be stored of an arrival's traits.
#[derive(Default)]
pub struct Placed {
    pub traits: Traits,
    /// How many were left out because their table has no room.
    pub dropped: usize,
}

/// Gives `None` if the experiment has room for a name that it must [`learn`] first.
pub fn place(experiment: &Experiment, arrival: &Arrival, trusted: bool) -> Option<Placed> {
    let observed = &experiment.observed;
    let attribute_room = LazyCell::new(|| experiment.room_for_attributes());
    let kpi_room = LazyCell::new(|| experiment.room_for_kpis());
    let is_trusted_only = |name| {
        experiment
            .definition
            .kpis
            .get(name)
            .is_some_and(|kpi| kpi.trusted_only)
    };
    let mut placed = Placed::default();
    for (name, value) in &arrival.attributes {
        match observed.attribute_id(name) {
            _ if observed.removing.attributes.contains(name) => {}
            Some(id) => placed.traits.attributes.push((id, value.clone())),
            None if attribute_room.takes(name, trusted).is_ok() => return None,
            None => placed.dropped += 1,
        }
    }
    for (name, value) in &arrival.covariates {
        match observed.kpi_id(name) {
            _ if observed.removing.kpis.contains(name) => {}
            // An exposure does not say who sent it, so a report could not leave this out later.
            _ if !trusted && is_trusted_only(name) => {}
            Some(id) => placed.traits.covariates.push((id, *value)),
            None if kpi_room.takes(name, trusted).is_ok() => return None,
            None => placed.dropped += 1,
        }
    }
    Some(placed)
}

/// Adds each new name that has room. [`place`] counts the others.
pub fn learn(experiment: &mut Experiment, arrival: &Arrival, trusted: bool) {
    for (name, _) in &arrival.attributes {
        experiment.admit_attribute(name, trusted).ok();
    }
    for (name, _) in &arrival.covariates {
        experiment.admit_kpi(name, trusted).ok();
    }
}
