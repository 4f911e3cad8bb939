//! A covariate that needs no set-up: the same KPI over what each participant did before their exposure.

use std::ops::Range;

use rayon::prelude::*;

use super::counting::Rules;
use super::kpi::{Contribution, Kpi};
use super::ledger::Row;
use super::population::{Population, RANGE_IDS};
use crate::model::definition::Metric;
use crate::stats::quantile;

/// By internal id, with 0 for those who did nothing. `None` if none of the KPI's events has a history.
pub fn column(everyone: &Population, kpi: &Kpi) -> Option<Vec<f64>> {
    let ledger = everyone.ledger;
    let mut feeds = kpi.parts().filter_map(|(_, event)| event.feed);
    if !feeds.any(|feed| ledger.has_history(feed)) {
        return None;
    }
    // A person's own ratio says little if it rests on one event, and nothing if on none. So theirs is their
    // term in the delta method, as their outcome is.
    let ratio = if kpi.metric.is_per_participant() {
        0.0
    } else {
        overall_ratio(everyone, kpi)
    };
    let mut column = vec![0.0; ledger.id_limit() as usize];
    let ranges = column.par_chunks_mut(RANGE_IDS as usize).enumerate();
    ranges.for_each(|(number, cells)| {
        let first = number as u32 * RANGE_IDS;
        let ids = first..first + cells.len() as u32;
        contributions(everyone, kpi, ids, |id, Contribution { total, base }| {
            cells[(id - first) as usize] += match kpi.metric {
                Metric::Rate => 1.0,
                _ => total - ratio * base,
            };
        });
    });
    let cap = kpi.cap.filter(|_| kpi.metric != Metric::Rate);
    if let Some(limit) = cap.and_then(|cap| quantile::cap(column.iter().copied(), cap)) {
        for total in &mut column {
            *total = total.min(limit);
        }
    }
    Some(column)
}

/// Visits one for each participant and each event of the KPI that they have any of.
fn contributions(
    everyone: &Population,
    kpi: &Kpi,
    ids: Range<u32>,
    mut visit: impl FnMut(u32, Contribution),
) {
    let ledger = everyone.ledger;
    // From its first exposure, a unit's alternative may affect members who have not been exposed themselves.
    let is_unaffected = |row: &&Row| {
        everyone.selection.units.is_none_or(|units| {
            ledger.participant(row.id).is_some()
                && row.is_before(units.first(units.of(row.id)).1.exposure)
        })
    };
    let mut counted = Vec::new();
    for (part, event) in kpi.parts() {
        let Some(feed) = event.feed else { continue };
        let rules = Rules::new(event, everyone.selection.cutoff);
        ledger.scan_history(feed, ids.clone(), |rows| {
            counted.clear();
            for row in rows.iter().filter(is_unaffected) {
                counted.extend(rules.taken(row));
            }
            if !counted.is_empty() {
                visit(rows[0].id, kpi.contribution(part, &counted));
            }
        });
    }
}

fn overall_ratio(everyone: &Population, kpi: &Kpi) -> f64 {
    let ranges = everyone.by_range(|ids| {
        let mut sum = Contribution::default();
        contributions(everyone, kpi, ids, |_, own| {
            sum.total += own.total;
            sum.base += own.base;
        });
        sum
    });
    let total: f64 = ranges.iter().map(|own| own.total).sum();
    let base: f64 = ranges.iter().map(|own| own.base).sum();
    Some(total / base)
        .filter(|ratio| ratio.is_finite())
        .unwrap_or(0.0)
}
