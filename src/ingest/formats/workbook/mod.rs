//! Workbooks: xlsx, xls and ods. Each sheet is a table.
//!
//! calamine's ranges are dense, so two cells far apart can ask for gigabytes. An xlsx sheet is therefore read
//! cell by cell, and the other two only once their size is known.

mod cells;
mod formulas;
mod merged;
mod size;

use std::collections::BTreeMap;
use std::io::BufReader;
use std::ops::ControlFlow;
use std::sync::Arc;

use calamine::{Data, Ods, Range, Reader, SheetType, Xls, XlsError, XlsOptions, Xlsx};
use parking_lot::Mutex;

use self::cells::{Cells, Content, fingerprint};
use self::merged::{Inherited, Merge};
use self::size::Kind;
use super::file::Pass;
use super::{Dialect, Format, InputFile, Table};
use crate::ingest::batch::{Batches, Flaw, Stored};
use crate::ingest::cell::Cell;
use crate::ingest::header::{self, Wanted};
use crate::ingest::limits::{HEADER_ROWS, WORKBOOK_CELLS, WORKBOOK_MERGES, WORKBOOK_TEXT_BYTES};
use crate::ingest::message::unreadable;
use crate::model::Invalid;

/// The options whose columns add up over rows.
const ADDED_UP: [&str; 4] = ["kpi", "ratio", "value", "participants"];

type Streamed = Xlsx<BufReader<Pass>>;

enum Rows {
    Streamed {
        file: InputFile,
        /// Open workbooks that nobody is reading. A look ahead needs one of its own.
        idle: Arc<Mutex<Vec<Streamed>>>,
        sheet: String,
        /// Its formulas have no real results.
        placeholders: bool,
    },
    Held(Range<Data>),
}

struct Worksheet {
    rows: Rows,
    header_row: u32,
    names: Vec<String>,
    /// The columns by which a repeat of the header is known.
    landmarks: Vec<usize>,
    /// In order.
    merges: Vec<Merge>,
    /// The columns that add up over rows, and whether a merged cell counts once there.
    amounts: BTreeMap<usize, bool>,
}

fn damaged(error: impl std::fmt::Display) -> Invalid {
    unreadable(format!("the workbook is damaged or cut short ({error})"))
}

fn too_large(limit: &str) -> Invalid {
    unreadable(format!(
        "the workbook is too large, as {limit}; save the sheet as CSV"
    ))
}

fn too_many_cells() -> Invalid {
    too_large(&format!(
        "its sheets may span at most {} million cells",
        WORKBOOK_CELLS / 1_000_000
    ))
}

fn buffered(file: &InputFile) -> BufReader<Pass> {
    BufReader::new(file.read_from(0))
}

pub fn open_zipped(file: &InputFile, wanted: &[Wanted]) -> Result<Vec<Table>, Invalid> {
    let (may_have_merges, may_have_placeholders) = match size::check(buffered(file), file.bytes)? {
        Kind::Xlsx {
            may_have_merges,
            may_have_placeholders,
        } => (may_have_merges, may_have_placeholders),
        Kind::Ods(merges) => {
            let mut book = Ods::new(buffered(file)).map_err(damaged)?;
            let mut merges: BTreeMap<_, _> = book.sheet_names().into_iter().zip(merges).collect();
            let merges_of = |sheet: &str| merges.remove(sheet).unwrap_or_default();
            return held(sheets_of(&mut book), merges_of, wanted);
        }
    };
    let mut book = Xlsx::new(buffered(file)).map_err(damaged)?;
    let idle = Arc::new(Mutex::new(Vec::new()));
    let mut sheets = Vec::new();
    let mut merges_left = WORKBOOK_MERGES;
    for sheet in book.sheets_metadata().to_vec() {
        if sheet.typ != SheetType::WorkSheet {
            continue;
        }
        let mut merges = Vec::new();
        if may_have_merges {
            merges = merged::merges(
                book.merge_cells_by_sheet_name(&sheet.name)
                    .map_err(damaged)?,
            );
            // Many sheets may be one part of the archive.
            merges_left = merges_left
                .checked_sub(merges.len())
                .ok_or_else(size::too_many_merges)?;
        }
        let placeholders =
            may_have_placeholders && formulas::has_only_placeholders(&mut book, &sheet.name)?;
        let rows = Rows::Streamed {
            file: file.clone(),
            idle: idle.clone(),
            sheet: sheet.name.clone(),
            placeholders,
        };
        sheets.push((sheet.name, rows, merges));
    }
    idle.lock().push(book);
    tables(sheets.into_iter(), wanted)
}

pub fn open_xls(file: &InputFile, wanted: &[Wanted]) -> Result<Vec<Table>, Invalid> {
    if file.bytes > WORKBOOK_TEXT_BYTES {
        let limit = WORKBOOK_TEXT_BYTES >> 20;
        return Err(too_large(&format!("it may be at most {limit} MiB")));
    }
    let mut options = XlsOptions::default();
    options.max_cells = WORKBOOK_CELLS;
    match Xls::new_with_options(buffered(file), options) {
        Ok(mut book) => {
            let sheets = sheets_of(&mut book);
            let ranges = |sheet: &str| book.merge_cells_by_sheet_name(sheet).unwrap_or_default();
            held(sheets, |sheet| merged::merges(ranges(sheet)), wanted)
        }
        Err(XlsError::CellLimitExceeded { .. }) => Err(too_many_cells()),
        // An xlsx file with a password has this format around it.
        Err(error) => Err(unreadable(format!(
            "the workbook has a password, or is damaged ({error})"
        ))),
    }
}

fn sheets_of(book: &mut impl Reader<BufReader<Pass>>) -> Vec<(String, Range<Data>)> {
    let mut sheets = book.worksheets();
    for (name, values) in &mut sheets {
        if let Ok(formulas) = book.worksheet_formula(name) {
            formulas::mark_unsaved(values, &formulas);
        }
    }
    sheets
}

fn held(
    sheets: Vec<(String, Range<Data>)>,
    mut merges_of: impl FnMut(&str) -> Vec<Merge>,
    wanted: &[Wanted],
) -> Result<Vec<Table>, Invalid> {
    let sheets = sheets.into_iter().map(|(name, range)| {
        let merges = merges_of(&name);
        (name, Rows::Held(range), merges)
    });
    tables(sheets, wanted)
}

/// The sheets that are not empty.
fn tables(
    sheets: impl Iterator<Item = (String, Rows, Vec<Merge>)>,
    wanted: &[Wanted],
) -> Result<Vec<Table>, Invalid> {
    let mut tables = Vec::new();
    for (name, rows, merges) in sheets {
        if let Some(sheet) = Worksheet::open(rows, merges, wanted)? {
            tables.push(Table::new(Box::new(sheet), Some(name)));
        }
    }
    if tables.is_empty() {
        return Err(unreadable("the workbook is empty"));
    }
    Ok(tables)
}

/// Takes a row's number, from 0, and its cells.
type Visit<'a> = dyn FnMut(u32, &Cells) -> ControlFlow<()> + 'a;

impl Rows {
    /// Visits the rows that are not blank.
    fn visit(&self, visit: &mut Visit) -> Result<(), Invalid> {
        match self {
            Self::Streamed {
                file,
                idle,
                sheet,
                placeholders,
            } => {
                let open = idle.lock().pop();
                let mut book = open
                    .map_or_else(|| Xlsx::new(buffered(file)), Ok)
                    .map_err(damaged)?;
                stream(&mut book, sheet, *placeholders, visit)?;
                idle.lock().push(book);
            }
            Self::Held(range) => {
                let (top, left) = range.start().unwrap_or_default();
                let mut cells = Cells::default();
                for (row, values) in (top..).zip(range.rows()) {
                    cells.clear();
                    for (column, value) in (left..).zip(values) {
                        cells.push(column, Content::from(value));
                    }
                    if !cells.is_empty() && visit(row, &cells).is_break() {
                        break;
                    }
                }
            }
        }
        Ok(())
    }
}

fn stream(
    book: &mut Streamed,
    sheet: &str,
    placeholders: bool,
    visit: &mut Visit,
) -> Result<(), Invalid> {
    let mut reader = book.worksheet_cells_reader(sheet).map_err(damaged)?;
    let mut cells = Cells::default();
    let mut current = 0;
    loop {
        let next = reader.next_cell_with_formula_metadata().map_err(damaged)?;
        if next.as_ref().is_none_or(|cell| cell.pos.0 != current) {
            if !cells.is_empty() && visit(current, &cells).is_break() {
                return Ok(());
            }
            cells.clear();
        }
        let Some(cell) = next else { return Ok(()) };
        let (row, column) = cell.pos;
        if row < current || !cells.may_take(column) {
            return Err(damaged(format!("row {} is out of order", row + 1)));
        }
        current = row;
        let is_formula = cell.formula.is_some();
        if is_formula && placeholders {
            cells.push(column, Content::UnsavedFormula);
        } else {
            cells.push(column, Content::of(cell.value, is_formula));
        }
    }
}

impl Worksheet {
    fn open(
        rows: Rows,
        mut merges: Vec<Merge>,
        wanted: &[Wanted],
    ) -> Result<Option<Self>, Invalid> {
        let mut top = Vec::new();
        rows.visit(&mut |row, cells| {
            top.push((row as usize, cells.as_names()));
            if top.len() < HEADER_ROWS {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(())
            }
        })?;
        let Some(chosen) = header::choose(&top, wanted) else {
            return Ok(None);
        };
        let (row, names) = top.swap_remove(chosen);
        merges.retain(|merge| (merge.column as usize) < names.len());
        merges.sort_unstable();
        let added_up = wanted
            .iter()
            .filter(|column| ADDED_UP.contains(&column.option));
        let mut amounts = BTreeMap::new();
        for column in added_up {
            for place in header::candidates(&names, &column.name) {
                *amounts.entry(place).or_insert(true) &= column.has_blank_zeros;
            }
        }
        Ok(Some(Self {
            merges,
            amounts,
            rows,
            header_row: row as u32,
            landmarks: header::landmarks(&names, wanted),
            names,
        }))
    }

    /// A merged label, id or date is each row's. An amount may also be that of all its rows together.
    fn cell<'a>(
        &self,
        place: usize,
        cells: &'a Cells,
        inherited: &'a Inherited,
    ) -> Result<Cell<'a>, Flaw> {
        match (cells.content(place), inherited.get(place)) {
            (Some(own), _) => own.cell(),
            (None, Some(above)) => match self.amounts.get(&place) {
                None => above.cell(),
                Some(true) => Ok(Cell::EMPTY),
                Some(false) => Err(Flaw::MergedAmount),
            },
            (None, None) => Ok(Cell::EMPTY),
        }
    }

    fn repeats_header(&self, cells: &Cells) -> bool {
        self.landmarks.iter().all(|&place| {
            matches!(cells.get(place), Ok(Cell::Text(text)) if header::alike(text, &self.names[place]))
        })
    }
}

impl Format for Worksheet {
    fn names(&self) -> &[String] {
        &self.names
    }

    fn dialect(&self) -> Dialect {
        Dialect::Workbook
    }

    fn scan(&self, columns: &[Option<usize>], out: &mut Batches) -> Result<(), Invalid> {
        let mut inherited = Inherited::new(&self.merges);
        self.rows.visit(&mut |row, cells| {
            // A remark beside the table makes no row of it.
            let is_beside = cells.all().all(|(place, _)| place >= self.names.len());
            if row <= self.header_row || is_beside || self.repeats_header(cells) {
                return ControlFlow::Continue(());
            }
            inherited.move_to(row);
            for column in columns {
                let cell = column.map(|place| self.cell(place, cells, &inherited));
                let cell = cell.map_or(Stored::EMPTY, |cell| out.store(cell));
                out.push(cell);
            }
            let flow = out.end_row(row.into(), || {
                let own = cells.all().map(|(place, cell)| fingerprint(place, cell));
                own.fold(inherited.fingerprint, u64::wrapping_add)
            });
            inherited.add(row, cells);
            flow
        })
    }

    fn position(&self, place: u64) -> String {
        format!("row {}", place + 1)
    }
}
