//! The planner.

use actix_web::web::{self, Json, ServiceConfig};
use serde::Serialize;
use utoipa::{IntoParams, ToSchema};

use super::problem::Result;
use crate::analysis::baseline::Baseline;
use crate::analysis::plan::{Plan, PlanRequest};
use crate::model::Invalid;
use crate::model::definition::{KpiSettings, require};
use crate::model::name::KpiName;
use crate::web::access::{Allowed, Read};
use crate::web::query::Query;

#[derive(utoipa::OpenApi)]
#[openapi(paths(plan))]
pub struct Doc;

pub fn routes(config: &mut ServiceConfig) {
    config.service(web::resource("/plan").get(plan));
}

/// Where to measure what the request does not give.
#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
struct Measured {
    /// A KPI of the library, or a tracked event. Its last 28 days give `baseline`, `stddev` and `daily_participants`.
    #[param(value_type = Option<String>, nullable = false)]
    kpi: Option<KpiName>,
    /// With `kpi`: only the people who have this event count. Anyone with an event by default.
    #[param(value_type = Option<String>, nullable = false)]
    among: Option<KpiName>,
}

#[derive(Serialize, ToSchema)]
struct MeasuredPlan {
    #[serde(flatten)]
    plan: Plan,
    /// What `kpi` gave. Null without it.
    baseline: Option<Baseline>,
}

/// Plan an experiment's size and duration
#[utoipa::path(
    get,
    path = "/plan",
    params(PlanRequest, Measured),
    responses((status = 200, description = "What it takes to find the lift.", body = MeasuredPlan))
)]
async fn plan(allowed: Allowed<Read>, query: Query) -> Result<Json<MeasuredPlan>> {
    // Ignoring a misspelt parameter would give a plausible plan for another question.
    let known: Vec<_> = PlanRequest::into_params(|| None)
        .into_iter()
        .chain(Measured::into_params(|| None))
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
    let Measured { kpi, among } = Measured {
        kpi: query.one("kpi")?,
        among: query.one("among")?,
    };
    require(kpi.is_some() || among.is_none(), "among", "needs `kpi`")?;
    let mut settings = KpiSettings::default();
    let mut baseline = None;
    if let Some(kpi) = &kpi {
        let library = allowed.library();
        settings = library.settings(kpi).await?;
        settings.window_hours = query.one("window_hours")?.or(settings.window_hours);
        baseline = Some(library.baseline(kpi, &settings, among.as_ref()).await?);
    }
    let request = PlanRequest {
        baseline: match baseline {
            Some(measured) => query.one("baseline")?.unwrap_or(measured.mean),
            None => query.required("baseline")?,
        },
        lift: query.one("lift")?,
        margin: query.one("margin")?,
        direction: query.choice("direction")?.or(Some(settings.direction)),
        stddev: query
            .one("stddev")?
            .or(baseline.and_then(|measured| measured.stddev)),
        alternatives: query.one("alternatives")?,
        weights: query.all("weights")?,
        primary_kpis: query.one("primary_kpis")?,
        power: query.one("power")?,
        daily_participants: query
            .one("daily_participants")?
            .or(baseline.map(|measured| measured.daily_participants)),
        window_hours: query.one("window_hours")?.or(settings.window_hours),
        stopping: query.choice("stopping")?,
    };
    Ok(Json(MeasuredPlan {
        plan: request.plan()?,
        baseline,
    }))
}
