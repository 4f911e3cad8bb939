//! Appending to a stream's journal, and reading it. stream.lua appends on Redis.

use std::sync::Arc;

use super::Data;
use super::disk::Changes;
use super::head::LastBatch;
use super::layout::{entry_key, journal_key, tag};
use super::writer::Group;
use crate::model::name::ExperimentName;
use crate::store::{JournalPiece, Result, StreamBatch};

impl Group<'_> {
    pub fn append_to_stream(&mut self, name: &ExperimentName, batch: StreamBatch) -> Result<bool> {
        let Some(mut head) = self.head(name)? else {
            return Ok(false);
        };
        let last = head.last_batches.get(&batch.writer);
        if last.is_some_and(|last| batch.sequence <= last.sequence) {
            return Ok(true);
        }
        let mut changes = Changes::default();
        let counters = &mut head.counters;
        counters.journal_bytes += batch.entry.len() as u64;
        changes.put(journal_key(name, counters.journal_end), batch.entry);
        counters.journal_end += 1;
        changes.put(entry_key(name, tag::COUNTERS, &[]), counters.to_bytes());
        let last = LastBatch {
            sequence: batch.sequence,
            outcomes: Vec::new(),
        };
        Arc::make_mut(&mut head.last_batches).insert(batch.writer, Arc::new(last));
        self.add(name, Some(head), changes)?;
        Ok(true)
    }
}

impl Data {
    /// A piece without its entries, which needs no disk.
    pub fn journal_bounds(&self, name: &ExperimentName) -> Result<Option<JournalPiece>> {
        Ok(self.head(name)?.map(|head| JournalPiece {
            version: head.state.version,
            start: head.counters.journal_start,
            end: head.counters.journal_end,
            entries: Vec::new(),
        }))
    }

    pub fn journal_piece(&self, name: &ExperimentName, from: u64) -> Result<Option<JournalPiece>> {
        let still = self.applying.read();
        let Some(mut piece) = self.journal_bounds(name)? else {
            return Ok(None);
        };
        let first = from.clamp(piece.start, piece.end);
        let entries = self
            .tree
            .range(journal_key(name, first)..journal_key(name, piece.end));
        drop(still);

        let mut bytes = 0;
        for entry in entries {
            if bytes >= JournalPiece::BYTES {
                break;
            }
            let (_, entry) = entry?;
            bytes += entry.len() as u64;
            piece.entries.push(entry.to_vec());
        }
        Ok(Some(piece))
    }
}
