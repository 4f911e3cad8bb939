//! Breakdowns, cohorts, funnels, delays, participants and single clients.

use actix_web::web::{Json, ServiceConfig};
use actix_web::{HttpResponse, web};
use serde::Deserialize;
use utoipa::ToSchema;

use super::extract::{Body, Named};
use super::problem::Result;
use super::report::SliceParameters;
use crate::analysis::Periods;
use crate::analysis::segments::breakdown::Breakdown;
use crate::analysis::segments::cohorts::Cohorts;
use crate::analysis::segments::delay::Delays;
use crate::analysis::segments::funnel::Funnel;
use crate::model::definition::require;
use crate::model::name::ExperimentName;
use crate::model::time::Granularity;
use crate::service::PageSize;
use crate::service::audit::AuditAction;
use crate::service::people::client::ClientRecord;
use crate::service::people::correction::Corrections;
use crate::service::people::erasure::Erased;
use crate::service::people::participants::ParticipantPage;
use crate::web::access::{Allowed, Export, Read, Write};
use crate::web::query::Query;

#[derive(utoipa::OpenApi)]
#[openapi(paths(
    breakdown,
    cohorts,
    funnel,
    delays,
    participants,
    client,
    correct_client,
    erase_client
))]
pub struct Doc;

pub fn routes(config: &mut ServiceConfig) {
    config
        .service(web::resource("/experiments/{name}/breakdown").get(breakdown))
        .service(web::resource("/experiments/{name}/cohorts").get(cohorts))
        .service(web::resource("/experiments/{name}/funnel").get(funnel))
        .service(web::resource("/experiments/{name}/delays").get(delays))
        .service(web::resource("/experiments/{name}/participants").get(participants))
        .service(
            web::resource("/client")
                .get(client)
                .patch(correct_client)
                .delete(erase_client),
        );
}

/// Break the results down by an attribute
#[utoipa::path(
    get,
    path = "/experiments/{name}/breakdown",
    params(
        ("by" = String, Query, description = "The attribute."),
        ("period" = Option<Granularity>, Query, nullable = false),
        SliceParameters
    ),
    responses((status = 200, description = "The segments add up to the total.", body = Breakdown))
)]
async fn breakdown(
    allowed: Allowed<Read>,
    Named(name): Named,
    query: Query,
) -> Result<Json<Breakdown>> {
    Ok(Json(
        allowed
            .reports()
            .breakdown(
                &name,
                &query.required("by")?,
                &query.slice()?,
                Periods::asked(query.period()?),
            )
            .await?,
    ))
}

/// Break the results down by week of first exposure
#[utoipa::path(
    get,
    path = "/experiments/{name}/cohorts",
    params(
        ("period" = Option<Granularity>, Query, nullable = false, description = "`week` by default."),
        SliceParameters
    ),
    responses((status = 200, description = "The cohorts add up to the total.", body = Cohorts))
)]
async fn cohorts(
    allowed: Allowed<Read>,
    Named(name): Named,
    query: Query,
) -> Result<Json<Cohorts>> {
    let period = query.choice("period")?;
    Ok(Json(
        allowed
            .reports()
            .cohorts(&name, &query.slice()?, period)
            .await?,
    ))
}

/// Count the participants left after each of a series of KPIs
#[utoipa::path(
    get,
    path = "/experiments/{name}/funnel",
    params(
        ("step" = Vec<String>, Query, description = "The KPIs, in order. They take the place of `kpi`."),
        SliceParameters
    ),
    responses((status = 200, description = "By step and alternative.", body = Funnel))
)]
async fn funnel(allowed: Allowed<Read>, Named(name): Named, query: Query) -> Result<Json<Funnel>> {
    Ok(Json(
        allowed
            .reports()
            .funnel(&name, &query.all("step")?, &query.slice()?)
            .await?,
    ))
}

/// Read the time from first exposure to first conversion
#[utoipa::path(
    get,
    path = "/experiments/{name}/delays",
    params(SliceParameters),
    responses((status = 200, description = "By KPI and alternative.", body = Delays))
)]
async fn delays(allowed: Allowed<Read>, Named(name): Named, query: Query) -> Result<Json<Delays>> {
    Ok(Json(
        allowed.reports().delays(&name, &query.slice()?).await?,
    ))
}

/// List participants
#[utoipa::path(
    get,
    path = "/experiments/{name}/participants",
    params(
        SliceParameters,
        ("limit" = Option<u32>, Query, nullable = false, minimum = 1, maximum = 1000, description = "100 by default."),
        ("cursor" = Option<String>, Query, nullable = false, description = "The previous page's `next`.")
    ),
    responses((status = 200, description = "Those in the segments and days. `kpi` and `as_of` have no effect.", body = ParticipantPage))
)]
async fn participants(
    allowed: Allowed<Export>,
    Named(name): Named,
    query: Query,
) -> Result<Json<ParticipantPage>> {
    let cursor = query.one("cursor")?.unwrap_or(0);
    let limit = PageSize::new(query.one("limit")?)?;
    let page = allowed
        .people()
        .participants(&name, &query.slice()?, cursor, limit)
        .await?;
    allowed
        .record(AuditAction::Exported, Some(&name), "participants")
        .await;
    Ok(Json(page))
}

/// Look up a client
#[utoipa::path(
    get,
    path = "/client",
    params(("id" = String, Query, description = "The client id.")),
    responses((status = 200, description = "An unknown client is in no experiment.", body = ClientRecord))
)]
async fn client(allowed: Allowed<Export>, query: Query) -> Result<Json<ClientRecord>> {
    let record = allowed.people().client(&query.required("id")?).await?;
    allowed.record(AuditAction::ClientLookedUp, None, "").await;
    Ok(Json(record))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct ClientPatch {
    /// The right values. Null makes an attribute unknown, and those left out stay as they are.
    #[schema(value_type = Option<std::collections::BTreeMap<String, Option<String>>>)]
    attributes: Option<Corrections>,
    /// True leaves the client out of reports, and false lets them back in.
    excluded: Option<bool>,
    /// The same as the query's `experiment`.
    experiment: Option<ExperimentName>,
}

/// Correct a client's attributes, or exclude them from reports
#[utoipa::path(
    patch,
    path = "/client",
    params(
        ("id" = String, Query, description = "The client id."),
        ("experiment" = Option<String>, Query, nullable = false, description = "Only in this one.")
    ),
    request_body = ClientPatch,
    responses(
        (status = 200, description = "The client after the change.", body = ClientRecord),
        (status = 204, description = "Done, for a key that lacks the scope `export`.")
    )
)]
async fn correct_client(
    allowed: Allowed<Write>,
    query: Query,
    Body(patch): Body<ClientPatch>,
) -> Result<HttpResponse> {
    let id = query.required("id")?;
    let ClientPatch {
        attributes,
        excluded,
        experiment,
    } = patch;
    require(
        attributes.is_some() || excluded.is_some(),
        "body",
        "must have `attributes` or `excluded`",
    )?;
    let only = query.one("experiment")?.or(experiment.clone());
    require(
        experiment.is_none() || experiment == only,
        "experiment",
        "differs between the query and the body",
    )?;
    if let Some(attributes) = attributes {
        allowed
            .people()
            .correct(allowed.actor(), &id, only.as_ref(), &attributes)
            .await?;
    }
    if let Some(excluded) = excluded {
        allowed
            .people()
            .set_excluded(allowed.actor(), &id, only.as_ref(), excluded)
            .await?;
    }
    if !allowed.may_see_clients() {
        return Ok(HttpResponse::NoContent().finish());
    }
    Ok(HttpResponse::Ok().json(allowed.people().client(&id).await?))
}

/// Erase a client's id and attributes
#[utoipa::path(
    delete,
    path = "/client",
    params(("id" = String, Query, description = "The client id.")),
    responses((status = 200, description = "Totals are as they were. After an error, ask again.", body = Erased))
)]
async fn erase_client(allowed: Allowed<Write>, query: Query) -> Result<Json<Erased>> {
    Ok(Json(
        allowed
            .people()
            .erase(allowed.actor(), &query.required("id")?)
            .await?,
    ))
}
