//! The checks that every request to the dashboard port passes first.

use std::sync::LazyLock;

use actix_web::body::MessageBody;
use actix_web::dev::{ResourceDef, ServiceRequest, ServiceResponse};
use actix_web::http::{Method, StatusCode, header};
use actix_web::middleware::{DefaultHeaders, Next};
use actix_web::web::Data;
use actix_web::{HttpMessage, HttpRequest, HttpResponse, ResponseError};

use super::{Access, Denial, Viewer, login, origin, session};
use crate::view::advice::capitalized;
use crate::web::Site;
use crate::web::api::Problem;
use crate::web::pages::refusal_page;

/// The login page, and what it loads.
static PUBLIC: LazyLock<ResourceDef> =
    LazyLock::new(|| ResourceDef::new(["/login", "/logout", "/static/{file}"]));

/// Sixpack's export is a POST that changes nothing.
static READING_POSTS: LazyLock<ResourceDef> =
    LazyLock::new(|| ResourceDef::new(["/experiments/{name}/export", "/experiments/{name}/export/"]));

/// These and the routes below them show client ids, or are forms for a change.
static FOR_EDITORS: LazyLock<ResourceDef> = LazyLock::new(|| {
    ResourceDef::prefix([
        "/api/v1/backup",
        "/api/v1/client",
        "/api/v1/experiments/{name}/{route:participants|events[^/]*}",
        "/client",
        "/new",
        "/experiments/{name}/{page:edit|actions|upload}",
    ])
});

pub fn security_headers() -> DefaultHeaders {
    let policy = "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; base-uri 'none'; \
                  frame-ancestors 'none'";
    DefaultHeaders::new()
        .add((header::CONTENT_SECURITY_POLICY, policy))
        .add((header::X_CONTENT_TYPE_OPTIONS, "nosniff"))
        .add((header::X_FRAME_OPTIONS, "DENY"))
        .add((header::CROSS_ORIGIN_RESOURCE_POLICY, "same-origin"))
        // Under `no-referrer`, a browser sends our own forms with `Origin: null`.
        .add((header::REFERRER_POLICY, "same-origin"))
        .add((header::CACHE_CONTROL, "private, no-cache"))
}

pub async fn guard(
    access: Data<Access>,
    site: Data<Site>,
    request: ServiceRequest,
    next: Next<impl MessageBody + 'static>,
) -> actix_web::Result<ServiceResponse> {
    match admit(&access, &site, request.request()) {
        Ok(()) => Ok(next.call(request).await?.map_into_boxed_body()),
        Err(Refusal::Forbidden(reason)) => {
            let response = forbid(request.request(), reason);
            Ok(request.into_response(response))
        }
        Err(Refusal::Unidentified(denial)) => {
            let response = challenge(request.request(), &site, denial);
            Ok(request.into_response(response))
        }
    }
}

enum Refusal {
    Unidentified(Denial),
    Forbidden(&'static str),
}

fn admit(access: &Access, site: &Site, request: &HttpRequest) -> Result<(), Refusal> {
    // As the router sees it, with `%62ackup` decoded.
    let path = request.match_info().as_str();
    let route = path.strip_prefix(site.base.as_str()).unwrap_or(path);
    if route == "/_status" {
        return Ok(());
    }
    if access.is_open() && !access.guarded_by_proxy && !origin::is_for_loopback(request) {
        return Err(Refusal::Forbidden(
            "without a password, the dashboard answers only as localhost; set SPLITMAP_PASSWORD, or pass \
             --guarded-by-proxy if a proxy checks who may use it",
        ));
    }
    if !request.method().is_safe() && origin::is_cross_site(request) {
        return Err(Refusal::Forbidden("a request from another site cannot change anything"));
    }
    if PUBLIC.is_match(route) {
        return Ok(());
    }
    let viewer = access.identify(request).map_err(Refusal::Unidentified)?;
    request.extensions_mut().insert::<Viewer>(viewer);
    if viewer.can_edit || only_reads(request.method(), route) {
        return Ok(());
    }
    Err(Refusal::Forbidden("the read-only password cannot change anything, or show client ids"))
}

fn only_reads(method: &Method, route: &str) -> bool {
    if method.is_safe() { !FOR_EDITORS.is_match(route) } else { READING_POSTS.is_match(route) }
}

fn wants_page(request: &HttpRequest) -> bool {
    let accept = request.headers().get(header::ACCEPT).and_then(|accept| accept.to_str().ok());
    accept.is_some_and(|accept| accept.contains("text/html"))
}

fn forbid(request: &HttpRequest, reason: &str) -> HttpResponse {
    if wants_page(request) {
        return refusal_page(request, StatusCode::FORBIDDEN, &capitalized(&format!("{reason}.")));
    }
    Problem::new(StatusCode::FORBIDDEN, reason).error_response()
}

/// Sends a person to the login page, and tells a program what is missing.
fn challenge(request: &HttpRequest, site: &Site, denial: Denial) -> HttpResponse {
    let mut response = if wants_page(request) {
        login::ask(request, site)
    } else {
        login::with_advice(Problem::new(denial.status(), denial).error_response(), denial)
    };
    // A cookie from before a change of password would count as a new guess on every request.
    if matches!(denial, Denial::Wrong) && request.headers().contains_key(header::COOKIE) {
        response.add_cookie(&session::end(request, site)).expect("a base path is fit for a header");
    }
    response
}
