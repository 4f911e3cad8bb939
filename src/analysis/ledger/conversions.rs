//! One feed's rows: the experiment's own conversions, and the tracked events that the join has found.

use std::collections::BTreeMap;
use std::mem;
use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;

use super::Converter;
use super::clients::{Checked, Clients};
use super::packed::PackedRows;
use super::pages::{PAGES_A_THREAD, Pages, page_of, pages_of};
use super::row::{self, Row};
use super::seats::{Participant, Seat, SeatPages};
use crate::facts::summary::LeftOutRows;
use crate::model::time::Day;

/// Rows that are to be added, by the number of their page.
type Additions = BTreeMap<usize, Vec<Row>>;

#[derive(Debug, Clone, Default)]
pub struct Conversions {
    /// Whether it has blocks, loaded or not. Otherwise its own rows are all the journal's.
    pub has_blocks: bool,
    /// By page, the rows from blocks that are not in `own` yet.
    unsettled: Vec<Vec<Row>>,
    own: Pages<Clients>,
    /// The pages that the journal's rows are in, as they are without them.
    before_journal: Vec<(usize, Option<Arc<Clients>>)>,
    pub tracked: PackedRows,
}

impl Conversions {
    pub fn push(&mut self, row: Row) {
        let number = page_of(row.id);
        if number >= self.unsettled.len() {
            self.unsettled.resize_with(number + 1, Vec::new);
        }
        self.unsettled[number].push(row);
        self.has_blocks = true;
    }

    /// Takes the journal's rows out and the blocks' new ones in. `reseated` are the pages whose seats have
    /// changed since the last call.
    pub fn settle(&mut self, seats: &SeatPages, reseated: &[usize]) {
        for (number, page) in mem::take(&mut self.before_journal) {
            self.own.replace(number, page);
        }
        let unsettled = mem::take(&mut self.unsettled).into_iter().enumerate();
        let mut additions: Additions = unsettled.filter(|(_, rows)| !rows.is_empty()).collect();
        for &number in reseated {
            if self.own.get(number).is_some() {
                additions.entry(number).or_default();
            }
        }
        self.add(additions, seats, Checked::LiveRows);
    }

    /// Adds the journal's rows until the next [`Self::settle`].
    pub fn add_journal(&mut self, rows: Vec<Row>, seats: &SeatPages) {
        let mut additions = Additions::new();
        for row in rows {
            additions.entry(page_of(row.id)).or_default().push(row);
        }
        self.before_journal = self.add(additions, seats, Checked::No);
    }

    /// Gives the pages that it replaced.
    fn add(
        &mut self,
        additions: Additions,
        seats: &SeatPages,
        checked: Checked,
    ) -> Vec<(usize, Option<Arc<Clients>>)> {
        let additions: Vec<_> = additions.into_iter().collect();
        let build = |(number, added): (usize, Vec<Row>)| {
            let held = self.own.get(number).map_or(&[][..], Clients::rows);
            let rows = [held, &added].concat();
            let page = Clients::new(rows, seats.page(number), checked);
            (number, Arc::new(page))
        };
        let pages: Vec<_> = (additions.into_par_iter())
            .with_min_len(PAGES_A_THREAD)
            .map(build)
            .collect();
        let replace = |(number, page)| (number, self.own.replace(number, Some(page)));
        pages.into_iter().map(replace).collect()
    }

    /// A copy in which each row of the ids `absorbed` is what `moved` makes of it. They are in order.
    pub fn with_rows_moved(
        &self,
        absorbed: &[u32],
        moved: impl Fn(&Row) -> Row,
        seats: &SeatPages,
    ) -> Self {
        let mut copy = Self {
            own: self.own.clone(),
            ..Self::default()
        };
        let mut additions = Additions::new();
        for ids in absorbed.chunk_by(|&id, &next| page_of(id) == page_of(next)) {
            let number = page_of(ids[0]);
            let rows = self.own.get(number).map_or(&[][..], Clients::rows);
            let is_absorbed = |row: &Row| ids.binary_search(&row.id).is_ok();
            if rows.iter().any(is_absorbed) {
                copy.own.replace(number, None);
                for row in rows {
                    let row = if is_absorbed(row) { moved(row) } else { *row };
                    additions.entry(page_of(row.id)).or_default().push(row);
                }
            }
        }
        copy.add(additions, seats, Checked::No);
        copy
    }

    /// Those that are not tracked events.
    pub fn own_rows(&self) -> impl Iterator<Item = &Row> {
        self.own.iter().flat_map(|(_, page)| page.rows())
    }

    /// Whether any row passes the test. With `needs_value` it may skip rows that have none.
    pub fn any(&self, needs_value: bool, mut passes: impl FnMut(&Row) -> bool) -> bool {
        for (_, page) in self.own.iter() {
            if (!needs_value || page.has_values()) && page.rows().iter().any(&mut passes) {
                return true;
            }
        }
        let mut rows = Vec::new();
        for (number, page) in self.tracked.pages().iter() {
            if !needs_value || page.may_have_values() {
                rows.clear();
                page.unpack(number, &mut rows);
                if rows.iter().any(&mut passes) {
                    return true;
                }
            }
        }
        false
    }

    pub fn last_day(&self) -> Option<Day> {
        let own = self.own_rows().filter_map(|row| row.moment.day()).max();
        own.max(self.tracked.last_day())
    }

    /// The latest changes to the own rows of these ids, and to the tracked ones.
    pub fn latest_changes(&self, ids: &Range<u32>) -> [u64; 2] {
        [self.own.changes(), self.tracked.pages().changes()].map(|changes| changes.latest(ids))
    }

    /// See [`super::Ledger::scan_ids`].
    pub fn scan(
        &self,
        seats: &SeatPages,
        ids: Range<u32>,
        mut wanted: impl FnMut(u32) -> bool,
        mut visit: impl FnMut(Converter),
    ) -> LeftOutRows {
        let tracked = self.tracked.pages();
        let mut left_out = LeftOutRows::default();
        let mut unpacked = Clients::default();
        let mut standing = Vec::new();
        for number in pages_of(&ids, self.own.count().max(tracked.count())) {
            let page = match (self.own.get(number), tracked.get(number)) {
                (None, None) => continue,
                (Some(own), None) => own,
                (own, Some(tracked)) => {
                    unpacked.refill(number, own, tracked, seats.page(number));
                    &unpacked
                }
            };
            for (id, client, mut rows) in page.among(number, &ids) {
                if !wanted(id) {
                    continue;
                }
                let participant = match client.seat {
                    Seat::Taken(arm, exposure) => Participant { arm, exposure },
                    Seat::Vacant => {
                        left_out.not_a_participant += row::conversions_among(rows);
                        continue;
                    }
                    Seat::Conflict => {
                        left_out.in_two_alternatives += row::conversions_among(rows);
                        continue;
                    }
                };
                let mut had_early_rows = false;
                if !client.all_stand {
                    let early_so_far = left_out.before_exposure;
                    standing.clear();
                    standing.extend(rows);
                    row::drop_repeats_and_early(&mut standing, participant.exposure, &mut left_out);
                    had_early_rows = left_out.before_exposure > early_so_far;
                    rows = &standing;
                }
                visit(Converter {
                    id,
                    participant,
                    rows,
                    had_early_rows,
                });
            }
        }
        left_out
    }

    pub fn bytes(&self) -> usize {
        self.own.bytes() + self.tracked.bytes()
    }
}
