//! `/track`, `/identify` and conversions in `_all`: one event or link a request, for every experiment.

use actix_web::web::{Data, ServiceConfig};
use actix_web::{HttpRequest, HttpResponse};
use futures_util::future::LocalBoxFuture;
use futures_util::{FutureExt, TryFutureExt};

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

/// The answer to an event or a link that is already queued.
pub type Queued = LocalBoxFuture<'static, Result<Tracked, Failure>>;

pub fn routes(config: &mut ServiceConfig) {
    config
        .service(get_or_post("/track").to(track))
        .service(get_or_post("/identify").to(identify));
}

async fn track(port: Data<Port>, request: HttpRequest, query: Query) -> HttpResponse {
    let answer = tracking(port.tracker_for(&request), &query, port.trusts(&request));
    respond(&query, answer.await)
}

async fn identify(port: Data<Port>, request: HttpRequest, query: Query) -> HttpResponse {
    let answer = identification(port.tracker_for(&request), &query, port.trusts(&request));
    respond(&query, answer.await)
}

/// Like [`Tracker::track_event`], this queues the event before it is awaited.
pub fn tracking(tracker: &Tracker, query: &Query, trusted: bool) -> Queued {
    logged(tracker, query, || {
        let name = query.one("event")?;
        let name = name.ok_or_else(|| Failure::missing("event"))?;
        Ok(tracker.track_event(event(name, query, tracker.policy(), trusted)?))
    })
}

/// Likewise for a conversion in `_all`, which is an event that needs no KPI to be set up.
pub fn conversion_in_all(tracker: &Tracker, query: &Query, trusted: bool) -> Queued {
    logged(tracker, query, || {
        Ok(tracker.track_event(TrackedEvent {
            everywhere: true,
            ..event(params::kpi(query)?, query, tracker.policy(), trusted)?
        }))
    })
}

/// Likewise for a link.
pub fn identification(tracker: &Tracker, query: &Query, trusted: bool) -> Queued {
    logged(tracker, query, || {
        let (login, at) = link(query, tracker.policy(), trusted)?;
        Ok(tracker.identify(login, at))
    })
}

/// Calls `queue` at once, unless the request is a robot's, and gives the answer to wait for.
fn logged<Stored: Future<Output = Result<(), Refusal>> + 'static>(
    tracker: &Tracker,
    query: &Query,
    queue: impl FnOnce() -> Result<Stored, Failure>,
) -> Queued {
    let queue = || Ok(queue()?.map_ok(|()| Tracked::Logged {}));
    let is_ignored = params::is_ignored(query, tracker.policy());
    unless_ignored((!is_ignored).then(queue)).boxed_local()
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

fn link(query: &Query, policy: &Policy, trusted: bool) -> Result<(Login, EventTime), Failure> {
    let login = Login {
        user: params::client(query)?,
        anonymous: params::anonymous_id(query)?.ok_or_else(|| Failure::missing("anonymous_id"))?,
    };
    Ok((login, event_time(query, policy, trusted)?))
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
