//! The report, as JSON, as CSV and as one page.

use actix_web::http::{StatusCode, header};
use actix_web::web::{Json, ServiceConfig};
use actix_web::{HttpResponse, web};
use utoipa::IntoParams;
use utoipa::openapi::path::{Parameter, ParameterIn};

use super::extract::Named;
use super::openapi::query_parameter;
use super::problem::{Problem, Result};
use crate::analysis::{Periods, Report};
use crate::model::time::{Day, Granularity, Timestamp};
use crate::service::blocking;
use crate::view::{spreadsheet, standalone};
use crate::web::access::{Allowed, Read};
use crate::web::query::Query;

#[derive(utoipa::OpenApi)]
#[openapi(
    paths(report, report_csv, report_html),
    components(schemas(Granularity))
)]
pub struct Doc;

pub fn routes(config: &mut ServiceConfig) {
    config
        .service(web::resource("/experiments/{name}/report").get(report))
        .service(web::resource("/experiments/{name}/report.csv").get(report_csv))
        .service(web::resource("/experiments/{name}/report.html").get(report_html));
}

/// Describes what [`Query::slice`] reads.
pub struct SliceParameters;

impl IntoParams for SliceParameters {
    fn into_params(_: impl Fn() -> Option<ParameterIn>) -> Vec<Parameter> {
        vec![
            query_parameter::<Vec<String>>("kpi", "Only these KPIs."),
            query_parameter::<Day>("from", "The first day of first exposure."),
            query_parameter::<Day>("to", "The last day of first exposure."),
            query_parameter::<Vec<String>>(
                "segment",
                "Such as `country:SE`. Repeats mean OR within an attribute, and AND across attributes.",
            ),
            query_parameter::<String>(
                "as_of",
                "A time, a day or `now`: count up to then, whatever the winner or the plan. It is exploratory.",
            ),
        ]
    }
}

/// Read an experiment's results
#[utoipa::path(
    get,
    path = "/experiments/{name}/report",
    params(("period" = Option<Granularity>, Query, nullable = false), SliceParameters),
    responses((status = 200, description = "Every acknowledged event is in it.", body = Report))
)]
async fn report(allowed: Allowed<Read>, Named(name): Named, query: Query) -> Result<Json<Report>> {
    Ok(Json(
        allowed
            .reports()
            .report(&name, &query.slice()?, Periods::asked(query.period()?))
            .await?,
    ))
}

/// Export an experiment's results
#[utoipa::path(
    get,
    path = "/experiments/{name}/report.csv",
    params(("period" = Option<Granularity>, Query, nullable = false), SliceParameters),
    responses((
        status = 200,
        description = "For each KPI and alternative, a row of totals and a row for each period.",
        content_type = "text/csv",
        body = String
    ))
)]
async fn report_csv(allowed: Allowed<Read>, name: Named, query: Query) -> Result<HttpResponse> {
    let Json(report) = report(allowed, name, query).await?;
    Ok(super::csv_file(
        &report.experiment,
        spreadsheet::csv(&report),
    ))
}

/// Save an experiment's results as one page
#[utoipa::path(
    get,
    path = "/experiments/{name}/report.html",
    params(("period" = Option<Granularity>, Query, nullable = false), SliceParameters),
    responses((
        status = 200,
        description = "A page that needs no server, and holds no client id.",
        content_type = "text/html",
        body = String
    ))
)]
async fn report_html(
    allowed: Allowed<Read>,
    Named(name): Named,
    query: Query,
) -> Result<HttpResponse> {
    let periods = Periods::at_least(query.period()?.unwrap_or(Granularity::Day));
    let (report, timelines) = allowed
        .reports()
        .with_timelines(&name, &query.slice()?, periods)
        .await?;
    let saved = format!("Saved {}", report.timezone.clock(Timestamp::now()));
    let page = blocking(move || standalone::page(&saved, &report, &timelines, &[])).await;
    let page = page.map_err(|error| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, error))?;
    // Its styles are inline, which the dashboard's own policy forbids.
    let policy =
        "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'";
    Ok(HttpResponse::Ok()
        .content_type("text/html; charset=utf-8")
        .insert_header((header::CONTENT_SECURITY_POLICY, policy))
        .insert_header(super::attachment(&format!("{name}.html")))
        .body(page))
}
