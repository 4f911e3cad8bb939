//! A KPI's settings as stores and backups hold them. keyspace.md describes them.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::model::condition::Condition;
use crate::model::definition::{Direction, KpiSettings, Metric, Role};
use crate::model::library::LibraryKpi;
use crate::model::name::KpiName;
use crate::model::unknown::UnknownFields;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct StoredKpi {
    role: Option<Role>,
    direction: Direction,
    #[serde(skip_serializing_if = "Option::is_none")]
    event: Option<KpiName>,
    #[serde(rename = "where", skip_serializing_if = "Option::is_none")]
    filter: Option<Condition>,
    metric: Option<Metric>,
    #[serde(skip_serializing_if = "Option::is_none")]
    per: Option<KpiName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    quantile: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    minus: Option<KpiName>,
    cap: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    after_hours: Option<f64>,
    window_hours: Option<f64>,
    margin: Option<f64>,
    max_value: Option<f64>,
    trusted_only: bool,
    tracking_checked: bool,
    #[serde(flatten)]
    unknown: UnknownFields,
}

impl StoredKpi {
    pub(super) fn new(settings: KpiSettings, unknown: UnknownFields) -> Self {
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
            unknown,
        }
    }

    /// The settings, and the fields that this release does not know.
    pub(super) fn into_parts(self) -> (KpiSettings, UnknownFields) {
        let settings = KpiSettings {
            role: self.role,
            direction: self.direction,
            event: self.event,
            filter: self.filter,
            metric: self.metric,
            per: self.per,
            quantile: self.quantile,
            minus: self.minus,
            cap: self.cap,
            after_hours: self.after_hours,
            window_hours: self.window_hours,
            margin: self.margin,
            max_value: self.max_value,
            trusted_only: self.trusted_only,
            tracking_checked: self.tracking_checked,
        };
        (settings, self.unknown)
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct StoredLibraryKpi {
    settings: StoredKpi,
    description: String,
    default: bool,
}

impl Serialize for LibraryKpi {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let stored = StoredLibraryKpi {
            settings: StoredKpi::new(self.settings.clone(), UnknownFields::new()),
            description: self.description.clone(),
            default: self.default,
        };
        stored.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for LibraryKpi {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let stored = StoredLibraryKpi::deserialize(deserializer)?;
        Ok(Self {
            settings: stored.settings.into_parts().0,
            description: stored.description,
            default: stored.default,
        })
    }
}
