//! What an import found in its file.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::definition::Metric;
use crate::model::name::{AttributeName, KpiName};

/// A file's rows as they counted when it was imported, beside the chunks then active.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Summary {
    /// The files' names, if the upload gave any.
    pub file: Option<String>,
    /// How many rows the file has, without its header and blank rows.
    pub rows: u64,
    /// A row of the file may add to several collections.
    pub collections: Vec<CollectionSummary>,
    /// What was read without fault, but may not be what the file's author meant.
    pub notes: Vec<String>,
    /// The KPIs on which the file has conversions.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub kpis: Vec<DeliveredKpi>,
    /// Absent if the file names no alternatives, and in storage format 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub participants: Option<DeliveredParticipants>,
}

/// How a file gives its participants, which decides whether it fits beside other chunks.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct DeliveredParticipants {
    /// A table has alternatives and no KPI, or an event was named as the exposure.
    pub plain_exposures: bool,
    /// Only tables of conversions name alternatives. One that lists participants with their results is neither.
    pub labels_only: bool,
    pub attributes: Vec<AttributeName>,
    /// The KPIs whose earlier values it has.
    pub covariates: Vec<KpiName>,
    /// A client id may have a plainer spelling, as `00123` and `Ada@example.com` have.
    pub unusual_ids: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct DeliveredKpi {
    pub name: KpiName,
    /// What this file alone makes it.
    pub metric: Metric,
    /// It is a column of ones and zeros, whose ones are stored without a value.
    pub ones_as_rate: bool,
    /// Its zeros are conversions, as under `empty=missing`.
    #[serde(default)]
    pub counts_zeros: bool,
    /// It has zeros that are no conversions.
    #[serde(default)]
    pub skips_zeros: bool,
    /// The sign or code on its amounts, if they have one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub currency: Option<String>,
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
        self.not_a_participant
            + self.before_exposure
            + self.in_two_alternatives
            + self.repeated_event_id
    }

    /// `3 not a participant, 1 before exposure`, or `None` if every row counts.
    pub fn in_words(&self) -> Option<String> {
        let reasons = [
            (self.not_a_participant, "not a participant"),
            (self.before_exposure, "before exposure"),
            (self.in_two_alternatives, "in two alternatives"),
            (self.repeated_event_id, "repeated event id"),
        ];
        let mut phrases = Vec::new();
        for (count, reason) in reasons {
            if count > 0 {
                phrases.push(format!("{count} {reason}"));
            }
        }
        (!phrases.is_empty()).then(|| phrases.join(", "))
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
