//! Cells that are merged down over several rows. Only the first holds their value.
//!
//! A range is never filled in. The rows that exist look their value up, so its size costs nothing.

use std::collections::{BTreeMap, BTreeSet};

use calamine::Dimensions;

use super::cells::{Cells, Content, fingerprint};

/// The first column of a merged range. Rows count from 0.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Merge {
    pub top: u32,
    pub column: u32,
    pub bottom: u32,
}

/// The ranges that have several rows.
pub fn merges(ranges: Vec<Dimensions>) -> Vec<Merge> {
    let tall = ranges
        .into_iter()
        .filter(|range| range.end.0 > range.start.0);
    let merge = |range: Dimensions| Merge {
        top: range.start.0,
        column: range.start.1,
        bottom: range.end.0,
    };
    tall.map(merge).collect()
}

/// The values that reach down into the present row.
pub struct Inherited<'a> {
    /// Those that have not begun, in order.
    waiting: &'a [Merge],
    /// By column.
    values: BTreeMap<usize, Content<'static>>,
    /// Each one's last row, and its column.
    ends: BTreeSet<(u32, usize)>,
    /// What they add to a row's fingerprint.
    pub fingerprint: u64,
}

impl<'a> Inherited<'a> {
    pub fn new(merges: &'a [Merge]) -> Self {
        Self {
            waiting: merges,
            values: BTreeMap::new(),
            ends: BTreeSet::new(),
            fingerprint: 0,
        }
    }

    pub fn get(&self, column: usize) -> Option<&Content<'static>> {
        self.values.get(&column)
    }

    /// Forgets the ranges that end above the row.
    pub fn move_to(&mut self, row: u32) {
        while let Some(&(bottom, column)) = self.ends.first()
            && bottom < row
        {
            self.ends.pop_first();
            if let Some(value) = self.values.remove(&column) {
                self.fingerprint = self
                    .fingerprint
                    .wrapping_sub(fingerprint(column, value.cell()));
            }
        }
    }

    /// Takes the values of the ranges that begin in this row. One that began in a title or a header has none.
    pub fn add(&mut self, row: u32, cells: &Cells) {
        while let Some((merge, later)) = self.waiting.split_first()
            && merge.top <= row
        {
            self.waiting = later;
            let column = merge.column as usize;
            if merge.top == row
                && !self.values.contains_key(&column)
                && let Some(value) = cells.content(column)
            {
                self.fingerprint = self
                    .fingerprint
                    .wrapping_add(fingerprint(column, value.cell()));
                self.values.insert(column, value.owned());
                self.ends.insert((merge.bottom, column));
            }
        }
    }
}
