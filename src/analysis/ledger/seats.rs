//! Which alternative each client is in, since when, and with which covariates.

use std::collections::BTreeMap;
use std::mem;

use foldhash::HashMap;

use crate::facts::by_day::ByDay;
use crate::model::fact::{Arm, Exposure, KpiId, Revisit};
use crate::model::time::{Day, Moment};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Participant {
    pub arm: Arm,
    pub exposure: Moment,
}

/// One client's place in the experiment.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Seat {
    /// No exposure is known.
    Vacant,
    Taken(Participant),
    /// Seen in two alternatives.
    Conflict,
}

#[derive(Debug, Clone, Default)]
pub struct Seats {
    /// By internal id.
    seats: Vec<Seat>,
    /// Participants by alternative, then day of exposure.
    daily: Vec<ByDay<u64>>,
    conflicts: u64,
    /// By KPI, then internal id.
    covariates: BTreeMap<KpiId, Vec<f64>>,
    /// The earliest revisit of each client whose exposure has not been added yet.
    early_revisits: HashMap<u32, Moment>,
    /// For each seat that a revisit has moved, the time of the exposure that filled it.
    arrivals: HashMap<u32, Moment>,
    /// A taken seat has changed since [`Self::take_changed`] was last called.
    changed: bool,
}

impl Seats {
    /// One more than the greatest internal id that has been exposed.
    pub fn id_limit(&self) -> u32 {
        self.seats.len() as u32
    }

    pub fn get(&self, id: u32) -> Seat {
        self.seats.get(id as usize).copied().unwrap_or(Seat::Vacant)
    }

    pub fn conflicts(&self) -> u64 {
        self.conflicts
    }

    pub fn covariates(&self, kpi: KpiId) -> Option<&[f64]> {
        self.covariates.get(&kpi).map(Vec::as_slice)
    }

    pub fn daily(&self) -> impl Iterator<Item = (Option<Day>, Arm, u64)> {
        let arms = self.daily.iter().cloned().zip(0..=u8::MAX);
        arms.flat_map(|(days, arm)| {
            days.into_days()
                .map(move |(day, count)| (day, Arm(arm), count))
        })
        .filter(|&(_, _, count)| count > 0)
    }

    /// Whether copies of taken seats have gone out of date since the last call.
    pub fn take_changed(&mut self) -> bool {
        mem::take(&mut self.changed)
    }

    /// The earliest exposure holds the seat, and the first added wins a tie.
    pub fn expose(&mut self, exposure: &Exposure) {
        match self.get(exposure.id) {
            Seat::Vacant => self.fill(exposure),
            Seat::Taken(held) if held.arm != exposure.arm => {
                self.vacate(exposure.id);
                self.seats[exposure.id as usize] = Seat::Conflict;
                self.conflicts += 1;
                self.changed = true;
            }
            Seat::Taken(held) if exposure.moment < held.exposure => {
                self.vacate(exposure.id);
                self.fill(exposure);
                self.changed = true;
            }
            Seat::Taken(_) | Seat::Conflict => {}
        }
    }

    /// The time of the exposure that gave a participant their traits.
    pub fn arrival(&self, id: u32) -> Option<Moment> {
        let Seat::Taken(held) = self.get(id) else {
            return None;
        };
        Some(self.arrivals.get(&id).copied().unwrap_or(held.exposure))
    }

    /// Takes a revisit, which may be added before the exposure that it repeats.
    pub fn revisit(&mut self, revisit: Revisit) {
        if self.get(revisit.id) == Seat::Vacant {
            let earliest = self
                .early_revisits
                .entry(revisit.id)
                .or_insert(revisit.moment);
            *earliest = revisit.moment.min(*earliest);
        }
        self.move_earlier(revisit);
    }

    /// Moves a later exposure to the revisit's time, and gives the time that it had.
    pub fn move_earlier(&mut self, Revisit { id, moment }: Revisit) -> Option<Moment> {
        match self.get(id) {
            Seat::Taken(held) if moment < held.exposure => {
                self.arrivals.entry(id).or_insert(held.exposure);
                self.redate(id, moment);
                Some(held.exposure)
            }
            _ => None,
        }
    }

    /// Gives a taken seat another time of exposure.
    pub fn redate(&mut self, id: u32, exposure: Moment) {
        if let Some(Seat::Taken(held)) = self.seats.get_mut(id as usize) {
            let daily = &mut self.daily[held.arm.index()];
            *daily.on(held.exposure.day()) -= 1;
            *daily.on(exposure.day()) += 1;
            held.exposure = exposure;
            self.changed = true;
        }
    }

    fn fill(&mut self, exposure: &Exposure) {
        let Exposure {
            id,
            arm,
            moment,
            ref traits,
        } = *exposure;
        *grow_to(&mut self.seats, id, || Seat::Vacant) = Seat::Taken(Participant {
            arm,
            exposure: moment,
        });
        *grow_to(&mut self.daily, arm.0.into(), ByDay::default).on(moment.day()) += 1;
        for &(kpi, value) in &traits.covariates {
            *grow_to(self.covariates.entry(kpi).or_default(), id, || 0.0) = value;
        }
        if !self.early_revisits.is_empty()
            && let Some(moment) = self.early_revisits.remove(&id)
        {
            self.move_earlier(Revisit { id, moment });
        }
    }

    pub fn vacate(&mut self, id: u32) {
        if let Seat::Taken(held) = mem::replace(&mut self.seats[id as usize], Seat::Vacant) {
            *self.daily[held.arm.index()].on(held.exposure.day()) -= 1;
        }
        self.arrivals.remove(&id);
        for column in self.covariates.values_mut() {
            if let Some(value) = column.get_mut(id as usize) {
                *value = 0.0;
            }
        }
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.seats[..])
            + (self.arrivals.capacity() + self.early_revisits.capacity())
                * size_of::<(u32, Moment)>()
            + self.daily.iter().map(ByDay::bytes).sum::<usize>()
            + self
                .covariates
                .values()
                .map(|column| size_of_val(&column[..]))
                .sum::<usize>()
    }
}

/// The entry at `index`, after adding as many as it takes to reach it.
fn grow_to<T>(column: &mut Vec<T>, index: u32, filler: impl Fn() -> T) -> &mut T {
    let index = index as usize;
    if index >= column.len() {
        column.resize_with(index + 1, filler);
    }
    &mut column[index]
}
