//! The events that arrive at `/track`.

use actix_web::web::{self, Json, ServiceConfig};
use serde::Serialize;
use utoipa::ToSchema;

use super::problem::Result;
use crate::service::events::EventSummary;
use crate::web::access::{Allowed, Read};

#[derive(utoipa::OpenApi)]
#[openapi(paths(list_events))]
pub struct Doc;

pub fn routes(config: &mut ServiceConfig) {
    config.service(web::resource("/events").get(list_events));
}

#[derive(Serialize, ToSchema)]
struct EventList {
    /// In the order of their names.
    events: Vec<ListedEvent>,
}

#[derive(Serialize, ToSchema)]
struct ListedEvent {
    name: String,
    /// How many were received. An event id that came twice counts twice here, and once in reports.
    count: u64,
    /// The time of the latest.
    #[schema(format = DateTime)]
    last_seen: String,
    /// The names of the properties that it has come with, up to 100.
    properties: Vec<String>,
}

impl From<EventSummary> for ListedEvent {
    fn from(event: EventSummary) -> Self {
        Self {
            name: event.name.to_string(),
            count: event.count,
            last_seen: event.last_seen.to_string(),
            properties: event.properties.iter().map(ToString::to_string).collect(),
        }
    }
}

/// List the tracked events
#[utoipa::path(
    get,
    path = "/events",
    responses((status = 200, description = "Each name that has events.", body = EventList))
)]
async fn list_events(allowed: Allowed<Read>) -> Result<Json<EventList>> {
    let events = allowed.events().list().await?;
    Ok(Json(EventList {
        events: events.into_iter().map(ListedEvent::from).collect(),
    }))
}
