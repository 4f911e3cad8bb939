//! Sixpack's routes on the tracking port, beside the two that record events.

use actix_web::http::StatusCode;
use actix_web::web::{self, Data, ServiceConfig};
use actix_web::{HttpRequest, HttpResponse};
use serde_json::json;

use super::dashboard::Details;
use crate::model::name::KpiName;
use crate::service::error::Error;
use crate::service::tracking::Refusal;
use crate::store::StoreError;
use crate::web::access::Hidden;
use crate::web::query::{Query, experiment_in_path};
use crate::web::tracking::answer::{Failure, respond};
use crate::web::tracking::{Port, get_or_post};

pub fn routes(config: &mut ServiceConfig) {
    config
        .service(get_or_post("/experiments/{name}").to(details))
        .service(web::resource("/").to(home));
}

/// Sixpack answers here, so a load balancer's health check may ask.
async fn home(query: Query) -> HttpResponse {
    respond(&query, Ok(json!({"service": "splitmap"})))
}

async fn details(port: Data<Port>, request: HttpRequest, query: Query) -> HttpResponse {
    let (experiments, reports) = match port.results(&request) {
        Ok(services) => services,
        Err(hidden) => {
            let failure = match hidden {
                Hidden::NeedsPassword => {
                    Failure::new(StatusCode::UNAUTHORIZED, "unauthorized", None, hidden)
                }
                Hidden::NeedsTrust => {
                    Failure::new(StatusCode::FORBIDDEN, "forbidden", None, hidden)
                }
            };
            return respond(&query, Err::<(), _>(failure));
        }
    };
    let tally = async {
        let name = experiment_in_path(&request)?;
        // A large experiment may take its time, but an unreachable store may not.
        let reached =
            tokio::time::timeout(port.tracker.policy().timeout, experiments.get(&name)).await;
        reached.map_err(|_| StoreError::Unavailable("it did not answer in time".into()))??;
        reports.tally(&name, &KpiName::unnamed(), None).await
    };
    let details = tally
        .await
        .map(|tally| Details::new(&tally))
        .map_err(|error| match error {
            Error::UnknownExperiment(_) | Error::NotFound(_) => Failure {
                code: StatusCode::NOT_FOUND,
                ..Refusal::UnknownExperiment.into()
            },
            other => Refusal::from(other).into(),
        });
    respond(&query, details)
}
