//! The counts by which broken tracking is recognised.

use std::collections::BTreeMap;

use crate::analysis::LeftOutConversions;
use crate::analysis::counting::Omissions;
use crate::analysis::ledger::{Participant, Row};
use crate::analysis::population::Population;
use crate::facts::by_day::ByDay;
use crate::model::time::Day;
use crate::stats::rate::Tally;

/// One event of one KPI, over one population.
pub struct Signs {
    /// By alternative. Here and in its signs, a unit counts as one participant with all of its members' events.
    pub(super) sizes: Vec<u64>,
    pub(super) arms: Vec<AlternativeSigns>,
    pub left_out: LeftOutConversions,
}

/// The part of [`Signs`] that one range of internal ids gives.
pub struct RangeSigns {
    arms: Vec<AlternativeSigns>,
    left_out: LeftOutConversions,
}

impl RangeSigns {
    pub fn bytes(&self) -> usize {
        let bytes = |arm: &AlternativeSigns| {
            arm.by_exposure.bytes()
                + arm.by_first_conversion.bytes()
                + arm.by_latest_conversion.bytes()
                + size_of_val(&arm.by_delay[..])
                + size_of_val(arm)
        };
        self.arms.iter().map(bytes).sum()
    }
}

/// Counts of one alternative's converters.
#[derive(Debug, Clone, Default)]
pub(super) struct AlternativeSigns {
    pub converters: u64,
    pub with_value: u64,
    pub with_nonzero_value: u64,
    /// Those who converted on the day of their exposure.
    pub same_day: u64,
    /// Participants with a conversion that is dated before their exposure, and so does not count.
    pub early: u64,
    pub by_exposure: ByDay<u64>,
    pub by_first_conversion: ByDay<u64>,
    pub by_latest_conversion: ByDay<u64>,
    /// By the days from exposure to latest conversion, where that is at least one. It ends with the longest.
    pub by_delay: Vec<u64>,
}

impl Signs {
    pub fn of_ranges<'a>(
        population: &Population,
        ranges: impl IntoIterator<Item = &'a RangeSigns>,
    ) -> Self {
        let mut signs = Self {
            sizes: population.randomised_sizes(),
            arms: vec![AlternativeSigns::default(); population.sizes.len()],
            left_out: LeftOutConversions::default(),
        };
        for range in ranges {
            signs.left_out.add(&range.left_out);
            for (own, other) in signs.arms.iter_mut().zip(&range.arms) {
                own.merge(other);
            }
        }
        signs
    }

    /// From each alternative's counts alone.
    pub fn of_totals(tallies: &[Tally], has_values: bool) -> Self {
        let signs = |tally: &Tally| {
            let with_value = if has_values { tally.converters } else { 0 };
            AlternativeSigns {
                converters: tally.converters,
                with_value,
                with_nonzero_value: with_value,
                ..AlternativeSigns::default()
            }
        };
        Self {
            sizes: tallies.iter().map(|tally| tally.participants).collect(),
            arms: tallies.iter().map(signs).collect(),
            left_out: LeftOutConversions::default(),
        }
    }

    /// Dates some of the converters of [`Self::of_totals`]. Totals know of one day for exposure and conversion.
    pub fn date_converters(&mut self, arm: usize, day: Option<Day>, converters: u64) {
        let own = &mut self.arms[arm];
        own.same_day += converters;
        *own.by_exposure.on(day) += converters;
        *own.by_first_conversion.on(day) += converters;
        *own.by_latest_conversion.on(day) += converters;
    }

    pub(super) fn converters(&self) -> u64 {
        self.arms.iter().map(|arm| arm.converters).sum()
    }

    pub(super) fn with_value(&self) -> u64 {
        self.arms.iter().map(|arm| arm.with_value).sum()
    }
}

/// Counts the signs of one event, a converter at a time.
pub struct SignCounter<'a> {
    population: &'a Population<'a>,
    arms: Vec<AlternativeSigns>,
    by_unit: BTreeMap<usize, Traces>,
}

/// What one converter's events show.
#[derive(Clone, Copy, Default)]
struct Traces {
    first_day: Option<Day>,
    latest_day: Option<Day>,
    has_value: bool,
    has_nonzero_value: bool,
}

impl<'a> SignCounter<'a> {
    pub fn new(population: &'a Population<'a>) -> Self {
        Self {
            population,
            arms: vec![AlternativeSigns::default(); population.sizes.len()],
            by_unit: BTreeMap::new(),
        }
    }

    #[inline]
    pub fn add(&mut self, id: u32, participant: Participant, rows: &[Row]) {
        if let Some(units) = self.population.selection.units {
            return self.by_unit.entry(units.of(id)).or_default().add(rows);
        }
        let mut traces = Traces::default();
        traces.add(rows);
        self.arms[participant.arm.index()].add(participant, traces);
    }

    pub fn finish(mut self, omissions: Omissions) -> RangeSigns {
        if let Some(units) = self.population.selection.units {
            for (unit, traces) in self.by_unit {
                let (_, first) = units.first(unit);
                self.arms[first.arm.index()].add(first, traces);
            }
        }
        for (arm, early) in self.arms.iter_mut().zip(omissions.early_converters) {
            arm.early = early;
        }
        RangeSigns {
            arms: self.arms,
            left_out: omissions.conversions,
        }
    }
}

impl Traces {
    #[inline]
    fn add(&mut self, rows: &[Row]) {
        for row in rows {
            let day = row.moment.day();
            if self.first_day.is_none() || day.is_some() && day < self.first_day {
                self.first_day = day;
            }
            self.latest_day = self.latest_day.max(day);
            self.has_value |= row.value().is_some();
            self.has_nonzero_value |= row.value().is_some_and(|value| value != 0.0);
        }
    }
}

impl AlternativeSigns {
    #[inline]
    fn add(&mut self, participant: Participant, traces: Traces) {
        let Traces {
            first_day,
            latest_day,
            has_value,
            has_nonzero_value,
        } = traces;
        self.converters += 1;
        self.with_value += u64::from(has_value);
        self.with_nonzero_value += u64::from(has_nonzero_value);
        self.same_day += u64::from(first_day == participant.exposure.day());
        *self.by_exposure.on(participant.exposure.day()) += 1;
        *self.by_first_conversion.on(first_day) += 1;
        *self.by_latest_conversion.on(latest_day) += 1;
        if let (Some(exposed), Some(latest)) = (participant.exposure.day(), latest_day) {
            let delay = latest.since(exposed).max(0) as usize;
            if self.by_delay.len() <= delay {
                self.by_delay.resize(delay + 1, 0);
            }
            self.by_delay[delay] += u64::from(delay > 0);
        }
    }

    /// `other` must be of other participants.
    fn merge(&mut self, other: &Self) {
        self.converters += other.converters;
        self.with_value += other.with_value;
        self.with_nonzero_value += other.with_nonzero_value;
        self.same_day += other.same_day;
        self.early += other.early;
        self.by_exposure.add(&other.by_exposure);
        self.by_first_conversion.add(&other.by_first_conversion);
        self.by_latest_conversion.add(&other.by_latest_conversion);
        if self.by_delay.len() < other.by_delay.len() {
            self.by_delay.resize(other.by_delay.len(), 0);
        }
        for (own, count) in self.by_delay.iter_mut().zip(&other.by_delay) {
            *own += count;
        }
    }
}
