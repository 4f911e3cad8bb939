//! `/track`, `/identify` and conversions in `_all`: one event or link a request, for every experiment.

use actix_web::web::{Data, ServiceConfig};
use actix_web::{HttpRequest, HttpResponse};
use futures_util::TryFutureExt;

use super::Port;
use super::answer::{Failure, Tracked, respond};
use super::params;
use super::single::{get_or_post, unless_ignored};
use crate::metrics::METRICS;
use crate::model::event::{EventTime, Properties, TrackedEvent};
use crate::model::name::{AttributeName, AttributeValue, KpiName};
use crate::model::person::Login;
use crate::model::time::Timestamp;
use crate::model::{Invalid, limits};
use crate::service::tracking::{Policy, Refusal, Tracker};
use crate::web::query::{Query, parse};

pub fn routes(config: &mut ServiceConfig) {
    config
        .service(get_or_post("/track").to(track))
        .service(get_or_post("/identify").to(identify));
}

async fn track(port: Data<Port>, request: HttpRequest, query: Query) -> HttpResponse {
    let answer = tracking(&port.tracker, &query, port.trusts(&request));
    respond(&query, answer.await)
}

async fn identify(port: Data<Port>, request: HttpRequest, query: Query) -> HttpResponse {
    let answer = identification(&port.tracker, &query, port.trusts(&request));
    respond(&query, answer.await)
}

/// Like [`Tracker::track_event`], this queues the event before it is awaited.
pub fn tracking(
    tracker: &Tracker,
    query: &Query,
    trusted: bool,
) -> impl Future<Output = Result<Tracked, Failure>> + use<> {
    let policy = tracker.policy();
    let queued = (!params::is_ignored(query, policy))
        .then(|| tracked_event(query, policy, trusted).map(|event| tracker.track_event(event)));
    answer(queued)
}

/// Likewise for a conversion in `_all`, which is an event that needs no KPI to be set up.
pub fn conversion_in_all(
    tracker: &Tracker,
    query: &Query,
    trusted: bool,
) -> impl Future<Output = Result<Tracked, Failure>> + use<> {
    let policy = tracker.policy();
    let queued = (!params::is_ignored(query, policy)).then(|| {
        let event = TrackedEvent {
            everywhere: true,
            ..event(params::kpi(query)?, query, policy, trusted)?
        };
        Ok(tracker.track_event(event))
    });
    answer(queued)
}

/// Likewise for a link.
pub fn identification(
    tracker: &Tracker,
    query: &Query,
    trusted: bool,
) -> impl Future<Output = Result<Tracked, Failure>> + use<> {
    let policy = tracker.policy();
    let queued = (!params::is_ignored(query, policy))
        .then(|| link(query, policy, trusted).map(|(login, at)| tracker.identify(login, at)));
    answer(queued)
}

async fn answer(
    queued: Option<Result<impl Future<Output = Result<(), Refusal>>, Failure>>,
) -> Result<Tracked, Failure> {
    let queued = queued.map(|queued| queued.map(|stored| stored.map_ok(|()| Tracked::Logged {})));
    unless_ignored(queued).await
}

fn tracked_event(query: &Query, policy: &Policy, trusted: bool) -> Result<TrackedEvent, Failure> {
    let name = query
        .one("event")?
        .ok_or_else(|| Failure::missing("event"))?;
    event(name, query, policy, trusted)
}

fn event(
    name: KpiName,
    query: &Query,
    policy: &Policy,
    trusted: bool,
) -> Result<TrackedEvent, Failure> {
    Ok(TrackedEvent {
        client: params::client(query)?,
        name,
        anonymous: params::anonymous_id(query)?,
        time: event_time(query, policy, trusted)?,
        value: params::value(query)?,
        id: params::event_id(query)?,
        public: !trusted,
        everywhere: false,
        // Last, so that those of a refused event are not counted as dropped.
        properties: properties(query),
    })
}

fn link(query: &Query, policy: &Policy, trusted: bool) -> Result<(Login, Timestamp), Failure> {
    let login = Login {
        user: params::client(query)?,
        anonymous: params::anonymous_id(query)?.ok_or_else(|| Failure::missing("anonymous_id"))?,
    };
    Ok((login, event_time(query, policy, trusted)?.timestamp()))
}

/// From `datetime`, `age_seconds` or the server's clock.
fn event_time(query: &Query, policy: &Policy, trusted: bool) -> Result<EventTime, Failure> {
    let age = params::age(query)?;
    let Some(written) = params::time(query)? else {
        return Ok(EventTime::aged(Timestamp::now(), age));
    };
    if !trusted {
        return Err(Refusal::Untrusted("datetime").into());
    }
    let time = EventTime::written(written, &policy.timezone);
    Ok(time.map_err(|error| Invalid::new("datetime", error))?)
}

/// The parameters such as `prop.plan=pro` that fit. One that does not is no reason to lose the event.
fn properties(query: &Query) -> Properties {
    let mut kept = Properties::new();
    for (parameter, value) in query.0.iter().filter(|(_, value)| !value.is_empty()) {
        let Some(name) = parameter.strip_prefix("prop.") else {
            continue;
        };
        let name = parse::<AttributeName>(parameter, name);
        let (Ok(name), Ok(value)) = (name, parse::<AttributeValue>(parameter, value)) else {
            METRICS.dropped_property("invalid");
            continue;
        };
        if kept.iter().any(|(earlier, _)| *earlier == name) {
            continue;
        }
        if kept.len() < limits::PROPERTIES {
            kept.push((name, value));
        } else {
            METRICS.dropped_property("too_many");
        }
    }
    kept
}
