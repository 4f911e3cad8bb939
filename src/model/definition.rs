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
use super::name::{AlternativeName, AttributeName, ExperimentName, KpiName, Label, ProjectName};
pub use super::require;
use super::time::Zone;
use super::{Invalid, limits};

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
    /// An attribute, such as `account`, that is randomised and analysed in place of the client.
    pub unit: Option<AttributeName>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Alternative {
    pub name: AlternativeName,
    /// Its share of participants, relative to the others'. Give every alternative one, or none.
    pub weight: Option<f64>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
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
                .map(|name| Alternative { name, weight: None })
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
            unit: None,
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

    /// The attributes that it lists, and those that `exclude` tests.
    pub fn declared_attributes(&self) -> BTreeSet<&AttributeName> {
        let tested = self.exclude.iter().flat_map(|condition| condition.0.keys());
        self.attributes.iter().chain(tested).collect()
    }

    /// Checks what the types alone cannot.
    pub fn validate(&self) -> Result<(), Invalid> {
        validate_alternatives(
            self.alternatives
                .iter()
                .map(|alternative| &alternative.name),
        )?;
        self.validate_weights()?;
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
