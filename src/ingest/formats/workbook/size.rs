//! Measures a zipped workbook before calamine opens it, since a small one can unpack to more than memory holds.

use std::io::{BufRead, BufReader, Read, Seek};

use quick_xml::events::{BytesStart, Event};
use zip::ZipArchive;

use super::formulas::awaits_calculation;
use super::merged::Merge;
use super::{damaged, too_large, too_many_cells};
use crate::ingest::limits::{
    ROW_BYTES, WORKBOOK_BYTES, WORKBOOK_CELLS, WORKBOOK_MERGES, WORKBOOK_TEXT_BYTES,
};
use crate::ingest::message::unreadable;
use crate::model::Invalid;

/// A workbook unpacks to 10 or 20 times its size, and one that repeats itself to about 100.
const MOST_GROWTH: u64 = 300;
/// What any workbook may unpack to.
const HARMLESS_BYTES: u64 = 16 << 20;
const ODS_CONTENT: &str = "content.xml";

/// What the measuring has shown.
pub enum Kind {
    /// Either takes a pass over each sheet to look up, which most workbooks are spared.
    Xlsx {
        may_have_merges: bool,
        may_have_placeholders: bool,
    },
    /// The merged cells of each sheet, which calamine does not read.
    Ods(Vec<Vec<Merge>>),
}

/// Counts a text in bytes that come piece by piece. Its first letter must not come again in it.
struct Occurrences {
    text: &'static [u8],
    matched: usize,
    count: usize,
}

impl Occurrences {
    fn of(text: &'static str) -> Self {
        Self {
            text: text.as_bytes(),
            matched: 0,
            count: 0,
        }
    }

    fn take(&mut self, piece: &[u8]) {
        for &byte in piece {
            if byte != self.text[self.matched] {
                self.matched = usize::from(byte == self.text[0]);
            } else if self.matched + 1 < self.text.len() {
                self.matched += 1;
            } else {
                self.matched = 0;
                self.count += 1;
            }
        }
    }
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
    let is_ods = if has(ODS_CONTENT) {
        true
    } else if has("workbook.xml") {
        false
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
    let mut merges = Occurrences::of("mergeCell");
    let mut formulas = Occurrences::of("</f>");
    let mut is_uncalculated = false;
    for (index, (name, bytes)) in parts.iter().enumerate() {
        let part = archive.by_index(index).map_err(damaged)?;
        check_part(BufReader::new(part), *bytes, name, |piece| {
            merges.take(piece);
            formulas.take(piece);
        })?;
        if name.ends_with("workbook.xml") {
            let part = archive.by_index(index).map_err(damaged)?;
            is_uncalculated |= awaits_calculation(BufReader::new(part))?;
        }
    }
    if is_ods {
        let content = archive.by_name(ODS_CONTENT).map_err(damaged)?;
        return check_repeats(BufReader::new(content)).map(Kind::Ods);
    }
    if merges.count > WORKBOOK_MERGES {
        return Err(too_many_merges());
    }
    Ok(Kind::Xlsx {
        may_have_merges: merges.count > 0,
        may_have_placeholders: is_uncalculated && formulas.count > 0,
    })
}

pub fn too_many_merges() -> Invalid {
    too_large(&format!(
        "it may have at most {} million ranges of merged cells",
        WORKBOOK_MERGES / 1_000_000
    ))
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
fn check_part(
    mut part: impl BufRead,
    declared: u64,
    name: &str,
    mut visit: impl FnMut(&[u8]),
) -> Result<(), Invalid> {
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
        visit(piece);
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
    /// How many sheets have begun.
    sheets: usize,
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

    /// It answers the range that begins here, if the tag is a cell that spans rows.
    fn start(&mut self, tag: &BytesStart) -> Option<Merge> {
        let attribute = |name| tag.try_get_attribute(name).ok().flatten();
        let count = |name| attribute(name).map_or(1, |count| count.value.parse().unwrap_or(1));
        match tag.name().as_ref() {
            "table:table" => {
                *self = Self {
                    earlier_cells: self.cells(),
                    text_bytes: self.text_bytes,
                    sheets: self.sheets + 1,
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
                let rows: usize = count("table:number-rows-spanned");
                if rows > 1 {
                    let top = u32::try_from(self.row.checked_sub(1)?).ok()?;
                    return Some(Merge {
                        top,
                        column: u32::try_from(self.column - self.cell_repeats).ok()?,
                        bottom: top.saturating_add(u32::try_from(rows - 1).unwrap_or(u32::MAX)),
                    });
                }
            }
            "text:s" => self.add_text(count("text:c")),
            _ => {}
        }
        None
    }
}

/// In ods a few bytes can repeat a cell a billion times, and calamine makes every copy.
/// It answers each sheet's merged cells.
fn check_repeats(content: impl BufRead) -> Result<Vec<Vec<Merge>>, Invalid> {
    let mut xml = quick_xml::Reader::from_reader(content);
    let mut buffer = Vec::new();
    let mut extent = Extent::default();
    let mut sheets: Vec<Vec<Merge>> = Vec::new();
    let mut merges = 0;
    loop {
        buffer.clear();
        match xml.read_event_into(&mut buffer).map_err(damaged)? {
            Event::Start(tag) | Event::Empty(tag) => {
                let merge = extent.start(&tag);
                merges += usize::from(merge.is_some());
                // A sheet takes room here too.
                if merges + extent.sheets > WORKBOOK_MERGES {
                    return Err(too_many_merges());
                }
                sheets.resize_with(extent.sheets, Vec::new);
                if let Some(own) = sheets.last_mut() {
                    own.extend(merge);
                }
            }
            Event::Text(text) => extent.add_text(text.trim_ascii().len()),
            Event::Eof => return Ok(sheets),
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
