//! Which edits of a definition are allowed, and how the history tells of them.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::definition::{Definition, Status, Stopping};
use super::experiment::{Experiment, Origin};
use super::fact::Arm;
use super::name::AlternativeName;
use super::time::Timestamp;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct HistoryEntry {
    pub at: Timestamp,
    /// `None` if it was not recorded.
    pub actor: Option<String>,
    pub action: HistoryAction,
    pub changes: Vec<Change>,
    /// The report as it stood, in the API's form, before a reset or the choice of a winner.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub report: Option<Value>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum HistoryAction {
    Created,
    Edited,
    Reset,
    /// A delivery's version was staged, activated or deleted.
    Delivered,
    /// KPIs or attributes were removed with their data.
    Removed,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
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
    /// Only before the first client, with the reason why not afterwards.
    BeforeTraffic(&'static str),
    Never(&'static str),
}

const SPLIT_IS_SET: &str = "alternatives and weights cannot change once an experiment has clients, because results from \
    before and after could not be compared; stop an alternative, reset the experiment first, or start a new one";

const PLAN_IS_SET: &str = "planned stopping and its size are settled before the first client, because a size \
    that is chosen after seeing results makes false winners; reset the experiment first, or start a new one";

const STOP_IS_FINAL: &str = "a stopped alternative cannot resume, because its participants have seen control \
    since; reset the experiment, or copy it into a new one";

const UNIT_IS_SET: &str = "the unit cannot change once an experiment has clients, because they were assigned by \
    the old one; reset the experiment first, or start a new one";

const LAYER_IS_SET: &str = "the layer cannot change once an experiment has clients, because they would then be \
    in other experiments of a layer too; lower `layer_share` to admit fewer, or reset the experiment first";

/// When the definition may be replaced by `next`.
pub fn allowed(experiment: &Experiment, next: &Definition) -> Allowed {
    let current = &experiment.definition;
    let has_ended =
        current.status == Status::Archived || (current.winner.is_some() && next.winner.is_some());
    let is_planned = [current.stopping, next.stopping].contains(&Stopping::Planned);
    let plan = |definition: &Definition| (definition.stopping, definition.planned_size);
    if next.name != current.name {
        Allowed::Never(
            "an experiment cannot be renamed, because its name decides each client's alternative",
        )
    } else if next.timezone != current.timezone {
        Allowed::Never("the time zone is fixed at creation, because events are stored by its days")
    } else if current.status == Status::Archived && next.status != Status::Archived {
        Allowed::Never(
            "an archived experiment has released its client ids and cannot resume; only a reset reopens it",
        )
    } else if current.status == Status::Archived && reads_other_events(experiment, next) {
        Allowed::Never(
            "an archived experiment has kept only the events that its KPIs read, so a KPI cannot start to read others",
        )
    } else if experiment.origin == Origin::Import && assigns_otherwise(current, next) {
        Allowed::Never(
            "an imported experiment assigns nobody, so it cannot be a draft, or have an audience, a layer, a \
             holdout or a stopped alternative; use `exclude` to leave participants out of its report",
        )
    } else if has_ended && stopped(next) != stopped(current) {
        Allowed::Never(
            "the test has ended, so no alternative can be stopped or resumed; clear the winner or reset it first",
        )
    } else if is_planned && plan(next) != plan(current) {
        Allowed::BeforeTraffic(PLAN_IS_SET)
    } else if experiment.origin == Origin::Import && names(next) == names(current) {
        // Here weights and the unit assign nobody. They only say what split to expect.
        Allowed::Always
    } else if !has_same_split(current, next) {
        Allowed::BeforeTraffic(SPLIT_IS_SET)
    } else if !stopped(current).is_subset(&stopped(next)) {
        Allowed::BeforeTraffic(STOP_IS_FINAL)
    } else if next.unit != current.unit {
        Allowed::BeforeTraffic(UNIT_IS_SET)
    } else if next.layer != current.layer {
        Allowed::BeforeTraffic(LAYER_IS_SET)
    } else if next.status == Status::Draft && current.status != Status::Draft {
        Allowed::BeforeTraffic(
            "an experiment that has clients cannot become a draft; pause it instead",
        )
    } else {
        Allowed::Always
    }
}

fn names(definition: &Definition) -> Vec<&AlternativeName> {
    let alternatives = definition.alternatives.iter();
    alternatives.map(|alternative| &alternative.name).collect()
}

fn stopped(definition: &Definition) -> BTreeSet<Arm> {
    let arms = definition.arms();
    arms.filter(|&arm| definition.is_stopped(arm)).collect()
}

/// Whether the two have the same alternatives with the same weights, stopped or not.
pub fn has_same_split(current: &Definition, next: &Definition) -> bool {
    names(current) == names(next) && current.weights().eq(next.weights())
}

/// Whether they differ in a setting that only tracking reads.
fn assigns_otherwise(current: &Definition, next: &Definition) -> bool {
    next.status == Status::Draft
        || next.audience != current.audience
        || next.layer != current.layer
        || next.holdout != current.holdout
        || stopped(next) != stopped(current)
}

/// Whether a KPI of `next` reads a feed that none of the experiment's KPIs does.
fn reads_other_events(experiment: &Experiment, next: &Definition) -> bool {
    let mut read = Vec::new();
    for name in experiment.names().kpis {
        read.extend(experiment.definition.feeds(&name).iter().cloned());
    }
    let is_new = |name| next.feeds(name).iter().any(|feed| !read.contains(feed));
    next.kpis.keys().any(is_new)
}

/// The fields in which two definitions differ.
pub fn changes(old: &Definition, new: &Definition) -> Vec<Change> {
    let mut changes = Vec::new();
    let json = |definition| serde_json::to_value(definition).unwrap_or_default();
    compare("", &json(old), &json(new), &mut changes);
    changes
}

fn compare(path: &str, old: &Value, new: &Value, changes: &mut Vec<Change>) {
    let fields: BTreeSet<_> = [old, new]
        .into_iter()
        .filter_map(Value::as_object)
        .flat_map(|object| object.keys())
        .collect();
    // A KPI that gets its first setting has not changed the others.
    let stays_unset = old.is_null() && *new == false || *old == false && new.is_null();
    if fields.is_empty() && old != new && !stays_unset {
        changes.push(Change {
            field: path.trim_start_matches('.').into(),
            old: old.clone(),
            new: new.clone(),
        });
    }
    for field in fields {
        compare(
            &format!("{path}.{field}"),
            &old[field],
            &new[field],
            changes,
        );
    }
}
