//! An experiment's settings as the text of a form.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::kpi_row::KpiRow;
use super::planner::Planner;
use crate::model::definition::{Definition, Metric, Status};
use crate::model::experiment::{Experiment, Observed};
use crate::model::time::Zone;
use crate::model::{Invalid, limits, require};
use crate::web::api::{DefinitionBody, Fields};
use crate::web::pages::fields::field;
use crate::web::pages::settings::entries::{Clash, Entries, agreed, change_rows};
use crate::web::pages::settings::{EXPERIMENT, KPI};
use crate::web::query::Query;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Draft {
    /// Only a new experiment's form asks for this and the time zone.
    pub name: String,
    pub timezone: String,
    pub entries: Entries,
    pub kpis: Vec<KpiRow>,
    /// The KPIs that have conversions, each with what those make it. They have rows without settings too.
    pub seen: Vec<(String, Option<Metric>)>,
    /// Whether it has a winner or is archived, so that there is something to have learned.
    pub has_ended: bool,
    #[serde(skip)]
    pub planner: Planner,
}

fn seen(observed: &Observed) -> Vec<(String, Option<Metric>)> {
    let kpis = observed.converted.iter().map(|&id| observed.kpi(id));
    kpis.map(|kpi| (kpi.name.trim().into(), kpi.metric))
        .collect()
}

impl Draft {
    pub fn of(experiment: &Experiment) -> Self {
        Self::new(&experiment.definition, seen(&experiment.observed))
    }

    pub fn new(definition: &Definition, seen: Vec<(String, Option<Metric>)>) -> Self {
        let json = json!(DefinitionBody::from(definition.clone()));
        let mut kpis: Vec<_> = seen.iter().map(|(name, _)| KpiRow::named(name)).collect();
        for (name, settings) in json["kpis"].as_object().into_iter().flatten() {
            let row = KpiRow::of(name, settings);
            match kpis.iter_mut().find(|other| other.name == row.name) {
                Some(other) => *other = row,
                None => kpis.push(row),
            }
        }
        Self {
            entries: Entries::of(EXPERIMENT, &json),
            kpis,
            seen,
            has_ended: definition.winner.is_some() || definition.status == Status::Archived,
            ..Self::default()
        }
    }

    /// What was sent from a form that `began` so.
    pub fn typed(fields: &Query, began: &Self) -> Result<Self, Invalid> {
        require(
            fields.texts("kpi").count() <= 4 * limits::KPIS,
            "KPIs",
            "there are far too many rows",
        )?;
        let kpi = |(index, name): (usize, &str)| {
            KpiRow::typed(name, fields, index, began.kpi(name.trim()))
        };
        Ok(Self {
            name: field(fields, "name").trim().into(),
            timezone: field(fields, "timezone").trim().into(),
            entries: Entries::typed(EXPERIMENT, fields, None, &began.entries),
            kpis: fields.texts("kpi").enumerate().map(kpi).collect(),
            seen: began.seen.clone(),
            has_ended: began.has_ended,
            planner: Planner::typed(fields),
        })
    }

    pub fn kpi(&self, name: &str) -> Option<&KpiRow> {
        self.kpis.iter().find(|row| row.name == name)
    }

    pub fn has_seen(&self, kpi: &str) -> bool {
        self.seen.iter().any(|(name, _)| name == kpi)
    }

    /// Adds a row to the list with this name, or removes the one at `remove`.
    pub fn change_rows(&mut self, list: &str, remove: Option<usize>) {
        self.entries.change_rows(EXPERIMENT, None, list, remove);
        for (index, row) in self.kpis.iter_mut().enumerate() {
            row.entries.change_rows(KPI, Some(index), list, remove);
        }
        if list != "kpi" {
            return;
        }
        // A KPI that has conversions stays, and only loses its settings.
        let has_data = |&index: &usize| {
            let row = self.kpis.get(index);
            row.is_some_and(|row| self.has_seen(&row.name))
        };
        match remove.filter(has_data) {
            Some(index) => self.kpis[index].entries = Entries::default(),
            None => change_rows(&mut self.kpis, remove),
        }
    }

    /// Adds the row, in place of one that has its name or is still empty.
    pub fn add_kpi(&mut self, row: KpiRow) {
        self.kpis
            .retain(|other| other.name != row.name && *other != KpiRow::default());
        self.kpis.push(row);
    }

    /// Without the rows that were left empty.
    pub fn trimmed(&self) -> Self {
        let mut draft = self.clone();
        draft.entries.trim();
        for row in &mut draft.kpis {
            row.entries.trim();
        }
        draft.kpis.retain(|row| *row != KpiRow::default());
        draft
    }

    /// With only what every experiment needs: its name, time zone and alternatives.
    pub fn bare(&self) -> Self {
        let mut entries = Entries::default();
        entries.set_alternatives(self.entries.alternatives().into());
        Self {
            name: self.name.clone(),
            timezone: self.timezone.clone(),
            entries,
            ..Self::default()
        }
    }

    /// What was typed into a form that `began` so, on top of the settings as they are `now`, and the
    /// settings that both sides changed. For those, it has what was typed.
    pub fn merge(&self, began: &Self, now: &Self) -> (Self, Vec<Clash>) {
        let mut clashes = Vec::new();
        let before = [&began.entries, &now.entries];
        let entries = self.entries.merge(EXPERIMENT, before, "", &mut clashes);
        let only_theirs = now.kpis.iter().filter(|row| self.kpi(&row.name).is_none());
        let mut kpis = Vec::new();
        for KpiRow { name, .. } in self.kpis.iter().chain(only_theirs) {
            let (typed, began, now) = (self.kpi(name), began.kpi(name), now.kpi(name));
            if let Some(row) = agreed(typed, began, now) {
                kpis.extend(row.cloned());
            } else if let Some((typed, now)) = typed.zip(now) {
                let unset = Entries::default();
                let before = [began.map_or(&unset, |row| &row.entries), &now.entries];
                kpis.push(KpiRow {
                    name: name.clone(),
                    entries: typed
                        .entries
                        .merge(KPI, before, &typed.of_it(), &mut clashes),
                });
            } else {
                let words = |row: Option<&KpiRow>| row.map_or("removed", |_| "changed").into();
                clashes.push(Clash {
                    label: format!("KPI “{name}”"),
                    theirs: words(now),
                    yours: words(typed),
                });
                kpis.extend(typed.cloned());
            }
        }
        let merged = Self {
            entries,
            kpis,
            ..self.clone()
        };
        (merged, clashes)
    }

    /// Refuses rows that merging could not tell apart.
    pub fn check_kpi_names(&self) -> Result<(), Invalid> {
        for (index, row) in self.kpis.iter().enumerate() {
            let name = row.name()?;
            let is_first = self.kpis[..index]
                .iter()
                .all(|other| other.name != row.name);
            require(is_first, &format!("KPI “{name}”"), "is listed twice")?;
        }
        Ok(())
    }

    /// A new experiment's definition. `timezone` is for one that names none.
    pub fn create(&self, timezone: &Zone) -> Result<Definition, Invalid> {
        let mut json = Map::new();
        json.insert("name".into(), self.name.clone().into());
        json.insert("alternatives".into(), json!([]));
        if !self.timezone.is_empty() {
            json.insert("timezone".into(), self.timezone.clone().into());
        }
        self.write(&Self::default(), json, timezone)
    }

    /// The definition, whose draft is `now`, with whatever differs here.
    pub fn apply(&self, now: &Self, definition: &Definition) -> Result<Definition, Invalid> {
        let json = object(json!(DefinitionBody::from(definition.clone())));
        self.write(now, json, &definition.timezone)
    }

    fn write(
        &self,
        now: &Self,
        mut json: Map<String, Value>,
        timezone: &Zone,
    ) -> Result<Definition, Invalid> {
        require(
            self.entries.text("stopping") != "planned"
                || !self.entries.text("planned_size").is_empty(),
            "planned_size",
            "must be given for planned stopping; the planner works it out",
        )?;
        require(
            self.entries.alternatives().len() >= 2,
            "alternatives",
            "an experiment needs at least two",
        )?;
        self.entries
            .write(EXPERIMENT, &now.entries, "", &mut json)?;
        let mut kpis = object(json.remove("kpis").unwrap_or_default());
        kpis.retain(|name, _| self.kpi(name.trim()).is_some());
        for row in &self.kpis {
            let before = now.kpi(&row.name);
            if before != Some(row) {
                let current = kpis.remove(&row.name).unwrap_or_default();
                kpis.insert(row.name.clone(), row.write(before, current)?);
            }
        }
        json.insert("kpis".into(), kpis.into());
        Fields::from(json).into_definition(timezone)
    }
}

/// The fields of a JSON object, and none of anything else.
pub(super) fn object(json: Value) -> Map<String, Value> {
    match json {
        Value::Object(fields) => fields,
        _ => Map::new(),
    }
}
