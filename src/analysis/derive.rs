//! All of an experiment's rollups from its active facts: what any series of folds must add up to.

use std::collections::BTreeMap;

use roaring::RoaringBitmap;

use super::ledger::Ledger;
use crate::facts::block::Attributes;
use crate::facts::journal::Event;
use crate::facts::manifest::{Collection, Manifest, Rank, Source};
use crate::facts::run::{MalformedRun, Run};
use crate::model::experiment::Experiment;
use crate::model::fact::{EventMark, Fact, KpiId};
use crate::rollup::fold::{Delta, Folded, Rollups};

/// What a rebuild writes, and what `verify` compares the store with.
#[derive(Debug, Default)]
pub struct Derived {
    pub folded: Folded,
    /// The event ids of active delivered rows, which supersede live ones.
    pub delivered: Vec<EventMark>,
    pub kpis: Vec<KpiId>,
}

impl Run {
    pub fn add_to(&self, ledger: &mut Ledger, experiment: &Experiment) -> Result<(), MalformedRun> {
        self.visit(experiment, Attributes::Skip, |fact| {
            ledger.add(fact, self.rank)
        })
    }
}

/// Works out every rollup from `runs`, which are all the active partitions in order of rank, and the
/// projection's.
pub fn derive(experiment: &Experiment, runs: &[Run]) -> Result<Derived, MalformedRun> {
    let mut ledger = Ledger::default();
    let mut delta = Delta::default();
    let mut delivered = Vec::new();
    let mut revisits = Vec::new();
    let is_projected = |run: &&Run| matches!(run.source, Source::Projection(_));
    for run in runs.iter().filter(|run| !is_projected(run)) {
        run.visit(experiment, Attributes::Skip, |fact| {
            match fact {
                // As in a fold, the first to arrive keeps its place in the keys.
                Fact::Conversion(conversion) if conversion.repeat && run.source == Source::Live => {
                }
                // As in a fold, it moves a participant in the p keys, and changes no other key.
                Fact::Revisit(revisit) => revisits.push(*revisit),
                _ => ledger.add(fact, run.rank),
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
    for revisit in revisits {
        if let Some(participant) = ledger.participant(revisit.id) {
            delta.add(&Event::Revisit(participant.arm, revisit));
        }
    }
    let mut kpis: Vec<_> = experiment
        .observed
        .kpi_ids()
        .filter(|&kpi| ledger.has_feed(kpi.into()))
        .collect();
    for &kpi in &kpis {
        ledger.converters(
            kpi.into(),
            |_| true,
            |_, participant, rows| {
                for row in rows {
                    delta.add_conversion(participant.arm, &row.conversion(kpi));
                }
            },
        );
    }
    for run in runs.iter().filter(is_projected) {
        run.visit(experiment, Attributes::Skip, |fact| {
            if let Fact::Conversion(conversion) = fact
                && let Some(participant) = ledger.participant(conversion.id)
            {
                delta.add_conversion(participant.arm, conversion);
            }
        })?;
        if let Collection::Conversions(kpi) = run.partition.collection
            && !kpis.contains(&kpi)
        {
            kpis.push(kpi);
        }
    }
    if !experiment.observed.attributes.is_empty() {
        index(experiment, runs, &ledger, &mut delta)?;
    }
    drop(ledger);
    Ok(Derived {
        folded: delta.fold(Rollups::default()),
        delivered,
        kpis,
    })
}

/// What `clients` add to the rollups under a manifest. `runs` have their facts with places for ids, in any
/// order of sources, and may be of sources that are not active.
pub fn derive_selected(
    experiment: &Experiment,
    manifest: &Manifest,
    runs: &[Run],
    clients: &RoaringBitmap,
) -> Result<Derived, MalformedRun> {
    let mut ranks: BTreeMap<_, _> = (manifest.active())
        .map(|(rank, source, _)| (source, rank))
        .collect();
    ranks.extend(manifest.projected().map(|(source, _)| (source, Rank::LIVE)));
    let mut active = Vec::new();
    for run in runs {
        if let Some(&rank) = ranks.get(&run.source) {
            active.push(Run {
                rank,
                ..run.clone()
            });
        }
    }
    active.sort_by_key(|run| run.rank);

    let mut derived = derive(experiment, &active)?;
    let ids: Vec<u32> = clients.iter().collect();
    for members in derived.folded.rollups.groups.values_mut() {
        *members = members.iter().map(|place| ids[place as usize]).collect();
    }
    for mark in &mut derived.delivered {
        let place = u32::from_le_bytes([mark[0], mark[1], mark[2], mark[3]]);
        mark[..4].copy_from_slice(&ids[place as usize].to_le_bytes());
    }
    Ok(derived)
}

/// Adds the index of attributes. A participant has those of their first exposure, except where corrected.
fn index(
    experiment: &Experiment,
    runs: &[Run],
    ledger: &Ledger,
    delta: &mut Delta,
) -> Result<(), MalformedRun> {
    let of = |collection| {
        runs.iter()
            .filter(move |run| run.partition.collection == collection)
    };
    let mut corrected = BTreeMap::new();
    for run in of(Collection::Corrections) {
        run.visit(experiment, Attributes::Read, |fact| {
            if let Fact::Correction(correction) = fact {
                corrected.insert(
                    (correction.id, correction.attribute),
                    correction.value.clone(),
                );
            }
        })?;
    }
    let mut indexed = RoaringBitmap::new();
    for run in of(Collection::Participations) {
        run.visit(experiment, Attributes::Read, |fact| {
            if let Fact::Exposure(exposure) = fact
                && ledger
                    .participant(exposure.id)
                    .is_some_and(|first| first.exposure == exposure.moment)
                && indexed.insert(exposure.id)
            {
                for (attribute, value) in &exposure.traits.attributes {
                    if !corrected.contains_key(&(exposure.id, *attribute)) {
                        delta.add_member(exposure.id, *attribute, value.clone());
                    }
                }
            }
        })?;
    }
    for ((id, attribute), value) in corrected {
        if let Some(value) = value.filter(|_| indexed.contains(id)) {
            delta.add_member(id, attribute, value);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::facts::manifest::Rank;
    use crate::facts::samples::{experiment, packed, seeded};
    use crate::rollup::tests::{Kept, traffic_with_revisits};

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn any_series_of_folds_adds_up_to_what_the_facts_give(events in traffic_with_revisits(), batch in 1..40usize) {
            let mut folded = Kept::default();
            let mut runs = Vec::new();
            for events in events.chunks(batch) {
                folded.fold(events);
                runs.extend(packed(events.iter().cloned().map(Fact::from)).into_iter().map(|block| {
                    Run { rank: Rank::LIVE, source: Source::Live, partition: block.partition, blocks: vec![block.bytes] }
                }));
            }
            let mut derived = Kept::default();
            derived.keep(derive(&experiment(), &runs).unwrap().folded);
            prop_assert_eq!(&folded.rollups.groups, &derived.rollups.groups);
            prop_assert_eq!(&folded.values, &derived.values);

            for (cell, values) in &derived.values {
                let moments = folded.rollups.magnitudes[cell];
                let count = values.len() as f64;
                let tolerance = 1e-9 * values.iter().fold(0.0, |largest: f64, value| largest.max(value.abs()));
                let sum: f64 = values.iter().sum();
                let squares: f64 = values.iter().map(|value| (value - sum / count).powi(2)).sum();
                prop_assert_eq!(moments.count, values.len() as u64);
                prop_assert!((moments.sum() - sum).abs() <= tolerance);
                prop_assert!(moments.stddev().is_none_or(|stddev| (stddev - (squares / (count - 1.0)).sqrt()).abs() <= tolerance));
            }
        }
    }
}
