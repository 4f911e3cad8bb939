//! A definition as the API reads and writes it. A field's comment is its description in the OpenAPI document.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::kpi::KpiBody;
use crate::model::condition::Condition;
use crate::model::definition::{Alternative, Definition, Status, Stopping};
use crate::model::name::{
    AlternativeName, AttributeName, ExperimentName, KpiName, Label, LayerName, ProjectName,
};
use crate::model::time::Zone;

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Definition)]
pub struct DefinitionBody {
    name: ExperimentName,
    /// Control first.
    alternatives: Vec<AlternativeBody>,
    /// Markdown.
    #[serde(default)]
    description: String,
    #[serde(default)]
    project: Option<ProjectName>,
    #[serde(default)]
    owner: Option<Label>,
    #[serde(default)]
    tags: Vec<Label>,
    #[serde(default)]
    status: Status,
    /// Once set, every client gets this alternative.
    #[serde(default)]
    winner: Option<AlternativeName>,
    /// The share of new clients who take part. While it is unset, requests may set it.
    #[serde(default)]
    traffic_fraction: Option<f64>,
    /// Whether raising the traffic fraction lets in clients who were left out before.
    #[serde(default)]
    readmit: bool,
    /// The zone whose days the experiment counts in. Fixed at creation.
    #[serde(default)]
    timezone: Zone,
    /// `planned` for a new experiment that has a `planned_size`, and else `sequential`.
    #[serde(default)]
    stopping: Stopping,
    /// Planned participants, all alternatives together.
    #[serde(default)]
    planned_size: Option<u64>,
    #[serde(default)]
    kpis: BTreeMap<KpiName, KpiBody>,
    /// The fields of an OpenFeature context that become attributes.
    #[serde(default)]
    attributes: Vec<AttributeName>,
    /// Whether OpenFeature's bulk route lists the experiment to public callers.
    #[serde(default)]
    client_side: bool,
    /// Reports leave out the participants whose attributes meet it. An empty one leaves out nobody.
    #[serde(default)]
    exclude: Option<Condition>,
    /// What the team took from it, in Markdown.
    #[serde(default)]
    learned: String,
    /// A new client's attributes must meet it. Others get control, and are not counted.
    #[serde(default)]
    audience: Option<Condition>,
    /// Experiments of one layer never share a client.
    #[serde(default)]
    layer: Option<LayerName>,
    /// Its share of the layer, from 0.0001 to 1. Unset, it is the whole layer.
    #[serde(default)]
    layer_share: Option<f64>,
    /// An experiment with two alternatives. Clients in its first get control here, also after a winner.
    #[serde(default)]
    holdout: Option<ExperimentName>,
    /// An attribute, such as `account`, that is randomised and analysed in place of the client.
    #[serde(default)]
    unit: Option<AttributeName>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object with a `name`")]
#[schema(as = Alternative)]
struct AlternativeBody {
    name: AlternativeName,
    /// Its share of participants, relative to the others'. Give every alternative one, or none.
    #[serde(default)]
    weight: Option<f64>,
    /// It takes no new clients, and its participants get control. Its comparison ends there.
    #[serde(default)]
    stopped: bool,
}

impl From<Definition> for DefinitionBody {
    fn from(definition: Definition) -> Self {
        Self {
            name: definition.name,
            alternatives: definition
                .alternatives
                .into_iter()
                .map(Into::into)
                .collect(),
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
            kpis: definition
                .kpis
                .into_iter()
                .map(|(name, settings)| (name, settings.into()))
                .collect(),
            attributes: definition.attributes,
            client_side: definition.client_side,
            exclude: definition.exclude,
            learned: definition.learned,
            audience: definition.audience,
            layer: definition.layer,
            layer_share: definition.layer_share,
            holdout: definition.holdout,
            unit: definition.unit,
        }
    }
}

impl From<DefinitionBody> for Definition {
    fn from(body: DefinitionBody) -> Self {
        Self {
            name: body.name,
            alternatives: body.alternatives.into_iter().map(Into::into).collect(),
            description: body.description,
            project: body.project,
            owner: body.owner,
            tags: body.tags,
            status: body.status,
            winner: body.winner,
            traffic_fraction: body.traffic_fraction,
            readmit: body.readmit,
            timezone: body.timezone,
            stopping: body.stopping,
            planned_size: body.planned_size,
            kpis: body
                .kpis
                .into_iter()
                .map(|(name, settings)| (name, settings.into()))
                .collect(),
            attributes: body.attributes,
            client_side: body.client_side,
            exclude: body.exclude,
            learned: body.learned,
            audience: body.audience,
            layer: body.layer,
            layer_share: body.layer_share,
            holdout: body.holdout,
            unit: body.unit,
        }
    }
}

impl From<Alternative> for AlternativeBody {
    fn from(alternative: Alternative) -> Self {
        Self {
            name: alternative.name,
            weight: alternative.weight,
            stopped: alternative.stopped,
        }
    }
}

impl From<AlternativeBody> for Alternative {
    fn from(body: AlternativeBody) -> Self {
        Self {
            name: body.name,
            weight: body.weight,
            stopped: body.stopped,
        }
    }
}
