//! CSV and its kin. The header is the row that holds the wanted columns, which settles both the
//! delimiter and how many rows of title lie above it.

use std::cmp::Reverse;
use std::io::{Chain, Read};

use csv::{ByteRecord, Reader, ReaderBuilder};

use super::format::{Cells, Dialect, Format};
use super::header::{self, Wanted};
use super::limits::HEADER_ROWS;
use super::message::unreadable;
use super::source::{BUFFER_BYTES, Source, Text, explain};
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
    names: Vec<String>,
    /// The bytes with which a cell that repeats one of `names` may start.
    initials: [bool; 256],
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

fn initials(names: &[String]) -> [bool; 256] {
    let firsts: Vec<u8> = names
        .iter()
        .filter_map(|name| header::folded(name).bytes().next())
        .collect();
    std::array::from_fn(|byte| {
        let byte = byte as u8;
        !byte.is_ascii_alphanumeric() || firsts.contains(&byte.to_ascii_lowercase())
    })
}

/// Whether the cell at `place` spans lines that would each be a whole row without its quotes.
fn swallows_rows(cell: &[u8], place: usize, width: usize, delimiter: u8) -> bool {
    let delimiters = |line: &[u8]| line.iter().filter(|&&byte| byte == delimiter).count();
    let mut lines = cell.split(|byte| matches!(byte, b'\n' | b'\r'));
    let (Some(first), Some(last)) = (lines.next(), lines.next_back()) else {
        return false;
    };
    place + delimiters(first) == width - 1
        && delimiters(last) == place
        && lines.all(|line| is_blank(line) || delimiters(line) == width - 1)
}

/// Finds the row with the wanted columns, or else the likeliest header, for the message to list.
fn find_header(head: &[u8], wanted: &[Wanted]) -> Option<Header> {
    let rows = DELIMITERS.into_iter().flat_map(|delimiter| {
        let records = reader(head, delimiter)
            .into_byte_records()
            .map_while(Result::ok)
            .take(HEADER_ROWS);
        records.enumerate().map(move |(row, record)| {
            let names = record
                .iter()
                .map(|name| String::from_utf8_lossy(name).into_owned())
                .collect();
            Header {
                delimiter,
                row,
                names,
            }
        })
    });
    rows.min_by_key(|Header { row, names, .. }| {
        let found = header::count_found(names, wanted);
        let named = names.iter().filter(|name| !name.trim().is_empty()).count();
        (
            Reverse(found),
            Reverse(if found == 0 { named } else { 0 }),
            *row,
        )
    })
}

impl<'a> Delimited<'a> {
    pub fn open(source: &'a Source, head: &[u8], wanted: &[Wanted]) -> Result<Self, Invalid> {
        let Header {
            delimiter,
            row,
            names,
        } = find_header(head, wanted).ok_or_else(|| unreadable("the file has no header"))?;
        let mut table = Self {
            source,
            reader: reader(
                source.open().map_err(unreadable)?.chain(LAST_ROW),
                delimiter,
            ),
            record: ByteRecord::new(),
            delimiter,
            places: header::locate(&names, wanted)?,
            named: names
                .iter()
                .rposition(|name| !name.trim().is_empty())
                .map_or(0, |last| last + 1),
            initials: initials(&names),
            names,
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
        match self
            .reader
            .read_byte_record(&mut self.record)
            .map_err(csv::Error::into_kind)
        {
            Ok(false) => Ok(None),
            Ok(true) if self.record.as_slice() == &LAST_ROW[1..] => Ok(None),
            Ok(true) if self.record.as_slice().ends_with(LAST_ROW) => {
                fault("a quote is never closed".into())
            }
            Ok(true) => Ok(Some(offset)),
            Err(csv::ErrorKind::Io(error)) => fault(explain(&error)),
            Err(error) => fault(format!("{error:?}")),
        }
    }

    fn check_quotes(&self, offset: u64) -> Result<(), String> {
        let width = self.record.len();
        // Only a row with quotes is longer than its cells, its delimiters and a CRLF.
        let quoted = self.reader.position().byte() - offset
            > (self.record.as_slice().len() + width + 1) as u64;
        let mut cells = self.record.iter().enumerate();
        if quoted && cells.any(|(place, cell)| swallows_rows(cell, place, width, self.delimiter)) {
            return Err(
                "a quote opens here and closes on a later line, so that whole rows become one cell; \
                 remove it, or double it and put quotes around its cell"
                    .into(),
            );
        }
        Ok(())
    }

    /// Whether this row is the header again, as in files that were joined end to end.
    fn repeats_header(&self) -> Result<bool, String> {
        let may_be_name = |&place: &usize| {
            self.record
                .get(place)
                .and_then(<[u8]>::first)
                .is_some_and(|&byte| self.initials[usize::from(byte)])
        };
        if !self.places.iter().all(may_be_name) {
            return Ok(false);
        }
        let is = |cell: &[u8], name: &String| {
            str::from_utf8(cell).is_ok_and(|cell| header::alike(cell, name))
        };
        if self
            .places
            .iter()
            .all(|&place| is(&self.record[place], &self.names[place]))
        {
            return Ok(true);
        }
        let mut wanted = self.places.iter().map(|&place| &self.names[place]);
        if wanted.all(|name| self.record.iter().any(|cell| is(cell, name)))
            && self
                .record
                .iter()
                .all(|cell| self.names.iter().any(|name| is(cell, name)))
        {
            return Err("this row is another header, with the columns in another order".into());
        }
        Ok(false)
    }

    /// Refuses a row of another width, since a stray delimiter moves cells into their neighbours' columns.
    fn check_width(&mut self) -> Result<(), String> {
        let cells = self.record.len();
        let first = *self.width.get_or_insert(cells);
        let spills = cells > self.named && !self.record.iter().skip(self.named).all(is_blank);
        let (expected, by) = if cells < self.named || spills {
            (self.named, "header")
        } else {
            (first, "first row")
        };
        if cells == expected {
            return Ok(());
        }
        let advice = if cells > expected {
            "; put quotes around a cell that holds the delimiter"
        } else {
            ""
        };
        Err(format!(
            "this row has {cells} cells, but the {by} has {expected}{advice}"
        ))
    }
}

impl Format for Delimited<'_> {
    fn next_row(&mut self, cells: &mut Cells) -> Result<Option<u64>, Invalid> {
        while let Some(offset) = self.next_record()? {
            if is_blank(self.record.as_slice()) {
                continue;
            }
            let source = self.source;
            let fault = |detail| source.fault(offset, None, detail);
            if self.repeats_header().map_err(fault)? {
                continue;
            }
            self.check_quotes(offset)
                .and_then(|()| self.check_width())
                .map_err(fault)?;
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
