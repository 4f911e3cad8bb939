//! Questions about parts of an experiment, and about single clients. docs/segments.md is the manual.
//!
//! Each file holds one question: its document, the pure function that answers it, and the
//! [`Engine`] method that reads for it.

pub mod breakdown;
pub mod client;
pub mod cohorts;
pub mod correction;
pub mod delay;
pub mod erasure;
pub mod funnel;
pub mod heterogeneity;
pub mod participants;

use roaring::RoaringBitmap;

use crate::engine::{Engine, Reading, blocking};
use crate::error::Result;
use crate::model::name::ExperimentName;
use crate::model::slice::Slice;
use crate::model::time::Granularity;
use crate::report::population::Population;
use crate::report::roster::{Kpi, roster};
use crate::report::{self, Report};

/// An experiment's state, and the slice that it was read for.
struct Sliced {
    reading: Reading,
    slice: Slice,
}

impl Sliced {
    async fn read(engine: &Engine, name: &ExperimentName, slice: Slice) -> Result<Self> {
        Ok(Self { reading: engine.reading(name, &slice).await?, slice })
    }

    async fn compute<T: Send + 'static>(self, answer: impl FnOnce(&Self) -> T + Send + 'static) -> T {
        blocking(move || answer(&self)).await
    }

    fn population(&self) -> Population<'_> {
        let reading = &self.reading;
        let definition = &reading.experiment().definition;
        Population::new(definition, reading.ledger(), self.slice.days, reading.members.as_ref())
    }

    fn roster(&self) -> Vec<Kpi> {
        roster(self.reading.experiment(), self.reading.ledger())
    }

    /// The report on some of the slice's participants.
    fn report(&self, members: &RoaringBitmap, period: Granularity) -> Report {
        report::build(self.reading.experiment(), self.reading.ledger(), &self.slice, Some(members), period)
    }
}
