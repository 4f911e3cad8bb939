//! Measures a zipped workbook before calamine opens it, since a small one can unpack to more than memory holds.

use std::io::{BufRead, BufReader, Read, Seek};

use quick_xml::events::{BytesStart, Event};
use zip::ZipArchive;

use super::{damaged, too_large, too_many_cells};
use crate::ingest::limits::{ROW_BYTES, WORKBOOK_BYTES, WORKBOOK_CELLS, WORKBOOK_TEXT_BYTES};
use crate::ingest::message::unreadable;
use crate::model::Invalid;

/// A workbook unpacks to 10 or 20 times its size, and one that repeats itself to about 100.
const MOST_GROWTH: u64 = 300;
/// What any workbook may unpack to.
const HARMLESS_BYTES: u64 = 16 << 20;
const ODS_CONTENT: &str = "content.xml";

#[derive(PartialEq)]
pub enum Kind {
    Xlsx,
    Ods,
}

/// It also finds damage, as every part's checksum is compared.
pub fn check(file: impl Read + Seek, file_bytes: u64) -> Result<Kind, Invalid> {
    let mut archive = ZipArchive::new(file).map_err(damaged)?;
    let mut parts = Vec::new();
    for index in 0..archive.len() {
        let part = archive.by_index_raw(index).map_err(damaged)?;
        let name = part.name().map_err(damaged)?.to_lowercase();
        parts.push((name, part.size()));
    }
    let has = |ending: &str| parts.iter().any(|(name, _)| name.ends_with(ending));
    let kind = if has(ODS_CONTENT) {
        Kind::Ods
    } else if has("workbook.xml") {
        Kind::Xlsx
    } else if has("workbook.bin") {
        return Err(unreadable("this is an xlsb workbook; save it as xlsx"));
    } else {
        return Err(unreadable(
            "this is a ZIP archive, but no workbook; unpack it first",
        ));
    };

    let mut all: u64 = 0;
    let mut held: u64 = 0;
    for (name, bytes) in &parts {
        all = all.saturating_add(*bytes);
        if name.ends_with("sharedstrings.xml") || name.ends_with("styles.xml") {
            held = held.saturating_add(*bytes);
        }
    }
    let most = (file_bytes * MOST_GROWTH).clamp(HARMLESS_BYTES, WORKBOOK_BYTES);
    if all > most {
        return Err(too_large(&format!(
            "it unpacks to {} MiB, where one of its size may reach {} MiB",
            all >> 20,
            most >> 20
        )));
    }
    if held > WORKBOOK_TEXT_BYTES {
        return Err(too_much_text());
    }
    for (index, (name, bytes)) in parts.iter().enumerate() {
        let part = archive.by_index(index).map_err(damaged)?;
        check_part(BufReader::new(part), *bytes, name)?;
    }
    if kind == Kind::Ods {
        let content = archive.by_name(ODS_CONTENT).map_err(damaged)?;
        check_repeats(BufReader::new(content))?;
    }
    Ok(kind)
}

fn too_much_text() -> Invalid {
    too_large(&format!(
        "it may hold at most {} MiB of text",
        WORKBOOK_TEXT_BYTES >> 20
    ))
}

/// How many tags a part may have. calamine keeps something for each, except in a sheet.
fn most_tags(name: &str) -> usize {
    let is = |ending| name.ends_with(ending);
    if is("sharedstrings.xml") {
        16_000_000
    } else if is("styles.xml") || is("workbook.xml") || is(".rels") {
        1_000_000
    } else {
        usize::MAX
    }
}

/// A part must be as long as it says, and hold no endless text, which a parser would gather whole.
fn check_part(mut part: impl BufRead, declared: u64, name: &str) -> Result<(), Invalid> {
    let is_xml = name.ends_with(".xml") || name.ends_with(".rels");
    let mut tags_left = most_tags(name);
    let mut bytes = 0;
    let mut since_tag = 0;
    loop {
        let piece = part.fill_buf().map_err(damaged)?;
        let length = piece.len();
        if length == 0 {
            return Ok(());
        }
        bytes += length as u64;
        let tags = piece.iter().filter(|&&byte| byte == b'<').count();
        since_tag = if tags > 0 { 0 } else { since_tag + length };
        tags_left = tags_left
            .checked_sub(tags)
            .ok_or_else(|| too_large("it has too many different texts, styles or sheets"))?;
        if bytes > declared {
            return Err(damaged("a part is longer than it says"));
        }
        if is_xml && since_tag > ROW_BYTES {
            let limit = ROW_BYTES >> 20;
            return Err(too_large(&format!("a cell may hold at most {limit} MiB")));
        }
        part.consume(length);
    }
}

/// How far the filled cells of an ods workbook reach.
#[derive(Default)]
struct Extent {
    /// In the sheets before this one.
    earlier_cells: usize,
    /// The rows up to the end of this one, and its columns so far.
    row: usize,
    column: usize,
    /// How often the present row and cell are repeated.
    row_repeats: usize,
    cell_repeats: usize,
    /// Of this sheet.
    height: usize,
    width: usize,
    text_bytes: usize,
}

impl Extent {
    fn cells(&self) -> usize {
        let own = self.height.saturating_mul(self.width);
        own.saturating_add(self.earlier_cells)
    }

    fn add_text(&mut self, bytes: usize) {
        let copies = self.row_repeats.saturating_mul(self.cell_repeats);
        self.text_bytes = self.text_bytes.saturating_add(copies.saturating_mul(bytes));
    }

    fn start(&mut self, tag: &BytesStart) {
        let attribute = |name| tag.try_get_attribute(name).ok().flatten();
        let count = |name| attribute(name).map_or(1, |count| count.value.parse().unwrap_or(1));
        match tag.name().as_ref() {
            "table:table" => {
                *self = Self {
                    earlier_cells: self.cells(),
                    text_bytes: self.text_bytes,
                    ..Self::default()
                };
            }
            "table:table-row" => {
                self.row_repeats = count("table:number-rows-repeated");
                self.row = self.row.saturating_add(self.row_repeats);
                self.column = 0;
            }
            "table:table-cell" | "table:covered-table-cell" => {
                self.cell_repeats = count("table:number-columns-repeated");
                self.column = self.column.saturating_add(self.cell_repeats);
                for attribute in tag.attributes().flatten() {
                    let key = attribute.key.as_ref();
                    if key == "table:formula" || key.starts_with("office:") {
                        self.height = self.row;
                        self.width = self.width.max(self.column);
                        self.add_text(attribute.value.len());
                    }
                }
            }
            "text:s" => self.add_text(count("text:c")),
            _ => {}
        }
    }
}

/// In ods a few bytes can repeat a cell a billion times, and calamine makes every copy.
fn check_repeats(content: impl BufRead) -> Result<(), Invalid> {
    let mut xml = quick_xml::Reader::from_reader(content);
    let mut buffer = Vec::new();
    let mut extent = Extent::default();
    loop {
        buffer.clear();
        match xml.read_event_into(&mut buffer).map_err(damaged)? {
            Event::Start(tag) | Event::Empty(tag) => extent.start(&tag),
            Event::Text(text) => extent.add_text(text.trim_ascii().len()),
            Event::Eof => return Ok(()),
            _ => {}
        }
        if extent.cells() > WORKBOOK_CELLS {
            return Err(too_many_cells());
        }
        if extent.text_bytes as u64 > WORKBOOK_TEXT_BYTES {
            return Err(too_much_text());
        }
    }
}
