//! Which KPIs a report has, and the settings in force for each.

use roaring::RoaringBitmap;

use super::covariate::CovariateFault;
use super::horizon::{Cutoff, Horizon};
use super::ledger::Ledger;
use super::population::Population;
use super::refusal::Refusal;
use crate::model::Invalid;
use crate::model::definition::{Direction, Metric, Role, Stopping};
use crate::model::experiment::Experiment;
use crate::model::fact::KpiId;
use crate::model::feed::{Feed, FeedId};
use crate::model::name::KpiName;
use crate::model::slice::Slice;

/// A KPI's settings with their defaults filled in.
#[derive(Debug, Clone, PartialEq)]
pub struct Kpi {
    pub name: KpiName,
    /// `None` while only the definition names it.
    pub id: Option<KpiId>,
    /// The rows that it reads. `None` while nothing is known of them.
    pub feed: Option<FeedId>,
    /// Unless it was chosen, a [`super::Study`] settles it from the conversions that count.
    pub metric: Metric,
    pub has_chosen_metric: bool,
    pub role: Role,
    pub has_chosen_role: bool,
    /// The definition names it.
    pub has_settings: bool,
    pub direction: Direction,
    pub cap: Option<f64>,
    pub window_hours: Option<f64>,
    pub margin: Option<f64>,
    pub max_value: Option<f64>,
    pub trusted_only: bool,
    pub tracking_checked: bool,
    /// Why its covariate is not used. A [`super::Study`] settles it from the whole experiment.
    pub covariate_fault: Option<CovariateFault>,
}

impl Kpi {
    /// Whether the recommendation depends on it.
    pub fn decides(&self) -> bool {
        self.role != Role::Secondary
    }

    pub fn is_over_max(&self, value: f64) -> bool {
        self.max_value
            .is_some_and(|max_value| value.abs() > max_value)
    }

    pub fn is_in(&self, slice: &Slice) -> bool {
        slice.kpis.is_empty() || slice.kpis.contains(&self.name)
    }
}

/// The KPIs with active data, in the order of their first conversions, then those with only settings.
pub(super) fn roster(experiment: &Experiment, ledger: &Ledger) -> Vec<Kpi> {
    let observed = &experiment.observed;
    let settings = &experiment.definition.kpis;
    let active = observed
        .converted
        .iter()
        .filter(|&&id| ledger.has_feed(id.into()));
    let seen: Vec<&KpiName> = active.map(|&id| &observed.kpi(id).name).collect();
    let unseen = settings.keys().filter(|name| !seen.contains(name));
    let kpi = |name: &KpiName| {
        let own = settings.get(name).cloned().unwrap_or_default();
        Kpi {
            name: name.clone(),
            id: observed.kpi_id(name),
            feed: ledger.feed(observed, &Feed::whole(name.clone())),
            metric: own.metric.unwrap_or(Metric::Rate),
            has_chosen_metric: own.metric.is_some(),
            role: own.role.unwrap_or(Role::Secondary),
            has_chosen_role: own.role.is_some(),
            has_settings: settings.contains_key(name),
            direction: own.direction,
            cap: own.cap,
            window_hours: own.window_hours,
            margin: own.margin,
            max_value: own.max_value,
            trusted_only: own.trusted_only,
            tracking_checked: own.tracking_checked,
            covariate_fault: None,
        }
    };
    seen.iter().copied().chain(unseen).map(kpi).collect()
}

/// The place of the KPI that is primary without being chosen, because it is the only one. Among several,
/// one that is left without a role is as likely a click or a latency as what the team is after.
///
/// A KPI that nobody set up does not count if all of its conversions are excluded clients', or come after the
/// end. `horizon` gives that end for a window in hours, and `everyone` has no cutoff.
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
        ledger
            .rows(id)
            .any(|row| !excluded.contains(row.id) && cutoff.holds_row(ledger, row))
    };
    let is_stray = |kpi: &Kpi, cutoff: Cutoff| {
        let is_meant_to_matter = if kpi.has_chosen_role {
            kpi.decides()
        } else {
            kpi.has_settings
        };
        !is_meant_to_matter && !kpi.feed.is_some_and(|id| has_conversions(id, cutoff))
    };
    if roster.iter().any(|kpi| kpi.role == Role::Primary) {
        return None;
    }
    roster.iter().position(|candidate| {
        let cutoff = horizon(candidate.window_hours.unwrap_or(0.0)).cutoff;
        let mut others = roster.iter().filter(|kpi| kpi.name != candidate.name);
        !candidate.has_chosen_role && others.all(|other| is_stray(other, cutoff))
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
    slice.kpis.is_empty() || slice.kpis.contains(kpi) || may_be_stray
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
