//! The two threads that write tables: one flushes memtables, and one compacts. Each tries a failed
//! step again until it works, and neither ever waits for the thread that writes the log.

use std::collections::HashSet;
use std::fs;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use lsm_tree::compaction::Leveled;
use lsm_tree::{AbstractTree, Memtable, SeqNo};
use parking_lot::{Mutex, RwLock};

use super::check::{TABLES_FOLDER, restore_pointer};
use super::files::TREE_FOLDER;
use super::log;
use super::tree::Tree;
use crate::metrics::METRICS;
use crate::store::embedded::spawn_vital;
use crate::store::{Result, StoreError};

const TABLE_BYTES: u64 = 32 << 20;
/// The most runs that may wait for a compaction. Each flush adds a run that lookups must try, and
/// that the next compaction must keep open.
const MOST_NEW_RUNS: usize = 100;
/// Tells lsm-tree to keep no old values. A reader holds on to the tables that it started with, so
/// no old value need be kept for it.
const KEEP_NONE: SeqNo = SeqNo::MAX;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_FLUSH_PAUSE: Duration = Duration::from_secs(1);
/// The longest pause after a failed compaction. Each try may fill the disk again.
const LONGEST_COMPACTION_PAUSE: Duration = Duration::from_secs(60);
const PAUSE_AFTER_FAILED_REWRITE: Duration = Duration::from_secs(600);

pub struct Checkpoint {
    /// The memtable to flush. lsm-tree would free it under a lock that every read needs. Held here,
    /// it is freed afterwards.
    pub memtable: Option<Arc<Memtable>>,
    /// The logs before it are spent once the memtable is flushed.
    pub first_log: u64,
    /// Rewrite every table afterwards, which gives this many freed bytes back.
    pub reclaim: Option<u64>,
}

pub struct Upkeep {
    tree: Tree,
    checkpoints: Sender<Checkpoint>,
    pub(super) flushing: AtomicBool,
    pub(super) reclaiming: AtomicBool,
    /// The bytes that were purged, and that tables may still hold.
    pub(super) freed: AtomicU64,
    /// The freed bytes whose removals have been flushed, while their rewrite is still to start.
    rewrite_due: Mutex<Option<u64>>,
    rewrite_failed_at: Mutex<Option<Instant>>,
    flush_failure: Mutex<Option<StoreError>>,
    compaction_failure: Mutex<Option<StoreError>>,
    /// A lock that is shared while a table is written, and exclusive while half-written ones are
    /// removed.
    writing_tables: RwLock<()>,
}

impl Upkeep {
    /// The threads last as long as the process.
    pub(super) fn start(tree: Tree, freed: u64) -> Result<Arc<Self>> {
        let (checkpoints, to_flush) = mpsc::channel();
        let (flushed, to_compact) = mpsc::channel();
        let upkeep = Arc::new(Self {
            tree,
            checkpoints,
            flushing: AtomicBool::new(false),
            reclaiming: AtomicBool::new(false),
            freed: AtomicU64::new(freed),
            rewrite_due: Mutex::default(),
            rewrite_failed_at: Mutex::default(),
            flush_failure: Mutex::default(),
            compaction_failure: Mutex::default(),
            writing_tables: RwLock::default(),
        });
        let flusher = upkeep.clone();
        spawn_vital("store-flush", move || flusher.flush_all(to_flush, flushed))?;
        let compactor = upkeep.clone();
        spawn_vital("store-compact", move || compactor.compact_all(to_compact))?;
        Ok(upkeep)
    }

    /// Starts a checkpoint. The one before must be finished.
    pub(super) fn begin(&self, checkpoint: Checkpoint) {
        self.flushing.store(true, SeqCst);
        self.reclaiming
            .fetch_or(checkpoint.reclaim.is_some(), SeqCst);
        self.checkpoints
            .send(checkpoint)
            .expect("the flushing thread never ends");
    }

    /// What keeps a checkpoint from finishing, other than time.
    pub(super) fn failure(&self) -> Option<StoreError> {
        let compaction = self
            .compaction_failure
            .lock()
            .clone()
            .filter(|_| self.compaction_is_behind());
        self.flush_failure.lock().clone().or(compaction)
    }

    /// A rewrite of every table keeps the old ones until its end, and must not keep filling the
    /// disk. Freed bytes may take less room compressed, so they are counted on only until a rewrite
    /// fails.
    pub(super) fn can_rewrite(&self) -> bool {
        let saved = match *self.rewrite_failed_at.lock() {
            None => self.freed.load(SeqCst),
            Some(failure) if failure.elapsed() < PAUSE_AFTER_FAILED_REWRITE => return false,
            Some(_) => 0,
        };
        let needed = self.tree.lsm.disk_space().saturating_sub(saved);
        fs4::available_space(&self.tree.folder).is_ok_and(|free| free > needed)
    }

    /// Removes the tables that hold only keys in the range, which needs no free space and little
    /// time. Older values of those keys may show again, so the caller must then remove what is
    /// left.
    pub fn drop_tables(&self, range: Range<Vec<u8>>) -> Result<()> {
        let writing = self.writing_tables.read();
        let dropped = self.tree.lsm.drop_range(range).and_then(|()| {
            self.tree
                .lsm
                .get_version_history_lock()
                .maintenance(&self.tree.folder.join(TREE_FOLDER), KEEP_NONE)
        });
        drop(writing);
        if dropped.is_err() {
            self.undo(self.tree.lsm.next_table_id())?;
        }
        Ok(dropped?)
    }

    fn compaction_is_behind(&self) -> bool {
        self.tree.lsm.l0_run_count() >= MOST_NEW_RUNS
    }

    fn flush_all(&self, checkpoints: Receiver<Checkpoint>, flushed: Sender<()>) {
        for Checkpoint {
            memtable,
            first_log,
            reclaim,
        } in checkpoints
        {
            while self.compaction_is_behind() {
                std::thread::sleep(FIRST_PAUSE);
            }
            self.until_done(
                "flush the store",
                &self.flush_failure,
                LONGEST_FLUSH_PAUSE,
                || {
                    flush(&self.tree)?;
                    for spent in log::numbers(&self.tree.folder)?
                        .into_iter()
                        .filter(|&log| log < first_log)
                    {
                        fs::remove_file(log::path(&self.tree.folder, spent))?;
                    }
                    Ok(())
                },
            );
            drop(memtable);
            self.flushing.store(false, SeqCst);
            if reclaim.is_some() {
                *self.rewrite_due.lock() = reclaim;
            }
            flushed.send(()).expect("the compacting thread never ends");
        }
    }

    fn compact_all(&self, flushes: Receiver<()>) {
        // The first round takes up what the last process left.
        for () in std::iter::once(()).chain(flushes) {
            self.until_done(
                "compact the store",
                &self.compaction_failure,
                LONGEST_COMPACTION_PAUSE,
                || {
                    // It goes first, since it may make the room that other compactions lack.
                    self.rewrite_if_due()?;
                    compact(&self.tree)
                },
            );
        }
    }

    /// Rewrites every table, if that is due. It is tried once, so that a failing rewrite does not
    /// hold up other compactions.
    fn rewrite_if_due(&self) -> Result<()> {
        let Some(freed) = self.rewrite_due.lock().take() else {
            return Ok(());
        };
        let rewritten = self.tree.lsm.major_compact(TABLE_BYTES, KEEP_NONE);
        *self.rewrite_failed_at.lock() = rewritten.is_err().then(Instant::now);
        if rewritten.is_ok() {
            self.freed.fetch_sub(freed, SeqCst);
        }
        self.reclaiming.store(false, SeqCst);
        Ok(rewritten?)
    }

    fn until_done(
        &self,
        doing: &str,
        failure: &Mutex<Option<StoreError>>,
        longest_pause: Duration,
        mut step: impl FnMut() -> Result<()>,
    ) {
        let first_new_table = self.tree.lsm.next_table_id();
        let mut pause = FIRST_PAUSE;
        loop {
            let outcome = {
                let _writing = self.writing_tables.read();
                step()
            };
            *failure.lock() = outcome.clone().err();
            let Err(error) = outcome else { return };
            METRICS.store_failed(doing, &error);
            while let Err(error) = self.undo(first_new_table) {
                METRICS.store_failed(doing, &error);
                std::thread::sleep(FIRST_PAUSE);
            }
            std::thread::sleep(pause);
            pause = longest_pause.min(2 * pause);
        }
    }

    /// Removes the tables of a failed step, which would otherwise keep a full disk full.
    fn undo(&self, first_new_table: u64) -> Result<()> {
        let _alone = self.writing_tables.write();
        let tree_folder = self.tree.folder.join(TREE_FOLDER);
        let list = self.tree.lsm.current_version();
        restore_pointer(&tree_folder, list.id())?;
        let in_use: HashSet<u64> = list.iter_tables().map(|table| table.id()).collect();
        for entry in fs::read_dir(tree_folder.join(TABLES_FOLDER))? {
            let entry = entry?;
            let id = entry
                .file_name()
                .to_str()
                .and_then(|name| name.parse::<u64>().ok());
            if id.is_some_and(|id| id >= first_new_table && !in_use.contains(&id)) {
                fs::remove_file(entry.path())?;
            }
        }
        Ok(())
    }
}

/// Writes the memtables that were rotated out to a table.
pub fn flush(tree: &Tree) -> Result<()> {
    tree.unsorted.sort_sealed();
    tree.lsm.flush(&tree.lsm.get_flush_lock(), KEEP_NONE)?;
    Ok(())
}

/// Merges tables until every level is within its size.
pub fn compact(tree: &Tree) -> Result<()> {
    loop {
        let before = tree.lsm.current_version().id();
        tree.lsm.compact(
            Arc::new(Leveled::default().with_table_target_size(TABLE_BYTES)),
            KEEP_NONE,
        )?;
        if tree.lsm.current_version().id() == before {
            return Ok(());
        }
    }
}
