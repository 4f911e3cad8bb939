//! What every file format gives: the wanted cells of each row.

use crate::model::Invalid;

/// How a file is written: with this delimiter, or as JSON Lines.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Delimited(u8),
    JsonLines,
}

/// One format's way through a file.
pub trait Format: Send {
    /// Pushes the next row's wanted cells and answers its offset, or `None` at the end.
    fn next_row(&mut self, cells: &mut Cells) -> Result<Option<u64>, Invalid>;
    fn file_bytes(&self) -> u64;
    fn dialect(&self) -> Dialect;
}

/// Cells end to end, so that a row costs no allocation.
pub struct Cells {
    pub bytes: Vec<u8>,
    /// Offsets into `bytes`. Each cell lies between two neighbours.
    pub bounds: Vec<usize>,
}

impl Cells {
    pub fn push(&mut self, cell: &[u8]) {
        self.bytes.extend_from_slice(cell);
        self.bounds.push(self.bytes.len());
    }
}
