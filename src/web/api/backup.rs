//! Backup and verification beside a running server.

use actix_web::web::{Bytes, Json, ServiceConfig};
use actix_web::{HttpResponse, web};
use futures_util::TryStreamExt;

use super::problem::Result;
use crate::service::audit::AuditAction;
use crate::service::backups::verify::Verification;
use crate::web::access::{Allowed, Export, Write};
use crate::web::query::Query;

#[derive(utoipa::OpenApi)]
#[openapi(paths(backup, verify))]
pub struct Doc;

pub fn routes(config: &mut ServiceConfig) {
    config
        .service(web::resource("/verify").post(verify))
        .service(web::resource("/backup").get(backup));
}

/// Download a backup
///
/// Tracking goes on meanwhile. The connection breaks off if an experiment cannot be read.
#[utoipa::path(
    get,
    path = "/backup",
    params(("partial" = Option<bool>, Query, description = "Go on past an experiment that cannot be read, with a note in the file")),
    responses((status = 200, description = "A file for `splitmap restore`", content_type = "application/octet-stream")),
)]
async fn backup(allowed: Allowed<Export>, query: Query) -> Result<HttpResponse> {
    let partial = query.one("partial")?.unwrap_or(false);
    // First, so that the backup tells of itself.
    allowed.record(AuditAction::BackedUp, None, "").await;
    let pieces = allowed.backups().backup(partial).await?;
    Ok(HttpResponse::Ok()
        .content_type("application/octet-stream")
        .insert_header(super::attachment("splitmap.backup"))
        .streaming(pieces.map_ok(Bytes::from)))
}

/// Check the store's files, client tables, rollups and event log
///
/// Tracking goes on meanwhile. An experiment is sound if it has no `error` and every finding is repaired.
#[utoipa::path(
    post,
    path = "/verify",
    params(("repair" = Option<bool>, Query, description = "Rebuild the rollups of each experiment in which some are wrong")),
    responses((status = 200, description = "What was found", body = Verification)),
)]
async fn verify(allowed: Allowed<Write>, query: Query) -> Result<Json<Verification>> {
    Ok(Json(
        allowed
            .backups()
            .verify(allowed.actor(), query.one("repair")?.unwrap_or(false))
            .await?,
    ))
}
