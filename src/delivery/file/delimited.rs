//! CSV and its kin. The header is the row that holds the wanted columns, which settles both the
//! delimiter and how many rows of title lie above it.

use std::cmp::Reverse;
use std::io::{Chain, Read};

use csv::{ByteRecord, Reader, ReaderBuilder};

use super::columns::Wanted;
use super::limits::HEADER_ROWS;
use super::scan::{Cells, Dialect, Format};
use super::source::{BUFFER_BYTES, Source, Text, explain};
use super::{header, unreadable};
use crate::model::Invalid;

const DELIMITERS: [u8; 4] = *b",;\t|";

/// A row added after the file's own. The parser forgives a quote that is never closed, and such a
/// quote would swallow this row along with the rest. No UTF-8 text holds these bytes.
const LAST_ROW: &[u8] = b"\n\xff\xc0";

pub struct Delimited<'a> {
    source: &'a Source,
    reader: Reader<Chain<Text, &'static [u8]>>,
    record: ByteRecord,
    delimiter: u8,
    places: Vec<usize>,
    /// The header's cells, up to the last that has a name.
    named: usize,
    /// The cells of the first row, which may end in a delimiter where the header does not.
    width: Option<usize>,
}

struct Header {
    delimiter: u8,
    row: usize,
    names: Vec<String>,
}

fn reader<R: Read>(text: R, delimiter: u8) -> Reader<R> {
    let mut builder = ReaderBuilder::new();
    builder
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .buffer_capacity(BUFFER_BYTES)
        .from_reader(text)
}

fn is_blank(cell: &[u8]) -> bool {
    cell.trim_ascii().is_empty()
}

/// Where no row has every wanted column, the likeliest header, for the message to list.
fn find_header(head: &[u8], wanted: &[Wanted]) -> Option<Header> {
    let rows = DELIMITERS.into_iter().flat_map(|delimiter| {
        let records = reader(head, delimiter).into_byte_records().map_while(Result::ok).take(HEADER_ROWS);
        records.enumerate().map(move |(row, record)| {
            let names = record.iter().map(|name| String::from_utf8_lossy(name).into_owned()).collect();
            Header { delimiter, row, names }
        })
    });
    rows.min_by_key(|Header { row, names, .. }| {
        let found = header::count_found(names, wanted);
        let named = names.iter().filter(|name| !name.trim().is_empty()).count();
        (Reverse(found), Reverse(if found == 0 { named } else { 0 }), *row)
    })
}

impl<'a> Delimited<'a> {
    pub fn open(source: &'a Source, head: &[u8], wanted: &[Wanted]) -> Result<Self, Invalid> {
        let Header { delimiter, row, names } =
            find_header(head, wanted).ok_or_else(|| unreadable("the file has no header"))?;
        let mut table = Self {
            source,
            reader: reader(source.open().map_err(unreadable)?.chain(LAST_ROW), delimiter),
            record: ByteRecord::new(),
            delimiter,
            places: header::locate(&names, wanted)?,
            named: names.iter().rposition(|name| !name.trim().is_empty()).map_or(0, |last| last + 1),
            width: None,
        };
        for _ in 0..=row {
            table.next_record()?;
        }
        Ok(table)
    }

    fn next_record(&mut self) -> Result<Option<u64>, Invalid> {
        let offset = self.reader.position().byte();
        self.reader.get_mut().get_mut().0.start_row(offset);
        let fault = |detail: String| Err(self.source.fault(offset, None, detail));
        match self.reader.read_byte_record(&mut self.record).map_err(csv::Error::into_kind) {
            Ok(false) => Ok(None),
            Ok(true) if self.record.as_slice() == &LAST_ROW[1..] => Ok(None),
            Ok(true) if self.record.as_slice().ends_with(LAST_ROW) => fault("a quote is never closed".into()),
            Ok(true) => Ok(Some(offset)),
            Err(csv::ErrorKind::Io(error)) => fault(explain(&error)),
            Err(error) => fault(format!("{error:?}")),
        }
    }

    /// A stray delimiter moves cells into their neighbours' columns, so every row must be as wide.
    fn check_width(&mut self) -> Result<(), String> {
        let cells = self.record.len();
        let first = *self.width.get_or_insert(cells);
        let spills = cells > self.named && !self.record.iter().skip(self.named).all(is_blank);
        let (expected, by) =
            if cells < self.named || spills { (self.named, "header") } else { (first, "first row") };
        if cells == expected {
            return Ok(());
        }
        let advice =
            if cells > expected { "; put quotes around a cell that holds the delimiter" } else { "" };
        Err(format!("this row has {cells} cells, but the {by} has {expected}{advice}"))
    }
}

impl Format for Delimited<'_> {
    fn next_row(&mut self, cells: &mut Cells) -> Result<Option<u64>, Invalid> {
        while let Some(offset) = self.next_record()? {
            if is_blank(self.record.as_slice()) {
                continue;
            }
            self.check_width().map_err(|detail| self.source.fault(offset, None, detail))?;
            for &place in &self.places {
                cells.push(self.record.get(place).unwrap_or_default());
            }
            return Ok(Some(offset));
        }
        Ok(None)
    }

    fn file_bytes(&self) -> u64 {
        self.reader.get_ref().get_ref().0.file_bytes()
    }

    fn dialect(&self) -> Dialect {
        Dialect::Delimited(self.delimiter)
    }
}
