//! `/_status`, which both ports answer to anyone.

use actix_web::HttpResponse;
use actix_web::web::Data;
use serde_json::json;

use super::query::Query;
use super::tracking::answer::respond;
use crate::service::Node;

pub async fn status(node: Data<Node>, query: Query) -> HttpResponse {
    let version = json!({ "version": env!("CARGO_PKG_VERSION") });
    respond(
        &query,
        node.check_health()
            .await
            .map(|()| version)
            .map_err(Into::into),
    )
}
