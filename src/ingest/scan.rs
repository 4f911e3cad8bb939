//! The wanted cells of a file's rows, in batches, whatever its format.

use super::delimited::Delimited;
use super::format::{Cells, Dialect, Format};
use super::header::{ENCODING_ADVICE, Wanted};
use super::json_lines::JsonLines;
use super::message::unreadable;
use super::source::Source;
use crate::model::Invalid;

const BATCH_ROWS: usize = 4096;
const BATCH_BYTES: usize = 256 * 1024;

/// The wanted cells of some consecutive rows.
pub struct Batch {
    text: String,
    bounds: Vec<usize>,
    offsets: Vec<u64>,
    width: usize,
    /// How far into the file, as it is on disk, the scan has come.
    pub file_bytes: u64,
}

#[derive(Clone, Copy)]
pub struct Row<'a> {
    text: &'a str,
    bounds: &'a [usize],
    /// Where the row starts in the file's text.
    pub offset: u64,
}

impl Batch {
    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        let bounds = self.bounds.windows(self.width + 1).step_by(self.width);
        bounds.zip(&self.offsets).map(|(bounds, &offset)| Row {
            text: &self.text,
            bounds,
            offset,
        })
    }
}

impl<'a> Row<'a> {
    pub fn cell(self, column: usize) -> &'a str {
        &self.text[self.bounds[column]..self.bounds[column + 1]]
    }
}

/// Reads a file batch by batch.
pub struct Scanner<'a> {
    source: &'a Source,
    wanted: &'a [Wanted],
    format: Box<dyn Format + 'a>,
    ended: bool,
    /// What ended the scan. It is held back until the rows before it are out, so that the first fault is the one reported.
    fault: Option<Invalid>,
}

impl<'a> Scanner<'a> {
    /// Recognises the format. `commas` are the columns that are to be read with decimal commas.
    pub fn open(
        source: &'a Source,
        wanted: &'a [Wanted],
        commas: &[usize],
    ) -> Result<Self, Invalid> {
        let head = source.head()?;
        let format: Box<dyn Format> = match head.trim_ascii_start() {
            [] => return Err(unreadable("the file is empty")),
            [b'P', b'K', 3, 4, ..]
            | [b'P', b'A', b'R', b'1', ..]
            | [0xd0, 0xcf, 0x11, 0xe0, ..] => {
                return Err(unreadable(
                    "this is a workbook, a ZIP archive or Parquet; save it as CSV",
                ));
            }
            [0, ..] | [_, 0, ..] => {
                return Err(unreadable(
                    "this is not UTF-8 text; if it is UTF-16, add --encoding utf-16le",
                ));
            }
            [b'{', ..] => Box::new(JsonLines::open(source, wanted, commas)?),
            [b'[', rest @ ..] if rest.trim_ascii_start().starts_with(b"{") => {
                return Err(unreadable(
                    "this is a JSON array; write one object a line, as `jq -c '.[]'` does",
                ));
            }
            _ => Box::new(Delimited::open(source, &head, wanted)?),
        };
        Ok(Self {
            source,
            wanted,
            format,
            ended: false,
            fault: None,
        })
    }

    pub fn dialect(&self) -> Dialect {
        self.format.dialect()
    }

    /// Turns cells into text. Only the wanted cells need be UTF-8: the others cannot change a result.
    fn decode(&self, Cells { bytes, bounds }: Cells, offsets: Vec<u64>) -> Result<Batch, Invalid> {
        let width = self.wanted.len();
        let bytes = match String::from_utf8(bytes) {
            Ok(text) if bounds.iter().all(|&bound| text.is_char_boundary(bound)) => {
                return Ok(Batch {
                    text,
                    bounds,
                    offsets,
                    width,
                    file_bytes: self.format.file_bytes(),
                });
            }
            Ok(text) => text.into_bytes(),
            Err(error) => error.into_bytes(),
        };
        let cell = bounds
            .windows(2)
            .position(|cell| str::from_utf8(&bytes[cell[0]..cell[1]]).is_err());
        let cell = cell.unwrap_or(0);
        let row = cell / width;
        let column = cell % width;
        let detail = format!("the file is not UTF-8: {ENCODING_ADVICE}");
        Err(self
            .source
            .fault(offsets[row], Some(&self.wanted[column].name), detail))
    }
}

impl Iterator for Scanner<'_> {
    type Item = Result<Batch, Invalid>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.ended {
            return self.fault.take().map(Err);
        }
        let mut cells = Cells {
            bytes: Vec::with_capacity(BATCH_BYTES),
            bounds: vec![0],
        };
        cells.bounds.reserve(BATCH_ROWS * self.wanted.len());
        let mut offsets = Vec::with_capacity(BATCH_ROWS);
        while !self.ended && offsets.len() < BATCH_ROWS && cells.bytes.len() < BATCH_BYTES {
            match self.format.next_row(&mut cells) {
                Ok(Some(offset)) => offsets.push(offset),
                end => {
                    self.ended = true;
                    self.fault = end.err();
                }
            }
        }
        Some(self.decode(cells, offsets))
    }
}
