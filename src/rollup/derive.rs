//! All of an experiment's rollups from its active facts: what any series of folds must add up to.

use std::collections::BTreeMap;

use roaring::RoaringBitmap;

use super::fold::{Delta, Folded, Rollups};
use crate::analysis::ledger::Ledger;
use crate::facts::block::{Attributes, unpack};
use crate::facts::journal::Event;
use crate::facts::manifest::{Collection, Partition, Rank, Source};
use crate::model::experiment::Experiment;
use crate::model::fact::{EventMark, Fact, KpiId};

/// Consecutive blocks of one partition.
#[derive(Debug, Clone)]
pub struct Run {
    pub rank: Rank,
    pub source: Source,
    pub partition: Partition,
    pub blocks: Vec<Vec<u8>>,
}

#[derive(Debug, Clone, Copy, thiserror::Error)]
#[error("a block is not valid facts")]
pub struct MalformedRun(pub Source, pub Partition);

#[derive(Debug, Default)]
pub struct Derived {
    pub folded: Folded,
    /// Of active delivered rows, which supersede live ones.
    pub delivered: Vec<EventMark>,
    pub kpis: Vec<KpiId>,
}

impl Run {
    pub fn visit(
        &self,
        experiment: &Experiment,
        attributes: Attributes,
        mut visit: impl FnMut(&Fact),
    ) -> Result<(), MalformedRun> {
        let unpacked = self
            .blocks
            .iter()
            .try_for_each(|block| unpack(experiment, self.partition, block, attributes, &mut visit));
        unpacked.map_err(|_| MalformedRun(self.source, self.partition))
    }

    pub fn add_to(&self, ledger: &mut Ledger, experiment: &Experiment) -> Result<(), MalformedRun> {
        self.visit(experiment, Attributes::Skip, |fact| ledger.add(fact, self.rank))
    }
}

/// `runs` are every active partition, by rank.
pub fn derive(experiment: &Experiment, runs: &[Run]) -> Result<Derived, MalformedRun> {
    let (mut ledger, mut delta, mut delivered) = (Ledger::default(), Delta::default(), Vec::new());
    for run in runs {
        run.visit(experiment, Attributes::Skip, |fact| {
            // As in a fold, the first to arrive keeps its place in the keys.
            if !matches!(fact, Fact::Conversion(conversion) if conversion.repeat) {
                ledger.add(fact, run.rank);
            }
            match fact {
                Fact::Exclusion(id) => delta.add(&Event::Exclusion(*id)),
                Fact::Conversion(conversion) if run.source != Source::Live => {
                    delivered.extend(conversion.event.map(|event| event.mark(conversion.id)));
                }
                _ => {}
            }
        })?;
    }
    ledger.settle(&[]);

    for (id, participant) in ledger.participants() {
        delta.add_participant(id, participant.arm, participant.exposure.day());
    }
    let kpis: Vec<_> = experiment.observed.kpi_ids().filter(|&kpi| ledger.has_kpi(kpi)).collect();
    for &kpi in &kpis {
        ledger.converters(
            kpi,
            |_| true,
            |_, participant, rows| {
                rows.iter().for_each(|row| delta.add_conversion(participant.arm, &row.conversion(kpi)));
            },
        );
    }
    if !experiment.observed.attributes.is_empty() {
        index(experiment, runs, &ledger, &mut delta)?;
    }
    drop(ledger);
    Ok(Derived { folded: delta.fold(Rollups::default()), delivered, kpis })
}

/// A participant has the attributes of the exposure that holds their seat, except where corrected.
fn index(
    experiment: &Experiment,
    runs: &[Run],
    ledger: &Ledger,
    delta: &mut Delta,
) -> Result<(), MalformedRun> {
    let of = |collection| runs.iter().filter(move |run| run.partition.collection == collection);
    let mut corrected = BTreeMap::new();
    for run in of(Collection::Corrections) {
        run.visit(experiment, Attributes::Read, |fact| {
            if let Fact::Correction(correction) = fact {
                corrected.insert((correction.id, correction.attribute), correction.value.clone());
            }
        })?;
    }
    let mut seated = RoaringBitmap::new();
    for run in of(Collection::Participations) {
        run.visit(experiment, Attributes::Read, |fact| {
            if let Fact::Exposure(exposure) = fact
                && ledger.participant(exposure.id).is_some_and(|seat| seat.exposure == exposure.moment)
                && seated.insert(exposure.id)
            {
                let attributes = exposure.traits.attributes.iter();
                for (attribute, value) in
                    attributes.filter(|(attribute, _)| !corrected.contains_key(&(exposure.id, *attribute)))
                {
                    delta.add_member(exposure.id, *attribute, value.clone());
                }
            }
        })?;
    }
    for ((id, attribute), value) in corrected {
        if let Some(value) = value.filter(|_| seated.contains(id)) {
            delta.add_member(id, attribute, value);
        }
    }
    Ok(())
}
