//! Reading the bodies that are posted to the tracking port.

use std::time::Duration;

use actix_web::http::StatusCode;
use actix_web::http::header::{self, HeaderValue};
use actix_web::web::{self, Bytes, Payload};
use actix_web::{HttpResponse, Resource};

use super::answer::{Failure, respond};
use crate::model::Invalid;
use crate::web::query::Query;

pub const BODY_BYTES: usize = 4 << 20;
const BODY_TIME: Duration = Duration::from_secs(20);

/// A route for POST alone. Other methods are refused in JSON, like every error on this port.
pub fn posted(path: &str) -> Resource {
    web::resource(path).default_service(web::to(needs_post))
}

async fn needs_post() -> HttpResponse {
    let failure = Failure::new(
        StatusCode::METHOD_NOT_ALLOWED,
        "method not allowed",
        None,
        "this route takes JSON by POST",
    );
    let mut response = respond(&Query::default(), Err::<(), _>(failure));
    response
        .headers_mut()
        .insert(header::ALLOW, HeaderValue::from_static("POST"));
    response
}

/// Of any content type, since a browser posts to another origin without a preflight only as plain text.
pub async fn read_body(payload: Payload) -> Result<Bytes, Failure> {
    let body = tokio::time::timeout(BODY_TIME, payload.to_bytes_limited(BODY_BYTES))
        .await
        .map_err(|_| {
            let detail = format!("must arrive within {} seconds", BODY_TIME.as_secs());
            Failure::new(
                StatusCode::REQUEST_TIMEOUT,
                "request too slow",
                Some("body"),
                detail,
            )
        })?;
    let body = body.map_err(|_| too_large(format!("must be at most {} MiB", BODY_BYTES >> 20)))?;
    let body = body.map_err(|error| Invalid::new("body", error))?;
    Ok(body.slice_ref(body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body)))
}

pub fn too_large(detail: String) -> Failure {
    Failure::new(
        StatusCode::PAYLOAD_TOO_LARGE,
        "request too large",
        Some("body"),
        detail,
    )
}
