//! Reading and writing blocks of facts.

use super::error::{Error, Result};
use super::{Engine, blocking};
use crate::facts::block::Block;
use crate::facts::manifest::{Extent, Manifest, Partition, Partitions, Rank, Source};
use crate::facts::run::{MalformedRun, Run};
use crate::model::experiment::Experiment;
use crate::store::{Key, Read, StoreError, Write};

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
        manifest.active().flat_map(|(rank, source, partitions)| Self::all(rank, source, partitions))
    }

    fn key(&self, experiment: &Experiment) -> Key {
        Key::facts(experiment, self.source, self.partition)
    }

    fn matches(&self, blocks: &[Vec<u8>]) -> bool {
        blocks.iter().fold(self.from.checksum, |checksum, block| Extent::checksum_after(checksum, block))
            == self.to.checksum
    }
}

/// Lists the block in `partitions`, and gives the write that stores it.
pub fn block_write(
    experiment: &Experiment,
    source: Source,
    partitions: &mut Partitions,
    block: Block,
) -> Write {
    let at = partitions.append(&block);
    Write::Push { key: Key::facts(experiment, source, block.partition), at, items: vec![block.bytes] }
}

pub fn malformed(experiment: &Experiment, run: MalformedRun) -> Error {
    StoreError::damaged(experiment.name(), &Key::facts(experiment, run.0, run.1), run).into()
}

impl Engine {
    /// Fetches the spans in one pipeline. Blocks never change, so checksums stand in for a version
    /// check, and a long read does not have to start over because a fold came between.
    pub async fn facts(&self, experiment: &Experiment, spans: Vec<Span>) -> Result<Vec<Run>> {
        if spans.is_empty() {
            return Ok(Vec::new());
        }
        let reads =
            spans.iter().map(|span| Read::Items(span.key(experiment), span.from.blocks..span.to.blocks));
        let values = self.store.read(experiment.name(), reads.collect()).await?.values;
        let checked = blocking(move || {
            let run = |(span, blocks): (Span, Vec<_>)| match span {
                Span { rank, source, partition, .. } if span.matches(&blocks) => {
                    Ok(Run { rank, source, partition, blocks })
                }
                _ => Err(span),
            };
            spans.into_iter().zip(values).map(run).collect::<std::result::Result<_, _>>()
        });
        let cause = "its blocks do not match their checksum";
        Ok(checked
            .await
            .map_err(|span| StoreError::damaged(experiment.name(), &span.key(experiment), cause))?)
    }
}
