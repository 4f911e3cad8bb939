//! Sixpack's dashboard routes, for the scripts that were written against them.

mod export;
mod shapes;

use std::fmt;

use actix_web::http::{StatusCode, header};
use actix_web::web::{self, Bytes, Data, Json, ServiceConfig};
use actix_web::{HttpRequest, HttpResponse, ResponseError};
use askama::filters::{Html, escape};
use serde_json::{Value, json};

pub use self::shapes::Details;
use self::shapes::Statistics;
use crate::model::Invalid;
use crate::model::definition::{Definition, Status};
use crate::model::name::KpiName;
use crate::service::error::Error;
use crate::service::experiments::Reshuffle;
use crate::service::reports::Tally;
use crate::web::access::{Allowed, Read, Write};
use crate::web::query::{Query, experiment_in_path};
use crate::web::{RETRY_AFTER, Site, status_of};

pub fn routes(config: &mut ServiceConfig) {
    let action = |name| {
        web::resource([
            format!("/experiments/{{name}}/{name}"),
            format!("/experiments/{{name}}/{name}/"),
        ])
    };
    let listed = |status| {
        move |site: Data<Site>| async move { redirect(format!("{}?status={status}", site.home())) }
    };
    config
        .route("/experiments.json", web::get().to(list))
        .route("/experiments/{name}.json", web::get().to(statistics))
        .route("/paused", web::get().to(listed("paused")))
        .route("/archived", web::get().to(listed("archived")));
    for resource in [
        action("winner").to(choose_winner),
        action("winner/reset").to(clear_winner),
        action("pause").to(toggle_pause),
        action("archive").to(archive),
        action("description").to(describe),
        action("reset").to(reset),
        action("delete").to(delete),
        action("export").to(export),
    ] {
        // As a guard, so that a page may have the same path.
        config.service(resource.guard(actix_web::guard::Post()));
    }
}

async fn list(allowed: Allowed<Read>, query: Query) -> Result<Json<Value>, Failure> {
    let period = query.period()?.unwrap_or_default();
    let mut experiments = Vec::new();
    for (name, experiment) in allowed.experiments().all().await? {
        if experiment.is_ok_and(|experiment| experiment.definition.status == Status::Running) {
            match allowed
                .reports()
                .tally(&name, &KpiName::unnamed(), Some(period))
                .await
            {
                Ok(tally) => experiments.push(Statistics::new(&tally, None, period)),
                Err(error) if status_of(&error) == StatusCode::SERVICE_UNAVAILABLE => {
                    return Err(error.into());
                }
                // Deleted meanwhile or damaged, which is no reason to hide the others.
                Err(_) => {}
            }
        }
    }
    Ok(Json(json!({ "experiments": experiments })))
}

async fn tally(
    allowed: &Allowed<Read>,
    request: &HttpRequest,
    query: &Query,
) -> Result<(Tally, Option<KpiName>), Failure> {
    let kpi = query
        .one::<KpiName>("kpi")?
        .filter(|kpi| kpi.named().is_some());
    let name = experiment_in_path(request)?;
    let tally = allowed
        .reports()
        .tally(
            &name,
            &kpi.clone().unwrap_or_else(KpiName::unnamed),
            Some(query.period()?.unwrap_or_default()),
        )
        .await?;
    match kpi {
        Some(kpi) if !tally.kpis.contains(&kpi) => {
            Err(Error::NotFound(format!("{name} has no KPI called {kpi}")).into())
        }
        kpi => Ok((tally, kpi)),
    }
}

async fn statistics(
    allowed: Allowed<Read>,
    request: HttpRequest,
    query: Query,
) -> Result<Json<Statistics>, Failure> {
    let (tally, kpi) = tally(&allowed, &request, &query).await?;
    Ok(Json(Statistics::new(
        &tally,
        kpi,
        query.period()?.unwrap_or_default(),
    )))
}

async fn export(
    allowed: Allowed<Read>,
    request: HttpRequest,
    query: Query,
) -> Result<HttpResponse, Failure> {
    let (tally, _) = tally(&allowed, &request, &query).await?;
    let file = format!(
        "attachment; filename=sixpack_export_{}.csv",
        Site::escape(tally.experiment.name())
    );
    Ok(HttpResponse::Ok()
        .content_type("text/csv; charset=utf-8")
        .insert_header((header::CONTENT_DISPOSITION, file))
        .body(export::csv(&tally)))
}

/// What each action's handler needs.
type Posted = (Allowed<Write>, Data<Site>, HttpRequest);

async fn edit(
    (allowed, site, request): Posted,
    edit: impl Fn(&mut Definition),
) -> Result<HttpResponse, Failure> {
    let name = experiment_in_path(&request)?;
    let edited = allowed
        .experiments()
        .edit(allowed.actor(), &name, None, |definition| {
            edit(definition);
            Ok(())
        });
    edited.await?;
    Ok(redirect(site.experiment(&name)))
}

async fn choose_winner(posted: Posted, form: Bytes) -> Result<HttpResponse, Failure> {
    let winner = Some(Query::new(&form).required("alternative_name")?);
    edit(posted, |definition| definition.winner.clone_from(&winner)).await
}

async fn clear_winner(posted: Posted) -> Result<HttpResponse, Failure> {
    edit(posted, |definition| definition.winner = None).await
}

async fn toggle_pause(posted: Posted) -> Result<HttpResponse, Failure> {
    edit(posted, |definition| {
        definition.status = match definition.status {
            Status::Running => Status::Paused,
            Status::Paused => Status::Running,
            other @ (Status::Draft | Status::Archived) => other,
        };
    })
    .await
}

async fn archive(posted: Posted) -> Result<HttpResponse, Failure> {
    edit(posted, |definition| definition.status = Status::Archived).await
}

async fn describe(posted: Posted, form: Bytes) -> Result<HttpResponse, Failure> {
    let form = Query::new(&form);
    let description = form
        .texts("description")
        .next()
        .ok_or_else(|| Invalid::new("description", "is required"))?;
    edit(posted, |definition| {
        definition.description = description.into()
    })
    .await
}

async fn reset((allowed, site, request): Posted) -> Result<HttpResponse, Failure> {
    let name = experiment_in_path(&request)?;
    allowed
        .experiments()
        .reset(allowed.actor(), &name, None, Reshuffle::No)
        .await?;
    Ok(redirect(site.experiment(&name)))
}

async fn delete((allowed, site, request): Posted) -> Result<HttpResponse, Failure> {
    allowed
        .experiments()
        .delete(allowed.actor(), &experiment_in_path(&request)?, None)
        .await?;
    Ok(redirect(site.home()))
}

const HTML: &str = "text/html; charset=utf-8";

fn redirect(location: String) -> HttpResponse {
    HttpResponse::Found()
        .content_type(HTML)
        .insert_header((header::LOCATION, location))
        .finish()
}

/// Sixpack tells of an error here in HTML, even under `.json`.
#[derive(Debug)]
struct Failure(StatusCode, Error);

impl<E: Into<Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        let error = error.into();
        Self(status_of(&error), error)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Ok(message) = escape(&self.1, Html);
        write!(
            f,
            "<!doctype html><title>{}</title><p>{message}</p>",
            self.0
        )
    }
}

impl ResponseError for Failure {
    fn error_response(&self) -> HttpResponse {
        let mut response = HttpResponse::build(self.0);
        if self.0 == StatusCode::SERVICE_UNAVAILABLE {
            response.insert_header(RETRY_AFTER);
        }
        response.content_type(HTML).body(self.to_string())
    }
}
