//! Tracked rows in 12 bytes each, since a participant has many more events than conversions.
//!
//! A reader unpacks one page at a time, which stays in the processor's cache.

use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;

use super::pages::{PAGE_IDS, PAGES_A_THREAD, Page, Pages, first_id, offset_of, page_of, pages_of};
use super::row::{self, Row};
use crate::model::fact::EventHash;
use crate::model::time::{Day, Moment};

// A tag has the row's own flags in its low bits, then these, and then the id's offset in the page.
const IN_HUNDREDTHS: u16 = 1 << Row::FLAG_BITS;
const IN_LIST: u16 = 2 << Row::FLAG_BITS;
const OFFSET_SHIFT: u16 = Row::FLAG_BITS + 2;

#[derive(Debug, Clone, Copy)]
struct PackedRow {
    tag: u16,
    moment: Moment,
    /// Hundredths, or a place in the page's list of values, as the tag says. With neither it has none.
    value: i32,
}

impl PackedRow {
    fn offset(&self) -> usize {
        usize::from(self.tag >> OFFSET_SHIFT)
    }
}

/// The rows of one page's ids.
#[derive(Debug, Clone, Default)]
pub struct PackedPage {
    rows: Vec<PackedRow>,
    /// Those that hundredths would not give back exactly.
    values: Vec<f64>,
    /// By row, as far as any has one.
    events: Vec<Option<EventHash>>,
    may_have_values: bool,
}

impl Page for PackedPage {
    fn bytes(&self) -> usize {
        size_of::<Self>()
            + size_of_val(&self.rows[..])
            + size_of_val(&self.values[..])
            + size_of_val(&self.events[..])
    }
}

impl PackedPage {
    fn push(&mut self, row: &Row) {
        let mut packed = PackedRow {
            tag: ((offset_of(row.id) as u16) << OFFSET_SHIFT) | row.flags(),
            moment: row.moment,
            value: 0,
        };
        if let Some(value) = row.value() {
            self.may_have_values = true;
            packed.value = (value * 100.0 + 0.5f64.copysign(value)) as i32;
            if from_hundredths(packed.value).to_bits() == value.to_bits() {
                packed.tag |= IN_HUNDREDTHS;
            } else {
                packed.tag |= IN_LIST;
                packed.value = self.values.len() as i32;
                self.values.push(value);
            }
        }
        if row.event.is_some() {
            self.events.resize(self.rows.len(), None);
            self.events.push(row.event);
        }
        self.rows.push(packed);
    }

    #[inline]
    fn row(&self, number: usize, at: usize) -> Row {
        let packed = self.rows[at];
        let value = if packed.tag & IN_HUNDREDTHS != 0 {
            from_hundredths(packed.value)
        } else if packed.tag & IN_LIST != 0 {
            self.values[packed.value as usize]
        } else {
            f64::NAN
        };
        let id = first_id(number) + packed.offset() as u32;
        let event = self.events.get(at).copied().flatten();
        Row::from_flags(packed.tag, id, packed.moment, value, event)
    }

    /// Adds all of its rows to the list. `number` is the page's.
    pub fn unpack(&self, number: usize, rows: &mut Vec<Row>) {
        rows.extend((0..self.rows.len()).map(|at| self.row(number, at)));
    }

    /// The rows of a page that was filled in any order, in order of id.
    pub fn sorted(&self, number: usize) -> Vec<Row> {
        let mut starts = [0; PAGE_IDS + 1];
        for row in &self.rows {
            starts[row.offset() + 1] += 1;
        }
        for offset in 0..PAGE_IDS {
            starts[offset + 1] += starts[offset];
        }
        let mut order = vec![0; self.rows.len()];
        for (at, row) in self.rows.iter().enumerate() {
            order[starts[row.offset()]] = at;
            starts[row.offset()] += 1;
        }
        order.into_iter().map(|at| self.row(number, at)).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    pub fn has_event_ids(&self) -> bool {
        !self.events.is_empty()
    }

    pub fn may_have_values(&self) -> bool {
        self.may_have_values
    }

    /// Where the id's rows are, or would be. It looks no earlier than `from`.
    fn places(&self, id: u32, from: usize) -> Range<usize> {
        let offset = offset_of(id);
        let rest = &self.rows[from..];
        let start = match rest.first() {
            Some(next) if next.offset() >= offset => 0,
            _ => rest.partition_point(|row| row.offset() < offset),
        };
        let own = rest[start..]
            .iter()
            .take_while(|row| row.offset() == offset);
        from + start..from + start + own.count()
    }
}

fn from_hundredths(hundredths: i32) -> f64 {
    f64::from(hundredths) / 100.0
}

/// Rows as they arrive, by page but in no order within it.
#[derive(Debug, Default)]
pub struct UnsortedRows(Vec<PackedPage>);

impl UnsortedRows {
    pub fn push(&mut self, row: &Row) {
        let number = page_of(row.id);
        if number >= self.0.len() {
            self.0.resize_with(number + 1, PackedPage::default);
        }
        let page = &mut self.0[number];
        // Doubling would leave a third of all the room unused.
        if page.rows.len() == page.rows.capacity() {
            page.rows.reserve_exact(page.rows.len() / 4 + 16);
        }
        page.push(row);
    }

    /// Those that have rows, in order and with their numbers.
    pub fn into_pages(self) -> impl Iterator<Item = (usize, PackedPage)> {
        let pages = self.0.into_iter().enumerate();
        pages.filter(|(_, page)| !page.is_empty())
    }
}

/// A page that is being written anew, in order of id. The ids that it is not told of keep their rows.
pub struct Rewrite<'a> {
    number: usize,
    old: &'a PackedPage,
    /// How many of the old rows have been copied or taken.
    done: usize,
    new: PackedPage,
}

impl Rewrite<'_> {
    /// Moves the id's rows to the list.
    pub fn take(&mut self, id: u32, rows: &mut Vec<Row>) {
        let places = self.old.places(id, self.done);
        self.copy_until(places.start);
        self.done = places.end;
        rows.extend(places.map(|at| self.old.row(self.number, at)));
    }

    /// Gives rows to the id that was taken last.
    pub fn put(&mut self, rows: &[Row]) {
        for row in rows {
            self.new.push(row);
        }
    }

    fn copy_until(&mut self, end: usize) {
        if self.old.values.is_empty() && self.old.events.is_empty() {
            self.new.rows.extend(&self.old.rows[self.done..end]);
            self.new.may_have_values |= self.old.may_have_values;
        } else {
            for at in self.done..end {
                self.new.push(&self.old.row(self.number, at));
            }
        }
    }

    pub fn finish(mut self) -> PackedPage {
        self.copy_until(self.old.rows.len());
        // A copy has no spare room, which the allocator would keep if the lists only shrank.
        self.new.clone()
    }
}

/// Tracked rows in order of id. Copies share their pages.
#[derive(Debug, Clone, Default)]
pub struct PackedRows {
    pages: Pages<PackedPage>,
}

impl PackedRows {
    pub fn is_empty(&self) -> bool {
        self.pages.iter().next().is_none()
    }

    pub(super) fn pages(&self) -> &Pages<PackedPage> {
        &self.pages
    }

    /// Adds the id's rows to the list.
    pub fn rows_of(&self, id: u32, rows: &mut Vec<Row>) {
        let number = page_of(id);
        if let Some(page) = self.pages.get(number) {
            rows.extend(page.places(id, 0).map(|at| page.row(number, at)));
        }
    }

    /// Visits the rows of each of these ids that has any, in order.
    pub fn scan(&self, ids: Range<u32>, mut visit: impl FnMut(&[Row])) {
        let mut rows = Vec::new();
        for number in pages_of(&ids, self.pages.count()) {
            if let Some(page) = self.pages.get(number) {
                rows.clear();
                page.unpack(number, &mut rows);
                let by_id = row::among(&rows, &ids).chunk_by(|row, next| row.id == next.id);
                by_id.for_each(&mut visit);
            }
        }
    }

    #[cfg(test)]
    pub fn unpacked(&self) -> Vec<Row> {
        let mut all = Vec::new();
        self.scan(super::ALL_IDS, |rows| all.extend(rows));
        all
    }

    pub fn last_day(&self) -> Option<Day> {
        let rows = self.pages.iter().flat_map(|(_, page)| &page.rows);
        rows.filter_map(|row| row.moment.day()).max()
    }

    /// Starts a page that is to [`Self::replace`] the one of this number, with room for `more` rows.
    pub fn rewrite(&self, number: usize, more: usize) -> Rewrite<'_> {
        static EMPTY: PackedPage = PackedPage {
            rows: Vec::new(),
            values: Vec::new(),
            events: Vec::new(),
            may_have_values: false,
        };
        let old = self.pages.get(number).unwrap_or(&EMPTY);
        let mut new = PackedPage::default();
        new.rows.reserve(old.rows.len() + more);
        Rewrite {
            number,
            old,
            done: 0,
            new,
        }
    }

    pub fn replace(&mut self, number: usize, page: PackedPage) {
        let page = (!page.is_empty()).then(|| Arc::new(page));
        self.pages.replace(number, page);
    }

    /// Adds the rows. Each id's end up in [`Row::order`].
    pub fn merge(&mut self, added: UnsortedRows) {
        let added: Vec<_> = added.into_pages().collect();
        let merged: Vec<_> = (added.into_par_iter())
            .with_min_len(PAGES_A_THREAD)
            .map(|(number, page)| (number, self.merged_page(number, &page.sorted(number))))
            .collect();
        for (number, page) in merged {
            self.replace(number, page);
        }
    }

    fn merged_page(&self, number: usize, added: &[Row]) -> PackedPage {
        let mut page = self.rewrite(number, added.len());
        let mut own = Vec::new();
        for rows in added.chunk_by(|row, next| row.id == next.id) {
            own.clear();
            page.take(rows[0].id, &mut own);
            own.extend(rows);
            own.sort_by(Row::order);
            page.put(&own);
        }
        page.finish()
    }

    pub fn bytes(&self) -> usize {
        self.pages.bytes()
    }
}

impl From<UnsortedRows> for PackedRows {
    fn from(unsorted: UnsortedRows) -> Self {
        let mut rows = Self::default();
        rows.merge(unsorted);
        rows
    }
}
