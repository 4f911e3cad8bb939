//! The counts by which broken tracking is recognised.

use crate::analysis::LeftOutConversions;
use crate::analysis::counting::Omissions;
use crate::analysis::ledger::{Participant, Row};
use crate::analysis::population::Population;
use crate::analysis::roster::Kpi;
use crate::facts::by_day::ByDay;
use crate::stats::rate::Tally;

/// One event of one KPI, over one population.
pub struct Signs {
    /// Participants by alternative.
    pub(super) sizes: Vec<u64>,
    pub(super) arms: Vec<AlternativeSigns>,
    pub left_out: LeftOutConversions,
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
    /// Before any converter is added.
    pub fn new(population: &Population) -> Self {
        Self {
            sizes: population.sizes.clone(),
            arms: vec![AlternativeSigns::default(); population.sizes.len()],
            left_out: LeftOutConversions::default(),
        }
    }

    /// One for each of [`Kpi::parts`], in a pass over its events.
    pub fn of_each_part(population: &Population, kpi: &Kpi) -> Vec<Self> {
        let of_event = |(_, event)| {
            let mut signs = Self::new(population);
            let omissions =
                population.converters(event, |_, participant, rows| signs.add(participant, rows));
            signs.with(omissions)
        };
        kpi.parts().map(of_event).collect()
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

    /// Adds one converter.
    #[inline]
    pub fn add(&mut self, participant: Participant, rows: &[Row]) {
        self.arms[participant.arm.index()].add(participant, rows);
    }

    /// With what did not count.
    pub fn with(mut self, omissions: Omissions) -> Self {
        for (arm, early) in self.arms.iter_mut().zip(omissions.early_converters) {
            arm.early = early;
        }
        self.left_out = omissions.conversions;
        self
    }

    pub(super) fn converters(&self) -> u64 {
        self.arms.iter().map(|arm| arm.converters).sum()
    }

    pub(super) fn with_value(&self) -> u64 {
        self.arms.iter().map(|arm| arm.with_value).sum()
    }
}

impl AlternativeSigns {
    fn add(&mut self, participant: Participant, rows: &[Row]) {
        let mut first_day = None;
        let mut latest_day = None;
        let mut has_value = false;
        let mut has_nonzero_value = false;
        for row in rows {
            let day = row.moment.day();
            if first_day.is_none() || day.is_some() && day < first_day {
                first_day = day;
            }
            latest_day = latest_day.max(day);
            has_value |= row.value().is_some();
            has_nonzero_value |= row.value().is_some_and(|value| value != 0.0);
        }
        self.converters += 1;
        self.with_value += u64::from(has_value);
        self.with_nonzero_value += u64::from(has_nonzero_value);
        self.same_day += u64::from(first_day == participant.exposure.day());
        *self.by_exposure.on(participant.exposure.day()) += 1;
        *self.by_first_conversion.on(first_day) += 1;
        *self.by_latest_conversion.on(latest_day) += 1;
        if let (Some(exposed), Some(latest)) = (participant.exposure.day(), latest_day)
            && latest > exposed
        {
            let delay = latest.since(exposed) as usize;
            if self.by_delay.len() <= delay {
                self.by_delay.resize(delay + 1, 0);
            }
            self.by_delay[delay] += 1;
        }
    }
}
