//! Typed rows in batches: what every format gives, and all that the rest reads.

use std::ops::ControlFlow;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::cell::Cell;
use super::header::ENCODING_ADVICE;
use crate::model::time::WrittenTime;

pub const BATCH_ROWS: usize = 4096;
const BATCH_BYTES: usize = 256 * 1024;

/// A [`Cell`] whose text lies in its batch, so that a row costs no allocation.
#[derive(Clone, Copy)]
pub enum Stored {
    Text(u32, u32),
    Integer(i64),
    Number(f64),
    Bool(bool),
    Time(WrittenTime),
    Flawed(Flaw),
}

/// Why a cell has no value. It refuses the file only where the cell would count.
#[derive(Debug, Clone, Copy)]
pub enum Flaw {
    NotUtf8,
    List,
    UnsavedFormula,
    MergedAmount,
    UnknownType,
}

impl Stored {
    pub const EMPTY: Self = Self::Text(0, 0);
}

impl Flaw {
    pub fn explain(self) -> String {
        match self {
            Self::NotUtf8 => format!("the file is not UTF-8: {ENCODING_ADVICE}"),
            Self::List => "the cell holds a list".into(),
            Self::UnsavedFormula => {
                "the cell's formula has no saved result; open the workbook in a spreadsheet and save it"
                    .into()
            }
            Self::MergedAmount => {
                "the cell is merged with the one above, so its value may be each row's or theirs together; \
                 unmerge the cells and give each row its own, or add --empty zero to count a --kpi's value once"
                    .into()
            }
            Self::UnknownType => "the column's type is no text, number, yes/no or date".into(),
        }
    }
}

/// The wanted cells of some consecutive rows.
pub struct Batch {
    text: String,
    /// Row after row.
    cells: Vec<Stored>,
    places: Vec<u64>,
    fingerprints: Vec<u64>,
    width: usize,
    has_flaws: bool,
    /// How far into the file, as it is on disk, the scan has come.
    pub file_bytes: u64,
}

#[derive(Clone, Copy)]
pub struct Row<'a> {
    batch: &'a Batch,
    cells: &'a [Stored],
    index: usize,
}

impl Batch {
    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        (0..self.places.len()).map(|index| Row {
            batch: self,
            cells: &self.cells[index * self.width..][..self.width],
            index,
        })
    }
}

impl<'a> Row<'a> {
    #[inline]
    pub fn cell(self, column: usize) -> Cell<'a> {
        match self.cells[column] {
            Stored::Text(start, end) => Cell::Text(&self.batch.text[start as usize..end as usize]),
            Stored::Integer(number) => Cell::Integer(number),
            Stored::Number(number) => Cell::Number(number),
            Stored::Bool(answer) => Cell::Bool(answer),
            Stored::Time(time) => Cell::Time(time),
            Stored::Flawed(_) => Cell::Text("\u{fffd}"),
        }
    }

    /// The first of these columns whose cell is flawed.
    #[inline]
    pub fn flaw(self, mut columns: impl Iterator<Item = usize>) -> Option<(usize, Flaw)> {
        if !self.batch.has_flaws {
            return None;
        }
        columns.find_map(|column| match self.cells[column] {
            Stored::Flawed(flaw) => Some((column, flaw)),
            _ => None,
        })
    }

    /// Where the row is, in the terms of its format.
    pub fn place(self) -> u64 {
        self.batch.places[self.index]
    }

    /// A hash of all of the row's columns, wanted or not. The scan must have asked for it.
    pub fn fingerprint(self) -> u64 {
        self.batch.fingerprints[self.index]
    }
}

/// Adds a cell to the fingerprint of those before it.
pub fn fingerprint(so_far: u64, cell: Cell) -> u64 {
    xxh3_64_with_seed(cell.text().as_bytes(), so_far)
}

/// Takes a format's cells, and hands them on batch by batch.
pub struct Batches<'a> {
    bytes: Vec<u8>,
    cells: Vec<Stored>,
    places: Vec<u64>,
    fingerprints: Vec<u64>,
    width: usize,
    has_flaws: bool,
    pub wants_fingerprints: bool,
    pub file_bytes: u64,
    sink: &'a mut dyn FnMut(Batch) -> ControlFlow<()>,
}

impl<'a> Batches<'a> {
    pub fn new(
        width: usize,
        wants_fingerprints: bool,
        sink: &'a mut dyn FnMut(Batch) -> ControlFlow<()>,
    ) -> Self {
        Self {
            bytes: Vec::new(),
            cells: Vec::new(),
            places: Vec::new(),
            fingerprints: Vec::new(),
            width,
            has_flaws: false,
            wants_fingerprints,
            file_bytes: 0,
            sink,
        }
    }

    /// Keeps text for cells of the present batch. Any number of them may share it.
    #[inline]
    pub fn store_text(&mut self, text: &[u8]) -> Stored {
        let start = self.bytes.len() as u32;
        self.bytes.extend_from_slice(text);
        Stored::Text(start, self.bytes.len() as u32)
    }

    #[inline]
    pub fn store(&mut self, cell: Result<Cell, Flaw>) -> Stored {
        match cell {
            Ok(Cell::Text(text)) => self.store_text(text.as_bytes()),
            Ok(Cell::Integer(number)) => Stored::Integer(number),
            Ok(Cell::Number(number)) => Stored::Number(number),
            Ok(Cell::Bool(answer)) => Stored::Bool(answer),
            Ok(Cell::Time(time)) => Stored::Time(time),
            Err(flaw) => {
                self.has_flaws = true;
                Stored::Flawed(flaw)
            }
        }
    }

    /// Adds the next cell of a row.
    #[inline]
    pub fn push(&mut self, cell: Stored) {
        self.cells.push(cell);
    }

    /// Adds empty rows, for a format that fills them column by column and then flushes them.
    pub fn add_rows(&mut self, places: std::ops::Range<u64>) {
        self.places.extend(places);
        self.cells
            .resize(self.places.len() * self.width, Stored::EMPTY);
    }

    #[inline]
    pub fn set(&mut self, row: usize, column: usize, cell: Stored) {
        self.cells[row * self.width + column] = cell;
    }

    /// Gives each of the batch's rows its fingerprint.
    pub fn set_fingerprints(&mut self, fingerprints: Vec<u64>) {
        self.fingerprints = fingerprints;
    }

    /// Ends a row whose cells were pushed. It breaks once the reader has seen enough.
    #[inline]
    pub fn end_row(&mut self, place: u64, fingerprint: impl FnOnce() -> u64) -> ControlFlow<()> {
        self.places.push(place);
        if self.wants_fingerprints {
            self.fingerprints.push(fingerprint());
        }
        if self.places.len() < BATCH_ROWS && self.bytes.len() < BATCH_BYTES {
            return ControlFlow::Continue(());
        }
        self.flush()
    }

    /// Hands on the rows that have ended.
    pub fn flush(&mut self) -> ControlFlow<()> {
        if self.places.is_empty() {
            return ControlFlow::Continue(());
        }
        let text = self.take_text();
        let batch = Batch {
            text,
            cells: renew(&mut self.cells),
            places: renew(&mut self.places),
            fingerprints: renew(&mut self.fingerprints),
            width: self.width,
            has_flaws: std::mem::take(&mut self.has_flaws),
            file_bytes: self.file_bytes,
        };
        (self.sink)(batch)
    }

    /// Checks all the text at once, and cell by cell only if that fails.
    fn take_text(&mut self) -> String {
        let is_whole = |text: &str, cell: &Stored| match *cell {
            Stored::Text(start, end) => text.get(start as usize..end as usize).is_some(),
            _ => true,
        };
        let bytes = match String::from_utf8(renew(&mut self.bytes)) {
            Ok(text) if text.is_ascii() || self.cells.iter().all(|cell| is_whole(&text, cell)) => {
                return text;
            }
            Ok(text) => text.into_bytes(),
            Err(error) => error.into_bytes(),
        };
        let mut text = String::new();
        for cell in &mut self.cells {
            let Stored::Text(start, end) = *cell else {
                continue;
            };
            *cell = match str::from_utf8(&bytes[start as usize..end as usize]) {
                Ok(valid) => {
                    text.push_str(valid);
                    Stored::Text((text.len() - valid.len()) as u32, text.len() as u32)
                }
                Err(_) => Stored::Flawed(Flaw::NotUtf8),
            };
        }
        self.has_flaws = true;
        text
    }
}

/// Takes a buffer, and leaves one with room for as much.
fn renew<T>(buffer: &mut Vec<T>) -> Vec<T> {
    std::mem::replace(buffer, Vec::with_capacity(buffer.capacity()))
}
