//! One feed's join, which works out again only the people whom new events, links or exposures touch.
//!
//! That takes all of a person's events, and most are held only once: as the rows and the history of a
//! participant who has one key. The rest are in [`Aside`]. They are those of strangers and of linked people,
//! those that are too early, and all of a participant's if any was dropped or changed for its event id.

use std::collections::BTreeMap;
use std::mem;

use rayon::prelude::*;
use roaring::RoaringBitmap;

use super::FeedMatches;
use super::aside::{Aside, Kind};
use super::events::{Placed, Rules, Selection};
use super::persons::{Changes, Identities, Persons};
use crate::analysis::ledger::Row;
use crate::analysis::ledger::packed::{PackedPage, PackedRows, UnsortedRows};
use crate::analysis::ledger::pages::{PAGES_A_THREAD, page_of};
use crate::model::person::PersonKey;

/// How many pages are rebuilt at a time, each beside the one that it replaces.
const PAGES_AT_ONCE: usize = 8 * PAGES_A_THREAD;

/// Tell it of each update of the [`Persons`], then add its new events, then call [`Self::settle`]. Once it
/// has new events, it must settle before the persons are updated again.
#[derive(Debug)]
pub struct FeedJoin {
    rules: Rules,
    rows: PackedRows,
    history: PackedRows,
    /// Who has a conversion for `_all` experiments.
    for_all: RoaringBitmap,
    aside: Aside,
    /// The unlinked ids whose rows and history are only copies of events that are aside.
    copied: RoaringBitmap,
    /// The new events of unlinked ids.
    arrived: UnsortedRows,
    /// Further ids to work out again.
    stale: Vec<u32>,
}

/// What is new for one page.
#[derive(Default)]
struct Work {
    number: usize,
    arrived: PackedPage,
    stale: Vec<u32>,
}

/// What came of that.
#[derive(Default)]
struct Rebuilt {
    number: usize,
    rows: PackedPage,
    history: PackedPage,
    /// The ids that join or leave [`FeedJoin::for_all`], and [`FeedJoin::copied`].
    toggled_for_all: Vec<u32>,
    toggled_copied: Vec<u32>,
    to_set_aside: Vec<Row>,
}

/// Room for one person's rows.
#[derive(Default)]
struct Buffers {
    /// The events that are not aside.
    held: Vec<Row>,
    aside: Vec<Row>,
    selection: Selection,
}

impl FeedJoin {
    pub fn new(rules: Rules) -> Self {
        Self {
            rules,
            rows: PackedRows::default(),
            history: PackedRows::default(),
            for_all: RoaringBitmap::new(),
            aside: Aside::default(),
            copied: RoaringBitmap::new(),
            arrived: UnsortedRows::default(),
            stale: Vec::new(),
        }
    }

    pub fn rules(&self) -> &Rules {
        &self.rules
    }

    /// Takes in what an update of the persons gave.
    pub fn note(&mut self, changes: &Changes, keys: &[PersonKey]) {
        let mut held = Vec::new();
        for &id in &changes.newly_linked {
            if !self.copied.remove(id) {
                self.rows.rows_of(id, &mut held);
                self.history.rows_of(id, &mut held);
            }
        }
        self.set_aside(&held, keys);
        self.stale.extend(&changes.changed);
        self.stale.extend(changes.new.clone());
    }

    pub fn add(&mut self, placed: &Placed) {
        for row in &placed.by_id {
            self.arrived.push(row);
        }
        for (key, kind, row) in &placed.aside {
            self.aside.push(*key, *kind, row);
        }
    }

    fn set_aside(&mut self, rows: &[Row], keys: &[PersonKey]) {
        for row in rows {
            self.aside.push(keys[row.id as usize], Kind::Event, row);
        }
    }

    /// `identities` are those of the persons' last update.
    pub fn settle(&mut self, persons: &Persons, identities: Identities) {
        let mut stale = mem::take(&mut self.stale);
        stale.extend(persons.first_ids(identities, &self.aside.sort()));
        let mut pages = BTreeMap::<usize, Work>::new();
        for id in stale {
            pages.entry(page_of(id)).or_default().stale.push(id);
        }
        for (number, arrived) in mem::take(&mut self.arrived).into_pages() {
            pages.entry(number).or_default().arrived = arrived;
        }

        let mut pages = (pages.into_iter()).map(|(number, work)| Work { number, ..work });
        loop {
            let some: Vec<Work> = pages.by_ref().take(PAGES_AT_ONCE).collect();
            if some.is_empty() {
                break;
            }
            let rebuilt: Vec<Rebuilt> = (some.into_par_iter())
                .with_min_len(PAGES_A_THREAD)
                .map(|work| self.rebuild(work, persons, identities))
                .collect();
            for page in rebuilt {
                self.rows.replace(page.number, page.rows);
                self.history.replace(page.number, page.history);
                toggle(&mut self.for_all, &page.toggled_for_all);
                toggle(&mut self.copied, &page.toggled_copied);
                self.set_aside(&page.to_set_aside, identities.keys);
            }
        }
        // The rows that it gained have been taken into account.
        self.aside.sort();
    }

    fn rebuild(&self, work: Work, persons: &Persons, identities: Identities) -> Rebuilt {
        let number = work.number;
        let arrived = work.arrived.sorted(number);
        let mut ids: Vec<u32> = arrived.iter().map(|row| row.id).collect();
        ids.dedup();
        ids.extend(work.stale);
        ids.sort();
        ids.dedup();

        let mut rebuilt = Rebuilt {
            number,
            ..Rebuilt::default()
        };
        let mut rows = self.rows.rewrite(number, arrived.len());
        let mut history = self.history.rewrite(number, arrived.len());
        let mut buffers = Buffers::default();
        let mut arrived = arrived.chunk_by(|row, next| row.id == next.id).peekable();
        for id in ids {
            buffers.selection.clear();
            buffers.held.clear();
            rows.take(id, &mut buffers.held);
            history.take(id, &mut buffers.held);
            let own = arrived.next_if(|own| own[0].id == id).unwrap_or_default();
            if persons.is_linked(id) {
                self.select_linked(id, persons, identities, &mut buffers);
            } else {
                self.select_unlinked(id, own, identities, &mut buffers, &mut rebuilt);
            }
            rows.put(&buffers.selection.rows);
            history.put(&buffers.selection.history);
            if buffers.selection.for_all != self.for_all.contains(id) {
                rebuilt.toggled_for_all.push(id);
            }
        }
        rebuilt.rows = rows.finish();
        rebuilt.history = history.finish();
        rebuilt
    }

    /// All of a linked person's events are aside, and their first id gets the rows.
    fn select_linked(
        &self,
        id: u32,
        persons: &Persons,
        identities: Identities,
        buffers: &mut Buffers,
    ) {
        let person = persons.person(identities, identities.keys[id as usize]);
        let Some(person) = person.filter(|person| person.id == id) else {
            return;
        };
        let selection = &mut buffers.selection;
        for (key, through_later_link) in person.keys {
            self.aside.each(key, &mut buffers.aside, |kind, row| {
                let row = row.moved_to(id, through_later_link);
                self.rules.offer(selection, person.exposure, kind, row);
            });
        }
        self.rules.settle(selection, person.exposure);
    }

    /// `buffers` hold the id's rows and history so far. Whatever the new ones will not give back is set aside.
    fn select_unlinked(
        &self,
        id: u32,
        arrived: &[Row],
        identities: Identities,
        buffers: &mut Buffers,
        rebuilt: &mut Rebuilt,
    ) {
        let Buffers {
            held,
            aside,
            selection,
        } = buffers;
        let was_copied = self.copied.contains(id);
        if was_copied {
            held.clear();
        }
        held.extend(arrived);

        let mut is_copied = false;
        if let Some(participant) = identities.own.participant(id) {
            let exposure = participant.exposure;
            held.retain(|row| {
                let is_in_time = self.rules.offer(selection, exposure, Kind::Event, *row);
                if !is_in_time {
                    rebuilt.to_set_aside.push(*row);
                }
                is_in_time
            });
            let key = identities.keys[id as usize];
            self.aside.each(key, aside, |kind, row| {
                is_copied |= (self.rules).offer(selection, exposure, kind, row.moved_to(id, false));
            });
            is_copied |= !self.rules.settle(selection, exposure);
            if !is_copied {
                held.clear();
            }
        }
        rebuilt.to_set_aside.append(held);
        if is_copied != was_copied {
            rebuilt.toggled_copied.push(id);
        }
    }

    /// They share its pages.
    pub(super) fn matches(&self) -> FeedMatches {
        FeedMatches {
            feed: self.rules.feed.clone(),
            for_all: !self.for_all.is_empty(),
            rows: self.rows.clone(),
            history: self.history.clone(),
        }
    }

    pub fn bytes(&self) -> usize {
        self.rows.bytes() + self.history.bytes() + self.aside.bytes()
    }
}

fn toggle(set: &mut RoaringBitmap, ids: &[u32]) {
    for &id in ids {
        if !set.insert(id) {
            set.remove(id);
        }
    }
}
