//! The ledger: an experiment's facts joined by client, in memory.
//!
//! It settles what no single fact can: a client's first exposure, who is in two alternatives, and which
//! conversions count. Reports and rebuilds both read it, so they cannot disagree.
//!
//! It is held in [`pages`] of internal ids, so new facts and a copy cost only the pages that they touch.

mod clients;
mod conversions;
mod joined;
pub mod packed;
pub mod pages;
mod row;
mod seats;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::ops::Range;

use self::conversions::Conversions;
use self::joined::Joined;
use self::packed::PackedRows;
pub use self::row::{Row, drop_repeated_events};
pub use self::seats::{Participant, SeatPages};
use self::seats::{Seat, Seats};
use crate::facts::journal::Event;
use crate::facts::manifest::Rank;
use crate::facts::summary::LeftOutRows;
use crate::model::experiment::Observed;
use crate::model::fact::{Arm, Fact, KpiId, Revisit};
use crate::model::feed::{Feed, FeedId};
use crate::model::time::{Day, Moment};

/// How far back a person's own events make their covariate.
pub const HISTORY_DAYS: i64 = 28;
/// How many days before an exposure's own a history can begin, in UTC. One more covers any time zone.
pub const LOOKBACK_DAYS: i64 = HISTORY_DAYS + 1;
/// Every internal id.
pub const ALL_IDS: Range<u32> = 0..u32::MAX;

/// Add facts source by source in the order of their ranks, call [`Ledger::settle`], then read.
#[derive(Debug, Clone, Default)]
pub struct Ledger {
    seats: Seats,
    /// The seats as the conversions have copied them.
    settled_seats: SeatPages,
    conversions: BTreeMap<FeedId, Conversions>,
    /// The journal is laid over the rest, and taken off again when its events return as blocks.
    journal_seats: Vec<u32>,
    /// The exposures that the journal's revisits have moved, each with the time that it had.
    journal_moves: Vec<(u32, Moment)>,
    history: BTreeMap<FeedId, PackedRows>,
    joined: Joined,
}

/// Where two ledgers have equal stamps, they have the same seats and rows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Stamp {
    seats: u64,
    rows: Option<[u64; 2]>,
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
            self.conversions.entry(feed).or_default().has_blocks = true;
        }
    }

    /// Makes the ledger readable, with `journal` in place of the one given before.
    pub fn settle(&mut self, journal: &[Event]) {
        self.remove_journal_seats();
        let mut journal_rows = BTreeMap::<FeedId, Vec<Row>>::new();
        for event in journal {
            match event {
                Event::Exposure(exposure) if self.seats.get(exposure.id) == Seat::Vacant => {
                    self.seats.expose(exposure);
                    self.journal_seats.push(exposure.id);
                }
                Event::Conversion(_, conversion) => {
                    let rows = journal_rows.entry(conversion.kpi.into()).or_default();
                    rows.push(Row::new(conversion, Rank::LIVE));
                }
                Event::Revisit(_, revisit) => self.move_for_journal(*revisit),
                Event::Exposure(_) | Event::Exclusion(_) => {}
            }
        }

        let seats = self.seats.pages();
        let reseated: Vec<_> = seats.changed_pages(&self.settled_seats).collect();
        self.conversions.retain(|_, feed| feed.has_blocks);
        for feed in self.conversions.values_mut() {
            feed.settle(seats, &reseated);
        }
        for (feed, rows) in journal_rows {
            let feed = self.conversions.entry(feed).or_default();
            feed.add_journal(rows, seats);
        }
        if !reseated.is_empty() {
            self.settled_seats = seats.clone();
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

    #[inline]
    pub fn participant(&self, id: u32) -> Option<Participant> {
        self.seats.get(id).participant()
    }

    /// A copy of these tells later which ones have changed.
    pub fn seats(&self) -> &SeatPages {
        self.seats.pages()
    }

    /// The time of the exposure that has a participant's traits. A revisit may be earlier.
    pub fn arrival(&self, id: u32) -> Option<Moment> {
        self.seats.arrival(id)
    }

    /// In order of id.
    pub fn participants(&self) -> impl Iterator<Item = (u32, Participant)> {
        self.seats.participants()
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

    /// Only a feed of tracked events can have one.
    pub fn has_history(&self, feed: FeedId) -> bool {
        self.history.get(&feed).is_some_and(|rows| !rows.is_empty())
    }

    /// Visits, in order, what each of these ids did in the [`HISTORY_DAYS`] before their exposure, by the links
    /// that were known then. It skips those who did nothing.
    pub fn scan_history(&self, feed: FeedId, ids: Range<u32>, visit: impl FnMut(&[Row])) {
        if let Some(history) = self.history.get(&feed) {
            history.scan(ids, visit);
        }
    }

    #[cfg(test)]
    pub fn set_history(&mut self, feed: FeedId, rows: Vec<Row>) {
        let mut history = packed::UnsortedRows::default();
        rows.iter().for_each(|row| history.push(row));
        self.history.insert(feed, history.into());
    }

    /// Whether the feed has any row, loaded or not.
    pub fn has_feed(&self, feed: FeedId) -> bool {
        self.conversions.contains_key(&feed)
    }

    /// The feed's rows that are not tracked events, whether or not they count.
    pub fn own_rows(&self, feed: FeedId) -> impl Iterator<Item = &Row> {
        let feed = self.conversions.get(&feed).into_iter();
        feed.flat_map(Conversions::own_rows)
    }

    /// Whether any of the feed's rows passes the test, whether or not it counts.
    pub fn any_row(&self, feed: FeedId, passes: impl FnMut(&Row) -> bool) -> bool {
        let feed = self.conversions.get(&feed);
        feed.is_some_and(|feed| feed.any(false, passes))
    }

    /// The last day of the feed's rows.
    pub fn last_day(&self, feed: FeedId) -> Option<Day> {
        self.conversions.get(&feed)?.last_day()
    }

    /// Whether any of the feed's rows that have a value passes the test.
    pub fn has_value(&self, feed: FeedId, passes: impl Fn(&Row) -> bool) -> bool {
        let Some(conversions) = self.conversions.get(&feed) else {
            return false;
        };
        let is_candidate = |row: &Row| row.value().is_some() && passes(row);
        let mut has_repeat = false;
        let mut found = conversions.any(true, |row| {
            let is_candidate = is_candidate(row);
            has_repeat |= is_candidate && row.is_repeat();
            is_candidate && !row.is_repeat()
        });
        // A repeat has a say only where it stands in for a public row.
        if !found && has_repeat {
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
        self.scan_ids(feed, ALL_IDS, wanted, visit)
    }

    /// Like [`Self::scan`], over only these internal ids.
    pub fn scan_ids(
        &self,
        feed: FeedId,
        ids: Range<u32>,
        wanted: impl FnMut(u32) -> bool,
        visit: impl FnMut(Converter),
    ) -> LeftOutRows {
        match self.conversions.get(&feed) {
            Some(feed) => feed.scan(self.seats.pages(), ids, wanted, visit),
            None => LeftOutRows::default(),
        }
    }

    /// Of all that [`Self::scan_ids`] reads.
    pub fn stamp(&self, feed: FeedId, ids: &Range<u32>) -> Stamp {
        let feed = self.conversions.get(&feed);
        Stamp {
            seats: self.seats.changes().latest(ids),
            rows: feed.map(|feed| feed.latest_changes(ids)),
        }
    }

    /// About how much memory it holds.
    pub fn bytes(&self) -> usize {
        let feeds = self.conversions.values().map(Conversions::bytes);
        let history = self.history.values().map(PackedRows::bytes);
        self.seats.bytes() + feeds.chain(history).sum::<usize>()
    }
}
