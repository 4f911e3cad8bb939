//! One person's tracked events, whether or not an experiment reads them.

use std::collections::BTreeMap;

use serde::Serialize;
use utoipa::ToSchema;

use super::People;
use super::person::Person;
use crate::model::event::{EventTime, LoggedEvent};
use crate::model::name::{AttributeName, AttributeValue, KpiName};
use crate::service::error::Result;
use crate::service::log::LogState;

const MOST_EVENTS: usize = 1000;

#[derive(Debug, Clone, PartialEq, Serialize, ToSchema)]
pub struct ClientEvent {
    pub event: KpiName,
    /// RFC 3339. A time that was sent without an offset has none, and a date alone is a date.
    pub at: String,
    pub value: Option<f64>,
    pub properties: BTreeMap<AttributeName, AttributeValue>,
    /// Whether it came from a caller who was not trusted.
    pub public: bool,
}

fn written(time: EventTime) -> String {
    let text = time.timestamp().to_string();
    match time {
        EventTime::Clocked(_) | EventTime::Given(_) => text,
        EventTime::Local(_) => text.trim_end_matches('Z').into(),
        EventTime::Date(_) => text.trim_end_matches("T00:00:00Z").into(),
    }
}

impl From<LoggedEvent> for ClientEvent {
    fn from(event: LoggedEvent) -> Self {
        Self {
            event: event.name,
            at: written(event.row.time),
            value: event.row.value,
            properties: event.properties.into_iter().collect(),
            public: event.row.public,
        }
    }
}

impl People {
    /// How many there are, and the latest, oldest first.
    pub(super) async fn events(
        &self,
        log: &LogState,
        person: &Person,
    ) -> Result<(usize, Vec<ClientEvent>)> {
        if person.keys.is_empty() {
            return Ok((0, Vec::new()));
        }
        let mut events = self.log.events_of(log, &person.keys).await?;
        events.sort_by_key(|event| event.row.time.timestamp());
        let count = events.len();
        let latest = events.into_iter().skip(count.saturating_sub(MOST_EVENTS));
        Ok((count, latest.map(ClientEvent::from).collect()))
    }
}
