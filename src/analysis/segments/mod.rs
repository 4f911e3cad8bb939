//! Questions about groups of an experiment's participants. docs/segments.md is the manual.
//!
//! Each file holds one question: its document, and the function that answers it from a [`Study`].

pub mod breakdown;
pub mod cohorts;
pub mod delay;
pub mod funnel;
pub mod heterogeneity;

use super::Study;
use super::words::count;
use crate::model::Invalid;

/// The most results in one answer, where a result is one KPI in one alternative of one group.
const MOST_RESULTS: usize = 12_000;

/// Refuses a report on each of so many groups that they would pass [`MOST_RESULTS`].
fn check_size(study: &Study, groups: usize) -> Result<(), Invalid> {
    let results = groups * study.kpis().count().max(1) * study.whole.sizes.len();
    if results <= MOST_RESULTS {
        return Ok(());
    }
    let detail = format!(
        "there would be {} results, one for each group, KPI and alternative, and {} is the most; name fewer KPIs or days",
        count(results as u64),
        count(MOST_RESULTS as u64)
    );
    Err(Invalid::new("kpi", detail))
}
