//! Workbooks: xlsx, xls and ods. Each sheet is a table.
//!
//! calamine's ranges are dense, so two cells far apart can ask for gigabytes. An xlsx sheet is therefore read
//! cell by cell, and the other two only once their size is known.

mod cells;
mod size;

use std::io::BufReader;
use std::ops::ControlFlow;
use std::sync::Arc;

use calamine::{Data, Ods, Range, Reader, SheetType, Xls, XlsError, XlsOptions, Xlsx};
use parking_lot::Mutex;

use self::cells::{Cells, Content};
use self::size::Kind;
use super::file::Pass;
use super::{Dialect, Format, InputFile, Table};
use crate::ingest::batch::{self, Batches, Stored};
use crate::ingest::cell::Cell;
use crate::ingest::header::{self, Wanted};
use crate::ingest::limits::{HEADER_ROWS, WORKBOOK_CELLS, WORKBOOK_TEXT_BYTES};
use crate::ingest::message::unreadable;
use crate::model::Invalid;

type Streamed = Xlsx<BufReader<Pass>>;

enum Rows {
    Streamed {
        file: InputFile,
        /// Open workbooks that nobody is reading. A look ahead needs one of its own.
        idle: Arc<Mutex<Vec<Streamed>>>,
        sheet: String,
    },
    Held(Range<Data>),
}

struct Worksheet {
    rows: Rows,
    header_row: u32,
    names: Vec<String>,
    /// The columns by which a repeat of the header is known.
    landmarks: Vec<usize>,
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
    if size::check(buffered(file), file.bytes)? == Kind::Ods {
        let mut book = Ods::new(buffered(file)).map_err(damaged)?;
        return held(book.worksheets(), wanted);
    }
    let book = Xlsx::new(buffered(file)).map_err(damaged)?;
    let sheets = book.sheets_metadata().to_vec();
    let idle = Arc::new(Mutex::new(vec![book]));
    let worksheets = sheets
        .into_iter()
        .filter(|sheet| sheet.typ == SheetType::WorkSheet);
    let streamed = worksheets.map(|sheet| {
        let rows = Rows::Streamed {
            file: file.clone(),
            idle: idle.clone(),
            sheet: sheet.name.clone(),
        };
        (sheet.name, rows)
    });
    tables(streamed, wanted)
}

pub fn open_xls(file: &InputFile, wanted: &[Wanted]) -> Result<Vec<Table>, Invalid> {
    if file.bytes > WORKBOOK_TEXT_BYTES {
        let limit = WORKBOOK_TEXT_BYTES >> 20;
        return Err(too_large(&format!("it may be at most {limit} MiB")));
    }
    let mut options = XlsOptions::default();
    options.max_cells = WORKBOOK_CELLS;
    match Xls::new_with_options(buffered(file), options) {
        Ok(mut book) => held(book.worksheets(), wanted),
        Err(XlsError::CellLimitExceeded { .. }) => Err(too_many_cells()),
        // An xlsx file with a password has this format around it.
        Err(error) => Err(unreadable(format!(
            "the workbook has a password, or is damaged ({error})"
        ))),
    }
}

fn held(sheets: Vec<(String, Range<Data>)>, wanted: &[Wanted]) -> Result<Vec<Table>, Invalid> {
    let sheets = sheets.into_iter();
    tables(
        sheets.map(|(name, range)| (name, Rows::Held(range))),
        wanted,
    )
}

/// The sheets that are not empty.
fn tables(
    sheets: impl Iterator<Item = (String, Rows)>,
    wanted: &[Wanted],
) -> Result<Vec<Table>, Invalid> {
    let mut tables = Vec::new();
    for (name, rows) in sheets {
        if let Some(sheet) = Worksheet::open(rows, wanted)? {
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
            Self::Streamed { file, idle, sheet } => {
                let open = idle.lock().pop();
                let mut book = open
                    .map_or_else(|| Xlsx::new(buffered(file)), Ok)
                    .map_err(damaged)?;
                stream(&mut book, sheet, visit)?;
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

fn stream(book: &mut Streamed, sheet: &str, visit: &mut Visit) -> Result<(), Invalid> {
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
        cells.push(column, Content::of(cell.value, cell.formula.is_some()));
    }
}

impl Worksheet {
    fn open(rows: Rows, wanted: &[Wanted]) -> Result<Option<Self>, Invalid> {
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
        Ok(Some(Self {
            rows,
            header_row: row as u32,
            landmarks: header::landmarks(&names, wanted),
            names,
        }))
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
        self.rows.visit(&mut |row, cells| {
            // A remark beside the table makes no row of it.
            let is_beside = cells.all().all(|(place, _)| place >= self.names.len());
            if row <= self.header_row || is_beside || self.repeats_header(cells) {
                return ControlFlow::Continue(());
            }
            for column in columns {
                let cell = column.map_or(Stored::EMPTY, |place| out.store(cells.get(place)));
                out.push(cell);
            }
            out.end_row(row.into(), || {
                cells.all().fold(0, |so_far, (place, cell)| {
                    batch::fingerprint(so_far ^ place as u64, cell.unwrap_or(Cell::EMPTY))
                })
            })
        })
    }

    fn position(&self, place: u64) -> String {
        format!("row {}", place + 1)
    }
}
