//! `POST /events`: many events in one request, each read and answered as its own route would.

use actix_web::http::StatusCode;
use actix_web::web::{Data, Payload, ServiceConfig};
use actix_web::{HttpRequest, HttpResponse};
use compact_str::{CompactString, format_compact};
use futures_util::future::Either;
use serde::Serialize;
use serde_json::value::RawValue;

use super::Port;
use super::answer::{Failure, Success, Tracked, respond};
use super::body::{Fields, posted, read_body, scalar, too_large};
use super::sixpack::{conversion, participation};
use crate::metrics::METRICS;
use crate::model::Invalid;
use crate::tracking::Tracker;
use crate::web::query::Query;

const MOST_EVENTS: usize = 1_000;

#[derive(Serialize)]
struct Results {
    results: Vec<Outcome>,
}

/// What the single route would answer, and with which status.
#[derive(Serialize)]
#[serde(untagged)]
enum Outcome {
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

impl From<Result<Tracked, Failure>> for Outcome {
    fn from(result: Result<Tracked, Failure>) -> Self {
        match result {
            Ok(body) => Self::Done { answer: Success { body }, code: StatusCode::OK.as_u16() },
            Err(answer) => Self::Failed { code: answer.code.as_u16(), answer },
        }
    }
}

pub fn routes(config: &mut ServiceConfig) {
    config.service(posted("/events").post(events));
}

async fn events(port: Data<Port>, request: HttpRequest, payload: Payload) -> HttpResponse {
    let results = async {
        let body = read_body(payload).await?;
        Ok(Results { results: track(&port.tracker, &split(&body)?, port.trusts(&request)).await })
    };
    respond(&Query::default(), results.await)
}

fn split(body: &[u8]) -> Result<Vec<&RawValue>, Failure> {
    let events: Vec<&RawValue> = serde_json::from_slice(body).map_err(|error| {
        Invalid::new("body", format!("must be a JSON array of events, in UTF-8: {error}"))
    })?;
    if events.len() > MOST_EVENTS {
        return Err(too_large(format!("must hold at most {MOST_EVENTS} events, not {}", events.len())));
    }
    Ok(events)
}

/// Queues events before it waits for any, so that those of one experiment share a store call.
async fn track(tracker: &Tracker, events: &[&RawValue], trusted: bool) -> Vec<Outcome> {
    let mut outcomes = Vec::with_capacity(events.len());
    let mut queued = Vec::with_capacity(events.len());
    for event in events {
        let query = parameters(event);
        let everywhere = query.as_ref().is_ok_and(|query| query.text("experiment") == Some("_all"));
        // It belongs to every experiment's order, and must see those that earlier events create.
        if everywhere {
            settle(&mut queued, &mut outcomes).await;
        }
        queued.push(queue(tracker, query, trusted));
        if everywhere {
            settle(&mut queued, &mut outcomes).await;
            // Each further one would wait out the store's timeout in turn.
            if let Some(Err(failure)) = outcomes.last().filter(|outcome| is_unavailable(outcome)) {
                let detail = format!("not tried, because {}", failure.detail);
                let (code, message) = (failure.code, failure.message.clone());
                outcomes.resize_with(events.len(), || Err(Failure::new(code, &message, None, &detail)));
                break;
            }
        }
    }
    settle(&mut queued, &mut outcomes).await;
    outcomes.into_iter().map(Outcome::from).collect()
}

fn is_unavailable(outcome: &Result<Tracked, Failure>) -> bool {
    outcome.as_ref().is_err_and(|failure| failure.code == StatusCode::SERVICE_UNAVAILABLE)
}

async fn settle<F: Future>(queued: &mut Vec<F>, outcomes: &mut Vec<F::Output>) {
    for answer in queued.drain(..) {
        outcomes.push(answer.await);
    }
}

fn queue(
    tracker: &Tracker,
    query: Result<Query, Invalid>,
    trusted: bool,
) -> impl Future<Output = Result<Tracked, Failure>> + use<> {
    let queued = query.and_then(|query| match query.text("type") {
        Some("participate") => Ok(Either::Left(participation(tracker, &query, trusted))),
        Some("convert") => Ok(Either::Right(conversion(tracker, &query, trusted))),
        _ => Err(Invalid::new("type", "must be participate or convert")),
    });
    async move { queued.inspect_err(|_| METRICS.dropped("invalid"))?.await }
}

/// The event as the single routes would be sent it: a list repeats its parameter, and an object's fields
/// become `attr.country`.
fn parameters(event: &RawValue) -> Result<Query, Invalid> {
    let object = |name: &str, value| {
        serde_json::from_str::<Option<Fields>>(RawValue::get(value))
            .map(Option::unwrap_or_default)
            .map_err(|_| Invalid::new(name, "must be a JSON object"))
    };
    let mut pairs = Vec::with_capacity(8);
    let mut add = |name: CompactString, value| {
        scalar(&name, value).map(|text| pairs.extend(text.map(|text| (name, text))))
    };
    for (name, value) in object("event", event)? {
        match name.as_str() {
            "attr" | "pre" => object(&name, value)?
                .into_iter()
                .try_for_each(|(field, value)| add(format_compact!("{name}.{field}"), value))?,
            "alternatives" | "weights" => serde_json::from_str::<Option<Vec<&RawValue>>>(value.get())
                .map_err(|_| Invalid::new(name.as_str(), "must be a JSON array"))?
                .into_iter()
                .flatten()
                .try_for_each(|value| add(name.clone(), value))?,
            _ => add(name, value)?,
        }
    }
    Ok(Query(pairs))
}
