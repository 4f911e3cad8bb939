//! Formulas whose saved result is a placeholder. A library that cannot work them out saves a 0, and asks the
//! spreadsheet to calculate when it opens the file.

use std::collections::BTreeSet;
use std::io::BufRead;

use calamine::{CellErrorType, Data, DataRef, Range};
use quick_xml::events::Event;

use super::{Streamed, damaged};
use crate::model::Invalid;

/// Whether the part `workbook.xml` says that the saved results are not to be trusted.
pub fn awaits_calculation(part: impl BufRead) -> Result<bool, Invalid> {
    let mut xml = quick_xml::Reader::from_reader(part);
    let mut buffer = Vec::new();
    loop {
        buffer.clear();
        match xml.read_event_into(&mut buffer).map_err(damaged)? {
            Event::Start(tag) | Event::Empty(tag) if tag.local_name().as_ref() == "calcPr" => {
                let is = |name: &str, values: [&str; 2]| {
                    let found = tag.try_get_attribute(name).ok().flatten();
                    found.is_some_and(|found| values.contains(&&*found.value))
                };
                return Ok(is("fullCalcOnLoad", ["1", "true"]) || is("calcOnSave", ["0", "false"]));
            }
            Event::Eof => return Ok(false),
            _ => {}
        }
    }
}

/// Whether the sheet's formulas all have 0 or nothing. A library may also be given the results, zeros among them.
pub fn has_only_placeholders(book: &mut Streamed, sheet: &str) -> Result<bool, Invalid> {
    let mut reader = book.worksheet_cells_reader(sheet).map_err(damaged)?;
    while let Some(cell) = reader.next_cell_with_formula_metadata().map_err(damaged)? {
        if cell.formula.is_none() {
            continue;
        }
        let is_placeholder = match cell.value {
            DataRef::Empty | DataRef::Int(0) => true,
            DataRef::Float(number) => number == 0.0,
            DataRef::DateTime(time) => time.as_f64() == 0.0,
            _ => false,
        };
        if !is_placeholder {
            return Ok(false);
        }
    }
    Ok(true)
}

/// In xls and ods, a library saves no result or an empty text. Where all of a column's formulas have that, they
/// are marked as cells whose result has yet to come.
pub fn mark_unsaved(values: &mut Range<Data>, formulas: &Range<String>) {
    let (top, left) = formulas.start().unwrap_or_default();
    let places = || {
        let cells = formulas.used_cells();
        cells.map(|(row, column, _)| (top + row as u32, left + column as u32))
    };
    let has_result = |&place: &(u32, u32)| match values.get_value(place) {
        None | Some(Data::Empty) => false,
        Some(Data::String(text)) => !text.is_empty(),
        Some(_) => true,
    };
    let with_results: BTreeSet<u32> = places()
        .filter(has_result)
        .map(|(_, column)| column)
        .collect();
    for place in places().filter(|(_, column)| !with_results.contains(column)) {
        if values.get_value(place).is_some() {
            values.set_value(place, Data::Error(CellErrorType::GettingData));
        }
    }
}
