//! One Parquet column, a batch of values at a time.

use parquet::column::reader::{ColumnReader, ColumnReaderImpl, get_column_reader};
use parquet::data_type::{
    BoolType, ByteArrayType, DataType, DoubleType, FixedLenByteArrayType, FloatType, Int32Type,
    Int64Type, Int96Type,
};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;

use super::meaning::Meaning;
use super::pages::Pages;
use crate::ingest::batch::{Batches, Flaw, Stored};
use crate::ingest::cell::Cell;
use crate::ingest::formats::{InputFile, shortened};

/// How many of a dictionary's texts a batch remembers.
const REMEMBERED: usize = 251;

pub struct Column {
    values: Values,
    meaning: Meaning,
    /// For each row of the batch, how much of the column's path is there. Empty if it always is.
    levels: Vec<i16>,
    /// The level of a row that has a value.
    full_level: i16,
    rows: usize,
}

enum Values {
    Bool(Typed<BoolType>),
    Int32(Typed<Int32Type>),
    Int64(Typed<Int64Type>),
    Int96(Typed<Int96Type>),
    Float(Typed<FloatType>),
    Double(Typed<DoubleType>),
    Bytes(Typed<ByteArrayType>),
    FixedBytes(Typed<FixedLenByteArrayType>),
    Unreadable(Flaw),
}

struct Typed<T: DataType> {
    reader: ColumnReaderImpl<T>,
    /// Those of the batch that are not null.
    values: Vec<T::T>,
}

impl<T: DataType> Typed<T> {
    fn new(reader: ColumnReaderImpl<T>) -> Self {
        Self {
            reader,
            values: Vec::new(),
        }
    }

    fn advance(&mut self, rows: usize, levels: &mut Vec<i16>) -> Result<()> {
        self.values.clear();
        levels.clear();
        let (read, ..) = self
            .reader
            .read_records(rows, Some(levels), None, &mut self.values)?;
        if read < rows {
            return Err(ParquetError::General("a column ends too soon".into()));
        }
        Ok(())
    }
}

impl Column {
    pub fn open(file: &InputFile, chunk: &ColumnChunkMetaData, rows: usize) -> Result<Self> {
        let meaning = Meaning::of(chunk.column_descr());
        let pages = Box::new(Pages::open(file, chunk, rows)?);
        let values = match (meaning, get_column_reader(chunk.column_descr_ptr(), pages)) {
            (Err(flaw), _) => Values::Unreadable(flaw),
            (_, ColumnReader::BoolColumnReader(reader)) => Values::Bool(Typed::new(reader)),
            (_, ColumnReader::Int32ColumnReader(reader)) => Values::Int32(Typed::new(reader)),
            (_, ColumnReader::Int64ColumnReader(reader)) => Values::Int64(Typed::new(reader)),
            (_, ColumnReader::Int96ColumnReader(reader)) => Values::Int96(Typed::new(reader)),
            (_, ColumnReader::FloatColumnReader(reader)) => Values::Float(Typed::new(reader)),
            (_, ColumnReader::DoubleColumnReader(reader)) => Values::Double(Typed::new(reader)),
            (_, ColumnReader::ByteArrayColumnReader(reader)) => Values::Bytes(Typed::new(reader)),
            (_, ColumnReader::FixedLenByteArrayColumnReader(reader)) => {
                Values::FixedBytes(Typed::new(reader))
            }
        };
        Ok(Self {
            values,
            meaning: meaning.unwrap_or(Meaning::Plain),
            levels: Vec::new(),
            full_level: chunk.column_descr().max_def_level(),
            rows: 0,
        })
    }

    /// Unpacks the next rows.
    pub fn advance(&mut self, rows: usize) -> Result<()> {
        self.rows = rows;
        let levels = &mut self.levels;
        match &mut self.values {
            Values::Bool(typed) => typed.advance(rows, levels),
            Values::Int32(typed) => typed.advance(rows, levels),
            Values::Int64(typed) => typed.advance(rows, levels),
            Values::Int96(typed) => typed.advance(rows, levels),
            Values::Float(typed) => typed.advance(rows, levels),
            Values::Double(typed) => typed.advance(rows, levels),
            Values::Bytes(typed) => typed.advance(rows, levels),
            Values::FixedBytes(typed) => typed.advance(rows, levels),
            Values::Unreadable(_) => Ok(()),
        }
    }

    /// Each value with its row.
    fn placed<'a, T>(&'a self, values: &'a [T]) -> impl Iterator<Item = (usize, &'a T)> {
        let is_filled = |&row: &usize| {
            self.levels
                .get(row)
                .is_none_or(|&level| level == self.full_level)
        };
        (0..self.rows).filter(is_filled).zip(values)
    }

    /// Visits the cells that are not null, each with its row.
    fn cells(&self, visit: impl FnMut(usize, Cell)) {
        self.cells_as(self.meaning, visit);
    }

    /// The same, but a time is its ticks, so that two within one second differ.
    pub fn exact_cells(&self, visit: impl FnMut(usize, Cell)) {
        match self.meaning {
            Meaning::Time { .. } => self.cells_as(Meaning::Plain, visit),
            meaning => self.cells_as(meaning, visit),
        }
    }

    fn cells_as(&self, meaning: Meaning, mut visit: impl FnMut(usize, Cell)) {
        // Parquet stores an unsigned integer in the bits of a signed one.
        let widened = |value: i128, bits: u32| match meaning {
            Meaning::Unsigned if value < 0 => value + (1 << bits),
            _ => value,
        };
        let spare = &mut String::new();
        match &self.values {
            Values::Bool(typed) => {
                for (row, &answer) in self.placed(&typed.values) {
                    visit(row, Cell::Bool(answer));
                }
            }
            Values::Int32(typed) => {
                for (row, &value) in self.placed(&typed.values) {
                    visit(row, meaning.of_integer(widened(value.into(), 32), spare));
                }
            }
            Values::Int64(typed) => {
                for (row, &value) in self.placed(&typed.values) {
                    visit(row, meaning.of_integer(widened(value.into(), 64), spare));
                }
            }
            Values::Int96(typed) => {
                for (row, time) in self.placed(&typed.values) {
                    visit(row, meaning.of_integer(time.to_seconds().into(), spare));
                }
            }
            Values::Float(typed) => {
                for (row, &value) in self.placed(&typed.values) {
                    visit(row, Cell::number(value.into()));
                }
            }
            Values::Double(typed) => {
                for (row, &value) in self.placed(&typed.values) {
                    visit(row, Cell::number(value));
                }
            }
            Values::Bytes(typed) => {
                for (row, bytes) in self.placed(&typed.values) {
                    visit(row, meaning.of_bytes(bytes.data(), spare));
                }
            }
            Values::FixedBytes(typed) => {
                for (row, bytes) in self.placed(&typed.values) {
                    visit(row, meaning.of_bytes(bytes.data(), spare));
                }
            }
            Values::Unreadable(_) => {}
        }
    }

    /// Puts its cells in one column of the batch.
    pub fn fill(&self, target: usize, out: &mut Batches) {
        match &self.values {
            Values::Unreadable(flaw) => {
                let cell = out.store(Err(*flaw));
                (0..self.rows).for_each(|row| out.set(row, target, cell));
            }
            Values::Bytes(typed) => self.fill_with_texts(typed, target, out),
            _ => self.cells(|row, cell| {
                let cell = store(cell, out);
                out.set(row, target, cell);
            }),
        }
    }

    /// The values of a dictionary all point into it, so one that comes again is known by its address, and
    /// is neither checked nor copied a second time.
    fn fill_with_texts(&self, typed: &Typed<ByteArrayType>, target: usize, out: &mut Batches) {
        let mut known: [Option<(&[u8], Stored)>; REMEMBERED] = [None; REMEMBERED];
        let mut spare = String::new();
        for (row, value) in self.placed(&typed.values) {
            let bytes = value.data();
            let entry = &mut known[bytes.as_ptr().addr() % REMEMBERED];
            let cell = match *entry {
                Some((same, cell)) if std::ptr::eq(same, bytes) => cell,
                _ => store(self.meaning.of_bytes(bytes, &mut spare), out),
            };
            *entry = Some((bytes, cell));
            out.set(row, target, cell);
        }
    }
}

#[inline]
fn store(cell: Cell, out: &mut Batches) -> Stored {
    match cell {
        Cell::Text(text) => out.store_text(shortened(text).as_bytes()),
        typed => out.store(Ok(typed)),
    }
}
