//! One KPI's conversions, grouped by client.

use std::ops::Range;

use super::row::Row;
use super::seats::{Seat, Seats};

/// The rows from blocks.
#[derive(Debug, Clone, Default)]
pub struct Conversions {
    /// In order of id, once they are joined.
    rows: Vec<Row>,
    /// One for each client's rows. A scan reads these in order, where looking up each seat would miss the
    /// processor's cache and take twice as long.
    clients: Vec<JoinedClient>,
    has_values: bool,
    may_repeat: bool,
}

#[derive(Debug, Clone, Copy)]
struct JoinedClient {
    id: u32,
    /// Where their rows end.
    end: u32,
    seat: Seat,
}

/// One client's rows, of which there is at least one.
pub struct ClientRows<'a> {
    pub id: u32,
    /// As it was at the join. If it is vacant, it may have been taken since.
    pub seat: Seat,
    pub from_blocks: &'a [Row],
    pub from_journal: &'a [Row],
}

impl Conversions {
    pub fn push(&mut self, row: Row) {
        self.has_values |= row.value().is_some();
        self.rows.push(row);
    }

    pub fn extend(&mut self, rows: Vec<Row>) {
        self.has_values |= rows.iter().any(|row| row.value().is_some());
        if self.rows.is_empty() {
            self.rows = rows;
        } else {
            self.rows.extend(rows);
        }
    }

    /// Notes that a client's rows have come by ways that did not check their event ids against each other.
    pub fn expect_repeats(&mut self) {
        self.may_repeat = true;
    }

    pub fn may_repeat(&self) -> bool {
        self.may_repeat
    }

    pub fn rows(&self) -> &[Row] {
        &self.rows
    }

    pub fn has_values(&self) -> bool {
        self.has_values
    }

    /// Whether no row has been added since the last join.
    pub fn is_joined(&self) -> bool {
        self.clients.last().map_or(0, |client| client.end as usize) == self.rows.len()
    }

    /// Groups the rows by client, and notes each one's seat.
    pub fn join(&mut self, seats: &Seats) {
        // The stable sort merges the runs that are already in order.
        self.rows.sort_by_key(|row| row.id);
        self.clients.clear();
        let mut end = 0;
        for rows in self.rows.chunk_by(|this, next| this.id == next.id) {
            end += rows.len() as u32;
            self.clients.push(JoinedClient {
                id: rows[0].id,
                end,
                seat: Seat::Vacant,
            });
        }
        // In a loop of their own, the lookups wait for memory together.
        for client in &mut self.clients {
            client.seat = seats.get(client.id);
        }
    }

    /// Visits, in order of id, each wanted client who has rows here or in `journal`, which is in that order.
    pub fn each_client(
        &self,
        ids: Range<u32>,
        mut journal: &[Row],
        mut wanted: impl FnMut(u32) -> bool,
        mut visit: impl FnMut(ClientRows),
    ) {
        let first = self.clients.partition_point(|client| client.id < ids.start);
        let (earlier, rest) = self.clients.split_at(first);
        let mut start = earlier.last().map_or(0, |client| client.end as usize);
        let mut clients = &rest[..rest.partition_point(|client| client.id < ids.end)];
        loop {
            let id = match (clients.first(), journal.first()) {
                (Some(client), Some(row)) => client.id.min(row.id),
                (Some(client), None) => client.id,
                (None, Some(row)) => row.id,
                (None, None) => return,
            };
            let mut seat = Seat::Vacant;
            let mut end = start;
            if let [client, later @ ..] = clients
                && client.id == id
            {
                seat = client.seat;
                end = client.end as usize;
                clients = later;
            }
            let in_journal = journal.iter().take_while(|row| row.id == id).count();
            if wanted(id) {
                visit(ClientRows {
                    id,
                    seat,
                    from_blocks: &self.rows[start..end],
                    from_journal: &journal[..in_journal],
                });
            }
            start = end;
            journal = &journal[in_journal..];
        }
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.rows[..]) + size_of_val(&self.clients[..])
    }
}
