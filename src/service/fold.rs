//! Planning one fold: the commit that takes the start of the journal into the facts and rollups.

use std::collections::BTreeSet;
use std::slice;

use super::blocking;
use super::encoding::{block_write, kpi_set, writes};
use super::error::{Error, Result};
use super::reader::{Reader, journal_events};
use crate::facts::block::Packer;
use crate::facts::journal::Event;
use crate::facts::manifest::Source;
use crate::model::experiment::Phase;
use crate::model::id::RollupVersion;
use crate::model::name::ExperimentName;
use crate::rollup::budget::FoldBudget;
use crate::rollup::fold::{Delta, Folded};
use crate::store::{Snapshot, Write};

const MOST_BYTES_A_FOLD: u64 = 4 << 20;

#[derive(Debug, Clone, Copy, Default)]
pub struct Progress {
    pub journal_bytes: u64,
    /// What it took to write the bitmaps again.
    pub bitmap_bytes: u64,
}

pub struct Fold {
    /// The rollups' version that the writes build on.
    pub version: RollupVersion,
    pub writes: Vec<Write>,
    pub progress: Progress,
}

impl Fold {
    /// Gives `None` if there is nothing to fold.
    pub async fn plan(reader: &Reader, name: &ExperimentName) -> Result<Option<Self>> {
        let snapshot = match reader.snapshot(name, MOST_BYTES_A_FOLD).await {
            Err(Error::UnknownExperiment(_)) => return Ok(None),
            snapshot => snapshot?,
        };
        if snapshot.experiment.phase != Phase::Ready || snapshot.journal.is_empty() {
            return Ok(None);
        }
        let (snapshot, mut events) = blocking(move || first_events(snapshot)).await?;
        reader.date_conversions(&snapshot, &mut events).await?;
        let superseded = reader.superseded(&snapshot, &events).await?;
        let (delta, packer) = blocking(move || digest(events, &superseded)).await;
        let base = reader
            .rollups(&snapshot, delta.needs(&snapshot.manifest.partitions()))
            .await?;
        Ok(Some(
            blocking(move || Self::new(snapshot, delta.fold(base), packer)).await,
        ))
    }

    fn new(snapshot: Snapshot, folded: Folded, packer: Packer) -> Self {
        let Snapshot {
            experiment,
            version,
            mut manifest,
            journal,
            ..
        } = snapshot;
        let mut writes: Vec<_> = writes(&experiment, folded).collect();
        let bitmaps = writes
            .iter()
            .filter(|write| matches!(write, Write::Put(..) | Write::Fields(..)));
        let progress = Progress {
            journal_bytes: journal.iter().map(|entry| entry.len() as u64).sum(),
            bitmap_bytes: bitmaps.map(|write| write.weight() as u64).sum(),
        };
        let known = manifest.kpis();
        for block in packer.finish() {
            writes.push(block_write(
                &experiment,
                Source::Live,
                &mut manifest.live,
                block,
            ));
        }
        writes.extend(kpi_set(&experiment, &manifest.kpis() - &known));
        writes.push(Write::Trim {
            entries: journal.len() as u64,
            bytes: progress.journal_bytes,
        });
        writes.push(Write::Manifest(RollupVersion::random(), manifest));
        Self {
            version,
            writes,
            progress,
        }
    }
}

/// Every event becomes a fact, and those that are not superseded change the rollups.
fn digest(events: Vec<Event>, superseded: &BTreeSet<usize>) -> (Delta, Packer) {
    let mut delta = Delta::default();
    let mut packer = Packer::default();
    for (position, event) in events.into_iter().enumerate() {
        if !superseded.contains(&position) {
            delta.add(&event);
        }
        packer.push(&event.into());
    }
    (delta, packer)
}

/// Cuts the snapshot's journal to what one commit should carry, and decodes that.
fn first_events(mut snapshot: Snapshot) -> Result<(Snapshot, Vec<Event>)> {
    let mut events = Vec::new();
    let mut budget = FoldBudget::default();
    let mut entries = 0;
    while entries < snapshot.journal.len() && !budget.is_spent() {
        let more = journal_events(
            &snapshot.experiment,
            slice::from_ref(&snapshot.journal[entries]),
        )?;
        for event in &more {
            budget.add(event);
        }
        events.extend(more);
        entries += 1;
    }
    snapshot.journal.truncate(entries);
    Ok((snapshot, events))
}
