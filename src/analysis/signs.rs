//! The counts by which broken tracking is recognised.

use super::ledger::Row;
use super::population::Population;
use super::roster::Kpi;
use crate::facts::by_day::ByDay;

/// One KPI's converters in one alternative.
#[derive(Debug, Clone, Default)]
pub struct Signs {
    pub converters: u64,
    /// Those with a conversion that has a value.
    pub valued: u64,
    /// By the day of their latest conversion.
    pub latest: ByDay<u64>,
}

impl Signs {
    /// Adds one converter's conversions.
    pub fn add(&mut self, rows: &[Row]) {
        self.converters += 1;
        self.valued += u64::from(rows.iter().any(|row| row.value().is_some()));
        *self.latest.on(rows.iter().filter_map(|row| row.moment.day()).max()) += 1;
    }
}

/// By alternative.
pub fn gather(population: &Population, kpi: &Kpi) -> Vec<Signs> {
    let mut arms = vec![Signs::default(); population.sizes.len()];
    population.converters(kpi, |_, participant, rows| arms[participant.arm.index()].add(rows));
    arms
}
