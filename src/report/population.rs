//! The participants that a question is about, and their conversions that count.

use foldhash::HashMap;
use roaring::RoaringBitmap;

use super::roster::Kpi;
use crate::model::definition::Definition;
use crate::model::fact::Arm;
use crate::model::slice::DayRange;
use crate::model::time::Day;
use crate::rollup::by_day::ByDay;
use crate::rollup::ledger::{Ledger, Participant, Row};

const LOOKUPS: usize = 256;

/// Something counted for each day and alternative. `None` is the day of undated events.
pub type Daily<T> = HashMap<(Option<Day>, Arm), T>;

/// By day, so that sums round the same way every time.
pub fn in_order<T>(daily: &Daily<T>) -> Vec<(&(Option<Day>, Arm), &T)> {
    let mut entries: Vec<_> = daily.iter().collect();
    entries.sort_unstable_by_key(|&(&key, _)| key);
    entries
}

pub struct Population<'a> {
    pub ledger: &'a Ledger,
    days: DayRange,
    /// The members, and the same as one bit an id, which is quicker to ask.
    members: Option<(&'a RoaringBitmap, Vec<u64>)>,
    /// Participants by day of first exposure.
    pub daily: Daily<u64>,
    /// Participants by alternative.
    pub sizes: Vec<u64>,
}

impl<'a> Population<'a> {
    /// Those first exposed on `days`, and among `members` if it is given.
    pub fn new(
        definition: &Definition,
        ledger: &'a Ledger,
        days: DayRange,
        members: Option<&'a RoaringBitmap>,
    ) -> Self {
        let mut daily = Daily::default();
        let mut bits = vec![0; members.and_then(RoaringBitmap::max).map_or(0, |id| id as usize / 64 + 1)];
        match members {
            None => daily.extend(ledger.daily_participants().map(|(day, arm, count)| ((day, arm), count))),
            Some(members) => {
                let mut arms = vec![ByDay::<u64>::default(); definition.alternatives.len()];
                let (mut ids, mut found) = (members.iter(), Vec::with_capacity(LOOKUPS));
                let mut some = [0; LOOKUPS];
                while let some @ [_, ..] = ids.next_many(&mut some) {
                    // In a loop of their own, the lookups wait for memory together.
                    found.extend(some.iter().map(|&id| ledger.participant(id)));
                    some.iter().for_each(|&id| bits[id as usize / 64] |= 1 << (id % 64));
                    for Participant { arm, exposure } in found.drain(..).flatten() {
                        *arms[arm.index()].on(exposure.day()) += 1;
                    }
                }
                for (arm, days) in definition.arms().zip(arms) {
                    daily.extend(
                        days.into_days()
                            .filter(|&(_, count)| count > 0)
                            .map(|(day, count)| ((day, arm), count)),
                    );
                }
            }
        }
        daily.retain(|&(day, _), _| days.holds_exposure(day));
        let mut sizes = vec![0; definition.alternatives.len()];
        daily.iter().for_each(|((_, arm), count)| sizes[arm.index()] += count);
        Self { ledger, days, members: members.map(|members| (members, bits)), daily, sizes }
    }

    /// The KPI's covariate by internal id, if any participant came with one.
    pub fn covariates(&self, kpi: &Kpi) -> Option<impl Fn(u32) -> f64 + use<'a>> {
        let column = self.ledger.covariates(kpi.id?)?;
        let covariate = move |id: u32| column.get(id as usize).copied().unwrap_or(0.0);
        // The ledger may or may not hold other days, which must make no difference.
        let mut given = self.days == DayRange::default();
        if !given {
            self.participants(|id, _| given |= covariate(id) != 0.0);
        }
        given.then_some(covariate)
    }

    /// Visits everyone, which only a covariate calls for.
    pub fn participants(&self, mut visit: impl FnMut(u32, Participant)) {
        let in_range = |(id, participant): (u32, Participant)| {
            if self.days.holds_exposure(participant.exposure.day()) {
                visit(id, participant);
            }
        };
        match &self.members {
            None => self.ledger.participants().for_each(in_range),
            Some((members, _)) => {
                members.iter().filter_map(|id| Some((id, self.ledger.participant(id)?))).for_each(in_range);
            }
        }
    }

    /// Visits each converter, in order of id, with their conversions inside the KPI's window: at least one.
    pub fn converters(&self, kpi: &Kpi, mut visit: impl FnMut(u32, Participant, &[Row])) {
        let Some(kpi_id) = kpi.id else { return };
        let is_member = |id: u32| {
            self.members.as_ref().is_none_or(|(_, bits)| {
                bits.get(id as usize / 64).is_some_and(|word| word >> (id % 64) & 1 == 1)
            })
        };
        let all_count = kpi.window_hours.is_none() && self.days == DayRange::default();
        let mut counted = Vec::new();
        self.ledger.converters(kpi_id, is_member, |id, participant, rows| {
            let mut rows = rows;
            if !all_count {
                counted.clear();
                counted.extend(rows.iter().filter(|row| self.counts(kpi, participant, row)));
                rows = &counted;
            }
            if !rows.is_empty() {
                visit(id, participant, rows);
            }
        });
    }

    fn counts(&self, kpi: &Kpi, participant: Participant, row: &Row) -> bool {
        self.days.holds_exposure(participant.exposure.day())
            && self.days.holds_conversion(row.moment.day())
            && kpi.window_hours.is_none_or(|hours| row.in_window(participant.exposure, hours))
    }
}
