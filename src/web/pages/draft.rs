//! An experiment's settings as the text of a form.
//!
//! A draft is compared with the one that its form began as, and only what was touched is applied. So
//! saving never rewrites a setting that the form cannot spell exactly, or that someone else changed.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::condition::{self, ConditionRow};
use super::fields::{field, number, parse, share, spelling, traffic, word};
use super::planner::Planner;
use crate::model::Invalid;
use crate::model::definition::{
    Alternative, Definition, KpiSettings, Stopping, require, validate_margin,
};
use crate::model::experiment::Observed;
use crate::model::name::KpiName;
use crate::view::number::percentage;
use crate::web::query::Query;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Draft {
    pub name: String,
    pub timezone: String,
    pub description: String,
    pub project: String,
    pub owner: String,
    pub tags: String,
    pub alternatives: Vec<AlternativeRow>,
    pub traffic: String,
    pub readmit: String,
    pub kpis: Vec<KpiRow>,
    pub stopping: String,
    pub planned_size: String,
    pub attributes: String,
    pub client_side: String,
    pub exclude: Vec<ConditionRow>,
    #[serde(skip)]
    pub planner: Planner,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct AlternativeRow {
    pub name: String,
    pub weight: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct KpiRow {
    pub name: String,
    pub role: String,
    pub direction: String,
    pub metric: String,
    pub cap: String,
    pub window: String,
    pub margin: String,
    pub max_value: String,
    /// `true`, or empty.
    pub trusted_only: String,
    /// Likewise.
    pub tracking_checked: String,
}

fn text(value: Option<impl ToString>) -> String {
    value
        .map(|value| value.to_string().trim().to_owned())
        .unwrap_or_default()
}

/// A menu's value for a setting that is usually off.
fn flag(set: bool) -> String {
    text(set.then_some("true"))
}

fn joined(items: &[impl ToString]) -> String {
    items
        .iter()
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(", ")
        .trim()
        .into()
}

fn split<T: FromStr<Err: Display>>(label: &str, text: &str) -> Result<Vec<T>, Invalid> {
    text.split(',')
        .filter_map(|item| parse(label, item.trim()).transpose())
        .collect()
}

/// A browser sends every line break as CRLF.
fn lines(text: &str) -> String {
    text.replace("\r\n", "\n")
}

impl Draft {
    /// With a row for every KPI that has settings or has been seen.
    pub fn of(definition: &Definition, observed: &Observed) -> Self {
        let seen = observed.converted.iter().map(|&id| &observed.kpi(id).name);
        let unseen = definition
            .kpis
            .keys()
            .filter(|&name| seen.clone().all(|other| other != name));
        let kpi = |name: &KpiName| {
            KpiRow::of(
                name,
                &definition.kpis.get(name).cloned().unwrap_or_default(),
            )
        };
        let alternative = |arm: &Alternative| AlternativeRow {
            name: text(Some(&arm.name)),
            weight: text(arm.weight),
        };
        Self {
            name: definition.name.to_string(),
            timezone: definition.timezone.to_string(),
            description: lines(&definition.description),
            project: text(definition.project.as_ref()),
            owner: text(definition.owner.as_ref()),
            tags: joined(&definition.tags),
            alternatives: definition.alternatives.iter().map(alternative).collect(),
            traffic: text(definition.traffic_fraction.map(percentage)),
            readmit: definition.readmit.to_string(),
            kpis: seen.clone().chain(unseen).map(kpi).collect(),
            stopping: spelling(definition.stopping),
            planned_size: text(definition.planned_size),
            attributes: joined(&definition.attributes),
            client_side: flag(definition.client_side),
            exclude: definition
                .exclude
                .iter()
                .flat_map(condition::rows)
                .collect(),
            planner: Planner::default(),
        }
    }

    pub fn typed(fields: &Query) -> Self {
        let one = |name| field(fields, name).trim().to_owned();
        let column = |name| fields.texts(name).map(|cell| cell.trim().to_owned());
        let [
            mut weights,
            mut roles,
            mut directions,
            mut metrics,
            mut caps,
            mut windows,
        ] = ["weight", "role", "direction", "metric", "cap", "window"].map(column);
        let [mut margins, mut max_values, mut trusted, mut checked] =
            ["margin", "max_value", "trusted_only", "tracking_checked"].map(column);
        let alternative = |name| AlternativeRow {
            name,
            weight: text(weights.next()),
        };
        let kpi = |name| KpiRow {
            name,
            role: text(roles.next()),
            direction: text(directions.next()),
            metric: text(metrics.next()),
            cap: text(caps.next()),
            window: text(windows.next()),
            margin: text(margins.next()),
            max_value: text(max_values.next()),
            trusted_only: text(trusted.next()),
            tracking_checked: text(checked.next()),
        };
        Self {
            name: one("name"),
            timezone: one("timezone"),
            description: lines(field(fields, "description")),
            project: one("project"),
            owner: one("owner"),
            tags: one("tags"),
            alternatives: column("alternative").map(alternative).collect(),
            traffic: one("traffic"),
            readmit: one("readmit"),
            kpis: column("kpi").map(kpi).collect(),
            stopping: one("stopping"),
            planned_size: one("planned_size"),
            attributes: one("attributes"),
            client_side: one("client_side"),
            exclude: condition::typed(fields),
            planner: Planner::typed(fields),
        }
    }

    /// Without the rows that were left empty.
    pub fn trimmed(mut self) -> Self {
        self.exclude.retain(|row| !row.is_blank());
        self.alternatives
            .retain(|row| *row != AlternativeRow::default());
        self.kpis.retain(|row| {
            KpiRow {
                direction: String::new(),
                ..row.clone()
            } != KpiRow::default()
        });
        self
    }

    /// Writes into `definition` what differs from `began`.
    pub fn apply(&self, began: &Self, definition: &mut Definition) -> Result<(), Invalid> {
        let touched = |field: fn(&Self) -> &String| {
            (field(self) != field(began)).then(|| field(self).as_str())
        };
        if let Some(description) = touched(|draft| &draft.description) {
            definition.description = description.into();
        }
        if let Some(project) = touched(|draft| &draft.project) {
            definition.project = parse("Project", project)?;
        }
        if let Some(owner) = touched(|draft| &draft.owner) {
            definition.owner = parse("Owner", owner)?;
        }
        if let Some(tags) = touched(|draft| &draft.tags) {
            definition.tags = split("Tags", tags)?;
        }
        if self.alternatives != began.alternatives {
            definition.alternatives = self
                .alternatives
                .iter()
                .map(AlternativeRow::read)
                .collect::<Result<_, _>>()?;
        }
        if let Some(percent) = touched(|draft| &draft.traffic) {
            definition.traffic_fraction = traffic(percent)?;
        }
        if let Some(readmit) = touched(|draft| &draft.readmit) {
            definition.readmit = readmit == "true";
        }
        if let Some(size) = touched(|draft| &draft.planned_size) {
            let refusal = |_| {
                Invalid::new(
                    "Planned participants",
                    "must be a whole number, such as 20000",
                )
            };
            definition.planned_size = parse("", size).map_err(refusal)?;
        }
        if self.stopping.is_empty() || touched(|draft| &draft.stopping).is_some() {
            let usual = Stopping::usual(definition.planned_size.is_some());
            definition.stopping = word("Stopping", &self.stopping)?.unwrap_or(usual);
        }
        let has_size =
            definition.stopping != Stopping::Planned || definition.planned_size.is_some();
        require(
            has_size,
            "Planned participants",
            "must be given for planned stopping; the planner works it out",
        )?;
        if let Some(client_side) = touched(|draft| &draft.client_side) {
            definition.client_side = client_side == "true";
        }
        if let Some(attributes) = touched(|draft| &draft.attributes) {
            definition.attributes = split("Context fields", attributes)?;
        }
        if self.exclude != began.exclude {
            definition.exclude = condition::read(&self.exclude, definition.exclude.as_ref())?;
        }
        self.apply_kpis(began, &mut definition.kpis)
    }

    fn apply_kpis(
        &self,
        began: &Self,
        kpis: &mut BTreeMap<KpiName, KpiSettings>,
    ) -> Result<(), Invalid> {
        kpis.retain(|name, _| began.kpi(name).is_none() || self.kpi(name).is_some());
        for row in self.kpis.iter().filter(|row| !began.kpis.contains(row)) {
            let once = self
                .kpis
                .iter()
                .filter(|other| other.name == row.name)
                .count()
                == 1;
            let (name, settings) = row.read()?;
            require(once, &format!("KPI “{name}”"), "is listed twice")?;
            kpis.insert(name, settings);
        }
        Ok(())
    }

    fn kpi(&self, name: &str) -> Option<&KpiRow> {
        self.kpis.iter().find(|row| row.name == name)
    }

    /// What was typed into a form that began as `began`, on top of the settings as they are `now`.
    pub fn rebase(self, began: &Self, now: &Self) -> Self {
        fn pick<T: Clone + PartialEq>(typed: &T, began: &T, now: &T) -> T {
            if typed == began {
                now.clone()
            } else {
                typed.clone()
            }
        }
        let field = |field: fn(&Self) -> &String| pick(field(&self), field(began), field(now));
        let added = now.kpis.iter().filter(|row| self.kpi(&row.name).is_none());
        let names = self.kpis.iter().chain(added).map(|row| row.name.as_str());
        let kpis = names
            .filter_map(|name| pick(&self.kpi(name), &began.kpi(name), &now.kpi(name)).cloned());
        Self {
            description: field(|draft| &draft.description),
            project: field(|draft| &draft.project),
            owner: field(|draft| &draft.owner),
            tags: field(|draft| &draft.tags),
            alternatives: pick(&self.alternatives, &began.alternatives, &now.alternatives),
            traffic: field(|draft| &draft.traffic),
            readmit: field(|draft| &draft.readmit),
            kpis: kpis.collect(),
            stopping: field(|draft| &draft.stopping),
            planned_size: field(|draft| &draft.planned_size),
            attributes: field(|draft| &draft.attributes),
            client_side: field(|draft| &draft.client_side),
            exclude: pick(&self.exclude, &began.exclude, &now.exclude),
            ..self.clone()
        }
    }
}

impl AlternativeRow {
    pub fn read(&self) -> Result<Alternative, Invalid> {
        let label = format!("Alternative “{}”", self.name);
        let name = self
            .name
            .parse()
            .map_err(|error| Invalid::new(&label, format!("its name {error}")))?;
        Ok(Alternative {
            name,
            weight: number(&label, &self.weight)?,
        })
    }
}

impl KpiRow {
    fn of(name: &KpiName, settings: &KpiSettings) -> Self {
        Self {
            name: name.to_string(),
            role: spelling(settings.role),
            direction: spelling(settings.direction),
            metric: spelling(settings.metric),
            cap: text(settings.cap.map(percentage)),
            window: text(settings.window_hours),
            margin: text(settings.margin.map(percentage)),
            max_value: text(settings.max_value),
            trusted_only: flag(settings.trusted_only),
            tracking_checked: flag(settings.tracking_checked),
        }
    }

    /// Whether any of the settings that few KPIs need is in use.
    pub fn has_rare_settings(&self) -> bool {
        [
            &self.margin,
            &self.max_value,
            &self.trusted_only,
            &self.tracking_checked,
        ]
        .iter()
        .any(|text| !text.is_empty())
    }

    pub fn margin(&self) -> Result<Option<f64>, Invalid> {
        let label = &format!("KPI “{}”", self.name);
        let margin = share(label, &self.margin)?;
        let is_share = margin.is_none_or(|margin| validate_margin(label, margin).is_ok());
        require(
            is_share,
            label,
            "the margin must be a percentage between 0 and 100, such as 1",
        )?;
        Ok(margin)
    }

    fn read(&self) -> Result<(KpiName, KpiSettings), Invalid> {
        let label = &format!("KPI “{}”", self.name);
        let name = self
            .name
            .parse()
            .map_err(|error| Invalid::new(label, format!("its name {error}")))?;
        let cap = share(label, &self.cap)?;
        // Below the median, this is more likely the API's 0.99 than the 1st percentile.
        let is_percentile = cap.is_none_or(|cap| (0.5..1.0).contains(&cap));
        require(
            is_percentile,
            label,
            "the cap must be a percentile from 50 to below 100, such as 99",
        )?;
        let settings = KpiSettings {
            role: word(label, &self.role)?,
            direction: word(label, &self.direction)?.unwrap_or_default(),
            metric: word(label, &self.metric)?,
            cap,
            window_hours: number(label, &self.window)?,
            margin: self.margin()?,
            max_value: number(label, &self.max_value)?,
            trusted_only: self.trusted_only == "true",
            tracking_checked: self.tracking_checked == "true",
            ..KpiSettings::default()
        };
        Ok((name, settings))
    }
}
