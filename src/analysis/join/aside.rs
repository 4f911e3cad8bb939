//! The events that the join keeps by person key, because a later exposure or link may need them and no
//! participant's rows would give them back.

use std::mem;

use foldhash::HashMap;

use crate::analysis::ledger::Row;
use crate::analysis::ledger::packed::{PackedRows, UnsortedRows};
use crate::model::person::PersonKey;

/// What a row that is set aside stands for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Event,
    /// An event that was a conversion for `_all` experiments.
    EventForAll,
    /// A claim that an event id meets the feed's condition.
    Meets,
    Fails,
}

const KINDS: [Kind; 4] = [Kind::Event, Kind::EventForAll, Kind::Meets, Kind::Fails];

/// It only grows. Each key gets a number, which its rows have in place of an internal id.
#[derive(Debug, Default)]
pub struct Aside {
    numbers: HashMap<PersonKey, u32>,
    /// By kind.
    rows: [PackedRows; KINDS.len()],
    unsorted: [UnsortedRows; KINDS.len()],
    /// The keys that have unsorted rows, and the same by number.
    gained: Vec<PersonKey>,
    has_gained: Vec<bool>,
}

impl Aside {
    pub fn push(&mut self, key: PersonKey, kind: Kind, row: &Row) {
        let next = self.numbers.len() as u32;
        let number = *self.numbers.entry(key).or_insert(next);
        self.has_gained.resize(self.numbers.len(), false);
        if !mem::replace(&mut self.has_gained[number as usize], true) {
            self.gained.push(key);
        }
        self.unsorted[kind as usize].push(&row.moved_to(number, false));
    }

    /// Makes what was pushed readable, and gives the keys that it was for.
    pub fn sort(&mut self) -> Vec<PersonKey> {
        if !self.gained.is_empty() {
            for (rows, unsorted) in self.rows.iter_mut().zip(&mut self.unsorted) {
                rows.merge(mem::take(unsorted));
            }
            self.has_gained.fill(false);
        }
        mem::take(&mut self.gained)
    }

    /// Visits the key's rows, which it unpacks into `buffer`.
    pub fn each(&self, key: PersonKey, buffer: &mut Vec<Row>, mut visit: impl FnMut(Kind, &Row)) {
        let Some(&number) = self.numbers.get(&key) else {
            return;
        };
        for kind in KINDS {
            buffer.clear();
            self.rows[kind as usize].rows_of(number, buffer);
            buffer.iter().for_each(|row| visit(kind, row));
        }
    }

    pub fn bytes(&self) -> usize {
        let rows: usize = self.rows.iter().map(PackedRows::bytes).sum();
        rows + self.numbers.capacity() * size_of::<(PersonKey, u32)>()
    }
}
