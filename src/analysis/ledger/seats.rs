//! Which alternative each client is in, since when, and with which covariates.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use foldhash::HashMap;

use super::pages::{Changes, PAGE_IDS, first_id, offset_of, page_of};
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
    /// A [`Participant`], taken apart so that a seat has 8 bytes.
    Taken(Arm, Moment),
    /// Seen in two alternatives.
    Conflict,
}

impl Seat {
    #[inline]
    pub fn participant(self) -> Option<Participant> {
        match self {
            Self::Taken(arm, exposure) => Some(Participant { arm, exposure }),
            Self::Vacant | Self::Conflict => None,
        }
    }
}

pub type SeatPage = [Seat; PAGE_IDS];

static VACANT: SeatPage = [Seat::Vacant; PAGE_IDS];

/// Seats by internal id. A copy shares each page until it changes, which also tells what has changed.
#[derive(Debug, Clone, Default)]
pub struct SeatPages(Vec<Arc<SeatPage>>);

impl SeatPages {
    #[inline]
    pub(super) fn page(&self, number: usize) -> &SeatPage {
        self.0.get(number).map_or(&VACANT, |page| &**page)
    }

    #[inline]
    fn set(&mut self, id: u32, seat: Seat) -> Seat {
        let page = grow_to(&mut self.0, page_of(id), || Arc::new(VACANT));
        mem::replace(&mut Arc::make_mut(page)[offset_of(id)], seat)
    }

    /// The pages that may differ from those of an earlier copy, in order.
    pub(super) fn changed_pages(&self, earlier: &Self) -> impl Iterator<Item = usize> {
        let numbers = 0..self.0.len().max(earlier.0.len());
        numbers.filter(move |&number| !std::ptr::eq(self.page(number), earlier.page(number)))
    }

    /// The ids below `limit` whose seats differ from those in an earlier copy, in order.
    pub fn changed_ids(&self, earlier: &Self, limit: u32) -> Vec<u32> {
        let mut changed = Vec::new();
        for number in self.changed_pages(earlier) {
            let seats = self.page(number).iter().zip(earlier.page(number));
            for (id, (seat, before)) in (first_id(number)..limit).zip(seats) {
                if seat != before {
                    changed.push(id);
                }
            }
        }
        changed
    }
}

#[derive(Debug, Clone, Default)]
pub struct Seats {
    pages: SeatPages,
    changes: Changes,
    id_limit: u32,
    /// Participants by alternative, then day of exposure.
    daily: Vec<ByDay<u64>>,
    conflicts: u64,
    /// By KPI, then internal id.
    covariates: BTreeMap<KpiId, Arc<Vec<f64>>>,
    /// The earliest revisit of each client whose exposure has not been added yet.
    early_revisits: HashMap<u32, Moment>,
    /// For each seat that a revisit has moved, the time of the exposure that filled it.
    arrivals: HashMap<u32, Moment>,
}

impl Seats {
    /// One more than the greatest internal id that has been exposed.
    pub fn id_limit(&self) -> u32 {
        self.id_limit
    }

    pub fn pages(&self) -> &SeatPages {
        &self.pages
    }

    #[inline]
    pub fn get(&self, id: u32) -> Seat {
        self.pages.page(page_of(id))[offset_of(id)]
    }

    pub fn changes(&self) -> &Changes {
        &self.changes
    }

    #[inline]
    fn set(&mut self, id: u32, seat: Seat) -> Seat {
        self.changes.note(page_of(id));
        self.pages.set(id, seat)
    }

    /// Those who have a seat, in order of id.
    pub fn participants(&self) -> impl Iterator<Item = (u32, Participant)> {
        self.pages.0.iter().enumerate().flat_map(|(number, page)| {
            let seats = (first_id(number)..).zip(page.iter());
            seats.filter_map(|(id, seat)| Some((id, seat.participant()?)))
        })
    }

    pub fn conflicts(&self) -> u64 {
        self.conflicts
    }

    pub fn covariates(&self, kpi: KpiId) -> Option<&[f64]> {
        self.covariates.get(&kpi).map(|column| &column[..])
    }

    pub fn daily(&self) -> impl Iterator<Item = (Option<Day>, Arm, u64)> {
        let arms = self.daily.iter().cloned().zip(0..=u8::MAX);
        arms.flat_map(|(days, arm)| {
            days.into_days()
                .map(move |(day, count)| (day, Arm(arm), count))
        })
        .filter(|&(_, _, count)| count > 0)
    }

    /// The earliest exposure holds the seat, and the first added wins a tie.
    pub fn expose(&mut self, exposure: &Exposure) {
        match self.get(exposure.id) {
            Seat::Vacant => self.fill(exposure),
            Seat::Taken(arm, _) if arm != exposure.arm => {
                self.vacate(exposure.id);
                self.set(exposure.id, Seat::Conflict);
                self.conflicts += 1;
            }
            Seat::Taken(_, held) if exposure.moment < held => {
                self.vacate(exposure.id);
                self.fill(exposure);
            }
            Seat::Taken(..) | Seat::Conflict => {}
        }
    }

    /// The time of the exposure that gave a participant their traits.
    pub fn arrival(&self, id: u32) -> Option<Moment> {
        let held = self.get(id).participant()?;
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
            Seat::Taken(_, held) if moment < held => {
                self.arrivals.entry(id).or_insert(held);
                self.redate(id, moment);
                Some(held)
            }
            _ => None,
        }
    }

    /// Gives a taken seat another time of exposure.
    pub fn redate(&mut self, id: u32, exposure: Moment) {
        if let Seat::Taken(arm, held) = self.get(id) {
            let daily = &mut self.daily[arm.index()];
            *daily.on(held.day()) -= 1;
            *daily.on(exposure.day()) += 1;
            self.set(id, Seat::Taken(arm, exposure));
        }
    }

    fn fill(&mut self, exposure: &Exposure) {
        let Exposure {
            id,
            arm,
            moment,
            ref traits,
        } = *exposure;
        self.set(id, Seat::Taken(arm, moment));
        self.id_limit = self.id_limit.max(id + 1);
        *grow_to(&mut self.daily, arm.index(), ByDay::default).on(moment.day()) += 1;
        for &(kpi, value) in &traits.covariates {
            let column = Arc::make_mut(self.covariates.entry(kpi).or_default());
            *grow_to(column, id as usize, || 0.0) = value;
        }
        if !self.early_revisits.is_empty()
            && let Some(moment) = self.early_revisits.remove(&id)
        {
            self.move_earlier(Revisit { id, moment });
        }
    }

    pub fn vacate(&mut self, id: u32) {
        if let Seat::Taken(arm, held) = self.set(id, Seat::Vacant) {
            *self.daily[arm.index()].on(held.day()) -= 1;
        }
        self.arrivals.remove(&id);
        for column in self.covariates.values_mut() {
            if column.get(id as usize).is_some_and(|&value| value != 0.0) {
                Arc::make_mut(column)[id as usize] = 0.0;
            }
        }
    }

    pub fn bytes(&self) -> usize {
        self.pages.0.len() * size_of::<SeatPage>()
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
fn grow_to<T>(column: &mut Vec<T>, index: usize, filler: impl Fn() -> T) -> &mut T {
    if index >= column.len() {
        column.resize_with(index + 1, filler);
    }
    &mut column[index]
}
