//! A KPI's settings as the API reads and writes them. A field's comment is its description in the OpenAPI document.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::condition::Condition;
use crate::model::definition::{Direction, KpiSettings, Metric, Role};
use crate::model::name::KpiName;

#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields, expecting = "an object of KPI settings")]
#[schema(as = KpiSettings)]
pub struct KpiBody {
    /// Unset, it is secondary, unless it is the only KPI.
    role: Option<Role>,
    direction: Direction,
    /// What it reads, from `/track`, `/convert` and deliveries alike. The KPI's own name by default.
    event: Option<KpiName>,
    /// A condition on the properties of that event.
    #[serde(rename = "where")]
    filter: Option<Condition>,
    /// Unset, it is `value` if any of the KPI's conversions has one.
    metric: Option<Metric>,
    /// With `ratio`: the denominator's event. Each event of either adds its value, or 1 without one.
    per: Option<KpiName>,
    /// With `quantile`: which one of the events' values, such as 0.95.
    quantile: Option<f64>,
    /// An event, such as `refund`, whose values are taken off the total and are no conversions.
    minus: Option<KpiName>,
    /// Caps each participant's total at this quantile of the positive totals, such as 0.99.
    cap: Option<f64>,
    /// The window opens this long after first exposure, and needs a larger `window_hours`. Participants count once it has closed.
    after_hours: Option<f64>,
    /// Counts only conversions within this many hours of first exposure.
    window_hours: Option<f64>,
    /// The relative harm that is acceptable, such as 0.01. A treatment ships only once it is shown to be within it.
    margin: Option<f64>,
    /// Leaves out conversions whose value is larger than this, positive or negative.
    max_value: Option<f64>,
    /// Leaves out conversions from public callers.
    trusted_only: bool,
    /// The team confirms that a silent or lopsided KPI is real.
    tracking_checked: bool,
}

impl From<KpiSettings> for KpiBody {
    fn from(settings: KpiSettings) -> Self {
        Self {
            role: settings.role,
            direction: settings.direction,
            event: settings.event,
            filter: settings.filter,
            metric: settings.metric,
            per: settings.per,
            quantile: settings.quantile,
            minus: settings.minus,
            cap: settings.cap,
            after_hours: settings.after_hours,
            window_hours: settings.window_hours,
            margin: settings.margin,
            max_value: settings.max_value,
            trusted_only: settings.trusted_only,
            tracking_checked: settings.tracking_checked,
        }
    }
}

impl From<KpiBody> for KpiSettings {
    fn from(body: KpiBody) -> Self {
        Self {
            role: body.role,
            direction: body.direction,
            event: body.event,
            filter: body.filter,
            metric: body.metric,
            per: body.per,
            quantile: body.quantile,
            minus: body.minus,
            cap: body.cap,
            after_hours: body.after_hours,
            window_hours: body.window_hours,
            margin: body.margin,
            max_value: body.max_value,
            trusted_only: body.trusted_only,
            tracking_checked: body.tracking_checked,
        }
    }
}
