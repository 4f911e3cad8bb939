//! Sixpack's dashboard routes, for the scripts that were written against them.

mod export;
mod shapes;

use std::fmt;
use std::time::Duration;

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
use crate::service::metrics::METRICS;
use crate::service::tracking::Refusal;
use crate::service::{Engine, Tally};
use crate::web::query::{Query, experiment_in_path};
use crate::web::{RETRY_AFTER, Site, status_of};

const STATUS_PATIENCE: Duration = Duration::from_millis(450);

pub fn routes(config: &mut ServiceConfig) {
    let action = |name| {
        web::resource([format!("/experiments/{{name}}/{name}"), format!("/experiments/{{name}}/{name}/")])
    };
    let listed =
        |status| move |site: Data<Site>| async move { redirect(format!("{}?status={status}", site.home())) };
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

pub async fn status(engine: Data<Engine>, query: Query) -> HttpResponse {
    let answer = match tokio::time::timeout(STATUS_PATIENCE, engine.store().ping()).await {
        Ok(Ok(())) => Ok(json!({ "version": env!("CARGO_PKG_VERSION") })),
        Ok(Err(error)) => {
            // The tracking port is public, so the cause goes to the log alone.
            METRICS.store_failed("write to the store", &error);
            Err(Refusal::Unavailable("the store cannot be reached, or refuses writes".into()).into())
        }
        Err(_) => Err(Refusal::late().into()),
    };
    crate::web::tracking::answer::respond(&query, answer)
}

async fn list(engine: Data<Engine>, query: Query) -> Result<Json<Value>, Failure> {
    let (period, mut experiments) = (query.period()?.unwrap_or_default(), Vec::new());
    for (name, experiment) in engine.experiments().await? {
        if experiment.is_ok_and(|experiment| experiment.definition.status == Status::Running) {
            match engine.tally(&name, &KpiName::unnamed(), Some(period)).await {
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
    engine: &Engine,
    request: &HttpRequest,
    query: &Query,
) -> Result<(Tally, Option<KpiName>), Failure> {
    let kpi = query.one::<KpiName>("kpi")?.filter(|kpi| kpi.named().is_some());
    let name = experiment_in_path(request)?;
    let tally = engine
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
    engine: Data<Engine>,
    request: HttpRequest,
    query: Query,
) -> Result<Json<Statistics>, Failure> {
    let (tally, kpi) = tally(&engine, &request, &query).await?;
    Ok(Json(Statistics::new(&tally, kpi, query.period()?.unwrap_or_default())))
}

async fn export(engine: Data<Engine>, request: HttpRequest, query: Query) -> Result<HttpResponse, Failure> {
    let (tally, _) = tally(&engine, &request, &query).await?;
    let file = format!("attachment; filename=sixpack_export_{}.csv", Site::escape(tally.experiment.name()));
    Ok(HttpResponse::Ok()
        .content_type("text/csv; charset=utf-8")
        .insert_header((header::CONTENT_DISPOSITION, file))
        .body(export::csv(&tally)))
}

/// What each action's handler needs.
type Action = (Data<Engine>, Data<Site>, HttpRequest);

async fn edit(
    (engine, site, request): Action,
    edit: impl Fn(&mut Definition),
) -> Result<HttpResponse, Failure> {
    let name = experiment_in_path(&request)?;
    let edited = engine.edit(&name, None, |definition| {
        edit(definition);
        Ok(())
    });
    edited.await?;
    Ok(redirect(site.experiment(&name)))
}

async fn choose_winner(action: Action, form: Bytes) -> Result<HttpResponse, Failure> {
    let winner = Some(Query::new(&form).required("alternative_name")?);
    edit(action, |definition| definition.winner.clone_from(&winner)).await
}

async fn clear_winner(action: Action) -> Result<HttpResponse, Failure> {
    edit(action, |definition| definition.winner = None).await
}

async fn toggle_pause(action: Action) -> Result<HttpResponse, Failure> {
    edit(action, |definition| {
        definition.status = match definition.status {
            Status::Running => Status::Paused,
            Status::Paused => Status::Running,
            Status::Archived => Status::Archived,
        };
    })
    .await
}

async fn archive(action: Action) -> Result<HttpResponse, Failure> {
    edit(action, |definition| definition.status = Status::Archived).await
}

async fn describe(action: Action, form: Bytes) -> Result<HttpResponse, Failure> {
    let form = Query::new(&form);
    let description =
        form.texts("description").next().ok_or_else(|| Invalid::new("description", "is required"))?;
    edit(action, |definition| definition.description = description.into()).await
}

async fn reset((engine, site, request): Action) -> Result<HttpResponse, Failure> {
    let name = experiment_in_path(&request)?;
    engine.reset(&name, None).await?;
    Ok(redirect(site.experiment(&name)))
}

async fn delete((engine, site, request): Action) -> Result<HttpResponse, Failure> {
    engine.delete(&experiment_in_path(&request)?, None).await?;
    Ok(redirect(site.home()))
}

const HTML: &str = "text/html; charset=utf-8";

fn redirect(location: String) -> HttpResponse {
    HttpResponse::Found().content_type(HTML).insert_header((header::LOCATION, location)).finish()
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
        write!(f, "<!doctype html><title>{}</title><p>{message}</p>", self.0)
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
