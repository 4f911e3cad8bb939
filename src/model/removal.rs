//! What removing KPIs and attributes does to an experiment's document.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::edit::{Change, changes};
use super::experiment::Experiment;
use super::name::{AttributeName, KpiName};

/// Some of an experiment's KPIs and attributes.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Names {
    pub kpis: BTreeSet<KpiName>,
    pub attributes: BTreeSet<AttributeName>,
}

impl Names {
    pub fn is_empty(&self) -> bool {
        self.kpis.is_empty() && self.attributes.is_empty()
    }
}

impl Experiment {
    /// The names that came with data, and those that the definition declares.
    pub fn names(&self) -> Names {
        let Self {
            observed,
            definition,
            ..
        } = self;
        let kpis = observed
            .kpis
            .iter()
            .map(|kpi| &kpi.name)
            .chain(definition.kpis.keys());
        let attributes = observed.attributes.iter().chain(&definition.attributes);
        Names {
            kpis: kpis.cloned().collect(),
            attributes: attributes.cloned().collect(),
        }
    }

    /// The names that public callers added, and the team has not declared since.
    pub fn public_names(&self) -> Names {
        let mut kpis = self.observed.public_kpis.clone();
        let declared = self.definition.declared_kpis();
        kpis.retain(|name| !declared.contains(name));
        let mut attributes = self.observed.public_attributes.clone();
        let declared = self.definition.declared_attributes();
        attributes.retain(|name| !declared.contains(name));
        Names { kpis, attributes }
    }

    /// Frees the names that were being removed, once no fact uses them. Gives the changes for the
    /// history.
    pub fn complete_removal(&mut self) -> Vec<Change> {
        let observed = &mut self.observed;
        let Names { kpis, attributes } = std::mem::take(&mut observed.removing);
        observed.kpis.remove_if(|kpi| kpis.contains(&kpi.name));
        observed
            .converted
            .retain(|id| observed.kpis.get(id.0).is_some());
        observed.public_kpis.retain(|name| !kpis.contains(name));
        observed
            .attributes
            .remove_if(|name| attributes.contains(name));
        observed
            .public_attributes
            .retain(|name| !attributes.contains(name));
        observed.removals += 1;

        let before = self.definition.clone();
        self.definition.kpis.retain(|name, _| !kpis.contains(name));
        self.definition
            .attributes
            .retain(|name| !attributes.contains(name));

        let gone = |field: &str, name: &str| Change {
            field: field.into(),
            old: json!(name),
            new: Value::Null,
        };
        let kpis = kpis.iter().map(|name| gone("kpi", name));
        let attributes = attributes.iter().map(|name| gone("attribute", name));
        kpis.chain(attributes)
            .chain(changes(&before, &self.definition))
            .collect()
    }
}
