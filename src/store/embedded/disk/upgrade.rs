//! From format 1, which is a fjall database with the same keys and values in four keyspaces.
//!
//! Its files are only read, until the format file says that the copy is whole. So an upgrade that
//! is cut short starts over, and the release before can open the folder until then.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use fjall::{Database, KeyspaceCreateOptions};

use super::files::{FORMAT_FILE, LOCK_FILE, TREE_FOLDER};
use super::log::{self, Log};
use super::recorder::CHECKPOINT_BYTES;
use super::tree::{Changes, Tree};
use super::upkeep::{compact, flush};
use crate::store::{FORMAT, Result, StoreError, check_format};

/// What fjall's format file holds, and what ends each batch in its journals.
const MAGIC: &[u8; 4] = b"FJL\x03";
const KEYSPACES: [&str; 4] = ["meta", "clients", "log", "data"];
const KEYSPACES_FOLDER: &str = "keyspaces";
/// The folder of a mirror of the old files. fjall cuts a journal off at the first fault without a
/// word, so it only gets to open a mirror.
const MIRROR_FOLDER: &str = "upgrade";
const FORMAT_KEY: &[u8] = b"format";

impl From<fjall::Error> for StoreError {
    fn from(error: fjall::Error) -> Self {
        match error {
            fjall::Error::Io(error) => error.into(),
            other => Self::Unavailable(format!(
                "its data of format 1 is damaged ({other}); restore a backup into a new folder"
            )),
        }
    }
}

pub fn is_needed(folder: &Path) -> io::Result<bool> {
    Ok(fs::read(folder.join(FORMAT_FILE))? == MAGIC)
}

/// Writes the tree and its first log, or leaves the folder as it was.
pub fn copy(folder: &Path) -> Result<()> {
    remove_unfinished(folder)?;
    let copied = copy_through_mirror(folder);
    if copied.is_err() {
        remove_unfinished(folder)?;
    }
    copied
}

pub fn remove_old_files(folder: &Path) -> io::Result<()> {
    remove_folder(&folder.join(MIRROR_FOLDER))?;
    remove_folder(&folder.join(KEYSPACES_FOLDER))?;
    journals(folder)?.into_iter().try_for_each(fs::remove_file)
}

fn remove_unfinished(folder: &Path) -> io::Result<()> {
    remove_folder(&folder.join(MIRROR_FOLDER))?;
    remove_folder(&folder.join(TREE_FOLDER))?;
    log::numbers(folder)?
        .into_iter()
        .try_for_each(|number| fs::remove_file(log::path(folder, number)))
}

fn remove_folder(path: &Path) -> io::Result<()> {
    if path.try_exists()? {
        fs::remove_dir_all(path)
    } else {
        Ok(())
    }
}

fn copy_through_mirror(folder: &Path) -> Result<()> {
    let old = open_mirror(folder)?;
    let keyspace = |name| old.keyspace(name, KeyspaceCreateOptions::default);
    if let Some(format) = keyspace("meta")?.get(FORMAT_KEY)? {
        check_format(&String::from_utf8_lossy(&format))?;
    }
    tracing::info!(
        "upgrading the store in {} to format {FORMAT}",
        folder.display()
    );

    let tree = Tree::open(folder)?;
    let store = |changes| {
        tree.apply(changes);
        tree.rotate();
        flush(&tree)?;
        compact(&tree)
    };
    let mut changes = Changes::default();
    for name in KEYSPACES {
        for entry in keyspace(name)?.iter() {
            let (key, value) = entry.into_inner()?;
            if key != FORMAT_KEY {
                // A value shares the memory of the whole block that it was read from, unless it is
                // copied.
                changes.put(key.to_vec(), &value[..]);
            }
            if changes.bytes as u64 >= CHECKPOINT_BYTES {
                store(std::mem::take(&mut changes))?;
            }
        }
    }
    store(changes)?;
    Log::create(folder, log::FIRST)?;
    Ok(())
}

fn open_mirror(folder: &Path) -> Result<Database> {
    let mirror = folder.join(MIRROR_FOLDER);
    link_all(
        &folder.join(KEYSPACES_FOLDER),
        &mirror.join(KEYSPACES_FOLDER),
    )?;
    fs::write(mirror.join(FORMAT_FILE), MAGIC)?;
    fs::write(mirror.join(LOCK_FILE), [])?;
    let copy_of = |journal: &Path| mirror.join(journal.file_name().unwrap_or_default());
    for journal in journals(folder)? {
        fs::write(copy_of(&journal), written_part(&journal)?)?;
    }

    let database = Database::builder(&mirror)
        .worker_threads_unchecked(0)
        .open()?;
    for journal in journals(folder)? {
        let kept = fs::metadata(copy_of(&journal))?.len();
        if holds_a_whole_batch(
            written_part(&journal)?
                .get(kept as usize..)
                .unwrap_or_default(),
        ) {
            return Err(StoreError::Unusable(format!(
                "{} is damaged: it cannot be read past byte {kept}, and more follows. To recover, restore a \
                 backup into a new folder with `splitmap restore`. To give up what follows instead, cut the \
                 file to that length",
                journal.display()
            )));
        }
    }
    Ok(database)
}

/// Whether the bytes that fjall dropped are more than a crash explains. A crash leaves at most the
/// start of a batch. The last batch's end may itself be what is damaged.
fn holds_a_whole_batch(dropped: &[u8]) -> bool {
    let wrong_bits =
        |end: &[u8; 4]| (u32::from_le_bytes(*end) ^ u32::from_le_bytes(*MAGIC)).count_ones();
    dropped.windows(MAGIC.len()).any(|bytes| bytes == MAGIC)
        || dropped.last_chunk().is_some_and(|end| wrong_bits(end) == 1)
}

/// A journal without the zeros that it was made of.
fn written_part(journal: &Path) -> io::Result<Vec<u8>> {
    const ZEROS: &[u8] = &[0; 4096];
    let mut bytes = fs::read(journal)?;
    while bytes.ends_with(ZEROS) {
        bytes.truncate(bytes.len() - ZEROS.len());
    }
    while bytes.pop_if(|byte| *byte == 0).is_some() {}
    Ok(bytes)
}

fn journals(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut journals = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "jnl") {
            journals.push(path);
        }
    }
    Ok(journals)
}

/// Mirrors a folder with hard links. fjall replaces and removes these files, but never changes one
/// that is in use.
fn link_all(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            link_all(&entry.path(), &to.join(entry.file_name()))?;
        } else {
            fs::hard_link(entry.path(), to.join(entry.file_name()))?;
        }
    }
    Ok(())
}
