//! The counts by which broken tracking is recognised.

use std::collections::BTreeMap;

use crate::analysis::LeftOutConversions;
use crate::analysis::ledger::{Participant, Row};
use crate::analysis::population::Population;
use crate::analysis::roster::Kpi;
use crate::facts::by_day::ByDay;

/// One KPI over one population.
pub struct Signs {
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
    /// By the days from exposure to latest conversion, where that is at least one.
    pub by_delay: BTreeMap<i32, u64>,
}

impl Signs {
    /// It takes a pass over the converters, and shows each to `visit` to save the caller another.
    pub fn gather(
        population: &Population,
        kpi: &Kpi,
        mut visit: impl FnMut(u32, Participant, &[Row]),
    ) -> Self {
        let mut arms = vec![AlternativeSigns::default(); population.sizes.len()];
        let omissions = population.converters(kpi, |id, participant, rows| {
            arms[participant.arm.index()].add(participant, rows);
            visit(id, participant, rows);
        });
        for (arm, early) in arms.iter_mut().zip(omissions.early_converters) {
            arm.early = early;
        }
        Self {
            arms,
            left_out: omissions.conversions,
        }
    }

    pub(super) fn converters(&self) -> u64 {
        self.arms.iter().map(|arm| arm.converters).sum()
    }

    pub(super) fn with_value(&self) -> u64 {
        self.arms.iter().map(|arm| arm.with_value).sum()
    }
}

impl AlternativeSigns {
    /// Adds one converter.
    fn add(&mut self, participant: Participant, rows: &[Row]) {
        let days = || rows.iter().filter_map(|row| row.moment.day());
        let values = || rows.iter().filter_map(Row::value);
        let first_day = days().min();
        self.converters += 1;
        self.with_value += u64::from(values().next().is_some());
        self.with_nonzero_value += u64::from(values().any(|value| value != 0.0));
        self.same_day += u64::from(first_day == participant.exposure.day());
        *self.by_exposure.on(participant.exposure.day()) += 1;
        *self.by_first_conversion.on(first_day) += 1;
        let latest_day = days().max();
        *self.by_latest_conversion.on(latest_day) += 1;
        if let (Some(exposed), Some(latest)) = (participant.exposure.day(), latest_day)
            && latest > exposed
        {
            *self.by_delay.entry(latest.since(exposed)).or_default() += 1;
        }
    }
}
