//! A file that several readers can go through at once, as it may have no name to open it by again.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

/// A regular file to read rows from.
#[derive(Clone)]
pub struct InputFile {
    /// As the user knows it, without its folder. Empty if it has none.
    pub name: String,
    pub bytes: u64,
    file: Arc<Mutex<File>>,
}

/// A reader with its own position in the file.
pub struct Pass {
    file: InputFile,
    /// Others may watch it.
    pub(super) position: Arc<AtomicU64>,
}

impl InputFile {
    pub fn new(name: String, file: File) -> io::Result<Self> {
        Ok(Self {
            name,
            bytes: file.metadata()?.len(),
            file: Arc::new(file.into()),
        })
    }

    /// The name without its extension, and without a `.gz` after that.
    pub fn stem(&self) -> &str {
        let name = self.name.strip_suffix(".gz").unwrap_or(&self.name);
        name.rsplit_once('.').map_or(name, |(stem, _)| stem)
    }

    pub fn read_from(&self, position: u64) -> Pass {
        Pass {
            file: self.clone(),
            position: Arc::new(position.into()),
        }
    }

    /// Enough to tell the format by.
    pub(super) fn first_bytes(&self) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.read_from(0).take(8).read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}

impl Read for Pass {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut file = self.file.file.lock();
        file.seek(SeekFrom::Start(self.position.load(Ordering::Relaxed)))?;
        let count = file.read(buffer)?;
        self.position.fetch_add(count as u64, Ordering::Relaxed);
        Ok(count)
    }
}

impl Seek for Pass {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(distance) => self.file.bytes.checked_add_signed(distance),
            SeekFrom::Current(distance) => self
                .position
                .load(Ordering::Relaxed)
                .checked_add_signed(distance),
        };
        let position = position.ok_or(io::ErrorKind::InvalidInput)?;
        self.position.store(position, Ordering::Relaxed);
        Ok(position)
    }
}
