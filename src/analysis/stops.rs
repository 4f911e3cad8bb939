//! Stopped alternatives. The comparison of each ends with its stop, against control over the same period.
//!
//! Afterwards its participants see control, and control gains participants from days that it never had.

use super::horizon::Horizon;
use super::kpi::Kpi;
use super::population::Population;
use super::{Study, windows};
use crate::model::experiment::Experiment;
use crate::model::stop::Stop;
use crate::model::time::{Moment, WrittenTime};

/// A stop that lies within the analysis.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Ending {
    pub arm: usize,
    pub stop: Stop,
    /// The last moment that counts for the comparison.
    pub end: Moment,
}

pub fn endings(experiment: &Experiment, horizon: &Horizon) -> Vec<Ending> {
    let zone = &experiment.definition.timezone;
    let is_within = |stop: &&Stop| horizon.as_of.is_none_or(|as_of| stop.at <= as_of);
    let ending = |&stop: &Stop| Ending {
        arm: stop.arm.index(),
        stop,
        end: zone
            .locate(WrittenTime::Instant(stop.at))
            .unwrap_or(Moment::UNDATED),
    };
    experiment
        .stops
        .iter()
        .filter(is_within)
        .map(ending)
        .collect()
}

impl Study<'_> {
    /// The population as it stood at a stop, less those whose window on one of the KPIs was still open.
    pub(super) fn until_stop<'a, 'k>(
        &self,
        population: &Population<'a>,
        ending: &Ending,
        kpis: impl IntoIterator<Item = &'k Kpi>,
    ) -> Population<'a> {
        let zone = &self.experiment.definition.timezone;
        let mut cutoff = population
            .selection
            .cutoff
            .before(ending.stop)
            .ending_by(ending.end);
        for kpi in kpis {
            if let Some(latest) = windows::closed_through(ending.stop.at, kpi, zone) {
                cutoff = cutoff.exposed_by(latest);
            }
        }
        population.within(cutoff)
    }
}
