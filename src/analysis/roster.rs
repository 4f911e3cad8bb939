//! Which KPIs a report has, and which is primary if none was chosen.

use roaring::RoaringBitmap;

use super::horizon::{Cutoff, Horizon};
pub use super::kpi::Kpi;
use super::ledger::Ledger;
use super::population::Population;
use super::refusal::Refusal;
use crate::model::Invalid;
use crate::model::definition::{Role, Stopping};
use crate::model::experiment::Experiment;
use crate::model::feed::FeedId;
use crate::model::name::KpiName;
use crate::model::slice::Slice;

/// The KPIs with active data, in the order of their first conversions, then those with only settings,
/// then those that came with conversions for `_all` experiments, then the events that others read.
pub(super) fn roster(experiment: &Experiment, ledger: &Ledger) -> Vec<Kpi> {
    let observed = &experiment.observed;
    let settings = &experiment.definition.kpis;
    let active = observed
        .converted
        .iter()
        .filter(|&&id| ledger.has_feed(id.into()));
    let seen: Vec<&KpiName> = active.map(|&id| &observed.kpi(id).name).collect();
    let unseen = settings.keys().filter(|name| !seen.contains(name));
    let is_new = |name: &&KpiName| !seen.contains(name) && !settings.contains_key(*name);
    let for_all = ledger.kpis_for_all().iter().filter(is_new);
    let kpi = |name: &KpiName| Kpi::new(experiment, ledger, name);
    let mut roster: Vec<Kpi> = seen
        .iter()
        .copied()
        .chain(unseen)
        .chain(for_all)
        .map(kpi)
        .collect();
    roster.sort_by_key(|kpi| kpi.is_ingredient);
    roster
}

/// The place of the KPI that is primary without being chosen, because it is the only one. Among several,
/// one that is left without a role is as likely a click or a latency as what the team is after.
///
/// A KPI that nobody set up does not count if all of its conversions are excluded clients', or come after the
/// end, or if it is only an event that another KPI reads. `horizon` gives that end for a window in hours, and `everyone` has no cutoff.
pub(super) fn sole_kpi(
    roster: &[Kpi],
    everyone: &Population,
    horizon: impl Fn(f64) -> Horizon,
) -> Option<usize> {
    let ledger = everyone.ledger;
    let excluded = everyone.selection.excluded;
    let has_conversions = |id: FeedId, cutoff: Cutoff| {
        // The ledger may then lack the rows, and they would tell no more.
        if excluded.is_empty() && cutoff.leaves_everyone() {
            return ledger.has_feed(id);
        }
        ledger.any_row(id, |row| {
            !excluded.contains(row.id) && cutoff.holds_row(ledger, row)
        })
    };
    let is_stray = |kpi: &Kpi, cutoff: Cutoff| {
        let is_meant_to_matter = if kpi.has_chosen_role {
            kpi.decides()
        } else {
            kpi.has_settings
        };
        let stands_alone =
            !kpi.is_ingredient && kpi.feed.is_some_and(|id| has_conversions(id, cutoff));
        !is_meant_to_matter && !stands_alone
    };
    if roster.iter().any(|kpi| kpi.role == Role::Primary) {
        return None;
    }
    roster.iter().position(|candidate| {
        let cutoff = horizon(candidate.window_hours.unwrap_or(0.0)).cutoff;
        let mut others = roster.iter().filter(|kpi| kpi.name != candidate.name);
        !candidate.has_chosen_role
            && !candidate.is_ingredient
            && others.all(|other| is_stray(other, cutoff))
    })
}

/// Whether a study of the slice needs this KPI's conversions in its ledger: to report on them, or to tell
/// whether another KPI is the only one.
pub fn needs_conversions(
    experiment: &Experiment,
    excluded: &RoaringBitmap,
    slice: &Slice,
    kpi: &KpiName,
) -> bool {
    let definition = &experiment.definition;
    let has_primary = definition
        .kpis
        .values()
        .any(|settings| settings.role == Some(Role::Primary));
    let may_have_ended =
        experiment.decision.at.is_some() || definition.stopping == Stopping::Planned;
    let may_be_stray = !has_primary && (may_have_ended || !excluded.is_empty());
    let reads_it = |name: &KpiName| definition.feeds(name).iter().any(|feed| feed.event == *kpi);
    slice.kpis.is_empty() || slice.kpis.iter().any(reads_it) || may_be_stray
}

/// The longest window of a KPI that decides, in hours, or 0.
pub(super) fn longest_window(roster: &[Kpi]) -> f64 {
    roster
        .iter()
        .filter(|kpi| kpi.decides())
        .filter_map(|kpi| kpi.window_hours)
        .fold(0.0, f64::max)
}

/// `parameter` is the one that named it.
pub fn find<'a>(roster: &'a [Kpi], parameter: &str, name: &KpiName) -> Result<&'a Kpi, Invalid> {
    roster.iter().find(|kpi| kpi.name == *name).ok_or_else(|| {
        let known = roster.iter().map(|kpi| kpi.name.clone()).collect();
        Refusal::UnknownKpi {
            parameter: parameter.into(),
            name: name.clone(),
            known,
        }
        .into()
    })
}
