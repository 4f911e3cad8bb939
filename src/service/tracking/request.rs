//! What a caller can ask of tracking, and what they get back.

use super::decide::permit;
use crate::metrics::METRICS;
use crate::model::definition::Metric;
use crate::model::event::EventTime;
use crate::model::name::{
    AlternativeName, AttributeName, AttributeValue, ClientId, EventId, ExperimentName, KpiName,
};
use crate::model::person::Login;
use crate::model::time::{Timestamp, WrittenTime, Zone};
use crate::model::{Invalid, limits};
use crate::service::error::Error;
use crate::store::{Step, StepAction, StoreError};

#[derive(Debug, Clone)]
pub struct Request {
    pub experiment: ExperimentName,
    pub client: ClientId,
    /// The id that the client had before they logged in, if that is another.
    pub anonymous: Option<ClientId>,
    /// The caller has the tracking token, or is on the trusted network. Any other is public.
    pub trusted: bool,
    pub intent: Intent,
}

#[derive(Debug, Clone)]
pub enum Intent {
    Participate(Arrival),
    Convert(Goal),
}

#[derive(Debug, Clone, Default)]
pub struct Arrival {
    /// Needed to create the experiment, and checked against it afterwards.
    pub alternatives: Vec<AlternativeName>,
    /// Used only at creation.
    pub weights: Vec<f64>,
    /// A bot or an ignored address.
    pub ignored: bool,
    pub force: Option<AlternativeName>,
    pub record_force: bool,
    pub prefetch: bool,
    pub traffic_fraction: Option<f64>,
    pub time: Option<WrittenTime>,
    /// How long the call has waited to be sent.
    pub age_seconds: u32,
    pub attributes: Vec<(AttributeName, AttributeValue)>,
    pub covariates: Vec<(KpiName, f64)>,
}

#[derive(Debug, Clone)]
pub struct Goal {
    pub kpi: KpiName,
    pub value: Option<f64>,
    pub event: Option<EventId>,
    pub time: Option<WrittenTime>,
    /// How long the call has waited to be sent.
    pub age_seconds: u32,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Answer {
    pub alternative: AlternativeName,
    /// The client is counted in this alternative.
    pub participating: bool,
    /// The conversion's event id had come before.
    pub repeated: bool,
}

impl Answer {
    /// An alternative to show, in which the client is not counted.
    pub fn uncounted(alternative: &AlternativeName) -> Self {
        Self {
            alternative: alternative.clone(),
            participating: false,
            repeated: false,
        }
    }
}

impl Request {
    /// The client's id, and then the anonymous one.
    pub fn ids(&self) -> impl Iterator<Item = &ClientId> {
        std::iter::once(&self.client).chain(&self.anonymous)
    }

    /// The link that it makes, and when. A request that only looks, or that may not be made, has none.
    pub(super) fn login(&self, zone: &Zone) -> Option<(Login, EventTime)> {
        let login = Login {
            anonymous: self.anonymous.clone()?,
            user: self.client.clone(),
        };
        permit(&self.intent, self.trusted).ok()?;
        let (time, age) = match &self.intent {
            Intent::Participate(arrival) if arrival.only_looks() => return None,
            Intent::Participate(arrival) => (arrival.time, arrival.age_seconds),
            Intent::Convert(goal) => (goal.time, goal.age_seconds),
        };
        let time = match time {
            Some(written) => EventTime::written(written, zone).ok()?,
            None => EventTime::aged(Timestamp::now(), age),
        };
        Some((login, time))
    }

    pub(super) fn step(&self, action: StepAction, record: Vec<u8>) -> Step {
        Step {
            client: self.client.clone(),
            anonymous: self.anonymous.clone(),
            action,
            record,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error("no experiment has this name")]
    UnknownExperiment,
    #[error("a new experiment needs at least two alternatives")]
    TooFewAlternatives,
    #[error("the experiment has the alternatives {0}")]
    OtherAlternatives(String),
    #[error("the experiment is archived")]
    Archived,
    #[error("the experiment was created by an import, and takes its data from deliveries")]
    Imported,
    #[error("the client is not a participant")]
    NotParticipating,
    /// Names the parameter.
    #[error("this needs the tracking token, or a direct call from a --trusted-network")]
    Untrusted(&'static str),
    #[error(
        "public callers have created {} experiments that the team has not touched; edit or delete some, or \
         create this one in the dashboard",
        limits::PUBLIC_EXPERIMENTS
    )]
    TooManyUnclaimed,
    /// Nothing was recorded, and trying again will not help.
    #[error("the experiment's stored data is damaged")]
    Damaged,
    /// The event may have been recorded all the same.
    #[error("{0}")]
    Unavailable(String),
}

impl Arrival {
    /// Whether it is a bot's, a prefetch or a preview, of which nothing is recorded.
    pub fn only_looks(&self) -> bool {
        self.ignored || self.prefetch || (self.force.is_some() && !self.record_force)
    }
}

impl Goal {
    pub fn metric(&self) -> Metric {
        if self.value.is_some() {
            Metric::Value
        } else {
            Metric::Rate
        }
    }
}

impl Refusal {
    pub fn late() -> Self {
        Self::Unavailable("the store did not answer in time".into())
    }

    /// Its label among the metrics of dropped events.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Invalid(_)
            | Self::TooFewAlternatives
            | Self::OtherAlternatives(_)
            | Self::Imported => "invalid",
            Self::UnknownExperiment => "unknown_experiment",
            Self::Archived => "archived",
            Self::NotParticipating => "not_participating",
            Self::Untrusted(_) | Self::TooManyUnclaimed => "untrusted",
            Self::Unavailable(_) | Self::Damaged => "unavailable",
        }
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        match error {
            Error::Invalid(invalid) => Self::Invalid(invalid),
            Error::UnknownExperiment(_) => Self::UnknownExperiment,
            Error::Refused(reason) => Invalid::new("experiment", reason).into(),
            Error::Store(error) => error.into(),
            other => Self::Unavailable(other.to_string()),
        }
    }
}

/// The tracking port is public, so the cause goes to the log alone.
impl From<StoreError> for Refusal {
    fn from(error: StoreError) -> Self {
        METRICS.store_failed("track", &error);
        if matches!(error, StoreError::Damaged { .. }) {
            Self::Damaged
        } else {
            Self::Unavailable("the store is unavailable".into())
        }
    }
}
