//! Around a launch: copying an experiment, the check before it starts, layers, and who is turned away.

use actix_web::HttpResponse;
use actix_web::web::{self, Data, Json, ServiceConfig};
use serde::Serialize;
use utoipa::ToSchema;

use super::document::{Document, Fields};
use super::experiments::create;
use super::extract::{Body, Named};
use super::problem::Result;
use crate::service::experiments::launch::Check;
use crate::service::layers::Layer;
use crate::service::turned_away::TurnedAway;
use crate::web::Site;
use crate::web::access::{Allowed, Read, Write};

#[derive(utoipa::OpenApi)]
#[openapi(paths(copy_experiment, read_checks, read_turned_away, list_layers))]
pub struct Doc;

pub fn routes(config: &mut ServiceConfig) {
    config
        .service(web::resource("/experiments/{name}/copy").post(copy_experiment))
        .service(web::resource("/experiments/{name}/checks").get(read_checks))
        .service(web::resource("/experiments/{name}/turned_away").get(read_turned_away))
        .service(web::resource("/layers").get(list_layers));
}

#[derive(Serialize, ToSchema)]
struct LaunchChecks {
    /// Every check passed. An experiment may be launched all the same.
    ready: bool,
    checks: Vec<Check>,
}

#[derive(Serialize, ToSchema)]
struct LayerList {
    /// In order of name.
    layers: Vec<Layer>,
}

/// Copy an experiment's settings into a new draft
///
/// The body has the new `name`, and is a JSON merge patch on the copy.
#[utoipa::path(
    post,
    path = "/experiments/{name}/copy",
    request_body(content = ref("#/components/schemas/ExperimentPatch"), content_type = "application/json"),
    responses((
        status = 201,
        description = "Created. A name that is taken, or a layer without room, gets 409.",
        body = Document,
        headers(("ETag" = String), ("Location" = String))
    ))
)]
async fn copy_experiment(
    allowed: Allowed<Write>,
    site: Data<Site>,
    Named(name): Named,
    Body(fields): Body<Fields>,
) -> Result<HttpResponse> {
    let original = allowed.experiments().get(&name).await?;
    create(&allowed, &site, fields.copy(&original.definition)?).await
}

/// Check an experiment before its launch
#[utoipa::path(
    get,
    path = "/experiments/{name}/checks",
    responses((status = 200, description = "Whether it has a primary KPI and a plan, and its events arrive.", body = LaunchChecks))
)]
async fn read_checks(allowed: Allowed<Read>, Named(name): Named) -> Result<Json<LaunchChecks>> {
    let checks = allowed.experiments().launch_checks(&name).await?;
    let ready = checks.iter().all(|check| check.passed);
    Ok(Json(LaunchChecks { ready, checks }))
}

/// Count the requests that were turned away
#[utoipa::path(
    get,
    path = "/experiments/{name}/turned_away",
    responses((status = 200, description = "Another node's last five seconds may be missing.", body = TurnedAway))
)]
async fn read_turned_away(allowed: Allowed<Read>, Named(name): Named) -> Result<Json<TurnedAway>> {
    Ok(Json(allowed.experiments().turned_away(&name).await?))
}

/// List the layers, with what is taken and free
#[utoipa::path(
    get,
    path = "/layers",
    responses((status = 200, description = "Each layer that an unarchived experiment names.", body = LayerList))
)]
async fn list_layers(allowed: Allowed<Read>) -> Result<Json<LayerList>> {
    let layers = allowed.experiments().layers().await?;
    Ok(Json(LayerList { layers }))
}
