//! `/participate` and `/convert`: one event a request.

use actix_web::web::{self, Data, ServiceConfig};
use actix_web::{HttpRequest, HttpResponse, Resource, guard};
use futures_util::TryFutureExt;
use futures_util::future::Either;

use super::Port;
use super::answer::{Echo, Failure, Named, Tracked, respond};
use super::params;
use super::track::conversion_in_all;
use crate::metrics::METRICS;
use crate::service::tracking::{Intent, Refusal, Tracker};
use crate::web::query::Query;

pub fn routes(config: &mut ServiceConfig) {
    config
        .service(get_or_post("/participate").to(participate))
        .service(get_or_post("/convert").to(convert));
}

/// Not HEAD: link checkers send it, and it must record nothing.
pub fn get_or_post(path: &str) -> Resource {
    web::resource(path).guard(guard::Any(guard::Get()).or(guard::Post()))
}

async fn participate(port: Data<Port>, request: HttpRequest, query: Query) -> HttpResponse {
    respond(
        &query,
        participation(port.tracker_for(&request), &query, port.trusts(&request)).await,
    )
}

async fn convert(port: Data<Port>, request: HttpRequest, query: Query) -> HttpResponse {
    respond(
        &query,
        conversion(port.tracker_for(&request), &query, port.trusts(&request)).await,
    )
}

/// Like [`Tracker::track`], this queues the event before it is awaited.
pub fn participation(
    tracker: &Tracker,
    query: &Query,
    trusted: bool,
) -> impl Future<Output = Result<Tracked, Failure>> + use<> {
    let queued = params::participation(query, tracker.policy(), trusted).map(|request| {
        (
            Named {
                name: request.experiment.clone(),
            },
            request.client.clone(),
            tracker.track(request),
        )
    });
    async move {
        let (experiment, client_id, answer) = queued.inspect_err(|_| METRICS.dropped("invalid"))?;
        let answer = answer.await?;
        Ok(Tracked::Participation {
            alternative: Named {
                name: answer.alternative,
            },
            experiment,
            client_id,
            participating: answer.participating,
        })
    }
}

/// Likewise for a conversion.
pub fn conversion(
    tracker: &Tracker,
    query: &Query,
    trusted: bool,
) -> impl Future<Output = Result<Tracked, Failure>> + use<> {
    if params::is_for_all(query) {
        return Either::Left(conversion_in_all(tracker, query, trusted));
    }
    let queued = (!params::is_ignored(query, tracker.policy())).then(|| {
        params::conversion(query, trusted).map(|request| {
            let goal = match &request.intent {
                Intent::Convert(goal) => Some(goal),
                Intent::Participate(_) => None,
            };
            let conversion = Echo {
                kpi: goal
                    .map(|goal| goal.kpi.clone())
                    .filter(|kpi| kpi.named().is_some()),
                value: goal.and_then(|goal| goal.value),
            };
            let experiment = Named {
                name: request.experiment.clone(),
            };
            let client_id = request.client.clone();
            tracker.track(request).map_ok(|answer| Tracked::Conversion {
                repeated: answer.repeated,
                alternative: Named {
                    name: answer.alternative,
                },
                experiment,
                conversion,
                client_id,
            })
        })
    });
    Either::Right(unless_ignored(queued))
}

/// Waits for what was queued, which is `None` for a robot or an ignored address.
pub async fn unless_ignored(
    queued: Option<Result<impl Future<Output = Result<Tracked, Refusal>>, Failure>>,
) -> Result<Tracked, Failure> {
    let Some(queued) = queued else {
        METRICS.dropped("bot");
        return Ok(Tracked::Ignored { excluded: "true" });
    };
    Ok(queued.inspect_err(|_| METRICS.dropped("invalid"))?.await?)
}
