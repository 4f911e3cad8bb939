//! Reading blocks of facts.

use std::ops::Range;

use super::Reader;
use crate::analysis::derive::{Derived, derive};
use crate::facts::manifest::{Collection, Extent, Manifest, Partition, Partitions, Rank, Source};
use crate::facts::run::{MalformedRun, Run};
use crate::model::experiment::Experiment;
use crate::service::blocking;
use crate::service::error::{Error, Result};
use crate::store::{Key, Read, Snapshot, StoreError};

/// Redis serves nobody else while it copies the blocks of one read.
const BYTES_A_READ: u64 = 4 << 20;

/// The part of a partition between two of its extents.
#[derive(Debug, Clone, Copy)]
pub struct Span {
    pub rank: Rank,
    pub source: Source,
    pub partition: Partition,
    pub from: Extent,
    pub to: Extent,
}

impl Span {
    /// A source's partitions, whole.
    pub fn all(rank: Rank, source: Source, partitions: &Partitions) -> impl Iterator<Item = Self> {
        partitions.0.iter().map(move |(&partition, &to)| Self {
            rank,
            source,
            partition,
            from: Extent::default(),
            to,
        })
    }

    /// The active partitions, whole and by rank.
    pub fn active(manifest: &Manifest) -> impl Iterator<Item = Self> {
        manifest
            .active()
            .flat_map(|(rank, source, partitions)| Self::all(rank, source, partitions))
    }

    /// The partitions of the rows that the join has projected, whole.
    pub fn projected(manifest: &Manifest) -> impl Iterator<Item = Self> {
        let projected = manifest.projected().into_iter();
        projected.flat_map(|(source, partitions)| Self::all(Rank::LIVE, source, partitions))
    }

    fn key(&self, experiment: &Experiment) -> Key {
        Key::facts(experiment, self.source, self.partition)
    }

    /// A guess, since the manifest counts only rows.
    fn bytes_a_block(&self, experiment: &Experiment) -> u64 {
        let row = match self.partition.collection {
            Collection::Participations => 6 + 10 * experiment.observed.attribute_ids().count(),
            _ => 20,
        };
        let rows = self.to.rows.div_ceil(self.to.blocks.max(1));
        (100 + rows.saturating_mul(row as u64)).min(1 << 20)
    }

    fn matches(&self, blocks: &[Vec<u8>]) -> bool {
        blocks.iter().fold(self.from.checksum, |checksum, block| {
            Extent::checksum_after(checksum, block)
        }) == self.to.checksum
    }
}

/// The spans' blocks in groups for one read each. A span is named by its place.
fn turns(experiment: &Experiment, spans: &[Span]) -> Vec<Vec<(usize, Range<u64>)>> {
    let mut turns = Vec::new();
    let mut turn = Vec::new();
    let mut room = BYTES_A_READ;
    for (place, span) in spans.iter().enumerate() {
        let bytes = span.bytes_a_block(experiment);
        let mut start = span.from.blocks;
        while start < span.to.blocks {
            if room < bytes {
                turns.push(std::mem::take(&mut turn));
                room = BYTES_A_READ;
            }
            let count = (span.to.blocks - start).min(room / bytes);
            turn.push((place, start..start + count));
            room -= count * bytes;
            start += count;
        }
    }
    turns.push(turn);
    turns
}

pub fn malformed(experiment: &Experiment, run: MalformedRun) -> Error {
    StoreError::damaged(
        experiment.name(),
        &Key::facts(experiment, run.0, run.1),
        run,
    )
    .into()
}

impl Reader {
    /// Fetches the spans, some megabytes at a time. Blocks never change, so checksums stand in for a version
    /// check, and a long read does not have to start over because a fold came between.
    pub async fn facts(&self, experiment: &Experiment, spans: Vec<Span>) -> Result<Vec<Run>> {
        if spans.is_empty() {
            return Ok(Vec::new());
        }
        let mut values = vec![Vec::new(); spans.len()];
        for turn in turns(experiment, &spans) {
            let mut reads = Vec::new();
            for (place, blocks) in &turn {
                reads.push(Read::Items(spans[*place].key(experiment), blocks.clone()));
            }
            let readout = self.store.read(experiment.name(), reads).await?;
            for ((place, _), blocks) in turn.into_iter().zip(readout.values) {
                values[place].extend(blocks);
            }
        }
        let checked = blocking(move || {
            let mut runs = Vec::new();
            for (span, blocks) in spans.into_iter().zip(values) {
                if !span.matches(&blocks) {
                    return Err(span);
                }
                let Span {
                    rank,
                    source,
                    partition,
                    ..
                } = span;
                runs.push(Run {
                    rank,
                    source,
                    partition,
                    blocks,
                });
            }
            Ok(runs)
        });
        let cause = "its blocks do not match their checksum";
        Ok(checked
            .await
            .map_err(|span| StoreError::damaged(experiment.name(), &span.key(experiment), cause))?)
    }

    /// Like [`Self::facts`], for a reader without the lease. A reset, an erasure or a failover since the
    /// snapshot looks like damage, and gives [`Error::Moved`].
    pub async fn facts_at(&self, snapshot: &Snapshot, spans: Vec<Span>) -> Result<Vec<Run>> {
        let runs = self.facts(&snapshot.experiment, spans).await;
        if matches!(runs, Err(Error::Store(StoreError::Damaged { .. })))
            && self.has_moved(snapshot).await?
        {
            return Err(Error::Moved);
        }
        runs
    }

    /// What the rollups must be for the manifest's active facts, which are already stored.
    pub async fn derive(&self, experiment: &Experiment, manifest: &Manifest) -> Result<Derived> {
        let spans = Span::active(manifest)
            .chain(Span::projected(manifest))
            .filter(|span| {
                !matches!(
                    span.partition.collection,
                    Collection::People | Collection::Joined
                )
            });
        let runs = self.facts(experiment, spans.collect()).await?;
        let experiment = experiment.clone();
        blocking(move || derive(&experiment, &runs).map_err(|run| malformed(&experiment, run)))
            .await
    }
}
