//! `/participate` and `/convert`: one event a request.

use actix_web::web::{self, Data, ServiceConfig};
use actix_web::{HttpRequest, HttpResponse, Resource, guard};
use futures_util::future::Either;

use super::Port;
use super::answer::{Echo, Failure, Named, Tracked, respond};
use super::params::{self, Conversion};
use crate::metrics::METRICS;
use crate::service::tracking::{Intent, Tracker};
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
        participation(&port.tracker, &query, port.trusts(&request)).await,
    )
}

async fn convert(port: Data<Port>, request: HttpRequest, query: Query) -> HttpResponse {
    respond(
        &query,
        conversion(&port.tracker, &query, port.trusts(&request)).await,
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

/// A conversion in one experiment is queued before this is awaited; one in `_all` only then.
pub fn conversion(
    tracker: &Tracker,
    query: &Query,
    trusted: bool,
) -> impl Future<Output = Result<Tracked, Failure>> + use<> {
    match params::conversion(query, tracker.policy(), trusted) {
        Ok(Conversion::One(request)) => {
            let goal = if let Intent::Convert(goal) = &request.intent {
                Some(goal)
            } else {
                None
            };
            let kpi = goal
                .map(|goal| goal.kpi.clone())
                .filter(|kpi| kpi.named().is_some());
            let conversion = Echo {
                kpi,
                value: goal.and_then(|goal| goal.value),
            };
            let experiment = Named {
                name: request.experiment.clone(),
            };
            let client_id = request.client.clone();
            let answer = tracker.track(request);
            Either::Left(async move {
                let answer = answer.await?;
                Ok(Tracked::Conversion {
                    repeated: answer.repeated,
                    alternative: Named {
                        name: answer.alternative,
                    },
                    experiment,
                    conversion,
                    client_id,
                })
            })
        }
        other => {
            let tracker = tracker.clone();
            Either::Right(async move {
                match other.inspect_err(|_| METRICS.dropped("invalid"))? {
                    Conversion::Everywhere(client, goal) => Ok(tracker
                        .convert_everywhere(&client, &goal, trusted)
                        .await?
                        .into()),
                    _ => {
                        METRICS.dropped("bot");
                        Ok(Tracked::Ignored { excluded: "true" })
                    }
                }
            })
        }
    }
}
