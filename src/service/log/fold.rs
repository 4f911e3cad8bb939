//! Folding a stream: the commit that takes the start of its journal into blocks.

use super::Log;
use super::change::Change;
use crate::facts::log::block::pack;
use crate::facts::log::journal::Sorted;
use crate::service::blocking;
use crate::service::error::{Error, Result};
use crate::store::{JournalPiece, Key, StoreError, Stream};

/// Redis serves nobody else during a commit, and a backfill can touch a partition with every row.
const PARTITIONS_A_FOLD: usize = 500;

pub fn sort(stream: Stream, entries: &[Vec<u8>], most_partitions: usize) -> Result<Sorted> {
    Sorted::new(entries, most_partitions)
        .map_err(|cause| StoreError::damaged(&stream.name(), &Key::journal(), cause).into())
}

impl Log {
    /// Folds some of the journal and gives its bytes, unless it is empty or another node gets there first.
    pub async fn fold(&self, stream: Stream) -> Result<Option<u64>> {
        let piece = self.store.journal_piece(stream, 0).await?;
        let Some(piece) = piece.filter(|piece| !piece.entries.is_empty()) else {
            return Ok(None);
        };
        match self.fold_piece(stream, piece).await {
            Err(Error::Moved) => Ok(None),
            folded => folded.map(Some),
        }
    }

    /// Folds everything that was acknowledged before this call.
    pub(super) async fn fold_all(&self, stream: Stream) -> Result<()> {
        let mut first_end = None;
        while let Some(piece) = self.store.journal_piece(stream, 0).await? {
            if piece.entries.is_empty() || piece.start >= *first_end.get_or_insert(piece.end) {
                break;
            }
            match self.fold_piece(stream, piece).await {
                // Whoever moved it has most likely folded.
                Ok(_) | Err(Error::Moved) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    async fn fold_piece(&self, stream: Stream, piece: JournalPiece) -> Result<u64> {
        let folded = self.folded_at(stream, Some(piece.version)).await?;
        let plan = move || {
            let sorted = sort(stream, &piece.entries, PARTITIONS_A_FOLD)?;
            let mut change = Change::new(stream, &folded);
            for (partition, loose) in &sorted.partitions {
                let blocks = loose.pieces.iter().map(|rows| pack(rows)).collect();
                change.push(partition, blocks, loose.outline);
            }
            change.note_properties(&sorted.properties);
            change.trim(sorted.entries, sorted.bytes);
            Ok::<_, Error>((change, sorted.bytes))
        };
        let (change, bytes) = blocking(plan).await?;
        change.commit(self).await?;
        Ok(bytes)
    }
}
