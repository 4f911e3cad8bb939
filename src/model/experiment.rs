//! An experiment as it is stored: its definition, and what traffic has taught it.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::definition::{Definition, Metric, at_most};
use super::fact::{AttributeId, KpiId};
use super::name::{AttributeName, ExperimentName, KpiName};
use super::time::Timestamp;
use super::token::Token;
use super::{Invalid, limits};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Experiment {
    pub definition: Definition,
    pub observed: Observed,
    /// Set once the planned size is edited after a live experiment's first client.
    #[serde(default)]
    pub launch: Option<Launch>,
    pub origin: Origin,
    pub phase: Phase,
    pub created_at: Timestamp,
    /// Changes with the definition, and never with traffic.
    pub etag: Token,
    /// Changes with any field of this document. A batch decided under another is refused.
    pub revision: Token,
    /// Entries in the experiment's history.
    pub history: u64,
}

/// What the definition said when the first client came.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Launch {
    pub planned_size: Option<u64>,
}

/// Where an experiment's participants come from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    Live,
    Import,
}

/// Any phase but `Ready` is work under a lease, which any node finishes or undoes once it expires.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    Ready,
    /// Being filled by an import, a migration or a restore, and not yet visible.
    Building,
    Resetting,
    Deleting,
}

/// What arrived with the data. Facts name KPIs and attributes by their place in these lists, which
/// only grow until a reset.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Observed {
    /// The last one that a request gave.
    pub traffic_fraction: Option<f64>,
    pub kpis: Vec<ObservedKpi>,
    /// KPIs in the order of their first conversions.
    pub converted: Vec<KpiId>,
    pub attributes: Vec<AttributeName>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ObservedKpi {
    pub name: KpiName,
    /// `Value` once any conversion had one. Unset until the first, since a covariate can name a KPI before it.
    pub metric: Option<Metric>,
}

impl Experiment {
    pub fn new(definition: Definition, origin: Origin, created_at: Timestamp) -> Self {
        Self {
            definition,
            observed: Observed::default(),
            launch: None,
            origin,
            phase: Phase::Ready,
            created_at,
            etag: Token::random(),
            revision: Token::random(),
            history: 0,
        }
    }

    pub fn name(&self) -> &ExperimentName {
        &self.definition.name
    }

    /// The size that the always-valid test is tuned to. Choosing it after seeing data would void the
    /// test's guarantee.
    pub fn tuned_size(&self) -> Option<u64> {
        self.launch.map_or(self.definition.planned_size, |launch| launch.planned_size)
    }

    pub fn is_visible(&self) -> bool {
        matches!(self.phase, Phase::Ready | Phase::Resetting)
    }

    /// The fraction in force: the definition's, else the last request's, else everyone.
    pub fn traffic_fraction(&self) -> f64 {
        self.definition.traffic_fraction.or(self.observed.traffic_fraction).unwrap_or(1.0)
    }
}

impl ObservedKpi {
    /// Whether a conversion of this kind would leave the KPI's metric as it is.
    pub fn covers(&self, metric: Metric) -> bool {
        self.metric == Some(metric) || self.metric == Some(Metric::Value)
    }
}

impl Observed {
    pub fn kpi_id(&self, name: &KpiName) -> Option<KpiId> {
        self.kpis.iter().position(|kpi| kpi.name == *name).map(|index| KpiId(index as u8))
    }

    pub fn kpi_ids(&self) -> impl Iterator<Item = KpiId> + use<> {
        (0..self.kpis.len() as u8).map(KpiId)
    }

    pub fn kpi(&self, id: KpiId) -> &ObservedKpi {
        &self.kpis[id.index()]
    }

    pub fn attribute_id(&self, name: &AttributeName) -> Option<AttributeId> {
        self.attributes.iter().position(|known| known == name).map(|index| AttributeId(index as u8))
    }

    pub fn attribute(&self, id: AttributeId) -> &AttributeName {
        &self.attributes[id.index()]
    }

    /// The KPI's id, which is new if the name is.
    pub fn add_kpi(&mut self, name: &KpiName) -> Result<KpiId, Invalid> {
        if let Some(id) = self.kpi_id(name) {
            return Ok(id);
        }
        at_most(self.kpis.len() + 1, limits::KPIS, "kpi", "KPIs")?;
        self.kpis.push(ObservedKpi { name: name.clone(), metric: None });
        Ok(KpiId(self.kpis.len() as u8 - 1))
    }

    /// Like [`Self::add_kpi`], for a conversion: any one with a value makes the KPI's metric `Value`.
    pub fn add_conversion(&mut self, name: &KpiName, metric: Metric) -> Result<KpiId, Invalid> {
        let id = self.add_kpi(name)?;
        if self.kpi(id).metric.is_none() {
            self.converted.push(id);
        }
        if !self.kpi(id).covers(metric) {
            self.kpis[id.index()].metric = Some(metric);
        }
        Ok(id)
    }

    /// The attribute's id, which is new if the name is.
    pub fn add_attribute(&mut self, name: &AttributeName) -> Result<AttributeId, Invalid> {
        if let Some(id) = self.attribute_id(name) {
            return Ok(id);
        }
        at_most(self.attributes.len() + 1, limits::ATTRIBUTES, &format!("attr.{name}"), "attributes")?;
        self.attributes.push(name.clone());
        Ok(AttributeId(self.attributes.len() as u8 - 1))
    }
}
