//! The LSM tree: reading it, and changing it in memory.

use std::collections::BTreeMap;
use std::ops::{Bound, Range, RangeBounds};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;
use lsm_tree::config::PartitioningPolicy;
use lsm_tree::{
    AbstractTree, AnyTree, Cache, Config, DescriptorTable, Guard, Memtable, SeqNo,
    SequenceNumberCounter, Slice,
};

use super::check;
use super::files::TREE_FOLDER;
use super::unsorted::Unsorted;
use crate::store::embedded::layout::is_read_singly;
use crate::store::{Result, StoreError};

const CACHE_BYTES: u64 = 64 << 20;
const OPEN_TABLES: usize = 64;
/// The sequence number of the first change. lsm-tree numbers its lists of tables from 0 at each
/// start, and reads from the latest list below the reader's sequence number. Changes are numbered
/// above them all, so a reader always gets the latest.
const FIRST_SEQUENCE: SeqNo = 1 << 48;
/// Holds the number of the first log whose changes the tables lack.
const FIRST_LOG_KEY: &[u8] = b"log";

/// Changes that are made together. `None` removes a key.
#[derive(Default)]
pub struct Changes {
    entries: BTreeMap<Vec<u8>, Option<Slice>>,
    /// Those of the keys that are read singly.
    unsorted: HashMap<Slice, Option<Slice>>,
    /// About how much memory they take.
    pub bytes: usize,
    pub(super) freed: u64,
}

impl Changes {
    pub fn put(&mut self, key: Vec<u8>, value: impl Into<Slice>) {
        self.set(key, Some(value.into()));
    }

    pub fn remove(&mut self, key: Vec<u8>) {
        self.set(key, None);
    }

    fn set(&mut self, key: Vec<u8>, value: Option<Slice>) {
        self.bytes += key.len() + value.as_ref().map_or(0, |value| value.len());
        if is_read_singly(&key) {
            self.unsorted.insert(key.into(), value);
        } else {
            self.entries.insert(key, value);
        }
    }

    /// Removes an entry whose space should go back to the disk soon.
    pub fn remove_stored(&mut self, key: Vec<u8>, value_bytes: usize) {
        // The record of its removal holds the key once more.
        self.freed += (2 * key.len() + value_bytes) as u64;
        self.remove(key);
    }

    /// Takes back the changes of a range of keys, none of which is read singly.
    pub fn discard(&mut self, range: Range<Vec<u8>>) {
        self.entries.extract_if(range, |_, _| true).for_each(drop);
    }

    /// The change of a key, or `None` if it has none.
    pub fn get(&self, key: &[u8]) -> Option<Option<&Slice>> {
        let change = self.unsorted.get(key).or_else(|| self.entries.get(key));
        change.map(Option::as_ref)
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty() && self.unsorted.is_empty()
    }

    pub fn extend(&mut self, later: Self) {
        self.entries.extend(later.entries);
        self.unsorted.extend(later.unsorted);
        self.bytes += later.bytes;
        self.freed += later.freed;
    }

    /// The changes as a record of the log.
    pub(super) fn encode(&self) -> Vec<u8> {
        let mut record =
            Vec::with_capacity(self.bytes + 6 * (self.entries.len() + self.unsorted.len()));
        let sorted = self.entries.iter().map(|(key, value)| (&key[..], value));
        let unsorted = self.unsorted.iter().map(|(key, value)| (&key[..], value));
        for (key, value) in sorted.chain(unsorted) {
            record.extend((key.len() as u16).to_le_bytes());
            record.extend(
                value
                    .as_ref()
                    .map_or(0, |value| value.len() as u32 + 1)
                    .to_le_bytes(),
            );
            record.extend_from_slice(key);
            record.extend_from_slice(value.as_deref().unwrap_or_default());
        }
        record
    }

    pub(super) fn decode(mut record: &[u8]) -> Option<Self> {
        let mut changes = Self::default();
        while !record.is_empty() {
            let key_length = u16::from_le_bytes(record.split_off(..2)?.try_into().ok()?);
            let value_code = u32::from_le_bytes(record.split_off(..4)?.try_into().ok()?);
            let key = record.split_off(..key_length.into())?.to_vec();
            match value_code.checked_sub(1) {
                Some(length) => changes.put(key, record.split_off(..length as usize)?),
                None => changes.remove(key),
            }
        }
        Some(changes)
    }
}

#[derive(Clone)]
pub struct Tree {
    pub(super) lsm: AnyTree,
    /// The store's folder.
    pub(super) folder: PathBuf,
    sequence: SequenceNumberCounter,
    pub(super) unsorted: Arc<Unsorted>,
}

impl From<lsm_tree::Error> for StoreError {
    fn from(error: lsm_tree::Error) -> Self {
        match error {
            lsm_tree::Error::Io(error) => error.into(),
            other => Self::Unusable(format!(
                "a table of the store is damaged ({other}); `splitmap verify` names the file and says how to recover"
            )),
        }
    }
}

impl Tree {
    pub(super) fn open(folder: &Path) -> Result<Self> {
        // In pieces, filters and indexes share the cache, so that memory does not grow with the
        // store.
        let in_pieces = || PartitioningPolicy::new([false, true]);
        let lsm = Config::new(
            folder.join(TREE_FOLDER),
            Default::default(),
            Default::default(),
        )
        .use_cache(Arc::new(Cache::with_capacity_bytes(CACHE_BYTES)))
        .use_descriptor_table(Some(Arc::new(DescriptorTable::new(OPEN_TABLES))))
        .filter_block_partitioning_policy(in_pieces())
        .index_block_partitioning_policy(in_pieces())
        .open()?;
        let next = lsm
            .get_highest_persisted_seqno()
            .map_or(FIRST_SEQUENCE, |highest| highest + 1);
        Ok(Self {
            lsm,
            folder: folder.into(),
            sequence: SequenceNumberCounter::new(next),
            unsorted: Arc::default(),
        })
    }

    pub fn get(&self, key: &[u8]) -> Result<Option<Slice>> {
        match self.unsorted.get(key) {
            Some(value) => Ok(value),
            None => Ok(self.lsm.get(key, SeqNo::MAX)?),
        }
    }

    /// The entries as they are at this call, however long they take to read.
    pub fn range<R: RangeBounds<Vec<u8>>>(
        &self,
        range: R,
    ) -> impl DoubleEndedIterator<Item = Result<(Slice, Slice)>> + use<R> {
        if let Bound::Included(start) | Bound::Excluded(start) = range.start_bound()
            && is_read_singly(start)
        {
            self.unsorted.sort_range(&self.lsm, &range);
        }
        self.lsm
            .range(range, self.sequence.get(), None)
            .map(|entry| Ok(entry.into_inner()?))
    }

    pub fn has_table_within(&self, range: &Range<Vec<u8>>) -> bool {
        self.lsm.current_version().iter_tables().any(|table| {
            let keys = &table.metadata.key_range;
            range.start[..] <= keys.min()[..] && keys.max()[..] < range.end[..]
        })
    }

    /// Makes the changes in memory. One thread calls it. A reader may see some of the changes
    /// before the others.
    pub fn apply(&self, changes: Changes) {
        let sequence = self.sequence.next();
        self.unsorted.apply(changes.unsorted, sequence);
        for (key, value) in changes.entries {
            match value {
                Some(value) => self.lsm.insert(key, value, sequence),
                None => self.lsm.remove(key, sequence),
            };
        }
    }

    /// The bytes of the changes since the last rotation.
    pub(super) fn active_bytes(&self) -> u64 {
        self.lsm.active_memtable().size() + self.unsorted.active_bytes()
    }

    /// Sets those changes aside for a flush, and gives their memtable.
    pub(super) fn rotate(&self) -> Option<Arc<Memtable>> {
        self.unsorted.rotate(&self.lsm)
    }

    /// Reads every table and log.
    pub fn check_files(&self) -> Result<()> {
        check::while_open(self)
    }

    pub(super) fn number(&self, key: &[u8]) -> Result<Option<u64>> {
        Ok(self
            .get(key)?
            .and_then(|bytes| Some(u64::from_le_bytes(*bytes.first_chunk()?))))
    }

    pub(super) fn first_log(&self) -> Result<Option<u64>> {
        self.number(FIRST_LOG_KEY)
    }

    /// Records the first log that the tables lack. It goes into the memtable alone, and so becomes
    /// true and durable in the same flush.
    pub(super) fn set_first_log(&self, number: u64) {
        self.lsm
            .insert(FIRST_LOG_KEY, number.to_le_bytes(), self.sequence.next());
    }
}
