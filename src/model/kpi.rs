//! What a team decides about one KPI of an experiment.

use serde::{Deserialize, Serialize};

use super::condition::Condition;
use super::name::KpiName;
use super::{Invalid, limits, require};

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct KpiSettings {
    /// The KPI's part in the decision. Unset, it is secondary, unless it is the only KPI.
    pub role: Option<Role>,
    pub direction: Direction,
    /// The event that it reads. Unset, that of the KPI's own name.
    pub event: Option<KpiName>,
    /// A condition on the properties of that event.
    #[serde(rename = "where")]
    pub filter: Option<Condition>,
    /// What is compared. Unset, it is `value` if any of the KPI's conversions has one.
    pub metric: Option<Metric>,
    /// The event that a ratio is divided by.
    pub per: Option<KpiName>,
    /// Which quantile of the events' values is compared, such as 0.95.
    pub quantile: Option<f64>,
    /// An event, such as a refund, whose values are taken off the total.
    pub minus: Option<KpiName>,
    /// Caps each participant's total at this quantile of the positive totals, such as 0.99.
    pub cap: Option<f64>,
    /// The window opens this many hours after first exposure.
    pub after_hours: Option<f64>,
    /// Counts only conversions within this many hours of first exposure.
    pub window_hours: Option<f64>,
    /// The relative harm that is acceptable, such as 0.01. A treatment ships only once it is shown
    /// to be within it.
    pub margin: Option<f64>,
    /// Leaves out conversions whose value is larger than this, positive or negative.
    pub max_value: Option<f64>,
    /// Leaves out conversions from public callers.
    pub trusted_only: bool,
    /// The team confirms that a silent or lopsided KPI is real.
    pub tracking_checked: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Primary,
    Secondary,
    Guardrail,
}

/// Which way is better.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    #[default]
    Higher,
    Lower,
}

/// What decides: the share who convert, or the value per participant.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Metric {
    Rate,
    Value,
}

impl KpiSettings {
    pub(super) fn validate(&self, kpi: &KpiName) -> Result<(), Invalid> {
        let cap = self
            .cap
            .is_none_or(|quantile| quantile > 0.0 && quantile < 1.0);
        require(
            cap,
            &format!("kpis.{kpi}.cap"),
            "must be a quantile between 0 and 1, such as 0.99",
        )?;
        if let Some(margin) = self.margin {
            validate_margin(&format!("kpis.{kpi}.margin"), margin)?;
        }
        let max_value = self
            .max_value
            .is_none_or(|most| most > 0.0 && most <= limits::MAGNITUDE);
        require(
            max_value,
            &format!("kpis.{kpi}.max_value"),
            "must be above 0 and at most 1e15",
        )?;
        let window = self
            .window_hours
            .is_none_or(|hours| hours > 0.0 && hours <= limits::WINDOW_HOURS);
        require(
            window,
            &format!("kpis.{kpi}.window_hours"),
            "must be above 0 and at most ten years",
        )
    }
}

pub fn validate_margin(parameter: &str, margin: f64) -> Result<(), Invalid> {
    require(
        margin > 0.0 && margin < 1.0,
        parameter,
        "must be a share between 0 and 1, such as 0.01 for 1%",
    )
}
