//! The ledger: an experiment's facts joined by client, in memory.
//!
//! It settles what no single fact can: a client's first exposure, who is in two alternatives, and which
//! conversions count. Reports and rebuilds both read it, so they cannot disagree.

mod conversions;
mod joined;
mod row;
mod seats;

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::ops::Range;

use rayon::prelude::*;

use self::conversions::{ClientRows, Conversions};
use self::joined::Joined;
pub use self::row::{Row, drop_repeated_events};
pub use self::seats::Participant;
use self::seats::{Seat, Seats};
use super::kpis_per_thread;
use crate::facts::journal::Event;
use crate::facts::manifest::Rank;
use crate::facts::summary::LeftOutRows;
use crate::model::experiment::Observed;
use crate::model::fact::{Arm, Fact, KpiId, Revisit};
use crate::model::feed::{Feed, FeedId};
use crate::model::time::{Day, Moment};

/// How far back a person's own events make their covariate.
pub const HISTORY_DAYS: i64 = 28;

/// Add facts source by source in the order of their ranks, call [`Ledger::settle`], then read.
#[derive(Debug, Clone, Default)]
pub struct Ledger {
    seats: Seats,
    conversions: BTreeMap<FeedId, Conversions>,
    /// The journal is laid over the rest, and taken off again when its events return as blocks.
    journal_seats: Vec<u32>,
    /// The exposures that the journal's revisits have moved, each with the time that it had.
    journal_moves: Vec<(u32, Moment)>,
    journal_rows: BTreeMap<FeedId, Vec<Row>>,
    history: BTreeMap<FeedId, Vec<Row>>,
    joined: Joined,
}

/// A participant who has conversions under one KPI.
pub struct Converter<'a> {
    pub id: u32,
    pub participant: Participant,
    /// Those that stand, in no order. There may be none.
    pub rows: &'a [Row],
    /// A delivered conversion was dropped for being dated before the exposure.
    pub had_early_rows: bool,
}

impl Ledger {
    pub fn add(&mut self, fact: &Fact, rank: Rank) {
        if !self.journal_seats.is_empty() || !self.journal_moves.is_empty() {
            self.remove_journal_seats();
        }
        match fact {
            Fact::Exposure(exposure) => self.seats.expose(exposure),
            Fact::Revisit(revisit) => self.seats.revisit(*revisit),
            Fact::Conversion(conversion) => {
                self.conversions
                    .entry(conversion.kpi.into())
                    .or_default()
                    .push(Row::new(conversion, rank));
            }
            Fact::Exclusion(_) | Fact::Correction(_) | Fact::Person(..) | Fact::Joined(_) => {}
        }
    }

    /// Says which KPIs have blocks, since a question may not need them added.
    pub fn mention(&mut self, kpis: BTreeSet<KpiId>) {
        let feeds: BTreeSet<FeedId> = kpis.into_iter().map(FeedId::from).collect();
        self.conversions.retain(|feed, _| feeds.contains(feed));
        for feed in feeds {
            self.conversions.entry(feed).or_default();
        }
    }

    /// Makes the ledger readable, with `journal` in place of the one given before.
    pub fn settle(&mut self, journal: &[Event]) {
        self.remove_journal_seats();
        self.journal_rows.clear();
        // The join copies the seats that blocks gave, so those move before it.
        for event in journal {
            if let Event::Revisit(_, revisit) = event {
                self.move_for_journal(*revisit);
            }
        }
        let seats_changed = self.seats.take_changed();
        let stale: Vec<_> = self
            .conversions
            .values_mut()
            .filter(|kpi| seats_changed || !kpi.is_joined())
            .collect();
        let per_thread = kpis_per_thread(self.seats.id_limit().into());
        stale
            .into_par_iter()
            .with_min_len(per_thread)
            .for_each(|kpi| kpi.join(&self.seats));

        for event in journal {
            match event {
                Event::Exposure(exposure) if self.seats.get(exposure.id) == Seat::Vacant => {
                    self.seats.expose(exposure);
                    self.journal_seats.push(exposure.id);
                }
                Event::Conversion(_, conversion) => {
                    let row = Row::new(conversion, Rank::LIVE);
                    self.journal_rows
                        .entry(conversion.kpi.into())
                        .or_default()
                        .push(row);
                }
                Event::Revisit(_, revisit) => self.move_for_journal(*revisit),
                Event::Exposure(_) | Event::Exclusion(_) => {}
            }
        }
        for rows in self.journal_rows.values_mut() {
            rows.sort_by_key(|row| row.id);
        }
    }

    fn move_for_journal(&mut self, revisit: Revisit) {
        if let Some(before) = self.seats.move_earlier(revisit) {
            self.journal_moves.push((revisit.id, before));
        }
    }

    fn remove_journal_seats(&mut self) {
        for (id, before) in mem::take(&mut self.journal_moves).into_iter().rev() {
            self.seats.redate(id, before);
        }
        for id in mem::take(&mut self.journal_seats) {
            self.seats.vacate(id);
        }
    }

    /// No participant has this internal id or a greater one. A stranger's conversion may.
    pub fn id_limit(&self) -> u32 {
        self.seats.id_limit()
    }

    pub fn participant(&self, id: u32) -> Option<Participant> {
        match self.seats.get(id) {
            Seat::Taken(participant) => Some(participant),
            Seat::Vacant | Seat::Conflict => None,
        }
    }

    /// The time of the exposure that has a participant's traits. A revisit may be earlier.
    pub fn arrival(&self, id: u32) -> Option<Moment> {
        self.seats.arrival(id)
    }

    /// In order of id.
    pub fn participants(&self) -> impl Iterator<Item = (u32, Participant)> {
        (0..self.seats.id_limit()).filter_map(|id| Some((id, self.participant(id)?)))
    }

    /// How many were first exposed to each alternative on each day, in no order.
    pub fn daily_participants(&self) -> impl Iterator<Item = (Option<Day>, Arm, u64)> {
        self.seats.daily()
    }

    /// Clients who were seen in two alternatives, and so are not participants.
    pub fn conflicts(&self) -> u64 {
        self.seats.conflicts()
    }

    /// Whether the client was seen in two alternatives.
    pub fn is_conflict(&self, id: u32) -> bool {
        self.seats.get(id) == Seat::Conflict
    }

    /// The KPI's covariate by internal id. It is 0 where it was missing, and past the end.
    pub fn covariates(&self, kpi: KpiId) -> Option<&[f64]> {
        self.seats.covariates(kpi)
    }

    /// The feed's place, unless nothing is known of it.
    pub fn feed(&self, observed: &Observed, feed: &Feed) -> Option<FeedId> {
        if let Some(place) = self.joined.further_feed(feed) {
            return Some(place);
        }
        let takes_conversions = feed
            .filter
            .as_ref()
            .is_none_or(|filter| filter.holds(|_| None));
        let kpi = observed.kpi_id(&feed.event).filter(|_| takes_conversions);
        kpi.map(FeedId::from)
    }

    /// What participants did in the [`HISTORY_DAYS`] before their exposures, in order of id, by the
    /// links that were known then. It is empty unless the feed has tracked events.
    pub fn history(&self, feed: FeedId) -> &[Row] {
        self.history.get(&feed).map_or(&[], Vec::as_slice)
    }

    /// Visits the [`Self::history`] of each of these ids that has one, in order. It copies nothing whole.
    pub fn scan_history(&self, feed: FeedId, ids: Range<u32>, visit: impl FnMut(&[Row])) {
        let rows = row::among(self.history(feed), &ids);
        rows.chunk_by(|row, next| row.id == next.id).for_each(visit);
    }

    /// Takes rows in order of id.
    #[cfg(test)]
    pub fn set_history(&mut self, feed: FeedId, rows: Vec<Row>) {
        self.history.insert(feed, rows);
    }

    /// Whether the feed has any row, loaded or not.
    pub fn has_feed(&self, feed: FeedId) -> bool {
        self.conversions.contains_key(&feed) || self.journal_rows.contains_key(&feed)
    }

    fn journal_rows(&self, feed: FeedId) -> &[Row] {
        self.journal_rows.get(&feed).map_or(&[], Vec::as_slice)
    }

    /// All of the feed's rows, whether or not they count.
    pub fn rows(&self, feed: FeedId) -> impl Iterator<Item = &Row> {
        self.conversions
            .get(&feed)
            .into_iter()
            .flat_map(Conversions::rows)
            .chain(self.journal_rows(feed))
    }

    /// Whether any of the feed's [`Self::rows`] passes the test. It copies nothing whole.
    pub fn any_row(&self, feed: FeedId, passes: impl FnMut(&Row) -> bool) -> bool {
        self.rows(feed).any(passes)
    }

    /// The last day of the feed's [`Self::rows`].
    pub fn last_day(&self, feed: FeedId) -> Option<Day> {
        self.rows(feed).filter_map(|row| row.moment.day()).max()
    }

    /// Whether any of the feed's rows that have a value passes the test.
    pub fn has_value(&self, feed: FeedId, passes: impl Fn(&Row) -> bool) -> bool {
        let blocks = self
            .conversions
            .get(&feed)
            .filter(|conversions| conversions.has_values());
        let rows = blocks
            .into_iter()
            .flat_map(Conversions::rows)
            .chain(self.journal_rows(feed));
        let is_candidate = |row: &Row| row.value().is_some() && passes(row);
        let mut has_repeat = false;
        for row in rows.filter(|row| is_candidate(row)) {
            if !row.is_repeat() {
                return true;
            }
            has_repeat = true;
        }
        // A repeat has a say only where it stands in for a public row.
        let mut found = false;
        if has_repeat {
            self.converters(
                feed,
                |_| true,
                |_, _, rows| found |= rows.iter().any(is_candidate),
            );
        }
        found
    }

    /// Visits each converter in order of id, with their conversions that count: at least one, in no
    /// order. Clients for whom `wanted` is false are skipped, and missing from the result too.
    pub fn converters(
        &self,
        feed: FeedId,
        wanted: impl FnMut(u32) -> bool,
        mut visit: impl FnMut(u32, Participant, &[Row]),
    ) -> LeftOutRows {
        self.scan(
            feed,
            wanted,
            |Converter {
                 id,
                 participant,
                 rows,
                 ..
             }| {
                if !rows.is_empty() {
                    visit(id, participant, rows);
                }
            },
        )
    }

    /// Like [`Self::converters`], but it also visits those who have no conversion left.
    pub fn scan(
        &self,
        feed: FeedId,
        wanted: impl FnMut(u32) -> bool,
        visit: impl FnMut(Converter),
    ) -> LeftOutRows {
        self.scan_ids(feed, 0..u32::MAX, wanted, visit)
    }

    /// Like [`Self::scan`], over only these internal ids.
    pub fn scan_ids(
        &self,
        feed: FeedId,
        ids: Range<u32>,
        wanted: impl FnMut(u32) -> bool,
        mut visit: impl FnMut(Converter),
    ) -> LeftOutRows {
        let none = Conversions::default();
        let conversions = self.conversions.get(&feed).unwrap_or(&none);
        let mut left_out = LeftOutRows::default();
        let mut merged = Vec::new();
        let journal = row::among(self.journal_rows(feed), &ids);
        conversions.each_client(ids, journal, wanted, |client| {
            let ClientRows {
                id,
                seat,
                from_blocks,
                from_journal,
            } = client;
            let count = (from_blocks.len() + from_journal.len()) as u64;
            let seat = if matches!(seat, Seat::Vacant) {
                self.seats.get(id)
            } else {
                seat
            };
            let participant = match seat {
                Seat::Vacant => return left_out.not_a_participant += count,
                Seat::Conflict => return left_out.in_two_alternatives += count,
                Seat::Taken(participant) => participant,
            };
            let early_so_far = left_out.before_exposure;
            let mut rows = from_blocks;
            // Tracking has already checked live rows against each other.
            if !from_journal.is_empty()
                || conversions.may_repeat()
                || rows
                    .iter()
                    .any(|row| row.rank != Rank::LIVE || row.is_repeat())
            {
                merged.clear();
                merged.extend(from_blocks.iter().chain(from_journal));
                row::drop_repeats_and_early(&mut merged, participant.exposure, &mut left_out);
                rows = &merged;
            }
            visit(Converter {
                id,
                participant,
                rows,
                had_early_rows: left_out.before_exposure > early_so_far,
            });
        });
        left_out
    }

    /// About how much memory it holds.
    pub fn bytes(&self) -> usize {
        self.seats.bytes()
            + self
                .conversions
                .values()
                .map(Conversions::bytes)
                .sum::<usize>()
            + self
                .journal_rows
                .values()
                .chain(self.history.values())
                .map(|rows| size_of_val(&rows[..]))
                .sum::<usize>()
    }
}
