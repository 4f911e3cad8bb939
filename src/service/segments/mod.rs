//! Questions about parts of an experiment, and about single clients. docs/segments.md is the manual.
//!
//! Each file holds one question: its document, the pure function that answers it, and the
//! [`Engine`] method that reads for it.

pub mod breakdown;
pub mod cohorts;
pub mod delay;
pub mod funnel;
pub mod heterogeneity;
pub mod participants;

use super::error::Result;
use super::{Engine, Reading, blocking};
use crate::analysis::Study;
use crate::analysis::words::count;
use crate::model::Invalid;
use crate::model::name::ExperimentName;
use crate::model::slice::Slice;

/// The most results in one answer, where a result is one KPI in one alternative of one group.
const MOST_RESULTS: usize = 12_000;

impl Engine {
    /// Reads the slice, and works out the answer away from the threads that serve requests.
    async fn answer<T: Send + 'static>(
        &self,
        name: &ExperimentName,
        slice: &Slice,
        answer: impl FnOnce(&Reading) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let reading = self.reading(name, slice).await?;
        blocking(move || answer(&reading)).await
    }
}

/// Refuses a report on each of so many groups that they would pass [`MOST_RESULTS`].
fn check_size(study: &Study, groups: usize) -> Result<()> {
    let results = groups * study.kpis().count().max(1) * study.whole.sizes.len();
    if results <= MOST_RESULTS {
        return Ok(());
    }
    let detail = format!(
        "there would be {} results, one for each group, KPI and alternative, and {} is the most; name fewer KPIs or days",
        count(results as u64),
        count(MOST_RESULTS as u64)
    );
    Err(Invalid::new("kpi", detail).into())
}
