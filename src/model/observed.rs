//! What traffic has taught an experiment: the names of its KPIs and attributes, and its traffic
//! fraction.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::definition::{Metric, at_most};
use super::fact::{AttributeId, KpiId};
use super::name::{AttributeName, KpiName, Label};
use super::removal::Names;
use super::slots::Slots;
use super::time::Timestamp;
use super::unknown::UnknownFields;
use super::{Invalid, limits};

/// What belongs to the data, and goes with a reset. Facts name KPIs and attributes by their places
/// here.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Observed {
    /// The last fraction that a request gave.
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
    /// Who asked for that, for the history.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub removing_by: Option<Label>,
    /// How many removals were completed. After each, a place may stand for another name.
    #[serde(default)]
    pub removals: u64,
    /// How many client ids were erased. After each, what was worked out from the ids is out of date.
    #[serde(default)]
    pub erasures: u64,
    /// When each KPI that had conversions for `_all` experiments was removed. Those until then went with it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub removed_kpis: BTreeMap<KpiName, Timestamp>,
    /// The experiment is archived, but keeps its client ids until it has copied its share of the event log.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub archiving: bool,
    /// When it last took clients again, after a pause or a winner.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resumed_at: Option<Timestamp>,
    /// When it was archived, unless that was in format 1 or in Sixpack.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub archived_at: Option<Timestamp>,
    /// From an erased participant, who no longer has their unit's name, to another member of that unit.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unit_mates: Vec<(u32, u32)>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

/// How often requests have changed the traffic fraction in the minute that began at `since`.
///
/// Each change rewrites the document and voids the batches in flight, so callers who disagree about
/// the fraction must not change it with every request.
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
    /// What its conversions make it: `Value` once any had one. It is unset until the first, since
    /// a covariate can name a KPI before it.
    pub metric: Option<Metric>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

impl ObservedKpi {
    /// Whether a conversion of this kind would leave the KPI's metric as it is.
    pub fn covers(&self, metric: Metric) -> bool {
        self.metric == Some(metric) || self.metric == Some(Metric::Value)
    }
}

impl Observed {
    /// Keeps a participant who is being erased, and those who were kept with them, in `mate`'s unit.
    pub fn keep_with(&mut self, id: u32, mate: u32) {
        self.unit_mates.retain(|&(own, _)| own != id);
        for (_, earlier) in self.unit_mates.iter_mut().filter(|(_, own)| *own == id) {
            *earlier = mate;
        }
        self.unit_mates.push((id, mate));
    }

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
        let recent = self
            .fraction_changes
            .filter(|changes| now.epoch().abs_diff(changes.since.epoch()) < 60);
        recent.unwrap_or(FractionChanges {
            since: now,
            count: 0,
        })
    }

    pub fn kpi_id(&self, name: &KpiName) -> Option<KpiId> {
        self.kpis
            .placed()
            .find(|(_, kpi)| kpi.name == *name)
            .map(|(place, _)| KpiId(place))
    }

    pub fn kpi_ids(&self) -> impl Iterator<Item = KpiId> {
        self.kpis.placed().map(|(place, _)| KpiId(place))
    }

    pub fn kpi(&self, id: KpiId) -> &ObservedKpi {
        self.kpis
            .get(id.0)
            .expect("a KPI's id is checked where it is read")
    }

    pub fn attribute_id(&self, name: &AttributeName) -> Option<AttributeId> {
        self.attributes
            .placed()
            .find(|(_, known)| *known == name)
            .map(|(place, _)| AttributeId(place))
    }

    pub fn attribute_ids(&self) -> impl Iterator<Item = AttributeId> {
        self.attributes
            .placed()
            .map(|(place, _)| AttributeId(place))
    }

    pub fn attribute(&self, id: AttributeId) -> &AttributeName {
        self.attributes
            .get(id.0)
            .expect("an attribute's id is checked where it is read")
    }

    /// The KPI's id, which is new if the name is.
    pub fn add_kpi(&mut self, name: &KpiName) -> Result<KpiId, Invalid> {
        if let Some(id) = self.kpi_id(name) {
            return Ok(id);
        }
        at_most(self.kpis.iter().count() + 1, limits::KPIS, "kpi", "KPIs")?;
        Ok(KpiId(self.kpis.add(ObservedKpi {
            name: name.clone(),
            metric: None,
            unknown: UnknownFields::new(),
        })))
    }

    /// Like [`Self::add_kpi`], for a conversion: any one with a value makes the KPI's metric
    /// `Value`.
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
