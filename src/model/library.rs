//! The library: KPIs that a team defines once, and how an experiment gets its own copy of one.

use std::collections::BTreeMap;

use super::definition::{Definition, Direction, KpiSettings, Role};
use super::experiment::Experiment;
use super::name::KpiName;
use super::{Invalid, limits, require};

/// A description is a line or two beside the KPI's name.
const DESCRIPTION_BYTES: usize = 4096;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct LibraryKpi {
    pub settings: KpiSettings,
    pub description: String,
    /// Every new experiment gets it.
    pub default: bool,
}

/// The whole library at one moment.
#[derive(Debug, Clone, Default)]
pub struct KpiLibrary(pub BTreeMap<KpiName, LibraryKpi>);

impl LibraryKpi {
    pub fn validate(&self, name: &KpiName) -> Result<(), Invalid> {
        require(
            self.description.len() <= DESCRIPTION_BYTES,
            "description",
            &format!("must be at most {DESCRIPTION_BYTES} bytes"),
        )?;
        self.settings.validate(name, "")
    }
}

impl KpiLibrary {
    /// Why the library cannot hold this KPI beside its others, if it cannot.
    pub fn lack_of_room(&self, name: &KpiName, kpi: &LibraryKpi) -> Option<String> {
        let others = || self.0.iter().filter(|(other, _)| *other != name);
        if others().count() >= limits::LIBRARY_KPIS {
            let most = limits::LIBRARY_KPIS;
            return Some(format!(
                "the library holds at most {most} KPIs; delete some"
            ));
        }
        let defaults = others().filter(|(_, other)| other.default).count();
        (kpi.default && defaults >= limits::DEFAULT_KPIS)
            .then(|| format!("at most {} KPIs may be default", limits::DEFAULT_KPIS))
    }

    /// Gives a new experiment the KPIs that it names, and the default ones.
    pub fn equip(&self, definition: &mut Definition) {
        for (name, settings) in &mut definition.kpis {
            self.fill_in(name, settings);
        }
        self.add_defaults(definition, &[]);
    }

    /// `own` are KPIs that come with the experiment's data, and keep their meaning.
    pub fn add_defaults(&self, definition: &mut Definition, own: &[KpiName]) {
        let mut earlier: Vec<KpiName> = definition.kpis.keys().chain(own).cloned().collect();
        earlier.sort();
        earlier.dedup();
        let mut added = false;
        for (name, kpi) in &self.0 {
            if kpi.default && !earlier.contains(name) {
                definition.kpis.insert(name.clone(), kpi.settings.clone());
                added = true;
            }
        }
        // It would have been primary as the only one.
        let has_primary = definition
            .kpis
            .values()
            .any(|kpi| kpi.role == Some(Role::Primary));
        if let [only] = &earlier[..]
            && added
            && !has_primary
        {
            let settings = definition.kpis.entry(only.clone()).or_default();
            settings.role.get_or_insert(Role::Primary);
        }
    }

    /// Copies the KPIs that an edit adds. Giving a setting to one that already has conversions of its own does
    /// not change what it reads.
    pub fn complete_edit(&self, experiment: &Experiment, next: &mut Definition) {
        for (name, settings) in &mut next.kpis {
            let has_conversions = experiment.observed.kpi_id(name).is_some();
            let asks_for_a_copy = !has_conversions || *settings == KpiSettings::default();
            if asks_for_a_copy && !experiment.definition.kpis.contains_key(name) {
                self.fill_in(name, settings);
            }
        }
    }

    /// Settings that say what to measure are a KPI of their own. Any others go on top of the library's.
    pub fn fill_in(&self, name: &KpiName, own: &mut KpiSettings) {
        let says_what_to_measure =
            own.event.is_some() || own.filter.is_some() || own.metric.is_some();
        let Some(kpi) = self.0.get(name).filter(|_| !says_what_to_measure) else {
            return;
        };
        let shared = kpi.settings.clone();
        *own = KpiSettings {
            role: own.role.or(shared.role),
            direction: if own.direction == Direction::default() {
                shared.direction
            } else {
                own.direction
            },
            event: shared.event,
            filter: shared.filter,
            metric: shared.metric,
            per: own.per.take().or(shared.per),
            quantile: own.quantile.or(shared.quantile),
            minus: own.minus.take().or(shared.minus),
            cap: own.cap.or(shared.cap),
            after_hours: own.after_hours.or(shared.after_hours),
            window_hours: own.window_hours.or(shared.window_hours),
            margin: own.margin.or(shared.margin),
            max_value: own.max_value.or(shared.max_value),
            trusted_only: own.trusted_only || shared.trusted_only,
            tracking_checked: own.tracking_checked || shared.tracking_checked,
        };
    }
}
