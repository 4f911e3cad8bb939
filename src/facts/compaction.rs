//! Merging small blocks. Every fold adds one to each partition that it touches, and reading a block
//! costs as much as decoding hundreds of rows.

use super::block::{Attributes, Block, Packer};
use super::manifest::{Extent, Manifest, Partition, Source};
use super::run::{MalformedRun, Run};
use crate::model::experiment::Experiment;

/// Fewer needless blocks than this take no noticeable time to read.
const LEAST_SURPLUS: u64 = 256;
/// With one needless block for so many rows, they add about a quarter to a first report. Every node
/// reads an experiment again after a compaction, so the larger it is, the longer it waits.
const ROWS_FOR_EACH_SURPLUS: u64 = 800;
/// Blocks of this many rows are large enough.
const ROWS_A_BLOCK: u64 = 10_000;
/// The most rows of a partition, which one commit replaces whole.
const MOST_ROWS: u64 = 1_000_000;
/// Smaller partitions share a commit up to this many rows. Redis serves nobody else during it.
const ROWS_A_COMMIT: u64 = 300_000;

/// A partition that has more blocks than it needs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Fragmented {
    pub source: Source,
    pub partition: Partition,
    pub extent: Extent,
}

impl Fragmented {
    fn surplus(&self) -> u64 {
        let Extent { blocks, rows, .. } = self.extent;
        blocks.saturating_sub(1 + rows / ROWS_A_BLOCK)
    }
}

/// The partitions to merge, in groups for one commit each. There are none until it is worth the while.
pub fn due(manifest: &Manifest) -> Vec<Vec<Fragmented>> {
    let mut rows = 0;
    let mut fragmented = Vec::new();
    // A delivery is packed in one go.
    let growing = std::iter::once((Source::Live, &manifest.live)).chain(manifest.projected());
    for (source, partitions) in growing {
        for (&partition, &extent) in &partitions.0 {
            rows += extent.rows;
            let candidate = Fragmented {
                source,
                partition,
                extent,
            };
            if candidate.surplus() > 0 && extent.rows <= MOST_ROWS {
                fragmented.push(candidate);
            }
        }
    }
    let surplus: u64 = fragmented.iter().map(Fragmented::surplus).sum();
    if surplus < LEAST_SURPLUS.max(rows / ROWS_FOR_EACH_SURPLUS) {
        return Vec::new();
    }

    let mut groups = Vec::new();
    let mut group = Vec::new();
    let mut group_rows = 0;
    for candidate in fragmented {
        if group_rows > 0 && group_rows + candidate.extent.rows > ROWS_A_COMMIT {
            groups.push(std::mem::take(&mut group));
            group_rows = 0;
        }
        group_rows += candidate.extent.rows;
        group.push(candidate);
    }
    groups.push(group);
    groups
}

impl Run {
    /// The same facts in the same order, in as few blocks as they need.
    pub fn merged(&self, experiment: &Experiment) -> Result<Vec<Block>, MalformedRun> {
        let mut packer = Packer::default();
        self.visit(experiment, Attributes::Read, |fact| packer.push(fact))?;
        Ok(packer.finish())
    }
}
