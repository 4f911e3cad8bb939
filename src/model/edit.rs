//! Which edits of a definition are allowed, and how the history tells of them.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::definition::{Definition, Status};
use super::experiment::{Experiment, Origin};
use super::time::Timestamp;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct HistoryEntry {
    pub at: Timestamp,
    pub action: Action,
    pub changes: Vec<Change>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = HistoryAction)]
pub enum Action {
    Created,
    Edited,
    Reset,
    /// A delivery's version was staged, activated or deleted.
    Delivered,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Change {
    /// A path such as `kpis.refund.direction`.
    pub field: String,
    pub old: Value,
    pub new: Value,
}

/// When an edit may be made.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Allowed {
    Always,
    BeforeTraffic,
    Never(&'static str),
}

pub const AFTER_TRAFFIC: &str = "alternatives and weights cannot change once an experiment has clients, because results from \
    before and after could not be compared; reset the experiment first, or start a new one";

pub fn allowed(experiment: &Experiment, next: &Definition) -> Allowed {
    let current = &experiment.definition;
    let names = |definition: &Definition| {
        definition.alternatives.iter().map(|arm| arm.name.clone()).collect::<Vec<_>>()
    };
    if next.name != current.name {
        Allowed::Never("an experiment cannot be renamed, because its name decides each client's alternative")
    } else if next.timezone != current.timezone {
        Allowed::Never("the time zone is fixed at creation, because events are stored by its days")
    } else if current.status == Status::Archived && next.status != Status::Archived {
        Allowed::Never(
            "an archived experiment has released its client ids and cannot resume; only a reset reopens it",
        )
    } else if next.alternatives == current.alternatives {
        Allowed::Always
    } else if experiment.origin == Origin::Import && names(next) == names(current) {
        // Here weights assign nobody. They only say what split to expect.
        Allowed::Always
    } else {
        Allowed::BeforeTraffic
    }
}

pub fn changes(old: &Definition, new: &Definition) -> Vec<Change> {
    let mut changes = Vec::new();
    let json = |definition| serde_json::to_value(definition).unwrap_or_default();
    compare("", &json(old), &json(new), &mut changes);
    changes
}

fn compare(path: &str, old: &Value, new: &Value, changes: &mut Vec<Change>) {
    let fields: BTreeSet<_> =
        [old, new].into_iter().filter_map(Value::as_object).flat_map(|object| object.keys()).collect();
    if fields.is_empty() && old != new {
        changes.push(Change {
            field: path.trim_start_matches('.').into(),
            old: old.clone(),
            new: new.clone(),
        });
    }
    for field in fields {
        compare(&format!("{path}.{field}"), &old[field], &new[field], changes);
    }
}
