//! The job that merges experiments' small blocks. Every node runs it.
//!
//! Like a fold it takes no lease: each commit replaces whole partitions, provided that nothing has
//! changed since its snapshot.

use std::collections::HashMap;
use std::time::Duration;

use tokio::time::sleep;

use super::sweep::Sweep;
use crate::facts::block::Block;
use crate::facts::compaction::{Fragmented, due};
use crate::facts::manifest::{Extent, Rank};
use crate::metrics::METRICS;
use crate::model::experiment::Phase;
use crate::model::id::RollupVersion;
use crate::model::name::ExperimentName;
use crate::service::encoding::block_write;
use crate::service::error::{Error, Result};
use crate::service::reader::{Span, malformed};
use crate::service::{Node, blocking};
use crate::store::{Guard, Key, LeaseGuard, Snapshot, Write};

/// A round comes once in so many of the folds' longest waits.
const FOLDS_A_ROUND: u32 = 6;

pub struct Compacting {
    node: Node,
    fold_within: Duration,
    sweep: Sweep,
    /// The blocks that were due and could not be merged, because their rows are long.
    hopeless: HashMap<ExperimentName, u64>,
}

/// A partition as it was read, and the blocks that can take its place.
type Merged = (Fragmented, Vec<Block>);

impl Compacting {
    pub fn new(node: Node, fold_within: Duration) -> Self {
        Self {
            node,
            fold_within,
            sweep: Sweep::default(),
            hopeless: HashMap::new(),
        }
    }

    pub async fn run(mut self) {
        loop {
            sleep(self.fold_within * FOLDS_A_ROUND).await;
            if let Err(error) = self.round().await {
                METRICS.store_failed("merge blocks", &error);
            }
        }
    }

    async fn round(&mut self) -> Result<()> {
        for name in self.sweep.some(&*self.node.store).await? {
            match self.compact(&name).await {
                Ok(()) | Err(Error::UnknownExperiment(_) | Error::Moved) => {}
                Err(error) => METRICS.store_failed(&format!("merge the blocks of {name}"), &error),
            }
        }
        self.hopeless.retain(|name, _| self.sweep.knows(name));
        Ok(())
    }

    async fn compact(&mut self, name: &ExperimentName) -> Result<()> {
        let snapshot = self.node.reader.snapshot(name, 0).await?;
        let groups = due(&snapshot.manifest);
        let blocks: u64 = groups.iter().flatten().map(|due| due.extent.blocks).sum();
        if blocks < 2 * self.hopeless.get(name).unwrap_or(&0) {
            return Ok(());
        }
        let mut hopeless = 0;
        for group in groups {
            let mut merged = self.merge(&snapshot, group).await?;
            merged.retain(|(old, blocks)| {
                let is_worth_it = 2 * blocks.len() as u64 <= old.extent.blocks;
                hopeless += if is_worth_it { 0 } else { old.extent.blocks };
                is_worth_it
            });
            self.replace(name, merged).await?;
            // Each commit makes a reader start over, so they get time to finish.
            sleep(self.fold_within / 2).await;
        }
        self.hopeless.insert(name.clone(), hopeless);
        Ok(())
    }

    async fn merge(&self, snapshot: &Snapshot, group: Vec<Fragmented>) -> Result<Vec<Merged>> {
        let spans = group.iter().map(|due| Span {
            rank: Rank::LIVE,
            source: due.source,
            partition: due.partition,
            from: Extent::default(),
            to: due.extent,
        });
        let runs = self.node.reader.facts_at(snapshot, spans.collect()).await?;
        let experiment = snapshot.experiment.clone();
        blocking(move || {
            let mut merged = Vec::new();
            for (due, run) in group.into_iter().zip(runs) {
                let blocks = run.merged(&experiment);
                merged.push((due, blocks.map_err(|run| malformed(&experiment, run))?));
            }
            Ok(merged)
        })
        .await
    }

    /// Skips a partition that has changed since it was read, such as today's. Its turn comes again.
    async fn replace(&self, name: &ExperimentName, merged: Vec<Merged>) -> Result<()> {
        let Snapshot {
            experiment,
            mut manifest,
            version,
            ..
        } = self.node.reader.snapshot(name, 0).await?;
        let mut writes = Vec::new();
        for (old, blocks) in merged {
            let is_unchanged = manifest.sources().any(|(source, partitions)| {
                source == old.source && partitions.0.get(&old.partition) == Some(&old.extent)
            });
            if !is_unchanged {
                continue;
            }
            let partitions = manifest.source_mut(old.source);
            partitions.0.remove(&old.partition);
            writes.push(Write::Delete(Key::facts(
                &experiment,
                old.source,
                old.partition,
            )));
            for block in blocks {
                writes.push(block_write(&experiment, old.source, partitions, block));
            }
        }
        if writes.is_empty() || experiment.phase != Phase::Ready {
            return Ok(());
        }
        writes.push(Write::Manifest(RollupVersion::random(), manifest));
        let guard = Guard {
            version: Some(version),
            lease: Some(LeaseGuard::Free),
            ..Guard::default()
        };
        self.node
            .catalog
            .commit(name, guard, writes)
            .await
            .map(drop)
    }
}
