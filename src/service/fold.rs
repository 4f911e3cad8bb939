//! One fold: from the start of the journal to facts and rollups, in one commit.

use std::collections::BTreeSet;
use std::slice;

use super::error::{Error, Result};
use super::reading::journal_events;
use super::rollups::{kpi_set, writes};
use super::{Engine, Lease, block_write, blocking};
use crate::facts::block::Packer;
use crate::facts::journal::Event;
use crate::facts::manifest::Source;
use crate::model::experiment::Phase;
use crate::model::name::ExperimentName;
use crate::model::token::Token;
use crate::rollup::budget::FoldBudget;
use crate::rollup::fold::Delta;
use crate::store::{Guard, Key, LeaseGuard, Read, Snapshot, Write};

const MOST_BYTES_A_FOLD: u64 = 4 << 20;

#[derive(Debug, Clone, Copy, Default)]
pub struct Progress {
    pub journal_bytes: u64,
    /// What it took to write the bitmaps again.
    pub bitmap_bytes: u64,
}

impl Engine {
    /// Folds some of the journal, unless a lease is held or another node gets there first.
    pub(super) async fn fold(&self, name: &ExperimentName) -> Result<Option<Progress>> {
        match self.plan_fold(name).await {
            Ok(Some((version, writes, progress))) => {
                let guard =
                    Guard { version: Some(version), lease: Some(LeaseGuard::Free), ..Guard::default() };
                Ok(self.commit(name, guard, writes).await?.then_some(progress))
            }
            Ok(None) | Err(Error::Moved) => Ok(None),
            Err(error) => Err(error),
        }
    }

    async fn plan_fold(&self, name: &ExperimentName) -> Result<Option<(Token, Vec<Write>, Progress)>> {
        let snapshot = self.store.snapshot(name, MOST_BYTES_A_FOLD).await?;
        let Some(snapshot) = snapshot
            .filter(|snapshot| snapshot.experiment.phase == Phase::Ready && !snapshot.journal.is_empty())
        else {
            return Ok(None);
        };
        let (snapshot, mut events) = blocking(move || first_events(snapshot)).await?;
        self.date_conversions(&snapshot, &mut events).await?;
        let superseded = self.superseded(&snapshot, &events).await?;
        let (delta, packer) = blocking(move || {
            let (mut delta, mut packer) = (Delta::default(), Packer::default());
            for (index, event) in events.into_iter().enumerate() {
                if !superseded.contains(&index) {
                    delta.add(&event);
                }
                packer.push(&event.into());
            }
            (delta, packer)
        })
        .await;
        let base = self.rollups(&snapshot, delta.needs(&snapshot.manifest.partitions())).await?;
        Ok(Some(
            blocking(move || {
                let Snapshot { experiment, version, mut manifest, journal, .. } = snapshot;
                let mut writes: Vec<_> = writes(&experiment, delta.fold(base)).collect();
                let bitmaps =
                    writes.iter().filter(|write| matches!(write, Write::Put(..) | Write::Fields(..)));
                let progress = Progress {
                    journal_bytes: journal.iter().map(|entry| entry.len() as u64).sum(),
                    bitmap_bytes: bitmaps.map(|write| write.weight() as u64).sum(),
                };
                let known = manifest.kpis();
                writes.extend(
                    packer
                        .finish()
                        .into_iter()
                        .map(|block| block_write(&experiment, Source::Live, &mut manifest.live, block)),
                );
                writes.extend(kpi_set(&experiment, &manifest.kpis() - &known));
                writes.push(Write::Trim { entries: journal.len() as u64, bytes: progress.journal_bytes });
                writes.push(Write::Manifest(Token::random(), manifest));
                (version, writes, progress)
            })
            .await,
        ))
    }

    /// The positions of the conversions that an active delivered row stands in for. They are still
    /// facts, and count again if the delivery is rolled back.
    pub(super) async fn superseded(&self, snapshot: &Snapshot, events: &[Event]) -> Result<BTreeSet<usize>> {
        let marked = events.iter().enumerate().filter_map(|(index, event)| match event {
            Event::Conversion(_, conversion) => Some((index, conversion.event?.mark(conversion.id).to_vec())),
            _ => None,
        });
        let (positions, marks): (Vec<_>, Vec<_>) =
            marked.take_while(|_| snapshot.manifest.has_active_deliveries()).unzip();
        if marks.is_empty() {
            return Ok(BTreeSet::new());
        }
        let found = self.read_at(snapshot, vec![Read::Fields(Key::delivered(), marks)]).await?.concat();
        Ok(positions
            .into_iter()
            .zip(found)
            .filter(|(_, found)| !found.is_empty())
            .map(|(position, _)| position)
            .collect())
    }
}

impl Lease {
    /// Folds everything that was acknowledged before this call, and gives the snapshot after it.
    pub async fn fold(&mut self) -> Result<Snapshot> {
        let (engine, name) = (self.engine().clone(), self.name().clone());
        let mut left = engine.store.backlog(&name).await?.journal_bytes;
        while left > 0
            && let Some((_, writes, progress)) = engine.plan_fold(&name).await?
        {
            self.commit(writes).await?;
            left = left.saturating_sub(progress.journal_bytes);
        }
        engine.store.snapshot(&name, 0).await?.ok_or(Error::UnknownExperiment(name))
    }
}

/// Cuts the snapshot's journal to what one commit should carry, and decodes that.
fn first_events(mut snapshot: Snapshot) -> Result<(Snapshot, Vec<Event>)> {
    let mut events = Vec::new();
    let mut budget = FoldBudget::default();
    let mut entries = 0;
    while entries < snapshot.journal.len() && !budget.is_spent() {
        let more = journal_events(&snapshot.experiment, slice::from_ref(&snapshot.journal[entries]))?;
        for event in &more {
            budget.add(event);
        }
        events.extend(more);
        entries += 1;
    }
    snapshot.journal.truncate(entries);
    Ok((snapshot, events))
}
