//! An experiment as it is stored: its definition, and what traffic has taught it.

use std::collections::BTreeSet;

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
    #[serde(default)]
    pub decision: Decision,
    pub origin: Origin,
    #[serde(default)]
    pub created_by_public: bool,
    pub phase: Phase,
    pub created_at: Timestamp,
    /// Changes with the definition, and never with traffic.
    pub etag: Token,
    /// Changes with any field of this document. A batch decided under another is refused.
    pub revision: Token,
    /// Entries in the experiment's history.
    pub history: u64,
    /// Stored in format 2 or later. A document of format 1 waits for the upgrade.
    #[serde(default)]
    pub upgraded: bool,
}

/// What choosing a winner has done to the analysis. From then on everyone sees the winner, so what they
/// do says nothing of their own alternative.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Decision {
    /// The last second of the analysis, while there is a winner.
    pub at: Option<Timestamp>,
    /// A winner was cleared, so the analysis includes a time when everyone saw the same alternative.
    pub reopened: bool,
}

impl Decision {
    /// Follows an edit after which there is a winner, or none. Changing the winner moves nothing.
    pub fn follow(&mut self, has_winner: bool, now: Timestamp) {
        if has_winner {
            self.at.get_or_insert(now);
        } else if self.at.take().is_some() {
            self.reopened = true;
        }
    }

    /// The time to give an event that arrives `now`. It is after the decision even within the same
    /// second, or on a node whose clock is behind.
    pub fn stamp(self, now: Timestamp) -> Timestamp {
        self.at.map_or(now, |at| now.max(Timestamp::from_epoch(at.epoch() + 1)))
    }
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
    #[serde(default)]
    pub fraction_changes: Option<FractionChanges>,
    pub kpis: Vec<ObservedKpi>,
    /// KPIs in the order of their first conversions.
    pub converted: Vec<KpiId>,
    pub attributes: Vec<AttributeName>,
    /// The names in `kpis` that public callers added.
    #[serde(default)]
    pub public_kpis: BTreeSet<KpiName>,
    /// The names in `attributes` that public callers added.
    #[serde(default)]
    pub public_attributes: BTreeSet<AttributeName>,
}

/// How often requests have changed the traffic fraction in the minute that began at `since`.
///
/// Each change rewrites the document and voids the batches in flight, so callers who disagree about the
/// fraction must not change it with every request.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct FractionChanges {
    since: Timestamp,
    count: u32,
}

impl FractionChanges {
    const MOST_A_MINUTE: u32 = 10;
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
            decision: Decision { at: definition.winner.as_ref().map(|_| created_at), reopened: false },
            definition,
            observed: Observed::default(),
            launch: None,
            origin,
            created_by_public: false,
            phase: Phase::Ready,
            created_at,
            etag: Token::random(),
            revision: Token::random(),
            history: 0,
            upgraded: true,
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

    /// A public caller created it, and its history holds no edit, reset or delivery.
    pub fn is_unclaimed(&self) -> bool {
        self.created_by_public && self.history <= 1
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
    /// Whether a request's traffic fraction differs from the stored one, and may replace it now.
    pub fn takes_fraction(&self, fraction: f64, now: Timestamp) -> bool {
        fraction != self.traffic_fraction.unwrap_or(1.0)
            && self.recent_fraction_changes(now).count < FractionChanges::MOST_A_MINUTE
    }

    pub fn change_fraction(&mut self, fraction: f64, now: Timestamp) {
        let mut changes = self.recent_fraction_changes(now);
        changes.count += 1;
        self.fraction_changes = Some(changes);
        self.traffic_fraction = Some(fraction);
    }

    fn recent_fraction_changes(&self, now: Timestamp) -> FractionChanges {
        // Another node's clock may be ahead of this one.
        let recent = self.fraction_changes.filter(|changes| now.epoch().abs_diff(changes.since.epoch()) < 60);
        recent.unwrap_or(FractionChanges { since: now, count: 0 })
    }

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
