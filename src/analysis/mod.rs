//! From an experiment's [`ledger`] to the one [`Report`] that every output renders.
//!
//! A [`Study`] settles where the analysis ends. A [`population`] is chosen within it, each KPI on the
//! [`roster`] is [`measure`]d over that, and a [`judge`] turns the summaries into estimates and verdicts.
//! The [`warnings`] and the [`recommendation`] follow from those.
//!
//! Nothing here knows of a store, and the time is passed in. Nothing here is put into words either: a
//! finding is a type with figures, whose `Display` is in `view/wording`.

pub mod baseline;
mod counting;
pub mod covariate;
pub mod derive;
mod document;
mod forecast;
mod histogram;
mod history;
mod horizon;
pub mod join;
pub mod judge;
mod kept;
pub mod kpi;
mod kpi_report;
pub mod ledger;
pub mod matching;
pub mod measure;
mod outcomes;
mod outliers;
pub mod plan;
pub mod population;
mod range;
pub mod recommendation;
pub mod refusal;
mod report;
pub mod roster;
pub mod segments;
mod series;
mod split;
mod stops;
mod study;
#[cfg(test)]
mod tests;
pub mod timeline;
pub mod totals;
mod unit_outcomes;
pub mod units;
pub mod versions;
pub mod warnings;
mod windows;

use std::fmt::Display;

pub use document::*;
use serde::Serializer;

pub use self::kept::KeptRanges;
pub use self::recommendation::{Action, NextStep, Recommendation};
pub use self::series::Periods;
pub use self::study::Study;
pub use self::warnings::Warning;

/// With fewer participants, the work stays on the caller's thread, where it waits for no other report.
const PARALLEL_PARTICIPANTS: u64 = 200_000;

/// The fewest KPIs or alternatives that rayon may give to one thread.
fn tasks_per_thread(participants: u64) -> usize {
    if participants < PARALLEL_PARTICIPANTS {
        usize::MAX
    } else {
        1
    }
}

/// Serializes a finding as its words.
fn as_text<S: Serializer>(finding: &impl Display, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(finding)
}
