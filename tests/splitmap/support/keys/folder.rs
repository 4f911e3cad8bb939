//! The files of an embedded store that no server is using, knowing only what keyspace.md says.

use std::collections::BTreeMap;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use lsm_tree::{AbstractTree, Config, Guard, SeqNo};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::support::Store;

/// A key, and its value or `None` for a removal.
pub type Change = (Vec<u8>, Option<Vec<u8>>);

/// Every file below a folder, in order.
pub fn files(folder: impl AsRef<Path>) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            found.extend(files(path))
        } else {
            found.push(path)
        }
    }
    found.sort();
    found
}

/// Every key and value: the tables, and over them the logs.
pub fn entries(store: &Store) -> BTreeMap<Vec<u8>, Vec<u8>> {
    let tree = Config::new(
        Path::new(&store.location).join("tree"),
        Default::default(),
        Default::default(),
    );
    let mut entries = BTreeMap::new();
    for entry in tree.open().unwrap().iter(SeqNo::MAX, None) {
        let (key, value) = entry.into_inner().unwrap();
        entries.insert(key.to_vec(), value.to_vec());
    }
    let first = entries
        .remove(&b"log"[..])
        .map_or(1, |bytes| u64::from_le_bytes(bytes.try_into().unwrap()));
    for (number, path) in logs(store).range(first..) {
        for (key, value) in read_log(*number, &fs::read(path).unwrap()).0 {
            match value {
                Some(value) => entries.insert(key, value),
                None => entries.remove(&key),
            };
        }
    }
    entries.remove(&b"freed"[..]);
    entries
}

/// Adds a record to the last log.
pub fn change(store: &Store, changes: &[Change]) {
    let mut record = Vec::new();
    for (key, value) in changes {
        record.extend((key.len() as u16).to_le_bytes());
        record.extend(
            value
                .as_ref()
                .map_or(0, |value| value.len() as u32 + 1)
                .to_le_bytes(),
        );
        record.extend(key);
        record.extend(value.iter().flatten());
    }
    let (number, path) = logs(store).pop_last().unwrap();
    let mut bytes = fs::read(&path).unwrap();
    let end = read_log(number, &bytes).1;
    bytes.truncate(end);
    bytes.extend((record.len() as u64).to_le_bytes());
    bytes.extend(checksum(&record, number, end).to_le_bytes());
    bytes.extend(record);
    fs::write(path, bytes).unwrap();
}

/// How much of the last log is synced. A server may be using the store.
pub fn synced_bytes(store: &Store) -> u64 {
    let mut length = [0; 8];
    fs::File::open(logs(store).pop_last().unwrap().1)
        .unwrap()
        .read_exact(&mut length)
        .unwrap();
    u64::from_le_bytes(length)
}

/// By number.
pub fn logs(store: &Store) -> BTreeMap<u64, PathBuf> {
    let number = |path: &Path| {
        path.file_name()?
            .to_str()?
            .strip_suffix(".log")?
            .parse()
            .ok()
    };
    let paths = fs::read_dir(&store.location)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    paths
        .filter_map(|path| Some((number(&path)?, path)))
        .collect()
}

/// The changes of the whole records, and where those end.
pub fn read_log(number: u64, bytes: &[u8]) -> (Vec<Change>, usize) {
    let word = |at: usize| Some(u64::from_le_bytes(*bytes.get(at..)?.first_chunk()?));
    let record_at = |at: usize| {
        let record = bytes.get(at + 16..)?.get(..word(at)? as usize)?;
        (word(at + 8)? == checksum(record, number, at)).then_some(record)
    };
    let mut changes = Vec::new();
    let mut end = 16;
    while let Some(mut record) = record_at(end) {
        end += 16 + record.len();
        while !record.is_empty() {
            let mut take = |length: usize| record.split_off(..length).unwrap().to_vec();
            let key_length = u16::from_le_bytes(take(2).try_into().unwrap());
            let value_length = u32::from_le_bytes(take(4).try_into().unwrap()).checked_sub(1);
            changes.push((
                take(key_length.into()),
                value_length.map(|length| take(length as usize)),
            ));
        }
    }
    (changes, end)
}

fn checksum(bytes: &[u8], number: u64, at: usize) -> u64 {
    xxh3_64_with_seed(bytes, (number << 32) ^ at as u64)
}
