//! An experiment's document as stores and backups hold it. keyspace.md describes it.
//!
//! A field that a format lacks has a default here, and one that this release does not know is kept.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Not;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::stored_kpi::StoredKpi;
use super::{Key, Result, from_json};
use crate::model::condition::Condition;
use crate::model::definition::{Alternative, Definition, Status, Stopping};
use crate::model::experiment::{Decision, Experiment, Launch, Observed, Origin, Phase};
use crate::model::id::{ETag, Revision, Salt};
use crate::model::layer::Ranges;
use crate::model::name::{
    AlternativeName, AttributeName, ExperimentName, KpiName, Label, LayerName, ProjectName,
};
use crate::model::stop::Stop;
use crate::model::time::{Timestamp, Zone};
use crate::model::unknown::{UnknownFields, UnknownSettings};

/// Reads an experiment's document.
pub fn decode(name: &ExperimentName, document: &[u8]) -> Result<Experiment> {
    from_json(name, &Key::experiment(), document)
}

impl Serialize for Experiment {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        StoredExperiment::from(self.clone()).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Experiment {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        StoredExperiment::deserialize(deserializer).map(Self::from)
    }
}

#[derive(Serialize, Deserialize)]
struct StoredExperiment {
    definition: StoredDefinition,
    observed: Observed,
    launch: Option<Launch>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    rules_edited_at: Option<Timestamp>,
    #[serde(default)]
    decision: Decision,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    stops: Vec<Stop>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    salt: Option<Salt>,
    #[serde(default, skip_serializing_if = "Ranges::is_empty")]
    layer_ranges: Ranges,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    started_at: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Not::not")]
    repeats_draw: bool,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    named_by: BTreeSet<ExperimentName>,
    origin: Origin,
    #[serde(default)]
    created_by_public: bool,
    phase: Phase,
    created_at: Timestamp,
    etag: ETag,
    revision: Revision,
    history: u64,
    #[serde(default)]
    upgraded: bool,
    #[serde(flatten)]
    unknown: UnknownFields,
}

#[derive(Serialize, Deserialize)]
struct StoredDefinition {
    name: ExperimentName,
    alternatives: Vec<StoredAlternative>,
    #[serde(default)]
    description: String,
    project: Option<ProjectName>,
    owner: Option<Label>,
    #[serde(default)]
    tags: Vec<Label>,
    #[serde(default)]
    status: Status,
    winner: Option<AlternativeName>,
    traffic_fraction: Option<f64>,
    #[serde(default)]
    readmit: bool,
    #[serde(default)]
    timezone: Zone,
    #[serde(default)]
    stopping: Stopping,
    planned_size: Option<u64>,
    #[serde(default)]
    kpis: BTreeMap<KpiName, StoredKpi>,
    #[serde(default)]
    attributes: Vec<AttributeName>,
    #[serde(default)]
    client_side: bool,
    exclude: Option<Condition>,
    #[serde(default)]
    learned: String,
    audience: Option<Condition>,
    layer: Option<LayerName>,
    layer_share: Option<f64>,
    holdout: Option<ExperimentName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    unit: Option<AttributeName>,
    #[serde(flatten)]
    unknown: UnknownFields,
}

#[derive(Serialize, Deserialize)]
struct StoredAlternative {
    name: AlternativeName,
    weight: Option<f64>,
    #[serde(default)]
    stopped: bool,
    #[serde(flatten)]
    unknown: UnknownFields,
}

impl From<Experiment> for StoredExperiment {
    fn from(mut experiment: Experiment) -> Self {
        Self {
            definition: StoredDefinition::new(experiment.definition, &mut experiment.unknown),
            observed: experiment.observed,
            launch: experiment.launch,
            rules_edited_at: experiment.rules_edited_at,
            decision: experiment.decision,
            stops: experiment.stops,
            salt: experiment.salt,
            layer_ranges: experiment.layer_ranges,
            started_at: experiment.started_at,
            repeats_draw: experiment.repeats_draw,
            named_by: experiment.named_by,
            origin: experiment.origin,
            created_by_public: experiment.created_by_public,
            phase: experiment.phase,
            created_at: experiment.created_at,
            etag: experiment.etag,
            revision: experiment.revision,
            history: experiment.history,
            upgraded: experiment.upgraded,
            unknown: experiment.unknown.experiment,
        }
    }
}

impl From<StoredExperiment> for Experiment {
    fn from(stored: StoredExperiment) -> Self {
        let mut unknown = UnknownSettings {
            experiment: stored.unknown,
            ..UnknownSettings::default()
        };
        Self {
            definition: stored.definition.into_definition(&mut unknown),
            observed: stored.observed,
            launch: stored.launch,
            rules_edited_at: stored.rules_edited_at,
            decision: stored.decision,
            stops: stored.stops,
            salt: stored.salt,
            layer_ranges: stored.layer_ranges,
            started_at: stored.started_at,
            repeats_draw: stored.repeats_draw,
            named_by: stored.named_by,
            origin: stored.origin,
            created_by_public: stored.created_by_public,
            phase: stored.phase,
            created_at: stored.created_at,
            etag: stored.etag,
            revision: stored.revision,
            history: stored.history,
            upgraded: stored.upgraded,
            unknown,
        }
    }
}

impl StoredDefinition {
    /// Takes from `unknown` the fields of the definition, and of the alternatives and KPIs that it
    /// still has.
    fn new(definition: Definition, unknown: &mut UnknownSettings) -> Self {
        let mut alternatives = Vec::new();
        for Alternative {
            name,
            weight,
            stopped,
        } in definition.alternatives
        {
            let unknown = unknown.alternatives.remove(&name).unwrap_or_default();
            alternatives.push(StoredAlternative {
                name,
                weight,
                stopped,
                unknown,
            });
        }
        let mut kpis = BTreeMap::new();
        for (name, settings) in definition.kpis {
            let unknown = unknown.kpis.remove(&name).unwrap_or_default();
            kpis.insert(name, StoredKpi::new(settings, unknown));
        }
        Self {
            name: definition.name,
            alternatives,
            description: definition.description,
            project: definition.project,
            owner: definition.owner,
            tags: definition.tags,
            status: definition.status,
            winner: definition.winner,
            traffic_fraction: definition.traffic_fraction,
            readmit: definition.readmit,
            timezone: definition.timezone,
            stopping: definition.stopping,
            planned_size: definition.planned_size,
            kpis,
            attributes: definition.attributes,
            client_side: definition.client_side,
            exclude: definition.exclude,
            learned: definition.learned,
            audience: definition.audience,
            layer: definition.layer,
            layer_share: definition.layer_share,
            holdout: definition.holdout,
            unit: definition.unit,
            unknown: std::mem::take(&mut unknown.definition),
        }
    }

    /// Leaves the fields that this release does not know in `unknown`.
    fn into_definition(self, unknown: &mut UnknownSettings) -> Definition {
        unknown.definition = self.unknown;
        let mut alternatives = Vec::new();
        for stored in self.alternatives {
            if !stored.unknown.is_empty() {
                unknown
                    .alternatives
                    .insert(stored.name.clone(), stored.unknown);
            }
            alternatives.push(Alternative {
                name: stored.name,
                weight: stored.weight,
                stopped: stored.stopped,
            });
        }
        let mut kpis = BTreeMap::new();
        for (name, stored) in self.kpis {
            let (settings, fields) = stored.into_parts();
            kpis.insert(name.clone(), settings);
            if !fields.is_empty() {
                unknown.kpis.insert(name, fields);
            }
        }
        Definition {
            name: self.name,
            alternatives,
            description: self.description,
            project: self.project,
            owner: self.owner,
            tags: self.tags,
            status: self.status,
            winner: self.winner,
            traffic_fraction: self.traffic_fraction,
            readmit: self.readmit,
            timezone: self.timezone,
            stopping: self.stopping,
            planned_size: self.planned_size,
            kpis,
            attributes: self.attributes,
            client_side: self.client_side,
            exclude: self.exclude,
            learned: self.learned,
            audience: self.audience,
            layer: self.layer,
            layer_share: self.layer_share,
            holdout: self.holdout,
            unit: self.unit,
        }
    }
}
