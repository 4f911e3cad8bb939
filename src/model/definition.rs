//! What a team decides about an experiment.
//!
//! Nothing reads these structs from JSON. The store and the API each have a form of their own, in
//! `store/stored.rs` and `web/api/definition.rs`. They are written as JSON only to name changes in
//! the history.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::condition::Condition;
use super::fact::Arm;
pub use super::kpi::{Direction, KpiSettings, Metric, Role, validate_margin};
use super::name::{
    AlternativeName, AttributeName, ExperimentName, KpiName, Label, LayerName, ProjectName,
};
pub use super::require;
use super::time::Zone;
use super::{Invalid, layer, limits};

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Definition {
    pub name: ExperimentName,
    /// The alternatives, control first.
    pub alternatives: Vec<Alternative>,
    /// What the experiment is for, in Markdown.
    pub description: String,
    pub project: Option<ProjectName>,
    pub owner: Option<Label>,
    pub tags: Vec<Label>,
    pub status: Status,
    /// The alternative that every client gets, once it is set.
    pub winner: Option<AlternativeName>,
    /// The share of new clients who take part. While it is unset, requests may set it.
    pub traffic_fraction: Option<f64>,
    /// Whether raising the traffic fraction lets in clients who were left out before.
    pub readmit: bool,
    /// The zone whose days the experiment counts in. Fixed at creation.
    pub timezone: Zone,
    pub stopping: Stopping,
    /// Planned participants, all alternatives together.
    pub planned_size: Option<u64>,
    pub kpis: BTreeMap<KpiName, KpiSettings>,
    /// The fields of an OpenFeature context that become attributes.
    pub attributes: Vec<AttributeName>,
    /// Whether OpenFeature's bulk route lists the experiment to public callers.
    pub client_side: bool,
    /// A condition on attributes. Reports leave out the participants who meet it, and an empty one
    /// leaves out nobody.
    pub exclude: Option<Condition>,
    /// What the team took from it, in Markdown.
    pub learned: String,
    /// A condition on a request's attributes, which a new client must meet.
    pub audience: Option<Condition>,
    /// Experiments of one layer never share a client.
    pub layer: Option<LayerName>,
    /// The share of the layer that it admits from. Unset, it is the whole layer.
    pub layer_share: Option<f64>,
    /// An experiment of two alternatives. Clients in its first get control here.
    pub holdout: Option<ExperimentName>,
    /// An attribute, such as `account`, that is randomised and analysed in place of the client.
    pub unit: Option<AttributeName>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Alternative {
    pub name: AlternativeName,
    /// Its share of participants, relative to the others'. Give every alternative one, or none.
    pub weight: Option<f64>,
    /// It takes no new clients, and its participants get control.
    pub stopped: bool,
}

impl Alternative {
    pub fn new(name: AlternativeName, weight: Option<f64>) -> Self {
        Self {
            name,
            weight,
            stopped: false,
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// It serves control, obeys `force`, and records nothing.
    Draft,
    #[default]
    Running,
    Paused,
    Archived,
}

/// When the results may be looked at. `sequential` may be looked at any time. So may `planned`,
/// which also ends at `planned_size` with a final test, and so needs far fewer participants.
/// `fixed` may be looked at once, at the end.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stopping {
    #[default]
    Sequential,
    Planned,
    Fixed,
}

impl Stopping {
    /// The rule of a new experiment that names none.
    pub fn usual(has_planned_size: bool) -> Self {
        if has_planned_size {
            Self::Planned
        } else {
            Self::Sequential
        }
    }
}

impl Definition {
    /// `readmit` in an experiment that the team creates. One that a request creates keeps Sixpack's
    /// way, and readmits nobody. [`Stopping::usual`] is the other default that the team gets.
    pub const USUAL_READMIT: bool = true;

    /// A running experiment with equal weights and no settings.
    pub fn new(name: ExperimentName, alternatives: Vec<AlternativeName>, timezone: Zone) -> Self {
        Self {
            name,
            alternatives: alternatives
                .into_iter()
                .map(|name| Alternative::new(name, None))
                .collect(),
            description: String::new(),
            project: None,
            owner: None,
            tags: Vec::new(),
            status: Status::Running,
            winner: None,
            traffic_fraction: None,
            readmit: false,
            timezone,
            stopping: Stopping::Sequential,
            planned_size: None,
            kpis: BTreeMap::new(),
            attributes: Vec::new(),
            client_side: false,
            exclude: None,
            learned: String::new(),
            audience: None,
            layer: None,
            layer_share: None,
            holdout: None,
            unit: None,
        }
    }

    /// The same settings for another run: no winner, no stopped alternative, and no pause.
    pub fn restarted(&self) -> Self {
        let mut next = self.clone();
        next.winner = None;
        if next.status != Status::Draft {
            next.status = Status::Running;
        }
        for alternative in &mut next.alternatives {
            alternative.stopped = false;
        }
        next
    }

    /// A new draft with the same settings.
    pub fn copied_as(&self, name: ExperimentName) -> Self {
        Self {
            name,
            status: Status::Draft,
            learned: String::new(),
            ..self.restarted()
        }
    }

    pub fn arms(&self) -> impl Iterator<Item = Arm> + use<> {
        (0..self.alternatives.len() as u8).map(Arm)
    }

    pub fn arm(&self, name: &str) -> Option<Arm> {
        self.arms().find(|&arm| &**self.alternative(arm) == name)
    }

    pub fn alternative(&self, arm: Arm) -> &AlternativeName {
        &self.alternatives[arm.index()].name
    }

    pub fn winning_arm(&self) -> Option<Arm> {
        self.arm(self.winner.as_ref()?)
    }

    /// Each alternative's weight, control first; 1 each where none were given.
    pub fn weights(&self) -> impl Iterator<Item = f64> + Clone {
        self.alternatives
            .iter()
            .map(|alternative| alternative.weight.unwrap_or(1.0))
    }

    /// Like [`Self::weights`], with 0 for those that are stopped.
    pub fn open_weights(&self) -> impl Iterator<Item = f64> + Clone {
        let weights = self.weights().zip(&self.alternatives);
        weights.map(|(weight, alternative)| if alternative.stopped { 0.0 } else { weight })
    }

    pub fn is_stopped(&self, arm: Arm) -> bool {
        self.alternatives[arm.index()].stopped
    }

    /// How many of its layer's buckets it admits from.
    pub fn layer_buckets(&self) -> u32 {
        match self.layer {
            Some(_) => layer::buckets_in(self.layer_share.unwrap_or(1.0)),
            None => 0,
        }
    }

    /// Whether the two give the same recommendation on any data, once tracking is confirmed.
    pub fn decides_as(&self, other: &Self) -> bool {
        self.exclude == other.exclude && self.deciding_kpis().eq(other.deciding_kpis())
    }

    /// The settings of the KPIs that may decide, less `tracking_checked`.
    fn deciding_kpis(&self) -> impl Iterator<Item = (&KpiName, KpiSettings)> {
        let has_primary = self
            .kpis
            .values()
            .any(|kpi| kpi.role == Some(Role::Primary));
        self.kpis.iter().filter_map(move |(name, settings)| {
            let settings = KpiSettings {
                tracking_checked: false,
                ..settings.clone()
            };
            let may_decide = match settings.role {
                Some(role) => role != Role::Secondary,
                None => !has_primary && settings != KpiSettings::default(),
            };
            may_decide.then_some((name, settings))
        })
    }

    /// `exclude`, unless it is empty, and so would hold for everyone.
    pub fn exclusion(&self) -> Option<&Condition> {
        self.exclude
            .as_ref()
            .filter(|condition| !condition.0.is_empty())
    }

    /// The attributes that it lists, those that its conditions test, and its unit.
    pub fn declared_attributes(&self) -> BTreeSet<&AttributeName> {
        let conditions = self.exclude.iter().chain(&self.audience);
        let tested = conditions.flat_map(|condition| condition.0.keys());
        let listed = self.attributes.iter().chain(&self.unit);
        listed.chain(tested).collect()
    }

    /// Checks what the types alone cannot.
    pub fn validate(&self) -> Result<(), Invalid> {
        validate_alternatives(
            self.alternatives
                .iter()
                .map(|alternative| &alternative.name),
        )?;
        self.validate_weights()?;
        self.validate_stops()?;
        self.validate_admission()?;
        if let Some(fraction) = self.traffic_fraction {
            validate_fraction(fraction)?;
        }
        require(
            self.winner.is_some() == self.winning_arm().is_some(),
            "winner",
            "must be one of the alternatives",
        )?;
        require(
            self.planned_size != Some(0),
            "planned_size",
            "must be at least 1",
        )?;
        require(
            self.stopping != Stopping::Planned || self.planned_size.is_some(),
            "planned_size",
            "is required for planned stopping",
        )?;
        at_most(
            self.description.len(),
            limits::DESCRIPTION_BYTES,
            "description",
            "bytes",
        )?;
        at_most(
            self.learned.len(),
            limits::DESCRIPTION_BYTES,
            "learned",
            "bytes",
        )?;
        require(
            self.status != Status::Draft || self.winner.is_none(),
            "winner",
            "a draft serves control to everyone; launch it before you choose a winner",
        )?;
        at_most(self.tags.len(), limits::TAGS, "tags", "tags")?;
        at_most(self.kpis.len(), limits::KPIS, "kpis", "KPIs")?;
        at_most(
            self.attributes.len(),
            limits::ATTRIBUTES,
            "attributes",
            "attributes",
        )?;
        if let Some(condition) = &self.exclude {
            condition.validate("exclude")?;
        }
        self.kpis
            .iter()
            .try_for_each(|(name, settings)| settings.validate(name, &format!("kpis.{name}.")))
    }

    fn validate_stops(&self) -> Result<(), Invalid> {
        require(
            !self.is_stopped(Arm::CONTROL),
            "alternatives",
            "control cannot be stopped, because the others are compared with it; choose a winner instead",
        )?;
        let stops_none = self.arms().all(|arm| !self.is_stopped(arm));
        require(
            stops_none || self.open_weights().skip(1).sum::<f64>() > 0.0,
            "alternatives",
            "the last treatment cannot be stopped; pause the experiment, or choose control as the winner",
        )
    }

    fn validate_admission(&self) -> Result<(), Invalid> {
        if let Some(audience) = &self.audience {
            audience.validate("audience")?;
        }
        if let Some(share) = self.layer_share {
            require(self.layer.is_some(), "layer_share", "needs a `layer`")?;
            require(
                layer::buckets_in(share) > 0 && share <= 1.0,
                "layer_share",
                "must be from 0.0001 to 1",
            )?;
        }
        require(
            self.holdout.as_ref() != Some(&self.name),
            "holdout",
            "must be another experiment",
        )?;
        // Every participant's unit must be stored, so it needs a place among the attributes.
        if self.unit.is_some() {
            let declared = self.declared_attributes().len();
            at_most(declared, limits::ATTRIBUTES, "unit", "attributes")?;
        }
        Ok(())
    }

    fn validate_weights(&self) -> Result<(), Invalid> {
        let given = self
            .alternatives
            .iter()
            .filter(|alternative| alternative.weight.is_some())
            .count();
        require(
            given == 0 || given == self.alternatives.len(),
            "weights",
            "give one for every alternative, or none",
        )?;
        let in_range = self
            .weights()
            .all(|weight| (0.0..=limits::MAGNITUDE).contains(&weight));
        require(
            in_range && self.weights().sum::<f64>() > 0.0,
            "weights",
            "must be numbers from 0 to 1e15, and not all 0",
        )
    }
}

pub fn validate_alternatives<'a>(
    names: impl ExactSizeIterator<Item = &'a AlternativeName>,
) -> Result<(), Invalid> {
    let count = names.len();
    require(
        count >= 2,
        "alternatives",
        "an experiment needs at least two",
    )?;
    at_most(count, limits::ALTERNATIVES, "alternatives", "alternatives")?;
    require(
        names.collect::<BTreeSet<_>>().len() == count,
        "alternatives",
        "each name may appear only once",
    )
}

pub fn validate_fraction(fraction: f64) -> Result<f64, Invalid> {
    require(
        fraction > 0.0 && fraction <= 1.0,
        "traffic_fraction",
        "must be above 0 and at most 1",
    )?;
    Ok(fraction)
}

pub fn at_most(count: usize, limit: usize, parameter: &str, unit: &str) -> Result<(), Invalid> {
    if count <= limit {
        return Ok(());
    }
    Err(Invalid::new(
        parameter,
        format!("an experiment may have at most {limit} {unit}"),
    ))
}
