//! Which KPIs a report has, and the settings in force for each.

use super::ledger::Ledger;
use crate::model::Invalid;
use crate::model::definition::{Direction, Metric, Role};
use crate::model::experiment::Experiment;
use crate::model::fact::KpiId;
use crate::model::name::KpiName;
use crate::model::slice::Slice;

/// A KPI's settings with their defaults filled in.
#[derive(Debug, Clone, PartialEq)]
pub struct Kpi {
    pub name: KpiName,
    /// `None` while only the definition names it.
    pub id: Option<KpiId>,
    /// Unless it was chosen, a [`super::Study`] settles it from the conversions that count.
    pub metric: Metric,
    pub has_chosen_metric: bool,
    pub role: Role,
    pub direction: Direction,
    pub cap: Option<f64>,
    pub window_hours: Option<f64>,
    pub margin: Option<f64>,
    pub max_value: Option<f64>,
    pub trusted_only: bool,
    pub tracking_checked: bool,
}

impl Kpi {
    /// Whether the recommendation depends on it.
    pub fn decides(&self) -> bool {
        self.role != Role::Secondary
    }

    pub fn is_in(&self, slice: &Slice) -> bool {
        slice.kpis.is_empty() || slice.kpis.contains(&self.name)
    }
}

/// The KPIs with active data, in the order of their first conversions, then those with only settings.
pub(super) fn roster(experiment: &Experiment, ledger: &Ledger) -> Vec<Kpi> {
    let (observed, settings) = (&experiment.observed, &experiment.definition.kpis);
    let active = observed.converted.iter().filter(|&&id| ledger.has_kpi(id));
    let seen: Vec<&KpiName> = active.map(|&id| &observed.kpi(id).name).collect();
    let unseen = settings.keys().filter(|name| !seen.contains(name));
    let names: Vec<&KpiName> = seen.iter().copied().chain(unseen).collect();
    let roles = || names.iter().map(|&name| settings.get(name).and_then(|own| own.role));
    // Among several, the first to arrive is as likely a click or a latency as what the team is after.
    let has_sole_candidate =
        roles().all(|role| role != Some(Role::Primary)) && roles().filter(Option::is_none).count() == 1;
    let usual_role = if has_sole_candidate { Role::Primary } else { Role::Secondary };
    let kpi = |&name: &&KpiName| {
        let own = settings.get(name).cloned().unwrap_or_default();
        Kpi {
            name: name.clone(),
            id: observed.kpi_id(name),
            metric: own.metric.unwrap_or(Metric::Rate),
            has_chosen_metric: own.metric.is_some(),
            role: own.role.unwrap_or(usual_role),
            direction: own.direction,
            cap: own.cap,
            window_hours: own.window_hours,
            margin: own.margin,
            max_value: own.max_value,
            trusted_only: own.trusted_only,
            tracking_checked: own.tracking_checked,
        }
    };
    names.iter().map(kpi).collect()
}

/// A KPI without conversions or settings is most likely misspelled.
pub fn find<'a>(roster: &'a [Kpi], parameter: &str, name: &KpiName) -> Result<&'a Kpi, Invalid> {
    roster.iter().find(|kpi| kpi.name == *name).ok_or_else(|| {
        let known: Vec<&str> = roster.iter().map(|kpi| &*kpi.name).collect();
        let known = if known.is_empty() { "no KPI".into() } else { known.join(", ") };
        Invalid::new(parameter, format!("nobody has converted on {name}; this experiment has {known}"))
    })
}
