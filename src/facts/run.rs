//! Runs: blocks as they come from a store, with where they belong.

use super::block::{Attributes, unpack};
use super::manifest::{Partition, Rank, Source};
use crate::model::experiment::Experiment;
use crate::model::fact::Fact;

/// Consecutive blocks of one partition.
#[derive(Debug, Clone)]
pub struct Run {
    pub rank: Rank,
    pub source: Source,
    pub partition: Partition,
    pub blocks: Vec<Vec<u8>>,
}

/// Names the partition in which a block cannot be read.
#[derive(Debug, Clone, Copy, thiserror::Error)]
#[error("a block is not valid facts")]
pub struct MalformedRun(pub Source, pub Partition);

impl Run {
    /// Visits each fact, in order.
    pub fn visit(
        &self,
        experiment: &Experiment,
        attributes: Attributes,
        mut visit: impl FnMut(&Fact),
    ) -> Result<(), MalformedRun> {
        for block in &self.blocks {
            unpack(experiment, self.partition, block, attributes, &mut visit)
                .map_err(|_| MalformedRun(self.source, self.partition))?;
        }
        Ok(())
    }
}
