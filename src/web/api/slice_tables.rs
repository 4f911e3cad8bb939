//! Breakdowns, cohorts, funnels and delays, as CSV.

use actix_web::web::ServiceConfig;
use actix_web::{HttpResponse, web};

use super::csv_file;
use super::extract::Named;
use super::problem::Result;
use super::report::SliceParameters;
use crate::analysis::Periods;
use crate::model::name::AttributeName;
use crate::model::time::Granularity;
use crate::view::slice_tables;
use crate::web::access::{Allowed, Read};
use crate::web::query::Query;

#[derive(utoipa::OpenApi)]
#[openapi(paths(breakdown_csv, cohorts_csv, funnel_csv, delays_csv))]
pub struct Doc;

pub fn routes(config: &mut ServiceConfig) {
    config
        .service(web::resource("/experiments/{name}/breakdown.csv").get(breakdown_csv))
        .service(web::resource("/experiments/{name}/cohorts.csv").get(cohorts_csv))
        .service(web::resource("/experiments/{name}/funnel.csv").get(funnel_csv))
        .service(web::resource("/experiments/{name}/delays.csv").get(delays_csv));
}

/// Export a breakdown
#[utoipa::path(
    get,
    path = "/experiments/{name}/breakdown.csv",
    params(("by" = String, Query, description = "The attribute."), SliceParameters),
    responses((status = 200, description = "A row for each segment, KPI and alternative.", content_type = "text/csv", body = String))
)]
async fn breakdown_csv(
    allowed: Allowed<Read>,
    Named(name): Named,
    query: Query,
) -> Result<HttpResponse> {
    let by: AttributeName = query.required("by")?;
    // The file has no series, and yearly ones cost the least.
    let periods = Periods::at_least(Granularity::Year);
    let breakdown = allowed
        .reports()
        .breakdown(&name, &by, &query.slice()?, periods)
        .await?;
    Ok(csv_file(
        &format!("{name}-by-{by}"),
        slice_tables::breakdown(&breakdown),
    ))
}

/// Export the results by week of first exposure
#[utoipa::path(
    get,
    path = "/experiments/{name}/cohorts.csv",
    params(
        ("period" = Option<Granularity>, Query, nullable = false, description = "`week` by default."),
        SliceParameters
    ),
    responses((status = 200, description = "A row for each cohort, KPI and alternative.", content_type = "text/csv", body = String))
)]
async fn cohorts_csv(
    allowed: Allowed<Read>,
    Named(name): Named,
    query: Query,
) -> Result<HttpResponse> {
    let cohorts = allowed
        .reports()
        .cohorts(&name, &query.slice()?, query.period()?)
        .await?;
    Ok(csv_file(
        &format!("{name}-cohorts"),
        slice_tables::cohorts(&cohorts),
    ))
}

/// Export a funnel
#[utoipa::path(
    get,
    path = "/experiments/{name}/funnel.csv",
    params(
        ("step" = Vec<String>, Query, description = "The KPIs, in order. They take the place of `kpi`."),
        SliceParameters
    ),
    responses((status = 200, description = "A row for each step and alternative.", content_type = "text/csv", body = String))
)]
async fn funnel_csv(
    allowed: Allowed<Read>,
    Named(name): Named,
    query: Query,
) -> Result<HttpResponse> {
    let slice = query.slice()?;
    let funnel = allowed
        .reports()
        .funnel(&name, &query.all("step")?, &slice)
        .await?;
    Ok(csv_file(
        &format!("{name}-funnel"),
        slice_tables::funnel(&funnel, &slice),
    ))
}

/// Export the time from first exposure to first conversion
#[utoipa::path(
    get,
    path = "/experiments/{name}/delays.csv",
    params(SliceParameters),
    responses((status = 200, description = "For each KPI and alternative, a row of totals and a row for each bin.", content_type = "text/csv", body = String))
)]
async fn delays_csv(
    allowed: Allowed<Read>,
    Named(name): Named,
    query: Query,
) -> Result<HttpResponse> {
    let slice = query.slice()?;
    let delays = allowed.reports().delays(&name, &slice).await?;
    Ok(csv_file(
        &format!("{name}-delays"),
        slice_tables::delays(&delays, &slice),
    ))
}
