//! The planner.

use actix_web::web::{self, Json, ServiceConfig};
use utoipa::IntoParams;

use super::problem::Result;
use crate::analysis::plan::{Plan, PlanRequest};
use crate::model::Invalid;
use crate::web::access::{Allowed, Read};
use crate::web::query::Query;

#[derive(utoipa::OpenApi)]
#[openapi(paths(plan))]
pub struct Doc;

pub fn routes(config: &mut ServiceConfig) {
    config.service(web::resource("/plan").get(plan));
}

/// Plan an experiment's size and duration
#[utoipa::path(
    get,
    path = "/plan",
    params(PlanRequest),
    responses((status = 200, description = "What it takes to find the lift.", body = Plan))
)]
async fn plan(_: Allowed<Read>, query: Query) -> Result<Json<Plan>> {
    // Ignoring a misspelt parameter would give a plausible plan for another question.
    let known: Vec<_> = PlanRequest::into_params(|| None)
        .into_iter()
        .map(|known| known.name)
        .collect();
    if let Some((name, _)) = query
        .0
        .iter()
        .find(|(name, _)| !known.iter().any(|known| known == name))
    {
        return Err(
            Invalid::new(name.as_str(), format!("is not one of {}", known.join(", "))).into(),
        );
    }
    let request = PlanRequest {
        baseline: query.required("baseline")?,
        lift: query.one("lift")?,
        margin: query.one("margin")?,
        direction: query.choice("direction")?,
        stddev: query.one("stddev")?,
        alternatives: query.one("alternatives")?,
        weights: query.all("weights")?,
        primary_kpis: query.one("primary_kpis")?,
        power: query.one("power")?,
        daily_participants: query.one("daily_participants")?,
        window_hours: query.one("window_hours")?,
        stopping: query.choice("stopping")?,
    };
    Ok(Json(request.plan()?))
}
