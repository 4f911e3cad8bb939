//! Erasing people from the log, block by block.

use super::Log;
use super::blocks::Span;
use super::change::Change;
use crate::facts::codec::Malformed;
use crate::facts::log::block::{erased, pack, unpack};
use crate::facts::log::manifest::Partition;
use crate::model::person::NewKeys;
use crate::service::blocking;
use crate::service::error::{Error, Result};
use crate::service::reader::consistently;
use crate::store::{Key, Read, StoreError, Stream};

impl Log {
    /// Gives each old key's rows the new key, and takes those events' properties away. It covers
    /// all that was acknowledged before the call, reads the whole log, and is safe to repeat.
    pub async fn erase(&self, new_keys: &NewKeys) -> Result<()> {
        let mut has_rows = false;
        for stream in Stream::all() {
            self.fold_all(stream).await?;
            for (partition, _) in self.folded(stream).await?.partitions() {
                has_rows = true;
                self.erase_in(stream, &partition, new_keys).await?;
            }
        }
        if has_rows {
            self.names.touch().await?;
        }
        Ok(())
    }

    /// Goes on until a whole read finds nobody, since compaction may move rows between blocks.
    async fn erase_in(&self, stream: Stream, partition: &Partition, keys: &NewKeys) -> Result<()> {
        // Later blocks hold only what came after the call, and a person who is still active must not
        // keep it going.
        let Some(at_first) = self.folded(stream).await?.listing(partition) else {
            return Ok(());
        };
        loop {
            let mut positions = consistently(|| self.blocks_with(stream, partition, keys)).await?;
            positions.retain(|&position| position < at_first.extent.blocks);
            if positions.is_empty() {
                return Ok(());
            }
            for position in positions {
                consistently(|| self.rewrite_block(stream, partition, position, keys)).await?;
            }
        }
    }

    async fn blocks_with(
        &self,
        stream: Stream,
        partition: &Partition,
        keys: &NewKeys,
    ) -> Result<Vec<u64>> {
        let folded = self.folded(stream).await?;
        let extent = folded.listing(partition).unwrap_or_default().extent;
        let span = Span::whole(stream, partition.clone(), extent);
        let collection = partition.collection.clone();
        let keys = keys.clone();
        let visit = move |positions: &mut Vec<u64>, position: u64, rows: &[u8]| {
            if erased(&collection, rows, &keys)?.is_some() {
                positions.push(position);
            }
            Ok(())
        };
        self.scan(span, Vec::new(), visit).await
    }

    async fn rewrite_block(
        &self,
        stream: Stream,
        partition: &Partition,
        position: u64,
        keys: &NewKeys,
    ) -> Result<()> {
        let key = Key::stream_blocks(partition);
        let read = Read::Items(key.clone(), position..position + 1);
        let mut readout = self.store.read(&stream.name(), vec![read.clone()]).await?;
        let stored = readout.values.pop().unwrap_or_default();
        let Some(old) = stored.first().cloned() else {
            return Ok(());
        };
        let collection = partition.collection.clone();
        let keys = keys.clone();
        let rewritten = blocking(move || {
            let rows = erased(&collection, &unpack(&old)?, &keys)?;
            Ok(rows.map(|rows| pack(&rows)))
        });
        let damaged = |cause: Malformed| StoreError::damaged(&stream.name(), &key, cause);
        let Some(new) = rewritten.await.map_err(damaged)? else {
            return Ok(());
        };
        // The version is taken only now, so that folds during the slow part do not starve it.
        let folded = self.folded(stream).await?;
        if self.read_at(stream, folded.version, read).await? != stored {
            return Err(Error::Moved);
        }
        let mut change = Change::new(stream, &folded);
        change.replace(partition, position, &stored[0], new);
        change.commit(self).await
    }
}
