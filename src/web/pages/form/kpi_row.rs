//! One KPI's settings as the text of a form.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::draft::object;
use crate::model::Invalid;
use crate::model::definition::KpiSettings;
use crate::model::name::KpiName;
use crate::web::api::{KpiBody, typed};
use crate::web::pages::settings::KPI;
use crate::web::pages::settings::entries::Entries;
use crate::web::pages::settings::field::{Condition, Field, Intent};
use crate::web::query::Query;

/// The settings that a row shows without being unfolded.
const UNFOLDED: [&str; 5] = ["role", "direction", "metric", "per", "quantile"];

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct KpiRow {
    pub name: String,
    pub entries: Entries,
}

impl KpiRow {
    pub fn named(name: &str) -> Self {
        Self::of(name, &Value::Null)
    }

    /// From the settings in JSON.
    pub fn of(name: &str, settings: &Value) -> Self {
        Self {
            name: name.trim().into(),
            entries: Entries::of(KPI, settings),
        }
    }

    pub fn of_settings(name: &str, settings: &KpiSettings) -> Self {
        Self::of(name, &json!(KpiBody::from(settings.clone())))
    }

    /// The row at `index` of a form in which it `began` so.
    pub fn typed(name: &str, fields: &Query, index: usize, began: Option<&Self>) -> Self {
        let began = began.map(|row| row.entries.clone()).unwrap_or_default();
        let mut entries = Entries::typed(KPI, fields, Some(index), &began);
        // The form hides these fields under any other choice, so nobody could empty them.
        for (key, metric) in [("per", "ratio"), ("quantile", "quantile")] {
            if entries.text("metric") != metric {
                entries.unset(key);
            }
        }
        Self {
            name: name.trim().into(),
            entries,
        }
    }

    pub fn name(&self) -> Result<KpiName, Invalid> {
        self.name.parse().map_err(|error| {
            Invalid::new(format!("KPI “{}”", self.name), format!("its name {error}"))
        })
    }

    pub fn text(&self, key: &str) -> &str {
        self.entries.text(key)
    }

    /// The end of its settings' labels.
    pub fn of_it(&self) -> String {
        format!(" of “{}”", self.name)
    }

    /// The `current` settings in JSON, whose row is `before`, with whatever differs here.
    pub fn write(&self, before: Option<&Self>, current: Value) -> Result<Value, Invalid> {
        let unset = Entries::default();
        let before = before.map_or(&unset, |row| &row.entries);
        let mut json = object(current);
        self.entries.write(KPI, before, &self.of_it(), &mut json)?;
        Ok(json.into())
    }

    /// Like [`Self::write`], for settings that are not in JSON.
    pub fn settings(
        &self,
        before: Option<&Self>,
        current: &KpiSettings,
    ) -> Result<KpiSettings, Invalid> {
        let json = self.write(before, json!(KpiBody::from(current.clone())))?;
        Ok(typed::<KpiBody>(json)?.into())
    }

    pub fn field(&self, key: &str) -> Field<'_> {
        Field::new(KPI, &self.entries, key)
    }

    pub fn filter<'a>(&'a self, index: usize, intent: &'a Intent) -> Condition<'a> {
        Condition::new(KPI, &self.entries, "where", Some(index), intent)
    }

    /// The settings that are in use, such as `Window: 72 h`, but for those with these keys.
    pub fn in_use(&self, except: &[&str]) -> Vec<String> {
        let settings = KPI.iter().filter(|setting| !except.contains(&setting.key));
        settings
            .filter_map(|setting| {
                let words = setting.words(Some(self.entries.get(setting.key)?))?;
                Some(format!("{}: {words}", setting.label))
            })
            .collect()
    }

    /// Those under its fold.
    pub fn folded(&self) -> Vec<String> {
        self.in_use(&UNFOLDED)
    }
}
