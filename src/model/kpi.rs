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

/// What is compared. Conversions alone make a KPI a `Rate` or a `Value`; the others are chosen.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Metric {
    /// The share of participants who convert.
    Rate,
    /// The sum of values, per participant.
    Value,
    /// Events per participant.
    Count,
    /// The mean over the events that have a value.
    ValuePerConversion,
    /// The total of one event over that of another.
    Ratio,
    /// A quantile of the events' values.
    Quantile,
}

impl Metric {
    /// Whether an event without a value tells it nothing.
    pub fn needs_values(self) -> bool {
        matches!(
            self,
            Self::Value | Self::ValuePerConversion | Self::Quantile
        )
    }

    /// Whether it is a mean over participants, and not over events.
    pub fn is_per_participant(self) -> bool {
        matches!(self, Self::Rate | Self::Value | Self::Count)
    }
}

impl KpiSettings {
    /// Checks what the types alone cannot. An error names its field after `prefix`, such as `kpis.revenue.`.
    pub fn validate(&self, kpi: &KpiName, prefix: &str) -> Result<(), Invalid> {
        let checked = self
            .validate_numbers()
            .and_then(|()| self.validate_metric())
            .and_then(|()| self.validate_events(kpi));
        checked.map_err(|error| Invalid::new(format!("{prefix}{}", error.parameter), error.detail))
    }

    fn validate_numbers(&self) -> Result<(), Invalid> {
        let is_quantile = |quantile: f64| quantile > 0.0 && quantile < 1.0;
        require(
            self.cap.is_none_or(is_quantile),
            "cap",
            "must be a quantile between 0 and 1, such as 0.99",
        )?;
        require(
            self.quantile.is_none_or(is_quantile),
            "quantile",
            "must be between 0 and 1, such as 0.95",
        )?;
        if let Some(margin) = self.margin {
            validate_margin("margin", margin)?;
        }
        let max_value = self
            .max_value
            .is_none_or(|most| most > 0.0 && most <= limits::MAGNITUDE);
        require(max_value, "max_value", "must be above 0 and at most 1e15")?;
        let window = self
            .window_hours
            .is_none_or(|hours| hours > 0.0 && hours <= limits::WINDOW_HOURS);
        require(
            window,
            "window_hours",
            "must be above 0 and at most ten years",
        )?;
        let Some(after) = self.after_hours else {
            return Ok(());
        };
        require(after >= 0.0, "after_hours", "must be 0 or more")?;
        require(
            self.window_hours.is_some_and(|hours| hours > after),
            "after_hours",
            "needs a larger `window_hours`, at which the window closes: week 2 is 168 and 336",
        )
    }

    /// A setting that the metric would ignore is refused, since whoever gave it expects an effect.
    fn validate_metric(&self) -> Result<(), Invalid> {
        let is_ratio = self.metric == Some(Metric::Ratio);
        let is_quantile = self.metric == Some(Metric::Quantile);
        require(
            !is_ratio || self.per.is_some(),
            "per",
            "is required for a ratio: the event to divide by",
        )?;
        require(
            is_ratio || self.per.is_none(),
            "per",
            "needs the metric `ratio`",
        )?;
        require(
            !is_quantile || self.quantile.is_some(),
            "quantile",
            "is required for the metric `quantile`, such as 0.95",
        )?;
        require(
            is_quantile || self.quantile.is_none(),
            "quantile",
            "needs the metric `quantile`",
        )?;
        require(
            self.minus.is_none() || !matches!(self.metric, Some(Metric::Rate | Metric::Quantile)),
            "minus",
            "is taken off a total, which a rate and a quantile do not have",
        )?;
        require(
            self.cap.is_none() || self.metric.is_none_or(Metric::is_per_participant),
            "cap",
            "limits a participant's total, so it needs the metric `value` or `count`; use `max_value` to limit events",
        )
    }

    fn validate_events(&self, kpi: &KpiName) -> Result<(), Invalid> {
        if let Some(filter) = &self.filter {
            filter.validate("where")?;
        }
        let main = self.feeds(kpi).main;
        // With a condition, a ratio to the same event is the share of those events that meet it.
        require(
            self.per.as_ref() != Some(&main.event) || main.filter.is_some(),
            "per",
            "must be another event than the KPI's own, unless `where` picks some of them",
        )?;
        require(
            self.minus.as_ref() != Some(&main.event),
            "minus",
            "must be another event than the KPI's own",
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
