//! One thing to do next. Every rule of the recommendation is in this directory, and every page, list and
//! export only shows the result.

mod reasoning;
mod rules;
mod treatment;

use serde::Serialize;
use utoipa::ToSchema;

pub use self::reasoning::*;
pub(super) use self::rules::recommend;
pub(super) use self::treatment::{Evidence, Treatment};
use super::as_text;
use crate::model::name::{AlternativeName, KpiName};

/// What to do next, judged on the primary KPIs and the guardrails.
#[derive(Debug, Clone, PartialEq, Serialize, ToSchema)]
pub struct Recommendation {
    pub action: Action,
    /// The one to ship, or the control to keep.
    pub alternative: Option<AlternativeName>,
    /// The action and its grounds, in plain words.
    #[serde(rename = "message", serialize_with = "as_text")]
    #[schema(value_type = String)]
    pub reasoning: Reasoning,
    /// With `keep_running`, about how many more it takes, all alternatives together.
    pub more_participants: Option<u64>,
    /// How long those take at the last week's traffic, with the time that a plan waits for conversions.
    pub more_days: Option<u64>,
    /// The team's choice, once it is made. The action is then what the results said at that moment.
    pub winner: Option<AlternativeName>,
    #[serde(skip)]
    pub next_step: Option<NextStep>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Ship,
    KeepControl,
    KeepRunning,
    FixSetup,
}

/// What a team can do in Splitmap to follow a recommendation.
#[derive(Debug, Clone, PartialEq)]
pub enum NextStep {
    MakeWinner(AlternativeName),
    ChoosePrimary,
    /// That one KPI's odd counts are real, or those of every KPI that decides.
    ConfirmTracking(Option<KpiName>),
    EditKpi,
    SetWeights,
}

impl Recommendation {
    pub fn message(&self) -> String {
        self.reasoning.to_string()
    }
}
