//! Questions about groups of an experiment's participants. docs/segments.md is the manual.
//!
//! Each file holds one question: its document, and the function that answers it from a [`Study`].

pub mod breakdown;
pub mod cohorts;
pub mod delay;
pub mod funnel;
pub mod heterogeneity;

use serde::{Serialize, Serializer};

use super::refusal::Refusal;
use super::{Study, as_text};

/// The most results in one answer, where a result is one KPI in one alternative of one group.
const MOST_RESULTS: usize = 12_000;

/// What a group of participants is called.
#[derive(Debug, Clone, PartialEq)]
pub enum GroupTitle {
    /// An attribute's value, or a period.
    Named(String),
    OtherValues,
    NoValue,
    Undated,
}

impl Serialize for GroupTitle {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        as_text(self, serializer)
    }
}

/// Refuses a report on each of so many groups that they would pass [`MOST_RESULTS`].
fn check_size(study: &Study, groups: usize) -> Result<(), Refusal> {
    let results = groups * study.kpis().count().max(1) * study.whole.sizes.len();
    if results > MOST_RESULTS {
        return Err(Refusal::TooManyResults {
            results,
            most: MOST_RESULTS,
        });
    }
    Ok(())
}
