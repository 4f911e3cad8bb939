//! Taking partitions out of the log whole, and putting them into another: a backup and its restore.

use std::collections::{BTreeMap, BTreeSet};

use super::Log;
use super::blocks::Span;
use super::change::{Change, create_stream};
use super::state::StreamState;
use crate::facts::codec::Malformed;
use crate::facts::log::block::{pack, unpack};
use crate::facts::log::manifest::{Extent, Partition};
use crate::facts::log::survey::Survey;
use crate::service::blocking;
use crate::service::error::{Error, Result};
use crate::store::Stream;

/// Each of these bounds one commit of a restore.
const BYTES_A_COMMIT: u64 = 2 << 20;
const PARTITIONS_A_COMMIT: usize = 500;
/// A store spends more on a block than its length.
const BLOCK_OVERHEAD: u64 = 100;

/// One stream as it was at one moment.
pub struct StreamCopy {
    stream: Stream,
    state: StreamState,
}

/// The blocks of one partition that are still to be read.
pub struct PartitionCopy {
    folded: Span,
    /// The journal's rows, cut into what one block holds.
    unfolded: Vec<Vec<u8>>,
}

impl StreamCopy {
    pub fn partitions(&self) -> BTreeSet<Partition> {
        let folded = self.state.folded.partitions().into_iter();
        let mut partitions: BTreeSet<_> = folded.map(|(partition, _)| partition).collect();
        for sorted in &self.state.journal {
            partitions.extend(sorted.partitions.keys().cloned());
        }
        partitions
    }

    pub fn partition(&self, partition: &Partition) -> PartitionCopy {
        let listing = self.state.folded.listing(partition).unwrap_or_default();
        let journal = self.state.journal.iter();
        let loose = journal.filter_map(|sorted| sorted.partitions.get(partition));
        PartitionCopy {
            folded: Span::whole(self.stream, partition.clone(), listing.extent),
            unfolded: loose.flat_map(|loose| loose.pieces.clone()).collect(),
        }
    }
}

/// Consecutive blocks of one partition, which were checked, and which one commit stores.
pub struct Run {
    pub stream: Stream,
    pub partition: Partition,
    /// How far the partition reaches with these blocks.
    pub end: Extent,
    blocks: Vec<Vec<u8>>,
    survey: Survey,
    weight: u64,
}

impl Run {
    /// Checks a whole partition's blocks, and cuts them into runs.
    pub fn cut(
        stream: Stream,
        partition: &Partition,
        blocks: Vec<Vec<u8>>,
    ) -> std::result::Result<Vec<Self>, Malformed> {
        let mut runs: Vec<Self> = Vec::new();
        for block in blocks {
            let run = match runs.last_mut() {
                Some(run) if run.weight < BYTES_A_COMMIT => run,
                last => {
                    let end = last.map(|run| run.end).unwrap_or_default();
                    runs.push_mut(Self {
                        stream,
                        partition: partition.clone(),
                        end,
                        blocks: Vec::new(),
                        survey: Survey::default(),
                        weight: 0,
                    })
                }
            };
            let rows = unpack(&block)?;
            if rows.is_empty() {
                return Err(Malformed);
            }
            run.survey.add(partition, &rows)?;
            run.end.push(&block);
            run.weight += BLOCK_OVERHEAD + block.len() as u64;
            run.blocks.push(block);
        }
        Ok(runs)
    }
}

/// Stores runs, several to a commit. It passes over those that an earlier restore has stored.
pub struct Filler<'a> {
    log: &'a Log,
    waiting: Vec<Run>,
    weight: u64,
}

impl Filler<'_> {
    pub async fn add(&mut self, run: Run) -> Result<()> {
        let is_full = self.weight >= BYTES_A_COMMIT || self.waiting.len() == PARTITIONS_A_COMMIT;
        let last_stream = self.waiting.last().map(|last| last.stream);
        if is_full || last_stream != Some(run.stream) {
            self.flush().await?;
        }
        self.weight += run.weight;
        self.waiting.push(run);
        Ok(())
    }

    pub async fn flush(&mut self) -> Result<()> {
        let Some(stream) = self.waiting.first().map(|run| run.stream) else {
            return Ok(());
        };
        create_stream(&*self.log.store, stream).await?;
        let folded = self.log.folded(stream).await?;
        let mut change = Change::new(stream, &folded);
        self.weight = 0;
        for run in self.waiting.drain(..) {
            let stored = folded.listing(&run.partition).unwrap_or_default();
            if stored.extent.blocks >= run.end.blocks {
                continue;
            }
            change.note_properties(&run.survey.properties);
            if change.push(&run.partition, run.blocks, run.survey.outline) != run.end {
                return Err(Error::Moved);
            }
        }
        change.commit(self.log).await
    }
}

impl Log {
    /// The stream with all that was acknowledged before the call.
    pub async fn copy(&self, stream: Stream) -> Result<StreamCopy> {
        let state = self.stream_state(stream).await?;
        Ok(StreamCopy { stream, state })
    }

    /// The stream without its journal, for when that is damaged.
    pub async fn copy_folded(&self, stream: Stream) -> Result<StreamCopy> {
        let state = StreamState::without_journal(self.folded(stream).await?);
        Ok(StreamCopy { stream, state })
    }

    /// Some more of the partition's blocks, or `None` after the last. A rewrite since the stream was
    /// copied gives [`Error::Moved`].
    pub async fn copy_blocks(&self, copy: &mut PartitionCopy) -> Result<Option<Vec<Vec<u8>>>> {
        if let Some(blocks) = self.next_blocks(&mut copy.folded).await? {
            return Ok(Some(blocks));
        }
        let unfolded = std::mem::take(&mut copy.unfolded);
        if unfolded.is_empty() {
            return Ok(None);
        }
        let packed = blocking(move || unfolded.iter().map(|rows| pack(rows)).collect());
        Ok(Some(packed.await))
    }

    /// How far each partition reaches, or `None` if a journal holds anything.
    pub async fn extents(&self) -> Result<Option<BTreeMap<(Stream, Partition), Extent>>> {
        let mut extents = BTreeMap::new();
        for (stream, state) in self.state().await?.streams() {
            if !state.journal.is_empty() {
                return Ok(None);
            }
            for (partition, listing) in state.folded.partitions() {
                extents.insert((stream, partition), listing.extent);
            }
        }
        Ok(Some(extents))
    }

    pub fn filler(&self) -> Filler<'_> {
        Filler {
            log: self,
            waiting: Vec::new(),
            weight: 0,
        }
    }
}
