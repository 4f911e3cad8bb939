//! The options that say how a file's KPIs are judged, as settings of a definition.

use std::collections::BTreeMap;

use super::columns::Columns;
use super::layout::Ratio;
use super::message::listed;
use crate::model::definition::{Direction, KpiSettings, Metric, Role};
use crate::model::name::KpiName;
use crate::model::{Invalid, require};

pub type Settings = BTreeMap<KpiName, KpiSettings>;

/// The KPIs that a file has.
#[derive(Default)]
pub struct FileKpis {
    /// In the order in which they were named or found, with the ratios last.
    pub names: Vec<KpiName>,
    /// Those that are the mean of their filled cells.
    pub(super) means: Vec<KpiName>,
    pub(super) ratios: Vec<Ratio>,
}

pub fn unknown_kpi(option: &str, name: &str, known: &[KpiName]) -> Invalid {
    let known = match known {
        [] => "name its column with --kpi".into(),
        known => format!("the KPIs are {}", listed(known)),
    };
    Invalid::new(option, format!("there is no KPI {name:?}; {known}"))
}

/// Splits each `KPI=NUMBER`.
fn numbers<'a>(option: &str, given: &'a [String]) -> Result<Vec<(&'a str, f64)>, Invalid> {
    let split = |text: &'a String| {
        text.rsplit_once('=')
            .and_then(|(name, number)| Some((name, number.trim().parse().ok()?)))
            .ok_or_else(|| Invalid::new(option, "write it as KPI=NUMBER"))
    };
    given.iter().map(split).collect()
}

fn metric(text: &str) -> Result<(&str, Metric), Invalid> {
    let refusal = |detail| Invalid::new("metric", detail);
    let found = text
        .rsplit_once('=')
        .and_then(|(name, word)| Some((name, serde_json::from_value(word.trim().into()).ok()?)));
    found.ok_or_else(|| {
        refusal("write it as KPI=rate, value, count, value_per_conversion or quantile")
    })
}

impl FileKpis {
    pub fn find(&self, option: &str, name: &str) -> Result<KpiName, Invalid> {
        let found = self.names.iter().find(|kpi| ***kpi == *name.trim());
        found
            .cloned()
            .ok_or_else(|| unknown_kpi(option, name, &self.names))
    }
}

/// Where a number goes in a KPI's settings.
type Field = fn(&mut KpiSettings) -> &mut Option<f64>;

impl Columns {
    /// The metric that an option gives the KPI.
    pub(super) fn metric_of(&self, kpi: &str) -> Result<Option<Metric>, Invalid> {
        let quantiles = numbers("quantile", &self.quantile)?;
        let has_quantile = quantiles.iter().any(|(name, _)| name.trim() == kpi);
        let mut found = has_quantile.then_some(Metric::Quantile);
        for text in &self.metric {
            let (name, metric) = metric(text)?;
            if name.trim() == kpi {
                found = Some(metric);
            }
        }
        Ok(found)
    }

    fn numbered(&self) -> [(&str, &[String], Field); 5] {
        [
            ("quantile", &self.quantile, |kpi| &mut kpi.quantile),
            ("cap", &self.cap, |kpi| &mut kpi.cap),
            ("window", &self.window, |kpi| &mut kpi.window_hours),
            ("max_value", &self.max_value, |kpi| &mut kpi.max_value),
            ("margin", &self.margin, |kpi| &mut kpi.margin),
        ]
    }

    /// Refuses a setting that is not written as one, which needs no file.
    pub(super) fn check_settings(&self) -> Result<(), Invalid> {
        for (option, given, _) in self.numbered() {
            numbers(option, given)?;
        }
        for text in &self.metric {
            metric(text)?;
        }
        for name in &self.guardrail {
            require(
                !self.primary.contains(name),
                "guardrail",
                &format!("{name:?} is primary too; give it one role"),
            )?;
        }
        Ok(())
    }

    /// Gives the file's KPIs what the options say, and leaves the rest of their settings as it is.
    pub fn set_kpis(&self, kpis: &FileKpis, settings: &mut Settings) -> Result<(), Invalid> {
        let mut set = |option: &str, name: &str, change: &dyn Fn(&mut KpiSettings)| {
            change(settings.entry(kpis.find(option, name)?).or_default());
            Ok::<(), Invalid>(())
        };
        for name in &kpis.means {
            set("empty", name, &|kpi| {
                kpi.metric = Some(Metric::ValuePerConversion);
            })?;
        }
        for Ratio { name, event, per } in &kpis.ratios {
            set("ratio", name, &|kpi| {
                kpi.metric = Some(Metric::Ratio);
                kpi.event = Some(event.clone());
                kpi.per = Some(per.clone());
            })?;
        }
        for text in &self.metric {
            kpis.find("metric", metric(text)?.0)?;
        }
        for name in &kpis.names {
            if let Some(metric) = self.metric_of(name)? {
                set("metric", name, &|kpi| kpi.metric = Some(metric))?;
            }
            if self.tracking_checked {
                set("tracking_checked", name, &|kpi| kpi.tracking_checked = true)?;
            }
        }
        for (option, given, field) in self.numbered() {
            for (name, number) in numbers(option, given)? {
                set(option, name, &|kpi| *field(kpi) = Some(number))?;
            }
        }
        for name in &self.lower {
            set("lower", name, &|kpi| kpi.direction = Direction::Lower)?;
        }
        for name in &self.primary {
            set("primary", name, &|kpi| kpi.role = Some(Role::Primary))?;
        }
        for name in &self.guardrail {
            set("guardrail", name, &|kpi| kpi.role = Some(Role::Guardrail))?;
        }
        Ok(())
    }

    /// Chooses the KPI that decides a new experiment.
    ///
    /// Of several KPI columns and ratios, the first one named that has no role is primary, unless another is.
    /// A log's events come in no order that anyone chose.
    pub fn choose_primary(&self, kpis: &FileKpis, settings: &mut Settings) {
        let has_choice = kpis.names.len() > 1 || !kpis.ratios.is_empty();
        let has_primary = settings.values().any(|kpi| kpi.role == Some(Role::Primary));
        if self.event.is_some() || !has_choice || has_primary {
            return;
        }
        let has_no_role =
            |name: &&KpiName| settings.get(*name).is_none_or(|own| own.role.is_none());
        if let Some(first) = kpis.names.iter().find(has_no_role) {
            settings.entry(first.clone()).or_default().role = Some(Role::Primary);
        }
    }

    /// For a caller who saw a ratio named before any KPI column, which the two lists cannot show.
    pub fn lead_with_ratio(&mut self) {
        let first = self.ratio.first().and_then(|ratio| ratio.split('=').next());
        if let Some(name) = first.map(|name| name.trim().to_owned())
            && !self.kpi.is_empty()
            && self.primary.is_empty()
            && !self.guardrail.contains(&name)
        {
            self.primary.push(name);
        }
    }
}
