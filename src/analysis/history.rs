//! A covariate that needs no set-up: the same KPI over what each participant did before their exposure.

use super::counting::taken;
use super::kpi::{Contribution, Kpi};
use super::ledger::Row;
use super::population::Population;
use crate::model::definition::Metric;
use crate::stats::quantile;

/// By internal id, with 0 for those who did nothing. `None` if nobody did anything.
pub fn column(everyone: &Population, kpi: &Kpi) -> Option<Vec<f64>> {
    let earlier = contributions(everyone, kpi);
    let length = earlier.iter().map(|&(id, _)| id as usize + 1).max()?;
    let ratio = overall_ratio(&earlier);
    let mut column = vec![0.0; length];
    for &(id, Contribution { total, base }) in &earlier {
        column[id as usize] += match kpi.metric {
            Metric::Rate => 1.0,
            Metric::Value | Metric::Count => total,
            // A person's own ratio says little if it rests on one event, and nothing if on none. This is
            // their term in the delta method, as their outcome is.
            Metric::ValuePerConversion | Metric::Ratio | Metric::Quantile => total - ratio * base,
        };
    }
    let cap = kpi.cap.filter(|_| kpi.metric != Metric::Rate);
    if let Some(limit) = cap.and_then(|cap| quantile::cap(column.iter().copied(), cap)) {
        for total in &mut column {
            *total = total.min(limit);
        }
    }
    Some(column)
}

/// One for each participant and each event of the KPI that they have any of.
fn contributions(everyone: &Population, kpi: &Kpi) -> Vec<(u32, Contribution)> {
    let ledger = everyone.ledger;
    // From its first exposure, a unit's alternative may affect members who have not been exposed themselves.
    let is_unaffected = |row: &&Row| {
        everyone.selection.units.is_none_or(|units| {
            ledger.participant(row.id).is_some()
                && row.is_before(units.first(units.of(row.id)).1.exposure)
        })
    };
    let mut contributions = Vec::new();
    let mut counted = Vec::new();
    for (part, event) in kpi.parts() {
        let Some(feed) = event.feed else { continue };
        ledger.scan_history(feed, 0..u32::MAX, |rows| {
            counted.clear();
            counted.extend(
                rows.iter()
                    .filter(is_unaffected)
                    .filter_map(|row| taken(event, row)),
            );
            if !counted.is_empty() {
                contributions.push((rows[0].id, kpi.contribution(part, &counted)));
            }
        });
    }
    contributions
}

fn overall_ratio(contributions: &[(u32, Contribution)]) -> f64 {
    let total: f64 = contributions.iter().map(|(_, own)| own.total).sum();
    let base: f64 = contributions.iter().map(|(_, own)| own.base).sum();
    Some(total / base)
        .filter(|ratio| ratio.is_finite())
        .unwrap_or(0.0)
}
