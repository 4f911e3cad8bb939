//! Which KPIs a report has, and the settings in force for each.

use crate::model::Invalid;
use crate::model::definition::{Direction, KpiSettings, Metric, Role};
use crate::model::experiment::Experiment;
use crate::model::fact::KpiId;
use crate::model::name::KpiName;
use crate::model::slice::Slice;
use crate::rollup::ledger::Ledger;

/// A KPI's settings with their defaults filled in.
#[derive(Debug, Clone, PartialEq)]
pub struct Kpi {
    pub name: KpiName,
    /// `None` while only the definition names it.
    pub id: Option<KpiId>,
    pub metric: Metric,
    pub role: Role,
    pub direction: Direction,
    pub cap: Option<f64>,
    pub window_hours: Option<f64>,
}

impl Kpi {
    pub fn is_in(&self, slice: &Slice) -> bool {
        slice.kpis.is_empty() || slice.kpis.contains(&self.name)
    }
}

/// The KPIs with active data, in the order of their first conversions, then those with only settings.
pub fn roster(experiment: &Experiment, ledger: &Ledger) -> Vec<Kpi> {
    let (observed, settings) = (&experiment.observed, &experiment.definition.kpis);
    let active = observed.converted.iter().filter(|&&id| ledger.has_kpi(id));
    let seen: Vec<&KpiName> = active.map(|&id| &observed.kpi(id).name).collect();
    let names = seen.iter().copied().chain(settings.keys().filter(|name| !seen.contains(name)));
    let has_primary = settings.values().any(|kpi| kpi.role == Some(Role::Primary));
    let mut vacancy = (!has_primary).then_some(Role::Primary);
    names
        .map(|name| {
            let KpiSettings { role, direction, metric, cap, window_hours } =
                settings.get(name).cloned().unwrap_or_default();
            let id = observed.kpi_id(name);
            let metric = metric.or_else(|| observed.kpi(id?).metric).unwrap_or(Metric::Rate);
            let role = role.or_else(|| vacancy.take()).unwrap_or(Role::Secondary);
            Kpi { name: name.clone(), id, metric, role, direction, cap, window_hours }
        })
        .collect()
}

/// A KPI without conversions or settings is most likely misspelled.
pub fn find<'a>(roster: &'a [Kpi], parameter: &str, name: &KpiName) -> Result<&'a Kpi, Invalid> {
    roster.iter().find(|kpi| kpi.name == *name).ok_or_else(|| {
        let known: Vec<&str> = roster.iter().map(|kpi| &*kpi.name).collect();
        let known = if known.is_empty() { "no KPI".into() } else { known.join(", ") };
        Invalid::new(parameter, format!("nobody has converted on {name}; this experiment has {known}"))
    })
}
