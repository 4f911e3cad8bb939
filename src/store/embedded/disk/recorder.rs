//! The writing end of a store: it logs changes, and starts checkpoints.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use lsm_tree::AbstractTree;

use super::log::Log;
use super::tree::{Changes, Tree};
use super::upkeep::{Checkpoint, Upkeep};
use crate::store::Result;

/// A checkpoint starts once the memtable or the log has this much.
pub const CHECKPOINT_BYTES: u64 = 16 << 20;
/// The most unflushed bytes. Writes wait here while the checkpoint before is unfinished. That
/// bounds memory, and a start's replay.
const MOST_BYTES: u64 = 2 * CHECKPOINT_BYTES;
/// Holds [`Upkeep::freed`], so that a restart does not forget it.
const FREED_KEY: &[u8] = b"freed";
/// The share of the tables' size that must be freed before it is given back, since that rewrites
/// every table.
const FREED_SHARE: u64 = 10;
const LEAST_FREED_BYTES: u64 = 64 << 10;

pub struct Recorder {
    tree: Tree,
    log: Log,
    sync_each_write: bool,
    pub upkeep: Arc<Upkeep>,
    /// Whether a checkpoint is wanted, whatever the memtable's size.
    checkpoint_due: bool,
    reclaim_due: bool,
    freed_in_log: u64,
    freed_at_last_tick: u64,
}

impl Recorder {
    pub(super) fn start(tree: Tree, log: Log, sync_each_write: bool) -> Result<Self> {
        let freed = tree.number(FREED_KEY)?.unwrap_or(0);
        Ok(Self {
            upkeep: Upkeep::start(tree.clone(), freed)?,
            // What was replayed need not stay in memory.
            checkpoint_due: tree.active_bytes() > 0,
            reclaim_due: false,
            freed_in_log: freed,
            freed_at_last_tick: freed,
            tree,
            log,
            sync_each_write,
        })
    }

    /// Waits until a write would be taken, or says why it would not. Each call tries afresh, so
    /// writes resume as soon as a fault has passed.
    pub fn make_room(&mut self) -> Result<()> {
        self.log.make_room()?;
        loop {
            let bytes = self.tree.active_bytes().max(self.log.size());
            let mut failure = None;
            if (self.checkpoint_due || bytes >= CHECKPOINT_BYTES)
                && !self.upkeep.flushing.load(SeqCst)
            {
                match self.start_checkpoint() {
                    Ok(()) => return Ok(self.log.make_room()?),
                    Err(error) => failure = Some(error),
                }
            }
            if bytes < MOST_BYTES {
                return Ok(());
            }
            if let Some(error) = failure.or_else(|| self.upkeep.failure()) {
                return Err(error);
            }
            std::thread::sleep(Duration::from_millis(2));
        }
    }

    /// Logs the changes, after [`Self::make_room`]. The changes must then be applied to the tree,
    /// unless it fails.
    pub fn record(&mut self, changes: &mut Changes) -> Result<()> {
        let freed = self.upkeep.freed.load(SeqCst) + changes.freed;
        if freed != self.freed_in_log {
            changes.put(FREED_KEY.into(), freed.to_le_bytes());
        }
        if !changes.is_empty() {
            self.log.append(&changes.encode(), self.sync_each_write)?;
        }
        self.upkeep.freed.fetch_add(changes.freed, SeqCst);
        self.freed_in_log = freed;
        Ok(())
    }

    pub fn sync(&mut self) -> Result<()> {
        Ok(self.log.sync()?)
    }

    /// The chores of each second.
    pub fn tick(&mut self) -> Result<()> {
        // A rewrite lowers `freed` and then ends, so this is asked first.
        let reclaiming = self.upkeep.reclaiming.load(SeqCst);
        let freed = self.upkeep.freed.load(SeqCst);
        let purge_is_over = freed == self.freed_at_last_tick;
        self.freed_at_last_tick = freed;
        let worthwhile = freed >= LEAST_FREED_BYTES.max(self.tree.lsm.disk_space() / FREED_SHARE);
        if purge_is_over && worthwhile && !reclaiming && self.upkeep.can_rewrite() {
            self.checkpoint_due = true;
            self.reclaim_due = true;
        }
        self.sync()
    }

    fn start_checkpoint(&mut self) -> Result<()> {
        self.log.sync()?;
        self.log = Log::create(&self.tree.folder, self.log.number + 1)?;
        self.tree.set_first_log(self.log.number);
        self.upkeep.begin(Checkpoint {
            memtable: self.tree.rotate(),
            first_log: self.log.number,
            reclaim: self.reclaim_due.then(|| self.upkeep.freed.load(SeqCst)),
        });
        self.checkpoint_due = false;
        self.reclaim_due = false;
        Ok(())
    }
}
