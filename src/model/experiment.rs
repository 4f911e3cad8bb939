//! An experiment as it is stored: its definition, and what traffic has taught it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::definition::{Definition, Metric, at_most};
use super::fact::{AttributeId, KpiId};
use super::name::{AttributeName, ExperimentName, KpiName};
use super::removal::Names;
use super::slots::Slots;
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

/// What belongs to the data, and goes with a reset. Facts name KPIs and attributes by their places here.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Observed {
    /// The last one that a request gave.
    pub traffic_fraction: Option<f64>,
    #[serde(default)]
    pub fraction_changes: Option<FractionChanges>,
    pub kpis: Slots<ObservedKpi>,
    /// KPIs in the order of their first conversions.
    pub converted: Vec<KpiId>,
    pub attributes: Slots<AttributeName>,
    /// The names in `kpis` that public callers added.
    #[serde(default)]
    pub public_kpis: BTreeSet<KpiName>,
    /// The names in `attributes` that public callers added.
    #[serde(default)]
    pub public_attributes: BTreeSet<AttributeName>,
    /// The internal ids of the clients whom the team has left out of reports, one by one.
    #[serde(default)]
    pub excluded_clients: BTreeSet<u32>,
    /// Names whose data is being removed. Nothing more is recorded under them.
    #[serde(default)]
    pub removing: Names,
    /// How many removals were completed. After each, a place may stand for another name.
    #[serde(default)]
    pub removals: u64,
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
        self.kpis.placed().find(|(_, kpi)| kpi.name == *name).map(|(place, _)| KpiId(place))
    }

    pub fn kpi_ids(&self) -> impl Iterator<Item = KpiId> {
        self.kpis.placed().map(|(place, _)| KpiId(place))
    }

    pub fn kpi(&self, id: KpiId) -> &ObservedKpi {
        self.kpis.get(id.0).expect("a KPI's id is checked where it is read")
    }

    pub fn attribute_id(&self, name: &AttributeName) -> Option<AttributeId> {
        self.attributes.placed().find(|(_, known)| *known == name).map(|(place, _)| AttributeId(place))
    }

    pub fn attribute_ids(&self) -> impl Iterator<Item = AttributeId> {
        self.attributes.placed().map(|(place, _)| AttributeId(place))
    }

    pub fn attribute(&self, id: AttributeId) -> &AttributeName {
        self.attributes.get(id.0).expect("an attribute's id is checked where it is read")
    }

    /// The KPI's id, which is new if the name is.
    pub fn add_kpi(&mut self, name: &KpiName) -> Result<KpiId, Invalid> {
        if let Some(id) = self.kpi_id(name) {
            return Ok(id);
        }
        at_most(self.kpis.iter().count() + 1, limits::KPIS, "kpi", "KPIs")?;
        Ok(KpiId(self.kpis.add(ObservedKpi { name: name.clone(), metric: None })))
    }

    /// Like [`Self::add_kpi`], for a conversion: any one with a value makes the KPI's metric `Value`.
    pub fn add_conversion(&mut self, name: &KpiName, metric: Metric) -> Result<KpiId, Invalid> {
        let id = self.add_kpi(name)?;
        if self.kpi(id).metric.is_none() {
            self.converted.push(id);
        }
        if !self.kpi(id).covers(metric) {
            self.set_metric(id, metric);
        }
        Ok(id)
    }

    pub fn set_metric(&mut self, id: KpiId, metric: Metric) {
        if let Some(kpi) = self.kpis.get_mut(id.0) {
            kpi.metric = Some(metric);
        }
    }

    /// The attribute's id, which is new if the name is.
    pub fn add_attribute(&mut self, name: &AttributeName) -> Result<AttributeId, Invalid> {
        if let Some(id) = self.attribute_id(name) {
            return Ok(id);
        }
        at_most(
            self.attributes.iter().count() + 1,
            limits::ATTRIBUTES,
            &format!("attr.{name}"),
            "attributes",
        )?;
        Ok(AttributeId(self.attributes.add(name.clone())))
    }
}
