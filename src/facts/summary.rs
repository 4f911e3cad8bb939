//! What an import found in its file.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::analysis::ledger::LeftOut;
use crate::model::definition::Metric;
use crate::model::name::KpiName;

/// A file's rows as they counted when it was imported, beside the chunks then active.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Summary {
    /// The file's name, if the upload gave one.
    pub file: Option<String>,
    /// Of the file, without its header and blank rows.
    pub rows: u64,
    /// A row of the file may add to several collections.
    pub collections: Vec<CollectionSummary>,
    /// What was read without fault, but may not be what the file's author meant.
    pub notes: Vec<String>,
    /// The KPIs on which the file has conversions.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub kpis: Vec<DeliveredKpi>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct DeliveredKpi {
    pub name: KpiName,
    /// What this file alone makes it.
    pub metric: Metric,
    /// It is a column of ones and zeros, whose ones are stored without a value.
    pub ones_as_rate: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct CollectionSummary {
    /// Null for the participations.
    pub kpi: Option<KpiName>,
    pub used: u64,
    pub left_out: LeftOutRows,
    /// Conversions from tracking or other chunks that rows with the same event id stand in for.
    pub supersedes: u64,
}

/// Rows that do not count, by reason.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct LeftOutRows {
    pub not_a_participant: u64,
    pub before_exposure: u64,
    pub in_two_alternatives: u64,
    pub repeated_event_id: u64,
}

impl LeftOutRows {
    pub fn total(&self) -> u64 {
        self.not_a_participant + self.before_exposure + self.in_two_alternatives + self.repeated_event_id
    }

    /// `3 not a participant, 1 before exposure`, or `None` if every row counts.
    pub fn in_words(&self) -> Option<String> {
        let reasons = [
            (self.not_a_participant, "not a participant"),
            (self.before_exposure, "before exposure"),
            (self.in_two_alternatives, "in two alternatives"),
            (self.repeated_event_id, "repeated event id"),
        ];
        let counted = reasons.into_iter().filter(|&(count, _)| count > 0);
        counted
            .map(|(count, reason)| format!("{count} {reason}"))
            .reduce(|all, next| format!("{all}, {next}"))
    }
}

impl From<LeftOut> for LeftOutRows {
    fn from(left_out: LeftOut) -> Self {
        let LeftOut { not_a_participant, in_two_alternatives, repeated_event_id, before_exposure } = left_out;
        Self { not_a_participant, before_exposure, in_two_alternatives, repeated_event_id }
    }
}

impl AddAssign for LeftOutRows {
    fn add_assign(&mut self, other: Self) {
        self.not_a_participant += other.not_a_participant;
        self.before_exposure += other.before_exposure;
        self.in_two_alternatives += other.in_two_alternatives;
        self.repeated_event_id += other.repeated_event_id;
    }
}
