//! Backup and verification beside a running server.

use actix_web::web::{self, Data, Json, ServiceConfig};

use super::problem::{Problem, Result};
use crate::engine::Engine;
use crate::verify::Verification;
use crate::web::query::Query;

#[derive(utoipa::OpenApi)]
#[openapi(paths(verify))]
pub struct Doc;

pub fn routes(config: &mut ServiceConfig) {
    config.service(web::resource("/verify").post(verify));
}

/// Check every rollup against the facts
///
/// Tracking goes on meanwhile. An experiment is sound if it has no `error` and every finding is repaired.
#[utoipa::path(
    post,
    path = "/verify",
    tag = "Operations",
    params(("repair" = Option<bool>, Query, description = "Rebuild the rollups of each experiment in which some are wrong")),
    responses(
        (status = 200, description = "What was found", body = Verification),
        (status = 400, description = "`repair` is neither true nor false", body = Problem, content_type = "application/problem+json"),
    ),
)]
async fn verify(engine: Data<Engine>, query: Query) -> Result<Json<Verification>> {
    Ok(Json(engine.verify(query.one("repair")?.unwrap_or(false)).await?))
}
