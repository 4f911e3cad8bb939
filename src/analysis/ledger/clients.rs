//! One page's rows, grouped by client and ready for a scan.

use std::ops::Range;

use super::packed::PackedPage;
use super::pages::{PAGE_IDS, Page, first_id, offset_of};
use super::row::{self, Row};
use super::seats::{Seat, SeatPage};

#[derive(Debug, Clone, Default)]
pub struct Clients {
    /// In order of id, and then in the order in which they were added.
    rows: Vec<Row>,
    /// One for each client's rows.
    clients: Vec<Client>,
    has_values: bool,
}

#[derive(Debug, Clone, Copy)]
pub struct Client {
    /// Where their rows end.
    end: u32,
    offset: u16,
    /// No row is a repeat or too early, so a scan need not look at them.
    pub all_stand: bool,
    /// A scan reads these in order, where looking up each seat would miss the processor's cache.
    pub seat: Seat,
}

/// How far a client's rows have been checked against each other and their exposure.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Checked {
    No,
    /// Tracking has seen to it that live rows repeat no event id, unless they say so.
    LiveRows,
    All,
}

impl Page for Clients {
    fn bytes(&self) -> usize {
        size_of::<Self>() + size_of_val(&self.rows[..]) + size_of_val(&self.clients[..])
    }
}

impl Clients {
    pub fn new(mut rows: Vec<Row>, seats: &SeatPage, checked: Checked) -> Self {
        rows.sort_by_key(|row| row.id);
        let mut page = Self {
            has_values: rows.iter().any(|row| row.value().is_some()),
            rows,
            clients: Vec::new(),
        };
        page.group(seats, checked);
        page
    }

    /// Takes the rows of both pages in place of its own, and keeps its room.
    pub fn refill(
        &mut self,
        number: usize,
        own: Option<&Self>,
        tracked: &PackedPage,
        seats: &SeatPage,
    ) {
        self.rows.clear();
        tracked.unpack(number, &mut self.rows);
        if let Some(own) = own {
            self.rows.extend(&own.rows);
            self.rows.sort_by_key(|row| row.id);
        }
        // The join keeps an early row only for its event id.
        let all_stand = own.is_none() && !tracked.has_event_ids();
        self.group(seats, if all_stand { Checked::All } else { Checked::No });
    }

    fn group(&mut self, seats: &SeatPage, checked: Checked) {
        self.clients.clear();
        let Some(first) = self.rows.first() else {
            return;
        };
        // Without a branch, which the processor would guess wrong at the end of each client's rows.
        let mut ends = [0; PAGE_IDS];
        let mut last = 0;
        let mut last_id = first.id;
        for (end, row) in (1..).zip(&self.rows) {
            last += usize::from(row.id != last_id);
            last_id = row.id;
            ends[last] = end;
        }
        let mut start = 0;
        self.clients.extend(ends[..=last].iter().map(|&end: &u32| {
            let rows = &self.rows[start..end as usize];
            start = end as usize;
            let offset = offset_of(rows[0].id);
            let seat = seats[offset];
            Client {
                end,
                offset: offset as u16,
                all_stand: checked == Checked::All || all_stand(rows, seat, checked),
                seat,
            }
        }));
    }

    pub fn rows(&self) -> &[Row] {
        &self.rows
    }

    pub fn has_values(&self) -> bool {
        self.has_values
    }

    /// Its clients among these ids, in order and with their rows. `number` is the page's.
    pub fn among(
        &self,
        number: usize,
        ids: &Range<u32>,
    ) -> impl Iterator<Item = (u32, &Client, &[Row])> {
        let first = first_id(number);
        let id = move |client: &Client| first + u32::from(client.offset);
        let mut clients = &self.clients[..];
        let mut start = 0;
        if ids.start > first || ids.end < first_id(number + 1) {
            let earlier;
            (earlier, clients) = clients.split_at(clients.partition_point(|c| id(c) < ids.start));
            clients = &clients[..clients.partition_point(|c| id(c) < ids.end)];
            start = earlier.last().map_or(0, |client| client.end as usize);
        }
        clients.iter().map(move |client| {
            let rows = &self.rows[start..client.end as usize];
            start = client.end as usize;
            (id(client), client, rows)
        })
    }
}

fn all_stand(rows: &[Row], seat: Seat, checked: Checked) -> bool {
    let Seat::Taken(_, exposure) = seat else {
        return false;
    };
    (checked == Checked::LiveRows && rows.iter().all(Row::is_checked_by_tracking))
        || row::all_stand(rows, exposure)
}
