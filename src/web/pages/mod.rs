//! The dashboard's pages.

use actix_web::HttpResponse;
use actix_web::web::ServiceConfig;

pub fn routes(_config: &mut ServiceConfig) {}

/// For any path on the dashboard port that has no route, outside the base path too.
pub async fn fallback() -> HttpResponse {
    HttpResponse::NotFound().finish()
}
