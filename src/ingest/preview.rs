//! A first look at files whose columns nobody has named yet.

use foldhash::HashSet;

use super::cell::Cell;
use super::formats::{InputFile, Scan, Table};
use super::misreads::day_of;
use super::number::{self, DecimalMark};
use super::{header, parts};
use crate::model::Invalid;

const SHOWN_ROWS: usize = 5;
const SHOWN_CHARACTERS: usize = 40;
const MOST_COLUMNS: usize = 200;
/// How many cells are looked at, of all tables together. A file may be sorted by alternative.
const SAMPLED_CELLS: usize = 1_000_000;
/// How many cells of a column settle its kind.
const TYPED_CELLS: usize = 500;
/// A column with more values than this is no list of alternatives or events.
pub(super) const FEW_VALUES: usize = 20;

pub struct TablePreview {
    /// Its file and sheet, as far as those tell it from others.
    pub title: String,
    pub sheet: Option<String>,
    /// What it is called as an alternative: its file's stem, or its sheet's name if the file is alone.
    pub own_name: String,
    pub columns: Vec<ColumnPreview>,
    /// The first few, with a cell for each of `columns`.
    pub rows: Vec<Vec<String>>,
}

pub struct ColumnPreview {
    pub name: String,
    pub kind: ColumnKind,
    /// Its first distinct values. One more than [`FEW_VALUES`] means many.
    pub values: Vec<String>,
    pub(super) has_blanks: bool,
    pub(super) has_repeats: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ColumnKind {
    Empty,
    YesNo,
    Number,
    Date,
    Text,
}

impl ColumnKind {
    pub fn in_words(self) -> &'static str {
        match self {
            Self::Empty => "empty",
            Self::YesNo => "yes/no",
            Self::Number => "number",
            Self::Date => "date",
            Self::Text => "text",
        }
    }

    fn of(cell: Cell) -> Self {
        let text = cell.text();
        let marks = [DecimalMark::Point, DecimalMark::Comma];
        match marks.map(|mark| number::parse(&text, mark)) {
            [Some(0.0 | 1.0), _] => Self::YesNo,
            [Some(_), _] | [_, Some(_)] => Self::Number,
            _ if number::yes_or_no(&text).is_some() => Self::YesNo,
            _ if day_of(cell).is_some() => Self::Date,
            _ => Self::Text,
        }
    }

    /// The kind of a column that has both.
    fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Empty, kind) => kind,
            (Self::YesNo, Self::Number) | (Self::Number, Self::YesNo) => Self::Number,
            _ if self == other => self,
            _ => Self::Text,
        }
    }
}

impl ColumnPreview {
    /// The first few values, for a reader to know it by.
    pub fn examples(&self) -> String {
        const SHOWN: usize = 3;
        let shown: Vec<_> = self.values.iter().take(SHOWN).map(|v| shown(v)).collect();
        shown.join(", ")
            + if self.values.len() > SHOWN {
                ", …"
            } else {
                ""
            }
    }
}

fn shown(text: &str) -> String {
    let printable = text.chars().map(|c| if c.is_control() { ' ' } else { c });
    let mut shown: String = printable.take(SHOWN_CHARACTERS).collect();
    if text.chars().count() > SHOWN_CHARACTERS {
        shown.push('…');
    }
    shown
}

pub fn preview(files: &[InputFile], encoding: Option<&str>) -> Result<Vec<TablePreview>, Invalid> {
    let tables = parts::tables(files, encoding, &[])?;
    let cells = SAMPLED_CELLS / tables.iter().flatten().count();
    let mut previews = Vec::new();
    for (file, tables) in files.iter().zip(&tables) {
        for table in tables {
            let sheet = table.sheet.as_deref().filter(|_| files.len() == 1);
            previews.push(of_table(table, sheet.unwrap_or(file.stem()), cells)?);
        }
    }
    // A sheet that has only a remark is no table.
    if previews.iter().any(|table| !table.rows.is_empty()) {
        previews.retain(|table| !table.rows.is_empty() || table.sheet.is_none());
    }
    Ok(previews)
}

fn of_table(table: &Table, own_name: &str, cells: usize) -> Result<TablePreview, Invalid> {
    let names = table.names();
    let named = (0..names.len()).filter(|&place| !header::folded(&names[place]).is_empty());
    let places: Vec<_> = named.take(MOST_COLUMNS).map(Some).collect();
    let column = |place: &usize| ColumnPreview {
        name: names[*place].trim().into(),
        kind: ColumnKind::Empty,
        values: Vec::new(),
        has_blanks: false,
        has_repeats: false,
    };
    let mut columns: Vec<_> = places.iter().flatten().map(column).collect();
    let mut typed = vec![HashSet::<String>::default(); columns.len()];
    let mut rows = Vec::new();
    let mut left = (cells / columns.len().max(1)).max(SHOWN_ROWS);
    let scan = Scan {
        columns: &places,
        fingerprints: false,
    };
    let scanned = table.find(scan, |row| {
        if rows.len() < SHOWN_ROWS {
            let cells = (0..columns.len()).map(|at| shown(&row.cell(at).text()));
            rows.push(cells.collect());
        }
        for (at, (column, typed)) in columns.iter_mut().zip(&mut typed).enumerate() {
            column.take(row.cell(at), typed);
        }
        left -= 1;
        (left == 0).then_some(())
    });
    // A fault further down is for the import to report, which knows better where the header is.
    if rows.is_empty() {
        scanned?;
    }
    Ok(TablePreview {
        title: table.title.clone(),
        sheet: table.sheet.clone(),
        own_name: own_name.into(),
        columns,
        rows,
    })
}

impl ColumnPreview {
    /// `typed` has the distinct values that have had their say on its kind.
    fn take(&mut self, cell: Cell, typed: &mut HashSet<String>) {
        if cell.is_missing() {
            self.has_blanks = true;
            return;
        }
        let text = cell.text();
        if typed.contains(&*text) {
            self.has_repeats = true;
        } else if typed.len() < TYPED_CELLS {
            self.kind = self.kind.and(ColumnKind::of(cell));
            if self.values.len() <= FEW_VALUES {
                self.values.push(text.to_string());
            }
            typed.insert(text.into_owned());
        }
    }
}
