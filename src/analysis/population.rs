//! The participants that a question is about, and their conversions that count.

use std::collections::BTreeMap;

use foldhash::HashMap;
use roaring::RoaringBitmap;

use super::document::LeftOutConversions;
use super::horizon::Cutoff;
use super::ledger::{Converter, Ledger, Participant, Row};
use super::roster::Kpi;
use crate::facts::by_day::ByDay;
use crate::model::fact::Arm;
use crate::model::slice::DayRange;
use crate::model::time::Day;

/// How many members' seats are looked up at a time.
const LOOKUPS: usize = 256;

/// Something counted for each day and alternative. `None` is the day of undated events.
pub type Daily<T> = HashMap<(Option<Day>, Arm), T>;

/// By day, so that sums round the same way every time.
pub fn in_order<T>(daily: &Daily<T>) -> Vec<(&(Option<Day>, Arm), &T)> {
    let mut entries: Vec<_> = daily.iter().collect();
    entries.sort_unstable_by_key(|&(&key, _)| key);
    entries
}

/// What a participant must meet to be in a population.
#[derive(Clone, Copy)]
pub struct Selection<'a> {
    /// Of first exposure.
    pub days: DayRange,
    pub members: Option<&'a RoaringBitmap>,
    pub excluded: &'a RoaringBitmap,
    pub cutoff: Cutoff,
}

#[derive(Clone)]
pub struct Population<'a> {
    pub ledger: &'a Ledger,
    pub selection: Selection<'a>,
    /// The members as one bit an id, which is quicker to ask.
    member_bits: Option<Vec<u64>>,
    /// Participants by day of first exposure.
    pub daily: Daily<u64>,
    /// Participants by alternative.
    pub sizes: Vec<u64>,
}

/// What one KPI's figures do not count.
pub struct Omissions {
    pub conversions: LeftOutConversions,
    /// By alternative, the participants who have a conversion that is dated before their exposure.
    pub early_converters: Vec<u64>,
}

impl Selection<'_> {
    /// Whether every member passes, so that none needs to be looked at.
    fn takes_all_members(&self) -> bool {
        self.days == DayRange::default() && self.excluded.is_empty() && self.cutoff.leaves_everyone()
    }

    fn takes(&self, id: u32, participant: Participant) -> bool {
        self.days.holds_exposure(participant.exposure.day())
            && self.cutoff.holds_participant(id, participant.exposure)
            && !self.excluded.contains(id)
    }
}

impl<'a> Population<'a> {
    pub fn new(alternatives: usize, ledger: &'a Ledger, selection: Selection<'a>) -> Self {
        let member_bits = selection.members.map(bits);
        let mut population =
            Self { ledger, selection, member_bits, daily: Daily::default(), sizes: vec![0; alternatives] };
        population.daily = population.count_by_day();
        for ((_, arm), count) in &population.daily {
            population.sizes[arm.index()] += count;
        }
        population
    }

    fn count_by_day(&self) -> Daily<u64> {
        let Selection { days, members, excluded, cutoff } = self.selection;
        if members.is_none() && excluded.is_empty() && cutoff.leaves_everyone() {
            let in_range = self.ledger.daily_participants().filter(|&(day, ..)| days.holds_exposure(day));
            return in_range.map(|(day, arm, count)| ((day, arm), count)).collect();
        }
        let mut arms = vec![ByDay::<u64>::default(); self.sizes.len()];
        self.participants(|_, Participant { arm, exposure }| *arms[arm.index()].on(exposure.day()) += 1);
        let mut daily = Daily::default();
        for (arm, days) in (0..).map(Arm).zip(arms) {
            daily.extend(
                days.into_days().filter(|&(_, count)| count > 0).map(|(day, count)| ((day, arm), count)),
            );
        }
        daily
    }

    pub fn size(&self) -> u64 {
        self.sizes.iter().sum()
    }

    /// Participants by day of first exposure, all alternatives together.
    pub fn by_day(&self) -> BTreeMap<Option<Day>, u64> {
        let mut days = BTreeMap::new();
        for (&(day, _), count) in &self.daily {
            *days.entry(day).or_default() += count;
        }
        days
    }

    /// The day on which the `nth` participant came, counting from 1, and how many came before that day.
    /// `None` if fewer have come.
    pub fn day_of_nth(&self, nth: u64) -> Option<(Option<Day>, u64)> {
        let mut earlier = 0;
        for (day, count) in self.by_day() {
            if earlier + count >= nth {
                return Some((day, earlier));
            }
            earlier += count;
        }
        None
    }

    /// The KPI's covariate by internal id, if any participant came with one and it is fit to adjust by. It is 0
    /// where it is missing or over the KPI's largest value.
    pub fn covariates(&self, kpi: &Kpi) -> Option<impl Fn(u32) -> f64 + use<'a>> {
        let column = self.ledger.covariates(kpi.id?).filter(|_| kpi.covariate_fault.is_none())?;
        let max_value = kpi.max_value.unwrap_or(f64::INFINITY);
        let covariate = move |id: u32| match column.get(id as usize) {
            Some(&value) if value.abs() <= max_value => value,
            _ => 0.0,
        };
        let mut given = self.selection.takes_all_members();
        if !given {
            self.participants(|id, _| given |= covariate(id) != 0.0);
        }
        given.then_some(covariate)
    }

    /// Visits everyone, in order of id.
    pub fn participants(&self, mut visit: impl FnMut(u32, Participant)) {
        let takes_all = self.selection.takes_all_members();
        let mut consider = |(id, participant): (u32, Participant)| {
            if takes_all || self.selection.takes(id, participant) {
                visit(id, participant);
            }
        };
        let Some(members) = self.selection.members else {
            return self.ledger.participants().for_each(consider);
        };
        let mut ids = members.iter();
        let mut buffer = [0; LOOKUPS];
        let mut seats = Vec::with_capacity(LOOKUPS);
        while let some @ [_, ..] = ids.next_many(&mut buffer) {
            // In a loop of their own, the lookups wait for memory together.
            seats.extend(some.iter().map(|&id| (id, self.ledger.participant(id))));
            for (id, participant) in seats.drain(..) {
                if let Some(participant) = participant {
                    consider((id, participant));
                }
            }
        }
    }

    /// Visits each converter, in order of id, with their conversions that count: at least one.
    pub fn converters(&self, kpi: &Kpi, mut visit: impl FnMut(u32, Participant, &[Row])) -> Omissions {
        let mut left_out = LeftOutConversions::default();
        let mut early_converters = vec![0; self.sizes.len()];
        let Some(kpi_id) = kpi.id else { return Omissions { conversions: left_out, early_converters } };
        let mut counted = Vec::new();
        let dropped = self.ledger.scan(kpi_id, self.wanted(), |converter| {
            let Converter { id, participant, mut rows, had_early_rows } = converter;
            let early_so_far = left_out.before_exposure;
            if rows
                .iter()
                .any(|row| row.has_public_value() || self.objection(kpi, participant, row).is_some())
            {
                counted.clear();
                for row in rows.iter().map(|row| as_trusted(kpi, row)) {
                    match self.objection(kpi, participant, &row) {
                        None => counted.push(row),
                        Some(Objection::AfterEnd) => left_out.after_end += 1,
                        Some(Objection::Untrusted) => left_out.untrusted += 1,
                        Some(Objection::OverMaxValue) => left_out.over_max_value += 1,
                        Some(Objection::BeforeExposure) => left_out.before_exposure += 1,
                        Some(Objection::OutsideWindow) => left_out.outside_window += 1,
                    }
                }
                rows = &counted;
            }
            if had_early_rows || left_out.before_exposure > early_so_far {
                early_converters[participant.arm.index()] += 1;
            }
            if !rows.is_empty() {
                visit(id, participant, rows);
            }
        });
        left_out.before_exposure += dropped.before_exposure;
        left_out.repeated_event_id = dropped.repeated_event_id;
        left_out.not_a_participant = dropped.not_a_participant;
        left_out.in_two_alternatives = dropped.in_two_alternatives;
        Omissions { conversions: left_out, early_converters }
    }

    /// Visits the conversions that count, and those that only their distance from the exposure keeps out.
    pub fn conversions(&self, kpi: &Kpi, mut visit: impl FnMut(u32, Participant, &Row)) {
        let Some(kpi_id) = kpi.id else { return };
        self.ledger.converters(kpi_id, self.wanted(), |id, participant, rows| {
            for row in rows.iter().map(|row| as_trusted(kpi, row)) {
                if self.objection_to_row(kpi, &row).is_none() {
                    visit(id, participant, &row);
                }
            }
        });
    }

    /// Says whether a client's conversions concern this population, if only to be counted as left out.
    fn wanted(&self) -> impl Fn(u32) -> bool {
        let takes_all = self.selection.takes_all_members();
        move |id| {
            let is_taken = |participant| self.selection.takes(id, participant);
            self.is_member(id) && (takes_all || self.ledger.participant(id).is_none_or(is_taken))
        }
    }

    /// Whether the KPI has a conversion with a value, among those that its settings and the cutoff let in,
    /// of anyone who is not excluded.
    pub fn has_values(&self, kpi: &Kpi) -> bool {
        let Selection { excluded, cutoff, .. } = self.selection;
        let counts = |row: &Row| {
            as_trusted(kpi, row).value().is_some()
                && !excluded.contains(row.id)
                && cutoff.holds_row(self.ledger, row)
                && self.objection_to_row(kpi, row).is_none()
        };
        kpi.id.is_some_and(|id| self.ledger.has_value(id, counts))
    }

    fn is_member(&self, id: u32) -> bool {
        let has_bit =
            |bits: &Vec<u64>| bits.get(id as usize / 64).is_some_and(|word| word >> (id % 64) & 1 == 1);
        self.member_bits.as_ref().is_none_or(has_bit)
    }

    /// A window includes its first second and not its end. What is undated passes every window.
    #[inline]
    fn objection(&self, kpi: &Kpi, participant: Participant, row: &Row) -> Option<Objection> {
        if let Some(objection) = self.objection_to_row(kpi, row) {
            return Some(objection);
        }
        let seconds = row.delay(participant.exposure)?;
        if seconds < 0 {
            return Some(Objection::BeforeExposure);
        }
        (seconds as f64 >= kpi.window_hours? * 3600.0).then_some(Objection::OutsideWindow)
    }

    #[inline]
    fn objection_to_row(&self, kpi: &Kpi, row: &Row) -> Option<Objection> {
        if !self.selection.cutoff.holds_event(row.moment) {
            Some(Objection::AfterEnd)
        } else if kpi.trusted_only && row.is_public() {
            Some(Objection::Untrusted)
        } else {
            kpi.is_over_max(row.value()?).then_some(Objection::OverMaxValue)
        }
    }
}

/// The row, less a public caller's value if the KPI would not take it. The trusted conversion still counts.
fn as_trusted(kpi: &Kpi, row: &Row) -> Row {
    let is_refused = kpi.trusted_only || row.value().is_some_and(|value| kpi.is_over_max(value));
    if row.has_public_value() && is_refused { row.without_value() } else { *row }
}

/// Why a participant's conversion does not count.
enum Objection {
    AfterEnd,
    Untrusted,
    OverMaxValue,
    BeforeExposure,
    OutsideWindow,
}

fn bits(ids: &RoaringBitmap) -> Vec<u64> {
    let mut bits = vec![0; ids.max().map_or(0, |id| id as usize / 64 + 1)];
    for id in ids {
        bits[id as usize / 64] |= 1 << (id % 64);
    }
    bits
}
