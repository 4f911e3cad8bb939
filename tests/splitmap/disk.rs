//! The embedded store on a disk that loses power, fills up, slows down or flips a bit.
#![cfg(target_os = "linux")]

mod damage;
mod faults;
mod power;
mod simulated;
mod space;
mod upgrade;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use crate::support::keys::folder::{files, logs};
use crate::support::{Server, Store, eventually};

/// Every file of a store, with its bytes.
fn contents(store: &Store) -> BTreeMap<PathBuf, Vec<u8>> {
    files(&store.location)
        .into_iter()
        .map(|path| (path.clone(), fs::read(path).unwrap()))
        .collect()
}

/// The bytes of the files below a folder, while a server adds and removes them.
fn size(folder: impl AsRef<Path>) -> u64 {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let sizes = entries.map(|entry| match entry.metadata() {
        Ok(metadata) if metadata.is_dir() => size(entry.path()),
        Ok(metadata) => metadata.len(),
        Err(_) => 0,
    });
    sizes.sum()
}

/// A start moves what the log holds into a table.
fn restart_and_flush(server: &mut Server) {
    server.kill();
    let old = logs(&server.store);
    server.restart();
    eventually("the old logs are gone", || {
        logs(&server.store).keys().all(|log| !old.contains_key(log))
    });
}
