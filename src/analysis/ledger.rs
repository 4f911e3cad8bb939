//! The ledger: an experiment's facts joined by client, in memory.
//!
//! It settles what no single fact can: a client's first exposure, who is in two alternatives, and which
//! conversions count. Reports and rebuilds both read it, so they cannot disagree.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use super::parallel::each_kpi;
use crate::facts::by_day::ByDay;
use crate::facts::journal::Event;
use crate::facts::manifest::Rank;
use crate::model::fact::{Arm, Conversion, EventHash, Exposure, Fact, KpiId};
use crate::model::time::{Day, Moment};

/// Add facts source by source in the order of their ranks, call [`Ledger::settle`], then read.
#[derive(Debug, Clone, Default)]
pub struct Ledger {
    /// By internal id.
    seats: Vec<Seat>,
    /// Participants by alternative, then day of exposure.
    daily: Vec<ByDay<u64>>,
    conflicts: u64,
    /// A taken seat has changed since the conversions were joined.
    reseated: bool,
    /// By KPI, then internal id.
    covariates: BTreeMap<KpiId, Vec<f64>>,
    conversions: BTreeMap<KpiId, Rows>,
    /// The journal is laid over the rest, and taken off again when its events return as blocks.
    journal_seats: Vec<u32>,
    journal_rows: BTreeMap<KpiId, Vec<Row>>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Seat {
    Vacant,
    Taken(Participant),
    /// Seen in two alternatives.
    Conflict,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Participant {
    pub arm: Arm,
    pub exposure: Moment,
}

#[derive(Debug, Clone, Default)]
struct Rows {
    rows: Vec<Row>,
    /// One for each run of rows. A scan reads these in order, where looking up each seat would miss the
    /// processor's cache and take twice as long.
    clients: Vec<Converter>,
    /// Whether any row has a value.
    valued: bool,
}

#[derive(Debug, Clone, Copy)]
struct Converter {
    id: u32,
    /// Where their rows end.
    end: u32,
    /// A vacant one may have been taken since.
    seat: Seat,
}

impl Rows {
    fn is_joined(&self) -> bool {
        self.clients.last().map_or(0, |client| client.end as usize) == self.rows.len()
    }

    fn join(&mut self, seats: &[Seat]) {
        // The stable sort merges the runs that are already in order.
        self.rows.sort_by_key(|row| row.id);
        let mut end = 0;
        self.clients.clear();
        self.clients.extend(self.rows.chunk_by(|this, next| this.id == next.id).map(|own| {
            end += own.len() as u32;
            Converter { id: own[0].id, end, seat: Seat::Vacant }
        }));
        for client in &mut self.clients {
            client.seat = seats.get(client.id as usize).copied().unwrap_or(Seat::Vacant);
        }
    }
}

/// A conversion, packed to 32 bytes.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Row {
    pub id: u32,
    pub moment: Moment,
    pub rank: Rank,
    clocked: bool,
    sender: Sender,
    /// NaN for none.
    value: f64,
    pub event: Option<EventHash>,
}

/// Of live rows with one event id, the least counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Sender {
    Trusted,
    /// A trusted caller, when the event id was taken.
    Repeating,
    Public,
}

/// Conversions that do not count, by reason.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct LeftOut {
    pub not_a_participant: u64,
    pub in_two_alternatives: u64,
    pub repeated_event_id: u64,
    pub before_exposure: u64,
}

impl Row {
    fn new(conversion: &Conversion, rank: Rank) -> Self {
        let Conversion { id, moment, clocked, public, repeat, value, event, .. } = *conversion;
        let sender = match (public, repeat) {
            (true, _) => Sender::Public,
            (false, true) => Sender::Repeating,
            (false, false) => Sender::Trusted,
        };
        Self { id, moment, rank, clocked, sender, value: value.unwrap_or(f64::NAN), event }
    }

    pub fn is_public(&self) -> bool {
        self.sender == Sender::Public
    }

    fn is_repeat(&self) -> bool {
        self.sender == Sender::Repeating
    }

    pub fn value(&self) -> Option<f64> {
        (!self.value.is_nan()).then_some(self.value)
    }

    pub fn conversion(&self, kpi: KpiId) -> Conversion {
        let Self { id, moment, clocked, event, .. } = *self;
        Conversion {
            id,
            kpi,
            moment,
            clocked,
            public: self.is_public(),
            repeat: self.is_repeat(),
            value: self.value(),
            event,
        }
    }

    /// Seconds after the exposure, or `None` when either is undated.
    pub fn delay(&self, exposure: Moment) -> Option<i64> {
        self.moment.since(exposure).map(|seconds| if self.clocked { seconds.max(0) } else { seconds })
    }

    pub fn is_before(&self, exposure: Moment) -> bool {
        self.delay(exposure).is_some_and(|seconds| seconds < 0)
    }
}

impl Ledger {
    pub fn add(&mut self, fact: &Fact, rank: Rank) {
        if !self.journal_seats.is_empty() {
            self.lift_journal();
        }
        match fact {
            Fact::Exposure(exposure) => self.expose(exposure),
            Fact::Conversion(conversion) => {
                let kpi = self.conversions.entry(conversion.kpi).or_default();
                kpi.rows.push(Row::new(conversion, rank));
                kpi.valued |= conversion.value.is_some();
            }
            Fact::Exclusion(_) | Fact::Correction(_) => {}
        }
    }

    /// Says which KPIs have blocks, since a question may not need them added.
    pub fn mention(&mut self, kpis: BTreeSet<KpiId>) {
        self.conversions.retain(|kpi, _| kpis.contains(kpi));
        for kpi in kpis {
            self.conversions.entry(kpi).or_default();
        }
    }

    /// Makes the ledger readable, with `journal` in place of the one given before.
    pub fn settle(&mut self, journal: &[Event]) {
        self.lift_journal();
        self.journal_rows.clear();
        let reseated = mem::take(&mut self.reseated);
        let mut stale: Vec<_> =
            self.conversions.values_mut().filter(|rows| reseated || !rows.is_joined()).collect();
        each_kpi(self.seats.len() as u64, &mut stale, |rows| rows.join(&self.seats));
        for event in journal {
            match event {
                Event::Exposure(exposure) if self.seat(exposure.id) == Seat::Vacant => {
                    self.expose(exposure);
                    self.journal_seats.push(exposure.id);
                }
                Event::Conversion(_, conversion) => {
                    self.journal_rows
                        .entry(conversion.kpi)
                        .or_default()
                        .push(Row::new(conversion, Rank::LIVE));
                }
                Event::Exposure(_) | Event::Exclusion(_) => {}
            }
        }
        self.journal_rows.values_mut().for_each(|rows| rows.sort_by_key(|row| row.id));
    }

    fn lift_journal(&mut self) {
        for id in mem::take(&mut self.journal_seats) {
            self.vacate(id);
        }
    }

    /// The earliest exposure holds the seat, and the first added wins a tie.
    fn expose(&mut self, exposure: &Exposure) {
        let Exposure { id, arm, moment, ref traits } = *exposure;
        match self.seat(id) {
            Seat::Vacant => {}
            Seat::Taken(held) if held.arm != arm => {
                self.vacate(id);
                self.reseated = true;
                self.seats[id as usize] = Seat::Conflict;
                self.conflicts += 1;
                return;
            }
            Seat::Taken(held) if moment < held.exposure => {
                self.vacate(id);
                self.reseated = true;
            }
            Seat::Taken(_) | Seat::Conflict => return,
        }
        *grown(&mut self.seats, id, || Seat::Vacant) = Seat::Taken(Participant { arm, exposure: moment });
        *grown(&mut self.daily, arm.0.into(), ByDay::default).on(moment.day()) += 1;
        for &(kpi, value) in &traits.covariates {
            *grown(self.covariates.entry(kpi).or_default(), id, || 0.0) = value;
        }
    }

    fn vacate(&mut self, id: u32) {
        if let Seat::Taken(held) = mem::replace(&mut self.seats[id as usize], Seat::Vacant) {
            *self.daily[held.arm.index()].on(held.exposure.day()) -= 1;
        }
        self.covariates
            .values_mut()
            .filter_map(|column| column.get_mut(id as usize))
            .for_each(|value| *value = 0.0);
    }

    fn seat(&self, id: u32) -> Seat {
        self.seats.get(id as usize).copied().unwrap_or(Seat::Vacant)
    }

    pub fn participant(&self, id: u32) -> Option<Participant> {
        if let Seat::Taken(participant) = self.seat(id) { Some(participant) } else { None }
    }

    /// In order of id.
    pub fn participants(&self) -> impl Iterator<Item = (u32, Participant)> {
        (0..self.seats.len() as u32).filter_map(|id| Some((id, self.participant(id)?)))
    }

    /// How many were first exposed to each alternative on each day, in no order.
    pub fn daily_participants(&self) -> impl Iterator<Item = (Option<Day>, Arm, u64)> {
        let arms = self.daily.iter().cloned().zip(0..=u8::MAX);
        arms.flat_map(|(days, arm)| days.into_days().map(move |(day, count)| (day, Arm(arm), count)))
            .filter(|&(_, _, count)| count > 0)
    }

    /// Clients who were seen in two alternatives, and so are not participants.
    pub fn conflicts(&self) -> u64 {
        self.conflicts
    }

    /// The KPI's covariate by internal id. It is 0 where it was missing, and past the end.
    pub fn covariates(&self, kpi: KpiId) -> Option<&[f64]> {
        self.covariates.get(&kpi).map(Vec::as_slice)
    }

    /// Whether any active fact is a conversion under this KPI.
    pub fn has_kpi(&self, kpi: KpiId) -> bool {
        self.conversions.contains_key(&kpi) || self.journal_rows.contains_key(&kpi)
    }

    /// Whether any of the KPI's rows that have a value passes the test.
    pub fn has_value(&self, kpi: KpiId, passes: impl Fn(&Row) -> bool) -> bool {
        let folded = self.conversions.get(&kpi).filter(|rows| rows.valued).map(|rows| &rows.rows);
        let rows = folded.into_iter().chain(self.journal_rows.get(&kpi)).flatten();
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
            self.converters(kpi, |_| true, |_, _, rows| found |= rows.iter().any(is_candidate));
        }
        found
    }

    /// Visits each converter in order of id, with their conversions that count: at least one, in no
    /// order. Clients for whom `wanted` is false are skipped, and missing from the result too.
    pub fn converters(
        &self,
        kpi: KpiId,
        mut wanted: impl FnMut(u32) -> bool,
        mut visit: impl FnMut(u32, Participant, &[Row]),
    ) -> LeftOut {
        let (folded, clients) =
            self.conversions.get(&kpi).map_or((&[][..], &[][..]), |kpi| (&kpi.rows, &kpi.clients));
        let mut journal = self.journal_rows.get(&kpi).map_or(&[][..], Vec::as_slice);
        let (mut left_out, mut scratch) = (LeftOut::default(), Vec::new());
        let (mut clients, mut start) = (clients.iter().peekable(), 0);
        loop {
            let first_new = journal.first().map(|row| row.id);
            // A segment wants few of them, and passes over the others here.
            while let Some(client) =
                clients.next_if(|client| !wanted(client.id) && first_new.is_none_or(|id| client.id < id))
            {
                start = client.end as usize;
            }
            let (id, seat, old) =
                match (clients.next_if(|client| first_new.is_none_or(|id| client.id <= id)), first_new) {
                    (Some(client), _) => {
                        (client.id, client.seat, mem::replace(&mut start, client.end as usize)..start)
                    }
                    (None, Some(id)) => (id, Seat::Vacant, 0..0),
                    (None, None) => return left_out,
                };
            let new = if first_new == Some(id) { take_client(&mut journal, id) } else { &[] };
            if !wanted(id) {
                continue;
            }
            let (old, count) = (&folded[old.clone()], (old.len() + new.len()) as u64);
            match if matches!(seat, Seat::Vacant) { self.seat(id) } else { seat } {
                Seat::Vacant => left_out.not_a_participant += count,
                Seat::Conflict => left_out.in_two_alternatives += count,
                Seat::Taken(participant) => {
                    let mut rows = old;
                    if !new.is_empty() || old.iter().any(|row| row.rank != Rank::LIVE || row.is_repeat()) {
                        scratch.clear();
                        scratch.extend(old.iter().chain(new));
                        sift(&mut scratch, participant.exposure, &mut left_out);
                        rows = &scratch;
                    }
                    if !rows.is_empty() {
                        visit(id, participant, rows);
                    }
                }
            }
        }
    }

    /// About how much memory it holds.
    pub fn bytes(&self) -> usize {
        let rows = self.conversions.values().map(|kpi| &kpi.rows).chain(self.journal_rows.values());
        self.seats.len() * size_of::<Seat>()
            + self.daily.iter().map(ByDay::bytes).sum::<usize>()
            + self.conversions.values().map(|kpi| size_of_val(&kpi.clients[..])).sum::<usize>()
            + rows.map(|rows| size_of_val(&rows[..])).sum::<usize>()
            + self.covariates.values().map(|column| size_of_val(&column[..])).sum::<usize>()
    }
}

fn grown<T>(column: &mut Vec<T>, id: u32, filler: impl Fn() -> T) -> &mut T {
    let index = id as usize;
    if index >= column.len() {
        column.resize_with(index + 1, filler);
    }
    &mut column[index]
}

fn take_client<'a>(rows: &mut &'a [Row], id: u32) -> &'a [Row] {
    let (own, rest) = rows.split_at(rows.iter().take_while(|row| row.id == id).count());
    *rows = rest;
    own
}

/// Of one client's rows with the same event id, the highest rank stays, and a trusted one before a public
/// one. A delivered row from before the exposure goes; a live one was acknowledged, and stays for the keys,
/// though no report counts it.
fn sift(rows: &mut Vec<Row>, exposure: Moment, left_out: &mut LeftOut) {
    rows.sort_by_key(|row| (row.event, Reverse(row.rank), row.sender));
    rows.dedup_by(|row, kept| {
        let is_same_event = row.event.is_some() && row.event == kept.event;
        // A retry that displaces nothing was answered as a repeat, and is no conversion of its own.
        left_out.repeated_event_id += u64::from(is_same_event && !row.is_repeat());
        is_same_event
    });
    let distinct = rows.len();
    rows.retain(|row| row.rank == Rank::LIVE || !row.is_before(exposure));
    left_out.before_exposure += (distinct - rows.len()) as u64;
}
