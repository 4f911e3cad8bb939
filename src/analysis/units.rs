//! Units: participants who were randomised together, such as the members of an account.
//!
//! They are not independent of each other, so every test, gate and check counts their unit once.

use foldhash::HashMap;
use roaring::RoaringBitmap;

use super::ledger::{Ledger, Participant};
use super::population::{Daily, Population};
use crate::facts::journal::Event;
use crate::model::experiment::Observed;
use crate::model::fact::AttributeId;
use crate::model::name::AttributeValue;

/// Takes the values of the attribute that names a unit with their clients, in any order and with repeats.
#[derive(Default)]
pub struct UnitValues {
    numbers: HashMap<AttributeValue, u32>,
    by_id: Vec<Option<u32>>,
    /// See [`Observed::unit_mates`].
    mates: HashMap<u32, u32>,
}

/// What a unit's members have in common.
#[derive(PartialEq, Eq, Hash)]
enum Bond {
    Value(u32),
    /// The internal id of one of them, where none has a value.
    Member(u32),
}

/// Which unit each participant belongs to. Units are numbered from 0.
#[derive(Debug, Default)]
pub struct Units {
    by_id: Vec<u32>,
    /// By unit, its participant who was exposed first.
    firsts: Vec<(u32, Participant)>,
}

impl UnitValues {
    pub fn new(observed: &Observed) -> Self {
        Self {
            mates: observed.unit_mates.iter().copied().collect(),
            ..Self::default()
        }
    }

    pub fn add(&mut self, value: AttributeValue, ids: &RoaringBitmap) {
        let next = self.numbers.len() as u32;
        let number = *self.numbers.entry(value).or_insert(next);
        for id in ids {
            if self.by_id.len() <= id as usize {
                self.by_id.resize(id as usize + 1, None);
            }
            self.by_id[id as usize].get_or_insert(number);
        }
    }

    pub fn add_journal(&mut self, attribute: AttributeId, events: &[Event]) {
        for event in events {
            let Event::Exposure(exposure) = event else {
                continue;
            };
            for (own, value) in &exposure.traits.attributes {
                if *own == attribute {
                    self.add(value.clone(), &RoaringBitmap::from([exposure.id]));
                }
            }
        }
    }

    fn bond(&self, id: u32) -> Bond {
        let value = |id: u32| self.by_id.get(id as usize).copied().flatten();
        let mate = || self.mates.get(&id).copied().unwrap_or(id);
        match value(id).or_else(|| value(mate())) {
            Some(value) => Bond::Value(value),
            None => Bond::Member(mate()),
        }
    }

    /// A value that was forced into two alternatives is a unit in each. A participant who has neither a value
    /// nor a mate is a unit alone.
    pub fn finish(self, ledger: &Ledger) -> Units {
        let mut units = Units::default();
        let mut known = HashMap::default();
        for (id, participant) in ledger.participants() {
            let next = units.firsts.len() as u32;
            let bond = (self.bond(id), participant.arm);
            let unit = *known.entry(bond).or_insert(next);
            match units.firsts.get_mut(unit as usize) {
                Some(first) if participant.exposure < first.1.exposure => {
                    *first = (id, participant)
                }
                Some(_) => {}
                None => units.firsts.push((id, participant)),
            }
            units.by_id.resize(id as usize + 1, 0);
            units.by_id[id as usize] = unit;
        }
        units
    }
}

impl Units {
    pub fn count(&self) -> usize {
        self.firsts.len()
    }

    /// `id` must be a participant's.
    pub fn of(&self, id: u32) -> usize {
        self.by_id[id as usize] as usize
    }

    /// The unit's participant who was exposed first, with their id.
    pub fn first(&self, unit: usize) -> (u32, Participant) {
        self.firsts[unit]
    }
}

impl Population<'_> {
    /// Visits each thing that was randomised: a participant, or else a unit as its first participant.
    pub fn each_randomised(&self, mut visit: impl FnMut(u32, Participant)) {
        let Some(units) = self.selection.units else {
            return self.participants(visit);
        };
        let mut seen = vec![false; units.count()];
        self.participants(|id, _| {
            let unit = units.of(id);
            if !std::mem::replace(&mut seen[unit], true) {
                let (first, participant) = units.first(unit);
                visit(first, participant);
            }
        });
    }

    /// How many of those came to each alternative on each day.
    pub fn randomised_daily(&self) -> Daily<u64> {
        if self.selection.units.is_none() {
            return self.daily.clone();
        }
        let mut daily = Daily::default();
        self.each_randomised(|_, first| {
            *daily.entry((first.exposure.day(), first.arm)).or_default() += 1
        });
        daily
    }

    /// How many of those each alternative has.
    pub fn randomised_sizes(&self) -> Vec<u64> {
        let mut sizes = vec![0; self.sizes.len()];
        for ((_, arm), count) in self.randomised_daily() {
            sizes[arm.index()] += count;
        }
        sizes
    }
}
