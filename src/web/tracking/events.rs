//! `POST /events`: many events in one request, each read and answered as its own route would.

use actix_web::http::StatusCode;
use actix_web::web::{Data, Payload, ServiceConfig};
use actix_web::{HttpRequest, HttpResponse};
use compact_str::{CompactString, CompactStringExt};
use futures_util::FutureExt;
use serde::Serialize;
use serde_json::value::RawValue;

use super::Port;
use super::answer::{Failure, Success, Tracked, respond};
use super::body::{posted, read_body, too_large};
use super::json::{self, Fields, Unread, scalar};
use super::params::{MOST_ENTRIES, is_for_all, too_many_entries};
use super::single::{conversion, participation};
use super::track::{Queued, identification, tracking};
use crate::metrics::METRICS;
use crate::model::Invalid;
use crate::service::tracking::Tracker;
use crate::web::query::Query;

const MOST_EVENTS: usize = 1_000;
/// An event keeps far fewer, and is refused only past this.
const MOST_PROPERTIES_SENT: usize = 1_000;

#[derive(Serialize)]
struct Results {
    /// None is missing.
    results: Vec<Option<EventResult>>,
}

/// What the single route would answer, and with which status.
#[derive(Serialize)]
#[serde(untagged)]
enum EventResult {
    Done {
        #[serde(flatten)]
        answer: Success<Tracked>,
        code: u16,
    },
    Failed {
        #[serde(flatten)]
        answer: Failure,
        code: u16,
    },
}

impl From<Result<Tracked, Failure>> for EventResult {
    fn from(result: Result<Tracked, Failure>) -> Self {
        match result {
            Ok(body) => Self::Done {
                answer: Success { body },
                code: StatusCode::OK.as_u16(),
            },
            Err(answer) => Self::Failed {
                code: answer.code.as_u16(),
                answer,
            },
        }
    }
}

pub fn routes(config: &mut ServiceConfig) {
    config.service(posted("/events").post(events));
}

async fn events(port: Data<Port>, request: HttpRequest, payload: Payload) -> HttpResponse {
    let results = async {
        let body = read_body(payload).await?;
        Ok(Results {
            results: track(
                port.tracker_for(&request),
                &split(&body)?,
                port.trusts(&request),
            )
            .await,
        })
    };
    respond(&Query::default(), results.await)
}

fn split(body: &[u8]) -> Result<Vec<&RawValue>, Failure> {
    json::array(body, MOST_EVENTS).map_err(|unread| match unread {
        Unread::Malformed(error) => Invalid::new(
            "body",
            format!("must be a JSON array of events, in UTF-8: {error}"),
        )
        .into(),
        Unread::TooMany => too_large(format!("must hold at most {MOST_EVENTS} events")),
    })
}

/// Events for the log go last, so that none gets an earlier time than a participation that came with it.
async fn track(tracker: &Tracker, events: &[&RawValue], trusted: bool) -> Vec<Option<EventResult>> {
    let mut for_log = Vec::new();
    let mut queued = Vec::with_capacity(events.len());
    for (place, event) in events.iter().enumerate() {
        match parameters(event) {
            Ok(query) if is_for_log(&query) => for_log.push((place, query)),
            query => queued.push((place, queue(tracker, query, trusted))),
        }
    }
    let mut results = Vec::new();
    results.resize_with(events.len(), || None);
    settle(queued, &mut results).await;
    let for_log = for_log.into_iter();
    let queued = for_log.map(|(place, query)| (place, queue(tracker, Ok(query), trusted)));
    settle(queued.collect(), &mut results).await;
    results
}

fn is_for_log(query: &Query) -> bool {
    match query.text("type") {
        Some("track" | "identify") => true,
        Some("convert") => is_for_all(query),
        _ => false,
    }
}

/// Puts each answer in its place. All are queued before any is awaited, so that they share store calls.
async fn settle(queued: Vec<(usize, Queued)>, results: &mut [Option<EventResult>]) {
    for (place, answer) in queued {
        results[place] = Some(answer.await.into());
    }
}

fn queue(tracker: &Tracker, query: Result<Query, Invalid>, trusted: bool) -> Queued {
    let invalid = match &query {
        Ok(query) => match query.text("type") {
            Some("participate") => return participation(tracker, query, trusted).boxed_local(),
            Some("convert") => return conversion(tracker, query, trusted).boxed_local(),
            Some("track") => return tracking(tracker, query, trusted),
            Some("identify") => return identification(tracker, query, trusted),
            _ => Invalid::new("type", "must be participate, convert, track or identify"),
        },
        Err(invalid) => invalid.clone(),
    };
    METRICS.dropped("invalid");
    std::future::ready(Err(invalid.into())).boxed_local()
}

/// The event as the single routes would be sent it: a list repeats its parameter, and an object's fields
/// become `attr.country`.
fn parameters(event: &RawValue) -> Result<Query, Invalid> {
    let mut pairs = Vec::with_capacity(8);
    let mut add = |name: CompactString, value| {
        if let Some(text) = scalar(&name, value)? {
            pairs.push((name, text));
        }
        Ok::<_, Invalid>(())
    };
    let mut properties = Vec::new();
    for (name, value) in fields("event", event)? {
        match name.as_str() {
            "attr" | "pre" => {
                for (field, value) in fields(&name, value)? {
                    add([name.as_str(), ".", field.as_str()].concat_compact(), value)?;
                }
            }
            "prop" => properties = property_parameters("prop", value)?,
            "alternatives" | "weights" => {
                for item in items(&name, value)? {
                    add(name.clone(), item)?;
                }
            }
            _ => add(name, value)?,
        }
    }
    pairs.extend(properties);
    Ok(Query(pairs))
}

/// An object's scalars as parameters such as `prop.plan`. Its lists and objects are dropped.
pub fn property_parameters(
    parameter: &str,
    object: &RawValue,
) -> Result<Vec<(CompactString, CompactString)>, Invalid> {
    let mut pairs = Vec::new();
    for (name, value) in fields_up_to(MOST_PROPERTIES_SENT, parameter, object)? {
        match scalar(parameter, value) {
            Ok(text) => {
                pairs.extend(text.map(|text| (["prop.", name.as_str()].concat_compact(), text)))
            }
            Err(_) => METRICS.dropped_property("not_scalar"),
        }
    }
    Ok(pairs)
}

pub fn fields<'a>(parameter: &str, value: &'a RawValue) -> Result<Fields<'a>, Invalid> {
    fields_up_to(MOST_ENTRIES, parameter, value)
}

fn fields_up_to<'a>(
    most: usize,
    parameter: &str,
    value: &'a RawValue,
) -> Result<Fields<'a>, Invalid> {
    match json::object(value, most) {
        Ok(fields) => Ok(fields),
        Err(_) if value.get() == "null" => Ok(Fields::default()),
        Err(Unread::Malformed(_)) => Err(Invalid::new(parameter, "must be a JSON object")),
        Err(Unread::TooMany) => {
            let detail = format!("must have at most {most} entries");
            Err(Invalid::new(parameter, detail))
        }
    }
}

fn items<'a>(parameter: &str, value: &'a RawValue) -> Result<Vec<&'a RawValue>, Invalid> {
    match json::array(value.get().as_bytes(), MOST_ENTRIES) {
        Ok(items) => Ok(items),
        Err(_) if value.get() == "null" => Ok(Vec::new()),
        Err(Unread::Malformed(_)) => Err(Invalid::new(parameter, "must be a JSON array")),
        Err(Unread::TooMany) => Err(too_many_entries(parameter)),
    }
}
