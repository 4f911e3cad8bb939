//! Finding damaged files. lsm-tree checks each block that it reads. It also records a checksum of
//! each whole table and of its list of tables, but never compares those, so that is done here.

use std::cmp::Reverse;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::path::{Path, PathBuf};

use lsm_tree::AbstractTree;
use xxhash_rust::xxh3::Xxh3Default;

use super::files::{TREE_FOLDER, replace_file};
use super::log;
use super::tree::Tree;
use crate::store::{Result, StoreError};

/// How much of the newest tables a start checks. It keeps a start short however large the store is.
const BYTES_CHECKED_AT_START: u64 = 512 << 20;
/// Holds the number of the list of tables in use (8 bytes), its checksum (16), and a zero.
const POINTER_FILE: &str = "current";
pub const TABLES_FOLDER: &str = "tables";

pub struct Table {
    id: u64,
    checksum: u128,
}

pub fn damaged(file: &Path, how: &str) -> StoreError {
    StoreError::Unusable(format!(
        "{} is damaged: {how}. To recover, restore a backup into a new folder with `splitmap restore`. \
         Without a recent one, stop the server and save what can still be read with \
         `splitmap backup FILE --store FOLDER`",
        file.display()
    ))
}

/// Checks the list of tables, that each is there, and the contents of the newest.
pub fn before_opening(tree_folder: &Path) -> Result<()> {
    let mut tables = table_list(tree_folder)?;
    tables.sort_by_key(|table| Reverse(table.id));
    let mut checked = 0;
    for table in tables {
        let path = table_path(tree_folder, table.id);
        let bytes = open(&path)?.metadata()?.len();
        if checked < BYTES_CHECKED_AT_START {
            compare(&path, table.checksum)?;
        }
        checked += bytes;
    }
    Ok(())
}

pub fn while_open(tree: &Tree) -> Result<()> {
    // A table's file stays for as long as a list that has it is held.
    let list = tree.lsm.current_version();
    for table in list.iter_tables() {
        compare(
            &table_path(&tree.folder.join(TREE_FOLDER), table.id()),
            table.checksum().into_u128(),
        )?;
    }
    for number in log::numbers(&tree.folder)? {
        // A read can meet the header while it is rewritten, and only damage lasts.
        let damage = || match log::read(&tree.folder, number) {
            Ok(log) => Ok(log.damage),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        };
        if damage()?.is_some()
            && let Some(damage) = damage()?
        {
            return Err(damage);
        }
    }
    Ok(())
}

pub fn table_list(tree_folder: &Path) -> Result<Vec<Table>> {
    let pointer_path = tree_folder.join(POINTER_FILE);
    let mut found = Vec::new();
    open(&pointer_path)?.read_to_end(&mut found)?;
    let number = found
        .first_chunk()
        .map(|number| u64::from_le_bytes(*number));
    let Some(number) = number.filter(|&number| list_path(tree_folder, number).is_file()) else {
        return Err(damaged(
            &pointer_path,
            "the list of tables that it names is missing",
        ));
    };
    let path = list_path(tree_folder, number);
    if found != pointer(tree_folder, number)? {
        return Err(damaged(
            &path,
            &format!(
                "it does not match its checksum in {}",
                pointer_path.display()
            ),
        ));
    }
    let archive = sfa::Reader::new(&path).map_err(lsm_tree::Error::from)?;
    let section = archive
        .toc()
        .section(b"tables")
        .ok_or_else(|| damaged(&path, "it lists no tables"))?;
    Ok(read_tables(section.buf_reader(&path)?)?)
}

/// A flush or compaction that failed at its very end may have left the pointer at a list that the
/// tree in memory never took up. This points it at the one in use.
pub fn restore_pointer(tree_folder: &Path, list_in_use: u64) -> Result<()> {
    let path = tree_folder.join(POINTER_FILE);
    let pointer = pointer(tree_folder, list_in_use)?;
    if fs::read(&path)? != pointer {
        replace_file(&path, &pointer)?;
    }
    Ok(())
}

fn pointer(tree_folder: &Path, number: u64) -> Result<Vec<u8>> {
    let checksum = checksum(&list_path(tree_folder, number))?;
    Ok([&number.to_le_bytes()[..], &checksum.to_le_bytes(), &[0]].concat())
}

/// The list has levels, which have runs, which have tables. Each comes after its count.
fn read_tables(mut list: impl Read) -> io::Result<Vec<Table>> {
    fn take<const N: usize>(list: &mut impl Read) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        list.read_exact(&mut bytes)?;
        Ok(bytes)
    }
    let mut tables = Vec::new();
    for _level in 0..u8::from_le_bytes(take(&mut list)?) {
        for _run in 0..u8::from_le_bytes(take(&mut list)?) {
            for _table in 0..u32::from_le_bytes(take(&mut list)?) {
                let id = u64::from_le_bytes(take(&mut list)?);
                let _checksum_kind: [u8; 1] = take(&mut list)?;
                let checksum = u128::from_le_bytes(take(&mut list)?);
                let _sequence_offset: [u8; 8] = take(&mut list)?;
                tables.push(Table { id, checksum });
            }
        }
    }
    Ok(tables)
}

fn list_path(tree_folder: &Path, number: u64) -> PathBuf {
    tree_folder.join(format!("v{number}"))
}

fn table_path(tree_folder: &Path, id: u64) -> PathBuf {
    tree_folder.join(TABLES_FOLDER).join(id.to_string())
}

fn open(path: &Path) -> Result<File> {
    File::open(path).map_err(|error| match error.kind() {
        ErrorKind::NotFound => damaged(path, "it is missing"),
        _ => error.into(),
    })
}

fn checksum(path: &Path) -> Result<u128> {
    let mut file = BufReader::with_capacity(256 << 10, open(path)?);
    let mut hasher = Xxh3Default::new();
    while let piece @ [_, ..] = file.fill_buf()? {
        let read = piece.len();
        hasher.update(piece);
        file.consume(read);
    }
    Ok(hasher.digest128())
}

fn compare(path: &Path, expected: u128) -> Result<()> {
    if checksum(path)? == expected {
        Ok(())
    } else {
        Err(damaged(path, "it does not match its checksum"))
    }
}
