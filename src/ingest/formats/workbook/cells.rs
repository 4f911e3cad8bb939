//! One row of a sheet, and what calamine's values are as cells.

use std::borrow::Cow;

use calamine::{CellErrorType, Data, DataRef, ExcelDateTime, ExcelDateTimeType};

use crate::ingest::batch::{self, Flaw};
use crate::ingest::cell::Cell;
use crate::ingest::formats::shortened;
use crate::model::time::WrittenTime;

/// The widest sheet that a spreadsheet can make.
const COLUMNS: u32 = 16_384;
const DAY_SECONDS: f64 = 86_400.0;

pub enum Content<'a> {
    Text(Cow<'a, str>),
    Typed(Cell<'static>),
    /// A library wrote the formula, and no spreadsheet has worked it out.
    UnsavedFormula,
}

/// The cells that are not empty, in order of column.
#[derive(Default)]
pub struct Cells<'a>(Vec<(usize, Content<'a>)>);

impl<'a> Cells<'a> {
    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether a cell in this column can follow those that the row has.
    pub fn may_take(&self, column: u32) -> bool {
        column < COLUMNS
            && self
                .0
                .last()
                .is_none_or(|&(last, _)| last < column as usize)
    }

    pub fn push(&mut self, column: u32, content: Content<'a>) {
        if !matches!(&content, Content::Text(text) if text.trim().is_empty()) {
            self.0.push((column as usize, content));
        }
    }

    pub fn content(&self, column: usize) -> Option<&Content<'a>> {
        let found = self.0.binary_search_by_key(&column, |&(place, _)| place);
        found.ok().map(|at| &self.0[at].1)
    }

    pub fn get(&self, column: usize) -> Result<Cell<'_>, Flaw> {
        self.content(column).map_or(Ok(Cell::EMPTY), Content::cell)
    }

    pub fn all(&self) -> impl Iterator<Item = (usize, Result<Cell<'_>, Flaw>)> {
        self.0
            .iter()
            .map(|(place, content)| (*place, content.cell()))
    }

    /// The row as a header.
    pub fn as_names(&self) -> Vec<String> {
        let mut names = Vec::new();
        for (place, cell) in self.all() {
            names.resize(place, String::new());
            names.push(cell.unwrap_or(Cell::EMPTY).text().into_owned());
        }
        names
    }
}

impl<'a> Content<'a> {
    pub fn of(value: DataRef<'a>, is_formula: bool) -> Self {
        match value {
            DataRef::Empty if is_formula => Self::UnsavedFormula,
            DataRef::Empty => Self::Text("".into()),
            DataRef::SharedString(text) => Self::Text(text.into()),
            DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => {
                Self::Text(shortened(&text).to_owned().into())
            }
            DataRef::Int(number) => Self::Typed(Cell::Integer(number)),
            DataRef::Float(number) => Self::Typed(Cell::number(number)),
            DataRef::Bool(answer) => Self::Typed(Cell::Bool(answer)),
            DataRef::DateTime(time) => Self::Typed(time_of(time)),
            DataRef::Error(CellErrorType::GettingData) => Self::UnsavedFormula,
            DataRef::Error(error) => Self::Text(error.to_string().into()),
        }
    }

    pub fn owned(&self) -> Content<'static> {
        match self {
            Self::Text(text) => Content::Text(shortened(text).to_owned().into()),
            Self::Typed(cell) => Content::Typed(*cell),
            Self::UnsavedFormula => Content::UnsavedFormula,
        }
    }

    pub fn cell(&self) -> Result<Cell<'_>, Flaw> {
        match self {
            Self::Text(text) => Ok(Cell::Text(shortened(text))),
            Self::Typed(cell) => Ok(*cell),
            Self::UnsavedFormula => Err(Flaw::UnsavedFormula),
        }
    }
}

impl<'a> From<&'a Data> for Content<'a> {
    fn from(value: &'a Data) -> Self {
        let borrowed = match value {
            Data::Empty => DataRef::Empty,
            Data::String(text) | Data::DateTimeIso(text) | Data::DurationIso(text) => {
                DataRef::SharedString(text)
            }
            Data::Int(number) => DataRef::Int(*number),
            Data::Float(number) => DataRef::Float(*number),
            Data::Bool(answer) => DataRef::Bool(*answer),
            Data::DateTime(time) => DataRef::DateTime(*time),
            Data::Error(error) => DataRef::Error(error.clone()),
        };
        Self::of(borrowed, false)
    }
}

/// What a cell adds to its row's fingerprint.
pub fn fingerprint(column: usize, cell: Result<Cell, Flaw>) -> u64 {
    batch::fingerprint(column as u64, cell.unwrap_or(Cell::EMPTY))
}

/// A date, a time on the workbook's own clock, or a duration in seconds.
fn time_of(time: ExcelDateTime) -> Cell<'static> {
    const SERIAL_OF_1970: f64 = 25_569.0;
    const DAYS_FROM_1900_TO_1904: f64 = 1462.0;
    let serial = time.as_f64();
    if time.is_duration() {
        return Cell::number((serial * DAY_SECONDS * 1000.0).round() / 1000.0);
    }
    // calamine does not tell which year the workbook counts from, but its values compare by that too.
    let from_1904 = time == ExcelDateTime::new(serial, ExcelDateTimeType::DateTime, true);
    let shift = if from_1904 {
        DAYS_FROM_1900_TO_1904
    } else {
        0.0
    };
    let days = serial + shift - SERIAL_OF_1970;
    // A spreadsheet keeps milliseconds, which are cut off as in any other format.
    let clock = ((days * DAY_SECONDS * 1000.0).round() as i64).div_euclid(1000);
    if days.fract() == 0.0 {
        Cell::date(days as i64)
    } else {
        Cell::Time(WrittenTime::Local(clock.clamp(-(1 << 40), 1 << 40)))
    }
}
