//! Reading a partition's blocks. Their checksum stands in for a version, so a long read survives folds.

use super::Log;
use crate::facts::codec::Malformed;
use crate::facts::log::block::unpack;
use crate::facts::log::manifest::{Extent, Partition};
use crate::service::blocking;
use crate::service::error::{Error, Result};
use crate::store::{Key, Read, StoreError, Stream};

/// About how many bytes of blocks one store call reads.
const BYTES_A_READ: u64 = 4 << 20;
const BLOCKS_A_READ: u64 = 5000;

/// The blocks of a partition between two of its extents, which are still to be read.
#[derive(Clone)]
pub struct Span {
    pub stream: Stream,
    pub partition: Partition,
    pub from: Extent,
    pub to: Extent,
}

impl Span {
    pub fn whole(stream: Stream, partition: Partition, extent: Extent) -> Self {
        Self {
            stream,
            partition,
            from: Extent::default(),
            to: extent,
        }
    }

    pub fn damaged(&self, cause: impl ToString) -> Error {
        let key = Key::stream_blocks(&self.partition);
        StoreError::damaged(&self.stream.name(), &key, cause).into()
    }
}

impl Log {
    /// The span's next blocks, or `None` after the last. Only then are they all known to be right.
    pub(super) async fn next_blocks(&self, span: &mut Span) -> Result<Option<Vec<Vec<u8>>>> {
        if span.from == span.to {
            return Ok(None);
        }
        let average = span.to.bytes / span.to.blocks.max(1);
        let count = (BYTES_A_READ / average.max(1)).clamp(1, BLOCKS_A_READ);
        let range = span.from.blocks..span.to.blocks.min(span.from.blocks + count);
        let read = Read::Items(Key::stream_blocks(&span.partition), range);
        let mut readout = self.store.read(&span.stream.name(), vec![read]).await?;
        let blocks = readout.values.pop().unwrap_or_default();
        for block in &blocks {
            span.from.push(block);
        }
        let is_last = span.from.blocks >= span.to.blocks;
        if blocks.is_empty() || (is_last && span.from != span.to) {
            return Err(self.mismatch(span).await?);
        }
        Ok(Some(blocks))
    }

    /// A rewrite since the span was listed looks like damage, and gives [`Error::Moved`].
    async fn mismatch(&self, span: &Span) -> Result<Error> {
        let listing = self.folded(span.stream).await?.listing(&span.partition);
        Ok(if listing.is_some_and(|now| now.extent == span.to) {
            span.damaged("its blocks do not match their checksum")
        } else {
            Error::Moved
        })
    }

    /// Gives `visit` each block's position and rows, away from the threads that answer requests.
    pub(super) async fn scan<Found, Visit>(
        &self,
        mut span: Span,
        mut found: Found,
        mut visit: Visit,
    ) -> Result<Found>
    where
        Found: Send + 'static,
        Visit: FnMut(&mut Found, u64, &[u8]) -> std::result::Result<(), Malformed> + Send + 'static,
    {
        while let Some(blocks) = self.next_blocks(&mut span).await? {
            let first = span.from.blocks - blocks.len() as u64;
            let decode = move || {
                for (position, block) in (first..).zip(blocks) {
                    visit(&mut found, position, &unpack(&block)?)?;
                }
                Ok((found, visit))
            };
            (found, visit) =
                (blocking(decode).await).map_err(|cause: Malformed| span.damaged(cause))?;
        }
        Ok(found)
    }
}
