//! CSV and its kin. The header is the row that holds the wanted columns, which settles both the
//! delimiter and how many rows of title lie above it.

use std::io::{Chain, Read};

use csv::{ByteRecord, Reader, ReaderBuilder};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::source::{BUFFER_BYTES, Source, Text, explain};
use super::{Dialect, Format};
use crate::ingest::batch::{Batches, Stored};
use crate::ingest::header::{self, Wanted};
use crate::ingest::limits::HEADER_ROWS;
use crate::ingest::message::unreadable;
use crate::model::Invalid;

const DELIMITERS: [u8; 4] = *b",;\t|";

/// A row added after the file's own. The parser forgives a quote that is never closed, and such a
/// quote would swallow this row along with the rest. No UTF-8 text holds these bytes.
const LAST_ROW: &[u8] = b"\n\xff\xc0";

pub struct Delimited {
    source: Source,
    header: Header,
    /// The wanted columns that it has, by which a repeat of the header is known.
    places: Vec<usize>,
}

/// One pass over the rows.
struct Records<'a> {
    source: &'a Source,
    reader: Reader<Chain<Text, &'static [u8]>>,
    record: ByteRecord,
    delimiter: u8,
    places: &'a [usize],
    names: &'a [String],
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
    let mut rows = Vec::new();
    let mut origins = Vec::new();
    for delimiter in DELIMITERS {
        let records = reader(head, delimiter).into_byte_records();
        for (row, record) in records.map_while(Result::ok).take(HEADER_ROWS).enumerate() {
            let names = record
                .iter()
                .map(|name| String::from_utf8_lossy(name).into_owned());
            rows.push((row, names.collect()));
            origins.push(delimiter);
        }
    }
    let chosen = header::choose(&rows, wanted)?;
    let (row, names) = rows.swap_remove(chosen);
    Some(Header {
        delimiter: origins[chosen],
        row,
        names,
    })
}

impl Delimited {
    pub fn open(source: Source, head: &[u8], wanted: &[Wanted]) -> Result<Self, Invalid> {
        let header =
            find_header(head, wanted).ok_or_else(|| unreadable("the file has no header"))?;
        Ok(Self {
            source,
            places: header::landmarks(&header.names, wanted),
            header,
        })
    }
}

impl<'a> Records<'a> {
    fn after_header(table: &'a Delimited) -> Result<Self, Invalid> {
        let Header {
            delimiter,
            row,
            ref names,
        } = table.header;
        let text = table.source.open().map_err(unreadable)?;
        let mut records = Self {
            source: &table.source,
            reader: reader(text.chain(LAST_ROW), delimiter),
            record: ByteRecord::new(),
            delimiter,
            places: &table.places,
            named: header::reach(names),
            initials: initials(names),
            names,
            width: None,
        };
        for _ in 0..=row {
            records.next_record()?;
        }
        Ok(records)
    }

    fn next_record(&mut self) -> Result<Option<u64>, Invalid> {
        let offset = self.reader.position().byte();
        self.reader.get_mut().get_mut().0.start_row(offset);
        let fault = |detail: String| Err(self.source.fault(offset, detail));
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

impl Format for Delimited {
    fn names(&self) -> &[String] {
        &self.header.names
    }

    fn dialect(&self) -> Dialect {
        Dialect::Delimited(self.header.delimiter)
    }

    fn scan(&self, columns: &[Option<usize>], out: &mut Batches) -> Result<(), Invalid> {
        let mut records = Records::after_header(self)?;
        while let Some(offset) = records.next_record()? {
            let fault = |detail| self.source.fault(offset, detail);
            if is_blank(records.record.as_slice()) || records.repeats_header().map_err(fault)? {
                continue;
            }
            records
                .check_quotes(offset)
                .and_then(|()| records.check_width())
                .map_err(fault)?;
            let record = &records.record;
            for column in columns {
                let cell = column.and_then(|place| record.get(place));
                let cell = cell.map_or(Stored::EMPTY, |cell| out.store_text(cell));
                out.push(cell);
            }
            out.file_bytes = records.reader.get_ref().get_ref().0.file_bytes();
            let add = |so_far, cell: &[u8]| xxh3_64_with_seed(cell.trim_ascii(), so_far);
            let fingerprint = || record.iter().take(records.named).fold(0, add);
            if out.end_row(offset, fingerprint).is_break() {
                break;
            }
        }
        Ok(())
    }

    fn position(&self, place: u64) -> String {
        self.source.position(place)
    }
}
