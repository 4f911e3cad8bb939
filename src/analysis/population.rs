//! The participants that a question is about.

use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::HashMap;
use rayon::prelude::*;
use roaring::RoaringBitmap;

use super::horizon::Cutoff;
use super::ledger::{ALL_IDS, Ledger, Participant};
use super::units::Units;
use crate::facts::by_day::ByDay;
use crate::model::fact::Arm;
use crate::model::slice::DayRange;
use crate::model::time::Day;

/// How many members' seats are looked up at a time.
const LOOKUPS: usize = 256;
/// How many internal ids one thread works on at a time. It is the same on every machine, so that sums
/// round the same way on all of them.
pub(super) const RANGE_IDS: u32 = 1 << 18;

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
    /// Where participants were randomised together.
    pub units: Option<&'a Units>,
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

impl Selection<'_> {
    /// Whether every member passes, so that none needs to be looked at.
    pub(super) fn takes_all_members(&self) -> bool {
        self.days == DayRange::default()
            && self.excluded.is_empty()
            && self.cutoff.leaves_everyone()
    }

    pub(super) fn takes(&self, id: u32, participant: Participant) -> bool {
        self.days.holds_exposure(participant.exposure.day())
            && self.cutoff.holds_participant(id, participant.exposure)
            && !self.excluded.contains(id)
    }
}

impl<'a> Population<'a> {
    pub fn new(alternatives: usize, ledger: &'a Ledger, selection: Selection<'a>) -> Self {
        let member_bits = selection.members.map(bits);
        let mut population = Self {
            ledger,
            selection,
            member_bits,
            daily: Daily::default(),
            sizes: vec![0; alternatives],
        };
        population.daily = population.count_by_day();
        for ((_, arm), count) in &population.daily {
            population.sizes[arm.index()] += count;
        }
        population
    }

    /// The same selection with another cutoff.
    pub fn within(&self, cutoff: Cutoff) -> Self {
        let selection = Selection {
            cutoff,
            ..self.selection
        };
        Self::new(self.sizes.len(), self.ledger, selection)
    }

    fn count_by_day(&self) -> Daily<u64> {
        let Selection {
            days,
            members,
            excluded,
            cutoff,
            ..
        } = self.selection;
        if members.is_none() && excluded.is_empty() && cutoff.leaves_everyone() {
            let in_range = self
                .ledger
                .daily_participants()
                .filter(|&(day, ..)| days.holds_exposure(day));
            return in_range
                .map(|(day, arm, count)| ((day, arm), count))
                .collect();
        }
        let ranges = self.by_range(|ids| {
            let mut arms = vec![ByDay::<u64>::default(); self.sizes.len()];
            self.participants_in(ids, |_, Participant { arm, exposure }| {
                *arms[arm.index()].on(exposure.day()) += 1
            });
            arms
        });
        let mut daily = Daily::default();
        for arms in ranges {
            for (arm, days) in (0..).map(Arm).zip(arms) {
                for (day, count) in days.into_days().filter(|&(_, count)| count > 0) {
                    *daily.entry((day, arm)).or_default() += count;
                }
            }
        }
        daily
    }

    /// Does the work for ranges of internal ids side by side, and gives the results in their order. There is
    /// at least one range, and with units only one, since a unit's members may have any ids.
    pub(super) fn by_range<T: Send>(&self, work: impl Fn(Range<u32>) -> T + Sync) -> Vec<T> {
        let last = self.ledger.id_limit() / RANGE_IDS;
        if last == 0 || self.selection.units.is_some() {
            return vec![work(ALL_IDS)];
        }
        let range = |number: u32| {
            let start = number * RANGE_IDS;
            // Conversions of clients who never took part may lie past the last participant.
            start..if number < last {
                start + RANGE_IDS
            } else {
                ALL_IDS.end
            }
        };
        let numbers = (0..last + 1).into_par_iter();
        numbers.map(|number| work(range(number))).collect()
    }

    pub fn size(&self) -> u64 {
        self.sizes.iter().sum()
    }

    /// How many of these ids are in it, by alternative.
    pub fn sizes_among(&self, ids: &RoaringBitmap) -> Vec<u64> {
        let mut sizes = vec![0; self.sizes.len()];
        for id in ids {
            if let Some(participant) = self.ledger.participant(id)
                && self.holds(id, participant)
            {
                sizes[participant.arm.index()] += 1;
            }
        }
        sizes
    }

    /// The sizes if no link had made two participants one person. Only those follow the weights, since a
    /// treatment may cause logins.
    pub fn sizes_before_merging(&self) -> Vec<u64> {
        let mut sizes = self.sizes.clone();
        for (_, participant) in self.absorbed() {
            sizes[participant.arm.index()] += 1;
        }
        sizes
    }

    /// The participations that would be in it, had their person no earlier one.
    pub fn absorbed(&self) -> impl Iterator<Item = (u32, Participant)> {
        let all = self.ledger.absorbed().iter().copied();
        all.filter(|&(id, participant)| self.holds(id, participant))
    }

    fn holds(&self, id: u32, participant: Participant) -> bool {
        self.is_member(id) && self.selection.takes(id, participant)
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

    /// Visits everyone, in order of id.
    pub fn participants(&self, visit: impl FnMut(u32, Participant)) {
        self.participants_in(ALL_IDS, visit);
    }

    pub(super) fn participants_in(&self, ids: Range<u32>, mut visit: impl FnMut(u32, Participant)) {
        let takes_all = self.selection.takes_all_members();
        let mut consider = |(id, participant): (u32, Participant)| {
            if takes_all || self.selection.takes(id, participant) {
                visit(id, participant);
            }
        };
        let Some(members) = self.selection.members else {
            let ids = ids.start..ids.end.min(self.ledger.id_limit());
            let seated = ids.filter_map(|id| Some((id, self.ledger.participant(id)?)));
            return seated.for_each(consider);
        };
        let mut ids = members.range(ids);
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

    pub(super) fn is_member(&self, id: u32) -> bool {
        let has_bit = |bits: &Vec<u64>| {
            bits.get(id as usize / 64)
                .is_some_and(|word| word >> (id % 64) & 1 == 1)
        };
        self.member_bits.as_ref().is_none_or(has_bit)
    }
}

fn bits(ids: &RoaringBitmap) -> Vec<u64> {
    let mut bits = vec![0; ids.max().map_or(0, |id| id as usize / 64 + 1)];
    ids.iter()
        .for_each(|id| bits[id as usize / 64] |= 1 << (id % 64));
    bits
}
