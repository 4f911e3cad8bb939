//! Sixpack's tracking routes.

use actix_web::http::StatusCode;
use actix_web::web::{self, Data, ServiceConfig};
use actix_web::{HttpRequest, HttpResponse, guard};
use futures_util::future::Either;
use serde_json::json;

use super::dashboard::{Details, status};
use crate::model::name::KpiName;
use crate::service::error::Error;
use crate::service::metrics::METRICS;
use crate::service::tracking::{Intent, Refusal, Tracker};
use crate::store::StoreError;
use crate::web::access::Hidden;
use crate::web::query::{Query, experiment_in_path};
use crate::web::tracking::Port;
use crate::web::tracking::answer::{Echo, Failure, Named, Tracked, respond};
use crate::web::tracking::params::{self, Conversion};

pub fn routes(config: &mut ServiceConfig) {
    // Not HEAD: link checkers send it, and it must record nothing.
    let route = |path| web::resource(path).guard(guard::Any(guard::Get()).or(guard::Post()));
    config
        .service(route("/participate").to(participate))
        .service(route("/convert").to(convert))
        .service(route("/experiments/{name}").to(details))
        .service(web::resource("/_status").to(status))
        .service(web::resource("/").to(home));
}

/// Sixpack answers here, so a load balancer's health check may ask.
async fn home(query: Query) -> HttpResponse {
    respond(&query, Ok(json!({"service": "splitmap"})))
}

async fn participate(port: Data<Port>, request: HttpRequest, query: Query) -> HttpResponse {
    respond(&query, participation(&port.tracker, &query, port.trusts(&request)).await)
}

async fn convert(port: Data<Port>, request: HttpRequest, query: Query) -> HttpResponse {
    respond(&query, conversion(&port.tracker, &query, port.trusts(&request)).await)
}

/// Like [`Tracker::track`], this queues the event before it is awaited.
pub fn participation(
    tracker: &Tracker,
    query: &Query,
    trusted: bool,
) -> impl Future<Output = Result<Tracked, Failure>> + use<> {
    let queued = params::participation(query, tracker.policy(), trusted).map(|request| {
        (Named { name: request.experiment.clone() }, request.client.clone(), tracker.track(request))
    });
    async move {
        let (experiment, client_id, answer) = queued.inspect_err(|_| METRICS.dropped("invalid"))?;
        let answer = answer.await?;
        Ok(Tracked::Participation {
            alternative: Named { name: answer.alternative },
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
            let goal = if let Intent::Convert(goal) = &request.intent { Some(goal) } else { None };
            let kpi = goal.map(|goal| goal.kpi.clone()).filter(|kpi| kpi.named().is_some());
            let conversion = Echo { kpi, value: goal.and_then(|goal| goal.value) };
            let (experiment, client_id) =
                (Named { name: request.experiment.clone() }, request.client.clone());
            let answer = tracker.track(request);
            Either::Left(async move {
                Ok(Tracked::Conversion {
                    alternative: Named { name: answer.await?.alternative },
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
                    Conversion::Everywhere(client, goal) => {
                        Ok(tracker.convert_everywhere(&client, &goal, trusted).await?.into())
                    }
                    _ => {
                        METRICS.dropped("bot");
                        Ok(Tracked::Ignored { excluded: "true" })
                    }
                }
            })
        }
    }
}

async fn details(port: Data<Port>, request: HttpRequest, query: Query) -> HttpResponse {
    if let Err(hidden) = port.access.shows_details(&request) {
        let failure = match hidden {
            Hidden::NeedsPassword => Failure::new(StatusCode::UNAUTHORIZED, "unauthorized", None, hidden),
            Hidden::NeedsTrust => Failure::new(StatusCode::FORBIDDEN, "forbidden", None, hidden),
        };
        return respond(&query, Err::<(), _>(failure));
    }
    let tally = async {
        let (engine, name) = (port.tracker.engine(), experiment_in_path(&request)?);
        // A large experiment may take its time, but an unreachable store may not.
        let reached = tokio::time::timeout(port.tracker.policy().patience, engine.experiment(&name)).await;
        reached.map_err(|_| StoreError::Unavailable("it did not answer in time".into()))??;
        engine.tally(&name, &KpiName::unnamed(), None).await
    };
    let details = tally.await.map(|tally| Details::new(&tally)).map_err(|error| match error {
        Error::UnknownExperiment(_) | Error::NotFound(_) => {
            Failure { code: StatusCode::NOT_FOUND, ..Refusal::UnknownExperiment.into() }
        }
        other => Refusal::from(other).into(),
    });
    respond(&query, details)
}
