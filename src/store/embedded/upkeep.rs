//! Background chores, done so that no request waits for them.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::sync::{Arc, Weak};
use std::time::Duration;

use fjall::{AbstractTree, PersistMode};

use super::layout::Spaces;
use crate::store::StoreError;

/// Runs until the store is dropped.
pub fn every_second(spaces: &Weak<Spaces>, folder: &Path) {
    // fjall frees a flushed memtable while it holds a lock that every read and write needs, for tens of
    // milliseconds. With the last reference here, this thread frees it instead.
    let mut memtables = Vec::new();
    loop {
        std::thread::sleep(Duration::from_secs(1));
        let Some(spaces) = spaces.upgrade() else { return };
        drop(flush_journals(folder));
        if let Err(error) = spaces.database.persist(PersistMode::SyncData) {
            return tracing::error!(error = %StoreError::from(error), "cannot sync to disk");
        }
        for active in [&spaces.clients, &spaces.log].map(|space| space.tree.active_memtable()) {
            if !memtables.iter().any(|held| Arc::ptr_eq(held, &active)) {
                memtables.push(active);
            }
        }
        memtables.retain(|held| Arc::strong_count(held) > 1);
    }
}

/// fjall holds up every write while it syncs. Syncing its files from outside first leaves it little to
/// do. Durability never depends on this.
fn flush_journals(folder: &Path) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "jnl") {
            File::open(path)?.sync_data()?;
        }
    }
    Ok(())
}
