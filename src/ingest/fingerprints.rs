//! When one row is a copy of another.
//!
//! Within a table, a copy is written exactly as its original is. Another table may have the same columns in
//! another order, format or notation, so between tables rows are compared by what their cells mean.

use std::cell::OnceCell;

use foldhash::HashSet;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::batch::Row;
use super::cell::Cell;
use super::columns::Columns;
use super::formats::{Dialect, Scan, Table};
use super::header::folded;
use super::notation::{mark_shown, order_shown};
use super::number::{self, DecimalMark};
use super::parts::Part;
use crate::model::time::{DateOrder, OrderClue};

/// A floating-point number holds every whole number below it.
const EXACT: f64 = 1e15;
/// Below it, single precision still tells cents apart.
const SINGLE_PRECISION: f64 = 65_536.0;

/// Equal for tables whose rows can be copies of each other's: those with the same columns and alternative.
pub fn kind_of(table: &Table, alternative: Option<&str>) -> u64 {
    let mut names: Vec<_> = table.names().iter().map(|name| folded(name)).collect();
    names.retain(|name| !name.is_empty());
    names.sort();
    hash_of(alternative, &names)
}

fn hash_of(alternative: Option<&str>, names: &[String]) -> u64 {
    let start = xxh3_64(alternative.unwrap_or_default().as_bytes());
    let add = |so_far, name: &String| xxh3_64_with_seed(name.as_bytes(), so_far);
    names.iter().fold(start, add)
}

/// Remembers rows, table after table.
#[derive(Default)]
pub struct SeenRows {
    as_written: HashSet<u64>,
    /// What a row's own fingerprint lacks: the present table's header and alternative.
    seed: u64,
    /// For a table that is not the only one of its kind.
    meanings: Option<Meanings>,
    meant_earlier: HashSet<u64>,
    meant_here: Vec<u64>,
}

impl SeenRows {
    /// Has the next table's columns scanned, if they are needed.
    pub fn start(&mut self, part: &mut Part, columns: &Columns) {
        self.meant_earlier.extend(self.meant_here.drain(..));
        // An object holds its own names.
        let header = match part.table.dialect() {
            Dialect::Json => &[],
            _ => part.table.names(),
        };
        self.seed = hash_of(part.alternative.as_deref(), header);
        self.meanings = None;
        if part.shares_kind {
            let first = part.scan(false).columns.len();
            for place in 0..part.table.names().len() {
                part.also_scan(place);
            }
            self.meanings = Some(Meanings::new(part, columns, first));
        }
    }

    /// Whether the row is no copy of an earlier one. The scan must have asked for fingerprints.
    pub fn insert(&mut self, part: &Part, row: Row) -> bool {
        let written = xxh3_64_with_seed(&row.fingerprint().to_le_bytes(), self.seed);
        if !self.as_written.insert(written) {
            return false;
        }
        let Some(meanings) = &self.meanings else {
            return true;
        };
        let meant = meanings.fingerprint(&part.table, row);
        self.meant_here.push(meant);
        !self.meant_earlier.contains(&meant)
    }
}

/// Gives one table's rows fingerprints that do not depend on how it is written.
pub struct Meanings {
    kind: u64,
    /// A hash of each column's name.
    names: Vec<u64>,
    /// Where the table's columns start in a scanned row.
    first: usize,
    mark: OnceCell<DecimalMark>,
    order: OnceCell<DateOrder>,
}

impl Meanings {
    pub fn new(part: &Part, columns: &Columns, first: usize) -> Self {
        let names = part.table.names().iter();
        Self {
            kind: part.kind,
            names: names.map(|name| xxh3_64(folded(name).as_bytes())).collect(),
            first,
            mark: columns.decimal.map(OnceCell::from).unwrap_or_default(),
            order: columns.date_order.map(OnceCell::from).unwrap_or_default(),
        }
    }

    pub fn fingerprint(&self, table: &Table, row: Row) -> u64 {
        let places = self.first..self.first + self.names.len();
        // A list, say, can be compared only as it is written.
        let mut sum = match row.flaw(places.clone()) {
            Some(_) => self.kind ^ row.fingerprint(),
            None => self.kind,
        };
        for (place, &name) in places.zip(&self.names) {
            let cell = row.cell(place);
            if !cell.is_missing() {
                sum = sum.wrapping_add(self.hash(table, cell, name));
            }
        }
        sum
    }

    /// Whether any of the row's cells is a date or a time.
    pub fn is_dated(&self, table: &Table, row: Row) -> bool {
        let mut cells = (self.first..self.first + self.names.len()).map(|place| row.cell(place));
        cells.any(|cell| self.number(table, cell).is_none() && self.seconds(table, cell).is_some())
    }

    fn hash(&self, table: &Table, cell: Cell, name: u64) -> u64 {
        if let Some(number) = self.number(table, cell) {
            // Formats keep different numbers of digits. Adding 0 makes -0 a 0.
            let rounded = if number.abs() < SINGLE_PRECISION {
                f64::from(number as f32) + 0.0
            } else if number.fract() == 0.0 {
                number
            } else {
                (number * 1000.0).round() / 1000.0
            };
            return xxh3_64_with_seed(&rounded.to_le_bytes(), name);
        }
        match self.seconds(table, cell) {
            Some(seconds) => xxh3_64_with_seed(&seconds.to_le_bytes(), name),
            None => xxh3_64_with_seed(cell.text().as_bytes(), name),
        }
    }

    /// `None` also for a long id, which is compared digit by digit.
    fn number(&self, table: &Table, cell: Cell) -> Option<f64> {
        let number = match cell {
            Cell::Integer(number) => number as f64,
            Cell::Number(number) => number,
            Cell::Bool(answer) => answer.into(),
            Cell::Time(_) => return None,
            Cell::Text(_) => self.written_number(table, &cell.text())?,
        };
        (number.abs() < EXACT).then_some(number)
    }

    fn written_number(&self, table: &Table, text: &str) -> Option<f64> {
        if text.bytes().all(|byte| byte.is_ascii_digit()) {
            return text.parse().ok();
        }
        // A single letter may as well be a name.
        if !text.contains(|c: char| c.is_ascii_digit()) {
            return number::yes_or_no(text)
                .filter(|_| text.len() > 1)
                .map(f64::from);
        }
        let read = |mark| number::parse(text, mark);
        match (read(DecimalMark::Point), read(DecimalMark::Comma)) {
            (Some(one), Some(other)) if one != other => {
                let shown = || first_shown(table, mark_shown).unwrap_or(DecimalMark::Point);
                read(*self.mark.get_or_init(shown))
            }
            (one, other) => one.or(other),
        }
    }

    fn seconds(&self, table: &Table, cell: Cell) -> Option<i64> {
        if let Cell::Time(_) = cell {
            return cell.seconds(DateOrder::MonthFirst);
        }
        let text = cell.text();
        // Digits alone are a long id here, and no epoch.
        let digits = text.bytes().filter(u8::is_ascii_digit).count();
        if digits == 0 || digits == text.trim_start_matches('-').len() {
            return None;
        }
        let shown = || first_shown(table, order_shown).unwrap_or(DateOrder::MonthFirst);
        cell.seconds(match DateOrder::clue(&text) {
            OrderClue::Only(order) => order,
            OrderClue::Indifferent => DateOrder::MonthFirst,
            OrderClue::Ambiguous => *self.order.get_or_init(shown),
        })
    }
}

/// What the table's first telling cell shows.
fn first_shown<T>(table: &Table, shown: fn(&str) -> Option<T>) -> Option<T> {
    let places: Vec<_> = (0..table.names().len()).map(Some).collect();
    let scan = Scan {
        columns: &places,
        fingerprints: false,
    };
    let telling = |row: Row| {
        (0..places.len()).find_map(|place| match row.cell(place) {
            cell @ Cell::Text(_) => shown(&cell.text()),
            _ => None,
        })
    };
    table.find(scan, telling).ok()?
}
