//! Compacting partitions, and removing them.

use std::collections::BTreeSet;

use super::Log;
use super::blocks::Span;
use super::change::Change;
use crate::facts::log::block::Joiner;
use crate::facts::log::manifest::{Collection, Listing, Partition};
use crate::model::name::KpiName;
use crate::model::time::Day;
use crate::service::blocking;
use crate::service::error::{Error, Result};
use crate::service::reader::consistently;
use crate::store::Stream;

/// One commit rewrites a partition whole, so a larger one stays as it is.
const MOST_BYTES_COMPACTED: u64 = 4 << 20;
/// Each of these bounds one commit of a removal. The embedded store removes a list's blocks one by one.
const PARTITIONS_A_COMMIT: usize = 200;
const BLOCKS_A_COMMIT: u64 = 20_000;

/// Light traffic leaves a few rows with every fold. A joined block has more than 32 of even the largest
/// rows, so a partition is not compacted over and over.
fn is_fragmented(listing: &Listing) -> bool {
    let extent = listing.extent;
    extent.blocks >= 16
        && listing.outline.rows < 32 * extent.blocks
        && extent.bytes <= MOST_BYTES_COMPACTED
}

impl Log {
    /// Joins the small blocks of the days before this one.
    pub async fn compact(&self, today: Day) -> Result<()> {
        for stream in Stream::all() {
            for (partition, listing) in self.folded(stream).await?.partitions() {
                if partition.day < today && is_fragmented(&listing) {
                    match self.compact_partition(stream, partition, listing).await {
                        // Another node was first, or the next pass will do it.
                        Ok(()) | Err(Error::Moved) => {}
                        Err(error) => return Err(error),
                    }
                }
            }
        }
        Ok(())
    }

    async fn compact_partition(
        &self,
        stream: Stream,
        partition: Partition,
        listing: Listing,
    ) -> Result<()> {
        let span = Span::whole(stream, partition.clone(), listing.extent);
        let join = |joiner: &mut Joiner, _: u64, rows: &[u8]| {
            joiner.push(rows);
            Ok(())
        };
        let joiner = self.scan(span, Joiner::default(), join).await?;
        let blocks = blocking(move || joiner.finish()).await;
        let folded = self.folded(stream).await?;
        if folded.listing(&partition) != Some(listing) {
            return Err(Error::Moved);
        }
        let mut change = Change::new(stream, &folded);
        change.remove(&partition);
        change.push(&partition, blocks, listing.outline);
        change.commit(self).await
    }

    /// Removes the folded events of each name and day that `is_due` picks, but never a link, and frees the
    /// names that are left without events. Gives how many events it removed.
    pub async fn remove_events(&self, is_due: impl Fn(&KpiName, Day) -> bool) -> Result<u64> {
        let mut names = BTreeSet::new();
        let mut rows = 0;
        for stream in Stream::all() {
            loop {
                let removed = consistently(|| self.remove_some(stream, &is_due)).await?;
                if removed.is_empty() {
                    break;
                }
                for (name, count) in removed {
                    names.insert(name);
                    rows += count;
                }
            }
        }
        if !names.is_empty() {
            let left = self.state().await?.outlines();
            names.retain(|name| !left.contains_key(name));
            self.names.free(&names).await?;
        }
        Ok(rows)
    }

    /// Removes every event of this name that was acknowledged before the call, and frees the name. Says
    /// whether there was anything to remove.
    pub async fn remove_name(&self, name: &KpiName) -> Result<bool> {
        // The blocks go first, since a store that is full takes no fold.
        let mut rows = self.remove_events(|found, _| found == name).await?;
        for stream in Stream::all() {
            self.fold_all(stream).await?;
        }
        rows += self.remove_events(|found, _| found == name).await?;
        let was_listed = self.names.free(&BTreeSet::from([name.clone()])).await?;
        Ok(rows > 0 || was_listed)
    }

    /// Gives each removed partition's name and rows.
    async fn remove_some(
        &self,
        stream: Stream,
        is_due: &impl Fn(&KpiName, Day) -> bool,
    ) -> Result<Vec<(KpiName, u64)>> {
        let folded = self.folded(stream).await?;
        let mut change = Change::new(stream, &folded);
        let mut removed = Vec::new();
        let mut blocks = 0;
        for (partition, listing) in folded.partitions() {
            if removed.len() == PARTITIONS_A_COMMIT || blocks >= BLOCKS_A_COMMIT {
                break;
            }
            if let Collection::Events(name) = &partition.collection
                && is_due(name, partition.day)
            {
                change.remove(&partition);
                removed.push((name.clone(), listing.outline.rows));
                blocks += listing.extent.blocks;
            }
        }
        if !removed.is_empty() {
            change.forget_unused_properties();
            change.commit(self).await?;
        }
        Ok(removed)
    }
}
