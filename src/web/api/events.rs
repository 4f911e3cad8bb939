//! The events that arrive at `/track`.

use actix_web::web::{self, Json, ServiceConfig};
use actix_web::{HttpRequest, HttpResponse};
use percent_encoding::percent_decode_str;
use serde::Serialize;
use utoipa::ToSchema;

use super::problem::Result;
use crate::model::name::KpiName;
use crate::service::error::Error;
use crate::service::events::EventSummary;
use crate::web::access::{Allowed, Read, Write};

#[derive(utoipa::OpenApi)]
#[openapi(paths(list_events, delete_events))]
pub struct Doc;

pub fn routes(config: &mut ServiceConfig) {
    config
        .service(web::resource("/events").get(list_events))
        .service(web::resource("/events/{event}").delete(delete_events));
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

/// Delete the tracked events of one name
///
/// This frees the name. It is refused while a KPI of an unarchived experiment reads the event.
#[utoipa::path(
    delete,
    path = "/events/{event}",
    params(("event" = KpiName, Path)),
    responses((status = 204, description = "Deleted."))
)]
async fn delete_events(allowed: Allowed<Write>, request: HttpRequest) -> Result<HttpResponse> {
    let name = percent_decode_str(request.match_info().query("event")).decode_utf8_lossy();
    let name: KpiName = name
        .parse()
        .map_err(|error| Error::NotFound(format!("there is no such event: a name {error}")))?;
    allowed.events().delete(allowed.actor(), &name).await?;
    Ok(HttpResponse::NoContent().finish())
}
