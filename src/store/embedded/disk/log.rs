//! The write-ahead log: a header, records, and then zeros. keyspace.md gives the bytes.
//!
//! The header says how much of the file has been synced. That is what tells damage from a crash: a
//! bad record before that point is damage, and one after it is a write that never finished.

use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::check::damaged;
use super::files::replace_file;
use crate::store::StoreError;

pub const FIRST: u64 = 1;
const EXTENSION: &str = ".log";
/// One disk sector holds it, so it is never half written.
const HEADER_BYTES: u64 = 16;
/// The zeros that are written ahead of the records. A sync is then twice as fast, since the file's
/// length stays, and a full disk is noticed before it takes half a record.
static ROOM: [u8; 256 << 10] = [0; _];
const LEAST_ROOM: u64 = 64 << 10;

/// The log that is being written.
pub struct Log {
    pub number: u64,
    file: File,
    /// The length that is on the disk for certain.
    synced: u64,
    /// What follows it. After a failed sync, the operating system may have dropped its own copy.
    unsynced: Vec<u8>,
    /// Where the zeros end.
    room_end: u64,
    /// A write or a sync failed, so anything may follow the synced part.
    disturbed: bool,
}

/// A log as it was found.
pub struct Contents {
    pub number: u64,
    /// The records, up to the first that is not whole.
    pub records: Vec<Vec<u8>>,
    pub damage: Option<StoreError>,
    /// Where those records end.
    end: u64,
}

pub fn path(folder: &Path, number: u64) -> PathBuf {
    folder.join(format!("{number}{EXTENSION}"))
}

/// The numbers of the logs in a folder, in order.
pub fn numbers(folder: &Path) -> io::Result<Vec<u64>> {
    let mut numbers = Vec::new();
    for entry in fs::read_dir(folder)? {
        let name = entry?.file_name();
        numbers.extend(
            name.to_str()
                .and_then(|name| name.strip_suffix(EXTENSION)?.parse::<u64>().ok()),
        );
    }
    numbers.sort();
    Ok(numbers)
}

pub fn read_all(folder: &Path) -> io::Result<Vec<Contents>> {
    let mut logs = Vec::new();
    for number in numbers(folder)? {
        logs.push(read(folder, number)?);
    }
    Ok(logs)
}

pub fn read(folder: &Path, number: u64) -> io::Result<Contents> {
    let path = path(folder, number);
    let bytes = fs::read(&path)?;
    let mut records = Vec::new();
    let mut end = HEADER_BYTES;
    while let Some((record, next)) = record_at(&bytes, number, end) {
        records.push(record.to_vec());
        end = next;
    }
    let synced = bytes
        .first_chunk()
        .map(|length| u64::from_le_bytes(*length));
    let damage = match synced.filter(|&synced| bytes.starts_with(&header(number, synced))) {
        None => Some(damaged(&path, "its header does not match its checksum")),
        Some(synced) if end < synced => Some(damaged(
            &path,
            &format!("the record at byte {end} of {synced} does not match its checksum"),
        )),
        Some(_) => None,
    };
    Ok(Contents {
        number,
        records,
        damage,
        end,
    })
}

/// A checksum that holds only in its own place, so that stale bytes from elsewhere on the disk are
/// never taken for data.
fn checksum(bytes: &[u8], number: u64, at: u64) -> [u8; 8] {
    xxh3_64_with_seed(bytes, (number << 32) ^ at).to_le_bytes()
}

fn header(number: u64, synced: u64) -> Vec<u8> {
    let length = synced.to_le_bytes();
    [length, checksum(&length, number, 0)].concat()
}

/// The record that starts at `at` and where it ends, if it is whole.
fn record_at(bytes: &[u8], number: u64, at: u64) -> Option<(&[u8], u64)> {
    let (length, rest) = bytes.get(at as usize..)?.split_first_chunk()?;
    let (stored, rest) = rest.split_first_chunk()?;
    let (record, rest) =
        rest.split_at_checked(usize::try_from(u64::from_le_bytes(*length)).ok()?)?;
    (*stored == checksum(record, number, at)).then_some((record, (bytes.len() - rest.len()) as u64))
}

impl Log {
    pub fn create(folder: &Path, number: u64) -> io::Result<Self> {
        let path = path(folder, number);
        let file = replace_file(&path, &header(number, HEADER_BYTES)).inspect_err(|_| {
            // The log before it goes on, and must stay the last.
            drop(fs::remove_file(&path));
        })?;
        Ok(Self::at(number, file, HEADER_BYTES))
    }

    /// Goes on after the last whole record.
    pub fn resume(folder: &Path, found: &Contents) -> io::Result<Self> {
        let file = File::options()
            .write(true)
            .open(path(folder, found.number))?;
        file.set_len(found.end)?;
        file.sync_data()?;
        let mut log = Self::at(found.number, file, found.end);
        log.write_header();
        Ok(log)
    }

    fn at(number: u64, file: File, synced: u64) -> Self {
        Self {
            number,
            file,
            synced,
            unsynced: Vec::new(),
            room_end: synced,
            disturbed: false,
        }
    }

    /// The bytes of its records.
    pub fn size(&self) -> u64 {
        self.end() - HEADER_BYTES
    }

    fn end(&self) -> u64 {
        self.synced + self.unsynced.len() as u64
    }

    /// Makes the log ready for a record, also after a failure, or says why it is not.
    pub fn make_room(&mut self) -> io::Result<()> {
        if self.disturbed {
            self.file.set_len(self.end())?;
            self.room_end = self.end();
            write_at(&self.file, self.synced, &self.unsynced)?;
        }
        if self.room_end < self.end() + LEAST_ROOM {
            write_at(&self.file, self.end(), &ROOM)?;
            self.room_end = self.end() + ROOM.len() as u64;
        }
        if self.disturbed {
            self.file.sync_data()?;
            self.disturbed = false;
        }
        Ok(())
    }

    /// A record that fails is taken back, as far as the disk allows.
    pub fn append(&mut self, record: &[u8], sync: bool) -> io::Result<()> {
        let at = self.end();
        let start = self.unsynced.len();
        self.unsynced.extend((record.len() as u64).to_le_bytes());
        self.unsynced.extend(checksum(record, self.number, at));
        self.unsynced.extend(record);
        let mut outcome = write_at(&self.file, at, &self.unsynced[start..]);
        if outcome.is_ok() && sync {
            outcome = self.sync();
        }
        if outcome.is_err() {
            self.unsynced.truncate(start);
            self.disturbed = true;
            drop(self.file.set_len(at));
        }
        outcome
    }

    pub fn sync(&mut self) -> io::Result<()> {
        if self.unsynced.is_empty() {
            return Ok(());
        }
        if self.disturbed {
            write_at(&self.file, self.synced, &self.unsynced)?;
        }
        self.file
            .sync_data()
            .inspect_err(|_| self.disturbed = true)?;
        self.synced = self.end();
        self.unsynced = Vec::new();
        self.write_header();
        Ok(())
    }

    /// Writes the header, which reaches the disk with the next sync. If it never does, the earlier
    /// header is still true.
    fn write_header(&mut self) {
        self.disturbed |= write_at(&self.file, 0, &header(self.number, self.synced)).is_err();
    }
}

fn write_at(mut file: &File, at: u64, bytes: &[u8]) -> io::Result<()> {
    file.seek(SeekFrom::Start(at))?;
    file.write_all(bytes)
}
