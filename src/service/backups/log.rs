//! The event log in a backup: each partition of each stream, with its blocks.

use std::collections::BTreeMap;

use anyhow::ensure;
use serde::{Deserialize, Serialize};

use super::Backups;
use super::file::{self, Kind, invalid};
use super::save::Output;
use crate::facts::log::manifest::{Collection, Extent, Partition};
use crate::service::error::{Error, Result};
use crate::service::log::{Run, StreamCopy};
use crate::store::{Stream, to_json};

/// For a partition that is compacted or erased from while it is sent.
const TRIES: u32 = 10;

/// What a partition's frames start with.
#[derive(Serialize, Deserialize)]
pub struct PartitionHead {
    stream: String,
    #[serde(flatten)]
    partition: Partition,
}

impl PartitionHead {
    /// Checks the partition's blocks.
    pub fn with_blocks(&self, blocks: Vec<Vec<u8>>) -> file::Result<Vec<Run>> {
        let stream = Stream::named(&self.stream).ok_or_else(|| invalid("a stream is unknown"))?;
        Run::cut(stream, &self.partition, blocks)
            .map_err(|_| invalid("a block of the event log is not valid rows"))
    }
}

/// How far each of a backup's partitions reaches after each of its runs.
#[derive(Default)]
pub struct LogFingerprints(BTreeMap<(Stream, Partition), Vec<Extent>>);

impl LogFingerprints {
    /// Notes the runs of one whole partition.
    pub fn add(&mut self, runs: &[Run]) -> file::Result<()> {
        let Some(first) = runs.first() else {
            return Ok(());
        };
        let ends = runs.iter().map(|run| run.end).collect();
        match self.0.insert((first.stream, first.partition.clone()), ends) {
            None => Ok(()),
            Some(_) => Err(invalid(format!("{} is in it twice", first.partition))),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

fn describe(partition: &Partition) -> String {
    match &partition.collection {
        Collection::Links => format!("links of {}", partition.day),
        Collection::Events(name) => format!("events called {name} of {}", partition.day),
    }
}

impl Backups {
    /// It takes no lease, so folds go on. Each partition is as it was at one moment.
    pub(super) async fn save_log(&self, output: &mut Output) -> Result<()> {
        for stream in Stream::all() {
            let mut copy = match self.log.copy(stream).await {
                Ok(copy) => copy,
                Err(error) => {
                    let folded = self.log.copy_folded(stream).await;
                    let part = if folded.is_ok() { "latest " } else { "" };
                    let what = format!("the {part}events of the stream {}", stream.name());
                    output.leave_out(what, error).await?;
                    let Ok(folded) = folded else { continue };
                    folded
                }
            };
            for partition in copy.partitions() {
                let saved = self.save_partition(stream, &mut copy, &partition, output);
                if let Err(error) = saved.await {
                    output.leave_out(describe(&partition), error).await?;
                }
            }
        }
        Ok(())
    }

    async fn save_partition(
        &self,
        stream: Stream,
        copy: &mut StreamCopy,
        partition: &Partition,
        output: &mut Output,
    ) -> Result<()> {
        let head = to_json(&PartitionHead {
            stream: stream.name().to_string(),
            partition: partition.clone(),
        });
        for _ in 0..TRIES {
            output.frame(Kind::Partition, &head).await?;
            match self.send_blocks(copy, partition, output).await {
                Ok(()) => return output.frame(Kind::Done, &[]).await,
                Err(Error::Moved) => *copy = self.log.copy(stream).await?,
                Err(error) => return Err(error),
            }
        }
        Err(Error::Moved)
    }

    async fn send_blocks(
        &self,
        copy: &StreamCopy,
        partition: &Partition,
        output: &mut Output,
    ) -> Result<()> {
        let mut rest = copy.partition(partition);
        while let Some(blocks) = self.log.copy_blocks(&mut rest).await? {
            for block in blocks {
                output.frame(Kind::Block, &block).await?;
            }
        }
        Ok(())
    }

    /// Fails unless the log holds only what an earlier run with this file left. Says whether it is empty.
    pub(super) async fn check_log_is_from(&self, backup: &LogFingerprints) -> anyhow::Result<bool> {
        let stored = self.log.extents().await?;
        let is_from_backup =
            |(at, extent)| backup.0.get(at).is_some_and(|ends| ends.contains(extent));
        ensure!(
            stored
                .as_ref()
                .is_some_and(|stored| stored.iter().all(is_from_backup)),
            "the store is not empty: it holds tracked events or links; restore into a new folder, Redis \
             database or --prefix"
        );
        Ok(stored.is_some_and(|stored| stored.is_empty()))
    }
}
