//! Who may use the dashboard port.

use actix_web::body::{BoxBody, MessageBody};
use actix_web::dev::{ServiceRequest, ServiceResponse};
use actix_web::middleware::Next;
use actix_web::web::ServiceConfig;
use actix_web::{HttpRequest, HttpResponse};

use super::Site;

#[derive(Clone, clap::Args)]
pub struct AccessFlags {}

#[derive(Clone)]
pub struct Access {}

impl Access {
    pub fn new(_flags: &AccessFlags, _site: &Site) -> anyhow::Result<Self> {
        Ok(Self {})
    }

    /// Whether the tracking port may tell this caller an experiment's figures.
    pub fn shows_details(&self, _request: &HttpRequest) -> bool {
        true
    }
}

pub fn routes(_config: &mut ServiceConfig) {}

pub async fn guard(
    request: ServiceRequest,
    next: Next<impl MessageBody + 'static>,
) -> actix_web::Result<ServiceResponse<BoxBody>> {
    if !request.method().is_safe() && is_cross_site(request.request()) {
        return Ok(request.into_response(
            HttpResponse::Forbidden().body("a request from another site cannot change anything"),
        ));
    }
    Ok(next.call(request).await?.map_into_boxed_body())
}

/// Browsers say where a request comes from. Programs say nothing, and carry no ambient login.
fn is_cross_site(request: &HttpRequest) -> bool {
    let header = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
    match (header("sec-fetch-site"), header("origin")) {
        (Some(site), _) => !matches!(site, "same-origin" | "none"),
        (None, Some(origin)) => origin.split_once("://").map(|(_, host)| host) != header("host"),
        (None, None) => false,
    }
}
