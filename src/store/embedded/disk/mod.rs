//! Sorted keys and values in a folder: an LSM tree, and a log of the changes that its tables lack.
//!
//! A change goes to the log, and then to the tree's memtable. A **checkpoint** starts a new log and
//! writes the memtable to a table, after which the old log is removed. Nothing here knows what an
//! experiment is.

mod check;
mod files;
mod log;
mod recorder;
mod tree;
mod unsorted;
mod upgrade;
mod upkeep;

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use self::files::{FORMAT_FILE, LOCK_FILE, TREE_FOLDER, replace_file, sync_folder};
use self::log::{Contents, Log};
pub use self::recorder::Recorder;
pub use self::tree::{Changes, Tree};
pub use self::upkeep::Upkeep;
use crate::store::{Durability, FORMAT, Options, Result, StoreError, check_format};

/// The format file holds this, the format and a newline.
const FORMAT_LABEL: &str = "splitmap ";

/// A store's folder, which this process alone has.
pub struct Folder {
    path: PathBuf,
    _lock: File,
}

impl Folder {
    pub fn lock(path: &Path, must_exist: bool) -> Result<Self> {
        if must_exist && !path.join(FORMAT_FILE).is_file() {
            return Err(StoreError::Unusable(format!(
                "there is no store in {}",
                path.display()
            )));
        }
        fs::create_dir_all(path)?;
        let lock = File::options()
            .write(true)
            .create(true)
            .truncate(false)
            .open(path.join(LOCK_FILE))?;
        match lock.try_lock() {
            Ok(()) => Ok(Self {
                path: path.into(),
                _lock: lock,
            }),
            Err(TryLockError::WouldBlock) => Err(StoreError::Unavailable(
                "another process is using it".into(),
            )),
            Err(TryLockError::Error(error)) => Err(error.into()),
        }
    }

    /// Creates, upgrades or recovers the store. A damaged one is refused before any file is
    /// changed, and a sound one opens on a full disk too.
    pub fn open(&self, options: &Options) -> Result<(Tree, Recorder)> {
        let path = &self.path;
        if !path.join(FORMAT_FILE).try_exists()? {
            self.create()?;
        } else if upgrade::is_needed(path)? {
            upgrade::copy(path)?;
            self.write_format()?;
        }
        self.check_format()?;
        check::before_opening(&path.join(TREE_FOLDER))?;
        let logs = log::read_all(path)?;
        if let Some(damage) = logs.iter().find_map(|log| log.damage.clone()) {
            return Err(damage);
        }

        let tree = Tree::open(path)?;
        let last = self.replay(&tree, logs)?;
        let log = Log::resume(path, &last)?;
        upgrade::remove_old_files(path)?;
        let sync_each_write = options.durability == Durability::Always;
        Ok((tree.clone(), Recorder::start(tree, log, sync_each_write)?))
    }

    /// Opens what can be read of a store, for reading alone. Also gives the damage that cut the log
    /// short.
    pub fn salvage(&self) -> Result<(Tree, Option<StoreError>)> {
        if upgrade::is_needed(&self.path)? {
            return Err(StoreError::Unavailable(
                "it has format 1; serve it once to upgrade it".into(),
            ));
        }
        self.check_format()?;
        check::table_list(&self.path.join(TREE_FOLDER))?;
        let logs = log::read_all(&self.path)?;
        let tree = Tree::open(&self.path)?;
        let damage = self.replay(&tree, logs).err();
        Ok((tree, damage))
    }

    /// The format file comes last, so a creation that was cut short is taken up again.
    fn create(&self) -> Result<()> {
        if log::numbers(&self.path)?.is_empty() {
            Tree::open(&self.path)?;
            Log::create(&self.path, log::FIRST)?;
        }
        self.write_format()?;
        // The folders above it may be as new as it is.
        for parent in self.path.canonicalize()?.ancestors().skip(1) {
            if sync_folder(parent).is_err() {
                break;
            }
        }
        Ok(())
    }

    fn write_format(&self) -> Result<()> {
        Ok(replace_file(
            &self.path.join(FORMAT_FILE),
            format!("{FORMAT_LABEL}{FORMAT}\n").as_bytes(),
        )
        .map(drop)?)
    }

    fn check_format(&self) -> Result<()> {
        let path = self.path.join(FORMAT_FILE);
        let text = String::from_utf8_lossy(&fs::read(&path)?).into_owned();
        match text
            .strip_prefix(FORMAT_LABEL)
            .and_then(|rest| rest.strip_suffix('\n'))
        {
            Some(format) if format.parse::<u32>().is_ok() => check_format(format),
            _ => Err(check::damaged(&path, "it names no storage format")),
        }
    }

    /// Applies what the tables lack, up to any damage, and gives the last log.
    fn replay(&self, tree: &Tree, logs: Vec<Contents>) -> Result<Contents> {
        let first = tree.first_log()?.unwrap_or(log::FIRST);
        let missing = |number| check::damaged(&log::path(&self.path, number), "it is missing");
        let mut last = None;
        for (expected, mut log) in (first..).zip(logs.into_iter().filter(|log| log.number >= first))
        {
            if log.number != expected {
                return Err(missing(expected));
            }
            for record in std::mem::take(&mut log.records) {
                let changes = Changes::decode(&record).ok_or_else(|| {
                    check::damaged(&log::path(&self.path, log.number), "a record is malformed")
                })?;
                tree.apply(changes);
            }
            if let Some(damage) = log.damage {
                return Err(damage);
            }
            last = Some(log);
        }
        last.ok_or_else(|| missing(first))
    }
}
