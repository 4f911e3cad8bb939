//! The report, as JSON and as CSV.

use actix_web::web::{Json, ServiceConfig};
use actix_web::{HttpResponse, web};
use utoipa::IntoParams;
use utoipa::openapi::path::{Parameter, ParameterIn};

use super::extract::Named;
use super::openapi::query_parameter;
use super::problem::Result;
use crate::analysis::{Periods, Report};
use crate::model::time::{Day, Granularity};
use crate::view::spreadsheet;
use crate::web::access::{Allowed, Read};
use crate::web::query::Query;

#[derive(utoipa::OpenApi)]
#[openapi(paths(report, report_csv), components(schemas(Granularity)))]
pub struct Doc;

pub fn routes(config: &mut ServiceConfig) {
    config
        .service(web::resource("/experiments/{name}/report").get(report))
        .service(web::resource("/experiments/{name}/report.csv").get(report_csv));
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
    Ok(HttpResponse::Ok()
        .content_type("text/csv; charset=utf-8")
        .insert_header(super::attachment(&format!("{}.csv", report.experiment)))
        .body(spreadsheet::csv(&report)))
}
