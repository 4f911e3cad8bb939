//! Backup and verification beside a running server.

use actix_web::web::ServiceConfig;

#[derive(utoipa::OpenApi)]
#[openapi(paths())]
pub struct Doc;

pub fn routes(_config: &mut ServiceConfig) {}
